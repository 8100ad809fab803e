"""BAM and CRAM files as archives hold them: aligned, sorted, cut to a region, and with old headers."""

import gzip
import os
import random
import re
import shutil

import pysam
import pytest
from support import running
from support.running import aln_records, map_to, mapped, rows, sphyra_records, viewed
from support.samples import fastq, reverse_complement
from support.unaligned_files import FIRST, HEADER, REVERSE, SECOND, UNMAPPED, record, written

import sphyra
from kernelkit.host.errors import InputError
from mapper.formats.gzip import bgzf
from mapper.mem.options import Options
from mapper.output.options import OutputOptions


def reads_in(records):
    """Return each primary record as its read: the name, the role, the bases and the read group."""
    return sorted(
        (
            row[0],
            flag & 0xC1,
            reverse_complement(row[9]) if flag & REVERSE else row[9],
            tags_of(row).get("RG"),
        )
        for row in records
        if not (flag := int(row[1])) & 0x900
    )


def plain(bases):
    return re.sub("[^ACGT]", "A", bases.upper())


def tags_of(row):
    return {tag[:2]: tag[3:] for tag in row[11:]}


@pytest.mark.parametrize("order", ["", "\tSO:coordinate", "\tSO:queryname"])
@pytest.mark.parametrize("seed", range(3))
def test_mates_find_each_other_in_any_order_and_the_rest_are_single(tmp_path, sample, warned, order, seed):
    rng, records, expected = random.Random(seed), [], []
    for number, (_, *mates) in enumerate(sample.pairs[:120]):
        mates = [plain(bases) for bases in mates]
        name, group = f"SRR{number // 8}.{number // 2 % 4}", "ab"[number % 2]  # both groups have each name
        suffixes = rng.choice([("", "")] * 3 + [(f"{mark}1", f"{mark}2") for mark in "/._:"])
        kept = rng.choice([(0, 1)] * 4 + [(0,), (1,)] * (name[-1] != "1"))  # or .1 and .2 would pair
        for mate in kept:
            own = name + suffixes[mate]
            records.append(record(own, (FIRST, SECOND)[mate], mates[mate], None, f"RG:Z:{group}"))
            shown = name if len(kept) == 2 or "/" in own else own
            expected.append((shown, (0x41, 0x81)[mate] * (len(kept) == 2), mates[mate], f"Z:{group}"))
    for _ in range(seed * 50):
        records.insert(rng.randrange(len(records)), records.pop(rng.randrange(len(records))))
    path = written(tmp_path / "in.bam", records, HEADER.replace("VN:1.6", f"VN:1.6{order}"))
    (temporary := tmp_path / "temporary").mkdir()
    outputs = OutputOptions(temp_dir=temporary)
    found = mapped(sample.prefix, [path], block_bytes=5000, output_options=outputs)
    assert reads_in(found) == sorted(expected)
    alone = sum(not read[1] for read in expected)
    assert warned == [f"{path} lacks the mates of {alone} reads, which are mapped as single reads"]
    assert not list(temporary.iterdir())


@pytest.mark.parametrize("suffix", ["bam", "cram"])
def test_a_sorted_file_gives_the_records_of_its_reads_in_collated_order(tmp_path, sample, suffix):
    """The CRAM file's own FASTA has moved, so it is decoded with the one that is the index's prefix."""
    shutil.copy(sample.prefix, moved := tmp_path / "moved.fa")
    path, outputs = (
        tmp_path / f"old.{suffix}",
        OutputOptions(sort=True, mark_duplicates=True, reference=moved),
    )
    map_to(sample.prefix, sample.reads, path, output_options=outputs, device="cpu")
    moved.unlink()
    found, pairs = mapped(sample.prefix, [path]), {name: mates for name, *mates in sample.pairs}
    names = list(dict.fromkeys(row[0] for row in found))
    assert sorted(names) == sorted(pairs)
    (tmp_path / "again.fq").write_bytes(fastq((name, bases) for name in names for bases in pairs[name]))
    assert found == mapped(sample.prefix, [tmp_path / "again.fq"], options=Options(interleaved=True))


def test_collating_needs_a_folder_that_can_be_written(tmp_path, sample):
    path = written(tmp_path / "in.bam", [record("a", FIRST)])
    with pytest.raises(InputError, match=r"cannot write a temporary folder in .*nowhere"):
        mapped(sample.prefix, [path], output_options=OutputOptions(temp_dir=tmp_path / "nowhere"))


def with_header(path, text):
    """Write a BAM file of one read, with a header that pysam would refuse."""
    data = gzip.decompress(written(path, [record("a")], "@CO\tx\n").read_bytes())
    records = data[12 + int.from_bytes(data[4:8], "little") :]
    header = b"BAM\1" + len(text).to_bytes(4, "little") + text + bytes(4)
    path.write_bytes(bgzf.compress(memoryview(header + records)) + bgzf.END_OF_FILE)
    return path


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            b"@PG\tID:bwa\tCL:bwa mem -R @RG\tID:a\tSM:s r.fa\tVN:7",
            "@PG\tID:bwa\tCL:bwa mem -R @RG\\tID:a\\tSM:s r.fa\tVN:7",
        ),
        (b"@PG\tID:x\tCL:cut -d\t-f 1\t", "@PG\tID:x\tCL:cut -d\\t-f 1"),
        (b"@PG\tID:x\tPP:gone\tVN:", "@PG\tID:x"),
        (b"@PG\tID:x\tCL:caf\xe9 \x01", "@PG\tID:x\tCL:caf\\udce9 \\x01"),
        (b"@PG\tPN:x", "@CO\t@PG\tPN:x"),
        (b"@CO\tcaf\xe9", "@CO\tcaf\\udce9"),
    ],
)
def test_a_flawed_old_line_is_mended(tmp_path, sample, old, new):
    map_to(sample.prefix, [with_header(tmp_path / "in.bam", old + b"\n")], tmp_path / "o.bam", device="cpu")
    with pysam.AlignmentFile(tmp_path / "o.bam") as file:
        assert str(file.header).splitlines()[-2] == new
        assert file.header.to_dict()["PG"][-1]["PN"] == "sphyra"


@pytest.mark.parametrize("records_of", [sphyra_records, aln_records])
def test_every_record_of_a_failed_read_stays_failed(tmp_path, sample, device_name, records_of):
    reads = [
        record(name, flag | 0x200 * (number % 3 == 0), bases)
        for number, (name, *mates) in enumerate(sample.pairs[:200])
        for flag, bases in zip((FIRST, SECOND), mates, strict=True)
    ]
    found = records_of(sample.prefix, written(tmp_path / "in.bam", reads), "--device", device_name)
    assert all((int(row[1]) & 0x200 != 0) == (int(row[0][4:]) % 3 == 0) for row in found)


@pytest.mark.parametrize("suffix", ["sam", "bam"])
def test_tags_with_a_value_for_each_base_stay_beside_their_bases(tmp_path, sample, device_name, suffix):
    rng, records = random.Random(1), []
    for name, bases, _ in sample.pairs[:400]:
        bases, flag = plain(bases), rng.choice([UNMAPPED, UNMAPPED | REVERSE])
        qualities = "".join(rng.choices("#+5?I", k=len(bases)))
        numbers = ",".join(str(ord(quality) * 300 - 15_000) for quality in qualities)
        tags = f"OQ:Z:{qualities}", f"E2:Z:{bases}", f"cd:B:s,{numbers}", f"CQ:Z:{name}", f"BD:Z:{qualities}x"
        records.append(record(name, flag, bases, qualities, *tags))
    path, output = written(tmp_path / "in.bam", records), tmp_path / f"out.{suffix}"
    map_to(sample.prefix, [path], output, Options(report_all=True), device=device_name)
    given = {row[0]: tags_of(row) for row in rows("\n".join(records))}
    for row in (found := viewed(output)):
        tags, shown = tags_of(row), {}
        if row[9] != "*":
            numbers = ",".join(str(ord(quality) * 300 - 15_000) for quality in row[10])
            shown = {"OQ": f"Z:{row[10]}", "E2": f"Z:{row[9]}", "cd": f"B:s,{numbers}"}
        assert {name: tags[name] for name in ("OQ", "E2", "cd") if name in tags} == shown
        assert (tags["CQ"], tags["BD"]) == (given[row[0]]["CQ"], given[row[0]]["BD"])
    assert {(int(row[1]) & REVERSE, "H" in row[5]) for row in found} == {(0, 0), (0, 1), (16, 0), (16, 1)}


def test_a_comments_tags_are_copied_as_bwa_copies_them(tmp_path, sample):
    bases = reverse_complement(sample.genome["contig0"][300:340].upper())
    (tmp_path / "r.fq").write_bytes(fastq([(f"r OQ:Z:{bases}", bases)]))
    (row,) = sphyra_records("-C", sample.prefix, tmp_path / "r.fq")
    assert int(row[1]) & REVERSE and row[-1] == f"OQ:Z:{bases}"


def test_only_the_tags_of_an_old_alignment_go(tmp_path, sample):
    gone = (
        "XT:A:R X0:i:7 XM:i:1 XC:i:30 YT:Z:CP YS:i:0 nM:i:1 jM:B:c,-1 tp:A:P de:f:0.5 cs:Z::4 XG:Z:CT YD:Z:f"
    )
    gone += " DT:Z:SQ BQ:Z:@@@@ XB:Z:c,+1,4M,0,4,0;"
    kept = "XT:i:40 XM:Z:ACGTAC XC:Z:TTGA XG:Z:CTA MI:Z:7 tp:B:c,1 MM:Z:C+m,0; XB:Z:well DT:Z:2020"
    path = written(
        tmp_path / "in.bam", [record("a", UNMAPPED, "ACGT", None, *tags.split()) for tags in (gone, kept)]
    )
    assert [row[13:] for row in mapped(sample.prefix, [path])] == [[], kept.split()]


def test_a_mapper_takes_pysams_records_as_it_takes_their_file(tmp_path, sample):
    group = r"@RG\tID:g\tSM:s"
    map_to(sample.prefix, sample.reads, path := tmp_path / "old.bam", read_group=group, device="cpu")
    with pysam.AlignmentFile(path) as file, sphyra.Mapper(sample.prefix, "cpu") as mapper:
        records = list(file)
        for one in records:
            one.set_tag("RX", one.query_name)
        before = [one.to_string() for one in records]
        found = list(mapper.map(iter(records)))
        assert [one.to_string() for one in records] == before
        assert [one.to_string().split("\t")[:11] for one in found] == [row[:11] for row in viewed(path)]
        assert all((one.get_tag("RX"), one.get_tag("RG")) == (one.query_name, "g") for one in found)
        assert found[0].header.to_dict()["RG"] == [{"ID": "g", "SM": "s"}]
        sides = ([one for one in records if one.is_read1], [one for one in records if one.is_read2])
        assert list(mapper.map(*sides)) == found

        bare = pysam.AlignedSegment()
        bare.query_name, bare.query_sequence = "bare", sample.genome["contig0"][300:400].upper()
        assert [one.reference_name for one in mapper.map(bare)] == ["contig0"]
        with pytest.raises(TypeError, match="either all reads are pysam's records"):
            mapper.map([bare, "ACGT"])
        with pytest.raises(ValueError, match="its mate is named"):
            mapper.map(sides[0][:1], sides[1][-1:])


def test_a_pipe_of_sorted_records_is_collated_too(tmp_path, sample):
    path = written(
        tmp_path / "in.bam",
        [record("a", FIRST), record("b", FIRST), record("a", SECOND), record("b", SECOND)],
    )
    reader, writer = os.pipe()
    os.write(writer, path.read_bytes())
    os.close(writer)
    found = sphyra_records(sample.prefix, f"/dev/fd/{reader}")
    os.close(reader)
    assert sorted(row[:2] for row in found) == [["a", "141"], ["a", "77"], ["b", "141"], ["b", "77"]]


def test_a_mapper_takes_unaligned_records_of_several_files_and_fastq_records(tmp_path, sample):
    paths = [
        written(
            tmp_path / f"{name}.bam",
            [record(name, UNMAPPED, "ACGT", None, f"RG:Z:{name}")],
            f"@RG\tID:{name}\tSM:s\n",
        )
        for name in "ab"
    ]
    (tmp_path / "r.fq").write_bytes(fastq((f"{name} RX:Z:AC", bases) for name, bases, _ in sample.pairs[:9]))
    with sphyra.Mapper(sample.prefix, "cpu", copy_comment=True) as mapper:
        found = list(mapper.map(one for path in paths for one in pysam.AlignmentFile(path, check_sq=False)))
        assert (
            [one.get_tag("RG") for one in found] == [own["ID"] for own in found[0].header["RG"]] == ["a", "b"]
        )
        with pysam.FastxFile(tmp_path / "r.fq") as file:
            assert list(mapper.map(file)) == list(mapper.map_files(tmp_path / "r.fq"))


def test_mates_without_their_flags_are_named_and_p_pairs_them(tmp_path, sample, warned):
    reads = [record(f"{name}/{mate}", UNMAPPED, "ACGT" * 30) for name in "ab" for mate in (1, 2)]
    path = written(tmp_path / "in.bam", [*reads, record("c"), record("c", FIRST), record("c", SECOND)])
    assert [row[1] for row in sphyra_records("-p", sample.prefix, path)] == ["77", "141"] * 2 + [
        "4",
        "77",
        "141",
    ]
    assert warned == []
    sphyra_records(sample.prefix, path)
    assert "give --interleaved" in warned[0]


@pytest.mark.parametrize(
    ("header", "read", "options", "warning"),
    [
        ("@RG\tID:a\n", record("r"), [], "with no sample (SM): 'a'"),
        (
            HEADER.replace("b\tSM:one", "b\tSM:two"),
            record("r"),
            ["-R", "@RG\tID:c\tSM:c"],
            "samples 'one', 'two', which now",
        ),
        (
            "@SQ\tSN:c\tLN:9\n",
            "r\t0\tc\t1\t0\t2H4M\t*\t0\t0\tACGT\tIIII",
            [],
            "1 reads that are hard-clipped",
        ),
    ],
)
def test_what_the_file_loses_or_lacks_is_named(tmp_path, sample, warned, header, read, options, warning):
    sphyra_records(*options, sample.prefix, written(tmp_path / "in.bam", [read], header))
    assert warning in warned[-1]


def test_a_piped_cram_is_decoded_with_the_reference_that_is_named(tmp_path, sample):
    shutil.copy(sample.prefix, gone := tmp_path / "gone.fa")
    (tmp_path / "r.fq").write_bytes(fastq([("r", sample.genome["contig0"][300:400])]))
    map_to(
        sample.prefix, [tmp_path / "r.fq"], tmp_path / "in.cram", output_options=OutputOptions(reference=gone)
    )
    gone.unlink()
    with (tmp_path / "in.cram").open() as file:
        done = running.sphyra("map", sample.prefix, "-", "--reference", sample.prefix, stdin=file)
    assert rows(done.stdout) == mapped(sample.prefix, [tmp_path / "r.fq"])
