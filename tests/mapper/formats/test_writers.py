import gzip
import struct

import pysam
import pytest
from support.running import map_to, rows
from support.samples import fasta

from index.files import Contig
from kernelkit.host.errors import InputError
from mapper.formats.sam.header import make_header, parse_read_group

READ_GROUP = r"@RG\tID:lane 1\tSM:s"


def written(path, prefix, reads, device="cpu", **settings):
    map_to(prefix, reads, path, read_group=READ_GROUP, device=device, threads=2, **settings)
    return gzip.decompress(path.read_bytes()) if path.suffix == ".bam" else path.read_bytes()


@pytest.mark.parametrize("name", ["out.sam", "out.bam"])
@pytest.mark.parametrize("layout", ["paired", "single", "fasta"])
def test_the_bulk_writer_gives_the_bytes_that_pysam_gives(tmp_path, sample, device_name, name, layout):
    reads = sample.reads[: 2 if layout == "paired" else 1]
    if layout == "fasta":
        reads = [tmp_path / "reads.fa"]
        whole = "".join(sample.genome.values())
        reads[0].write_bytes(
            fasta({pair[0]: pair[1] for pair in sample.pairs} | {"empty": "", "long": whole[:3000]})
        )
    bulk = written(tmp_path / name, sample.prefix, reads, device_name)
    assert bulk == written(tmp_path / name, sample.prefix, reads, device_name, through_pysam=True)


def test_bam_is_bgzf_with_an_end_block_and_holds_the_records_of_sam(tmp_path, sample):
    text = written(tmp_path / "out.sam", sample.prefix, sample.reads).decode()
    written(tmp_path / "out.bam", sample.prefix, sample.reads)
    data, at, sizes = (tmp_path / "out.bam").read_bytes(), 0, []
    while at < len(data):
        size = struct.unpack_from("<H", data, at + 16)[0] + 1
        sizes.append(len(gzip.decompress(data[at : at + size])))
        at += size
    assert len(sizes) > 5
    assert max(sizes) < 2**16
    assert sizes.index(0) == len(sizes) - 1
    with pysam.AlignmentFile(tmp_path / "out.bam") as file:
        assert [record.to_string().split("\t") for record in file] == rows(text)


def test_the_header_names_contigs_read_group_and_command(tmp_path, sample):
    lines = (
        written(tmp_path / "out.sam", sample.prefix, sample.reads, command=["sphyra", "a\tb\nc"])
        .decode()
        .splitlines()
    )
    assert lines[0] == "@HD\tVN:1.5\tSO:unsorted\tGO:query"
    assert lines[1:4] == [f"@SQ\tSN:{name}\tLN:{len(bases)}" for name, bases in sample.genome.items()]
    assert lines[4] == "@RG\tID:lane 1\tSM:s"
    assert lines[5].startswith("@PG\tID:sphyra\tPN:sphyra\tVN:")
    assert lines[5].endswith("\tCL:sphyra 'a\\tb\\nc'")
    assert all("\tRG:Z:lane 1" in line for line in lines[6:])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ID:a", "must start with @RG"),
        ("@RG ID:a", "must start with @RG"),
        (r"@RG\tSM:a", "no ID"),
        (r"@RG\tID:a\n@SQ", "not of the form"),
        (r"@RG\tID:a\tID:b", "twice"),
    ],
)
def test_a_bad_read_group_is_refused(line, message):
    with pytest.raises(InputError, match=message):
        parse_read_group(line)


def header_for(*contigs):
    return make_header([Contig(name, "", 0, length, 0) for name, length in contigs], set(), [], ["sphyra"])


def test_contigs_that_bwa_indexes_but_sam_cannot_list():
    assert header_for(("a", 5), ("hollow", 0), ("b", 7)).references == ("a", "b")
    for name in ("a", "", "caf\udce9"):
        with pytest.raises(InputError, match="rename it in the reference"):
            header_for(("a", 5), (name, 7))
