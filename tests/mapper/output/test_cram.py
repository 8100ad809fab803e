"""CRAM from the kernels, as htslib and htsjdk read it."""

import gzip
import hashlib
import re
import shutil
import subprocess
import threading

import numpy as np
import pysam
import pytest
from support.odd_records import merge_to, odd_shard, write_shard
from support.running import map_to, rows, viewed
from support.samples import Sample, fasta, make_pairs

from index.files import SUFFIXES
from kernelkit.host.errors import InputError
from mapper.aln.options import AlnOptions
from mapper.engine.resources import Resources
from mapper.formats.cram.integers import itf8, ltf8
from mapper.formats.cram.reference import CramReference
from mapper.formats.sam.magic import CRAM_ENDS
from mapper.input.lanes import Lane
from mapper.job import Job
from mapper.mem.options import Options
from mapper.mem.pipeline import Mem
from mapper.output.cram import WriteCram
from mapper.output.options import OutputOptions
from mapper.session import Session


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    return odd_shard(tmp_path_factory.mktemp("odd"), 1, 6000)


def records(path, reference, *region):
    """Readers put RG where they like."""
    return [row[:11] + sorted(row[11:]) for row in viewed(path, "-T", reference, *region)]


def sequence_lines(path):
    return re.findall(r"(?m)^@SQ.*", pysam.view("-H", str(path)))


@pytest.mark.parametrize(
    ("value", "code"),
    [(0, "00"), (127, "7f"), (128, "8080"), (2**14, "c04000"), (2**28 - 1, "efffffff"), (-1, "ffffffff0f")],
)
def test_integers_have_the_codes_of_the_specification(value, code):
    assert itf8(value).hex() == code
    assert (itf8(2**28 + 0x12).hex(), ltf8(2**28 + 0x12).hex()) == ("f100000102", "f010000012")


@pytest.mark.parametrize(("sort", "memory"), [(False, 0), (True, 0), (True, 3_000_000)])
def test_htslib_reads_every_kind_of_record_back(tmp_path, odd, device_name, sort, memory):
    bam = merge_to(tmp_path / "out.bam", odd.path, sort=sort)
    cram = merge_to(
        tmp_path / "out.cram", odd.path, device_name, reference=odd.fasta, sort=sort, sort_bytes=memory
    )
    regions = [
        ["c100:1-1"],
        ["c100:29000"],
        ["c100:900-20000"],
        ["c299:8999"],
        ["c7"],
        ["c298"],
        ["c0"],
        ["*"],
    ]
    for region in [[], *regions * sort]:
        assert records(cram, odd.fasta, *region) == records(bam, odd.fasta, *region)
    assert cram.read_bytes().startswith(b"CRAM\3\0") and cram.read_bytes().endswith(CRAM_ENDS[b"CRAM\3"])
    assert (tmp_path / "out.cram.crai").exists() == sort


def test_the_index_points_where_htslibs_does(tmp_path, odd):
    cram = merge_to(tmp_path / "out.cram", odd.path, reference=odd.fasta, sort=True)
    pysam.index(str(cram), str(tmp_path / "theirs.crai"))
    ours, theirs = (
        np.loadtxt(gzip.decompress((tmp_path / name).read_bytes()).splitlines(), int)
        for name in ("out.cram.crai", "theirs.crai")
    )
    assert ours[:, [0, 3, 4, 5]].tolist() == theirs[:, [0, 3, 4, 5]].tolist()
    assert ours[:-1, 1].tolist() == theirs[:-1, 1].tolist()
    assert len(ours) > 250 > 10 > len(set(ours[:, 3]))  # the small contigs share their slices


def picard(*arguments):
    done = subprocess.run(
        ["PicardCommandLine", *map(str, arguments)], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def as_signed(array):
    numbers = np.array(array[2].split(","), int).astype({"C": "i1", "S": "i2", "I": "i4"}[array[1]])
    return f":B:{array[1].lower()},{','.join(map(str, numbers))}"


def read_by_htsjdk(path, reference):
    """htsjdk reads H tags as arrays, and any CRAM file's arrays as signed. So its readings are compared."""
    if not (dictionary := reference.with_suffix(".dict")).exists():
        pysam.dict(str(reference), "-o", str(dictionary))
    back = path.with_name("back.sam")
    picard(
        "SamFormatConverter",
        "-I",
        path,
        "-O",
        back,
        "-R",
        reference,
        "--VALIDATION_STRINGENCY",
        "SILENT",
    )
    text = re.sub(r":B:([CSI]),([\d,]+)", as_signed, back.read_text())
    return [row[:11] + sorted(row[11:]) for row in rows(text)]


@pytest.mark.slow
@pytest.mark.picard
@pytest.mark.parametrize("sort", [False, True])
def test_htsjdk_reads_every_kind_of_record_back(tmp_path, odd, sort):
    files = [
        merge_to(tmp_path / name, odd.path, reference=odd.fasta, sort=sort)
        for name in ("out.bam", "out.cram")
    ]
    theirs, ours = (read_by_htsjdk(path, odd.fasta) for path in files)
    assert ours == theirs and len(ours) == len(odd.records)
    if sort:
        regions = ["c298\t1\t1", "c100\t5000\t5100", "c100\t29990\t30000", "c3\t1\t1"]
        (tmp_path / "some.interval_list").write_text(odd.text + "".join(f"{own}\t+\t.\n" for own in regions))
        options = "-ALIGNMENT_STATUS All -PF_STATUS All -RECORDS_ONLY true --VALIDATION_STRINGENCY SILENT"
        viewing = *options.split(), "-INTERVAL_LIST", tmp_path / "some.interval_list", "-R", odd.fasta
        shown = (rows(picard("ViewSam", "-I", path, *viewing)) for path in files)
        theirs, ours = ([row[:11] for row in own if len(row) > 1] for own in shown)  # its wrapper prints too
        assert ours == theirs and 20 < len(ours) < 500


def test_a_tab_in_a_tag_and_an_unknown_read_group_are_kept(tmp_path, odd):
    changed = [pysam.AlignedSegment.fromstring(own.to_string(), own.header) for own in odd.records[:200]]
    changed = [own for own in changed if not own.flag & 0x901]
    changed[0].set_tag("XZ", "one\ttwo")
    changed[1].set_tag("RG", "other")
    write_shard(tmp_path / "shard.bam", odd.text, changed)
    cram = merge_to(tmp_path / "out.cram", tmp_path / "shard.bam", reference=odd.fasta)
    with pysam.AlignmentFile(cram, reference_filename=str(odd.fasta)) as file:
        assert [dict(own.get_tags()) for own in file] == [dict(own.get_tags()) for own in changed]


@pytest.mark.parametrize("seed", range(4))
def test_qualities_of_any_distribution_and_size_are_read_back(tmp_path, odd, seed):
    """Each read is a batch, and so its qualities are one rANS block."""
    rng, header, reads = np.random.default_rng(seed), odd.records[0].header, []
    for number, size in enumerate([*range(24, 34), *rng.integers(30, [300, 3000, 200_000] * 8).tolist()]):
        symbols = rng.choice(255, rng.choice([1, 2, 3, 40, 255]), replace=False) // (1 + number % 3)
        picks = np.minimum(rng.geometric(rng.choice([0.02, 0.5, 0.999]), size) - 1, len(symbols) - 1)
        reads.append(read := pysam.AlignedSegment(header))
        read.query_name, read.flag, read.query_sequence = f"r{number}", 4, "A" * size
        read.query_qualities = symbols[picks.cumsum() % len(symbols) if number % 2 else picks].tolist()
    write_shard(tmp_path / "shard.bam", odd.text, reads)
    cram = merge_to(tmp_path / "out.cram", tmp_path / "shard.bam", batch_bytes=1, reference=odd.fasta)
    with pysam.AlignmentFile(cram, reference_filename=str(odd.fasta)) as file:
        assert [own.query_qualities for own in file] == [own.query_qualities for own in reads]


@pytest.mark.parametrize("sort", [False, True])
@pytest.mark.parametrize(
    "options", [Options(), Options(report_all=True), AlnOptions(0, 2)], ids=["mem", "all", "aln"]
)
def test_mapped_reads_are_those_of_htslibs_encoder(tmp_path, sample, device_name, sort, options):
    outputs = OutputOptions(reference=sample.prefix, sort=sort, mark_duplicates=sort)
    for name, through_pysam in ("ours.cram", False), ("theirs.cram", True):
        settings = {"output_options": outputs, "through_pysam": through_pysam, "device": device_name}
        map_to(sample.prefix, sample.reads, tmp_path / name, options, r"@RG\tID:a", **settings)
    ours, theirs = tmp_path / "ours.cram", tmp_path / "theirs.cram"
    for region in [[]] + [["contig1:3000-9000"]] * sort:
        assert records(ours, sample.prefix, *region) == records(theirs, sample.prefix, *region) != []
    assert sequence_lines(ours) == sequence_lines(theirs)
    assert ours.stat().st_size < 1.15 * theirs.stat().st_size


def test_the_index_alone_is_reference_enough(tmp_path, sample, monkeypatch):
    monkeypatch.setattr("mapper.formats.cram.reference.BASES_AT_A_TIME", 7001)
    for suffix in SUFFIXES:
        shutil.copy(f"{sample.prefix}.{suffix}", tmp_path / f"ref.{suffix}")
    for name in "o.cram", "o.bam":
        map_to(tmp_path / "ref", sample.reads, tmp_path / name, output_options=OutputOptions(sort=True))
    assert records(tmp_path / "o.cram", sample.prefix) == records(tmp_path / "o.bam", sample.prefix)
    assert sequence_lines(tmp_path / "o.cram") == [
        f"@SQ\tSN:{name}\tLN:{len(bases)}\tM5:{hashlib.md5(bases.upper().encode()).hexdigest()}"
        for name, bases in sample.genome.items()
    ]
    with pytest.raises(InputError, match="name it with --reference"):
        map_to(tmp_path / "ref", sample.reads, tmp_path / "o.cram", through_pysam=True)


def test_a_users_own_md5_and_path_are_kept(tmp_path, sample):
    lines = [
        f"@SQ\tSN:{name}\tLN:{len(bases)}\tUR:elsewhere.fa\tM5:{hashlib.md5(bases.upper().encode()).hexdigest()}"
        for name, bases in reversed(sample.genome.items())
    ]
    for name in "o.cram", "o.bam":
        map_to(
            sample.prefix,
            sample.reads,
            tmp_path / name,
            header_lines=lines,
            output_options=OutputOptions(sort=True),
        )
    assert records(tmp_path / "o.cram", sample.prefix) == records(tmp_path / "o.bam", sample.prefix)
    with pysam.AlignmentFile(tmp_path / "o.cram", reference_filename=str(sample.prefix)) as file:
        assert re.findall(r"(?m)^@SQ.*", str(file.header)) == lines


def test_a_fasta_may_have_other_ambiguous_letters_than_the_index(tmp_path, odd):
    genome = {name: odd.genome[name] for name in ("c100", "c299")}
    own = Sample.write(
        tmp_path, genome, make_pairs({"c": re.sub("[^ACGT]", "A", genome["c100"].upper())}, 1, 900)
    )
    (tmp_path / "n.fa").write_bytes(
        fasta({name: re.sub("[RYk]", "N", text) for name, text in genome.items()})
    )
    for name in "o.cram", "o.bam":
        outputs = OutputOptions(reference=tmp_path / "n.fa", sort=True)
        map_to(own.prefix, own.reads, tmp_path / name, output_options=outputs)
    assert records(tmp_path / "o.cram", tmp_path / "n.fa") == records(tmp_path / "o.bam", tmp_path / "n.fa")


def test_a_wrong_fasta_leaves_nothing_and_may_be_put_right(tmp_path, sample):
    reference, output = tmp_path / "ref.fa", tmp_path / "out" / "o.cram"
    output.parent.mkdir()
    reference.write_bytes(fasta({name: bases[::-1] for name, bases in sample.genome.items()}))
    job = Job(Mem(Options()), [Lane(sample.reads, None)], OutputOptions(output, reference=reference))
    with Session(sample.prefix, Resources()) as session:
        with pytest.raises(InputError, match="is not the index's reference"):
            session.run(job)
        assert not list(output.parent.iterdir())
        reference.write_bytes(fasta(sample.genome))
        assert session.run(job).reads == len(viewed(output, "-T", reference, "-F", "0x900"))


def test_mapping_does_not_wait_for_the_md5_sums(tmp_path, sample, monkeypatch):
    mapping_is_done, real_digest, real_take = threading.Event(), CramReference._digest, WriteCram.take

    def digest(reference):
        assert mapping_is_done.wait(200)
        real_digest(reference)

    def take(step, batch, found):
        real_take(step, batch, found)
        if step.context.summary.reads + batch.reads == 2 * len(sample.pairs):
            mapping_is_done.set()

    monkeypatch.setattr(CramReference, "_digest", digest)
    monkeypatch.setattr(WriteCram, "take", take)
    for name in "o.cram", "o.bam":
        map_to(sample.prefix, sample.reads, tmp_path / name, limits={"batch_bytes": 100_000})
    assert records(tmp_path / "o.cram", sample.prefix) == records(tmp_path / "o.bam", sample.prefix)


@pytest.mark.parametrize("sort", [False, True])
def test_no_reads_give_a_valid_file(tmp_path, sample, sort):
    (tmp_path / "none.fq").touch()
    map_to(
        sample.prefix, [tmp_path / "none.fq"], tmp_path / "o.cram", output_options=OutputOptions(sort=sort)
    )
    pysam.quickcheck(str(tmp_path / "o.cram"))
    assert records(tmp_path / "o.cram", sample.prefix, *["contig1"] * sort) == []
