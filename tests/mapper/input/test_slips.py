"""Slips that would give status 0 and a wrong result are named."""

import os
import random
import resource
import subprocess
import sys

import pytest
from support.running import SPHYRA, aln_records, mapped, refusal, rows, sphyra, sphyra_records
from support.samples import fastq
from support.unaligned_files import UNMAPPED, record, written

from kernelkit.host.errors import InputError
from mapper.formats.fastq.sequences import named_sequences
from mapper.mem.options import Options
from sphyra.cli.arguments import thread_count


def with_qualities(path, reads, letters):
    rng = random.Random(1)
    path.write_text(
        "".join(
            f"@{name}\n{bases}\n+\n{''.join(rng.choices(letters, k=len(bases)))}\n"
            for name, bases, _ in reads
        )
    )
    return path


@pytest.mark.parametrize(
    ("letters", "is_old"),
    [
        ("BT^ahi", True),
        (";Ih", True),
        ("#I", False),
        ("I", False),
        ("FS", False),
        ("h~", False),
        ("#h", False),
    ],
)
def test_only_phred64_gets_the_warning(tmp_path, sample, warned, letters, is_old):
    mapped(sample.prefix, [with_qualities(tmp_path / "r.fq", sample.pairs[:20], letters)])
    assert ["--phred64" in warning for warning in warned] == [True] * is_old


def test_phred64_is_converted_and_anything_lower_refused(tmp_path, sample, warned):
    old, new = (
        with_qualities(tmp_path / name, sample.pairs[:50], letters)
        for name, letters in (("old", "@Th"), ("new", "!5I"))
    )
    assert sphyra_records("--phred64", sample.prefix, old) == sphyra_records(sample.prefix, new)
    assert warned == []
    with pytest.raises(InputError, match="leave out --phred64"):
        sphyra_records("--phred64", sample.prefix, new)


@pytest.mark.parametrize(
    "twin", [os.link, os.symlink, lambda one, other: other.write_bytes(one.read_bytes())]
)
def test_one_file_as_both_mates_is_named(tmp_path, sample, warned, twin):
    twin(with_qualities(one := tmp_path / "1.fq", sample.pairs[:20], "I"), other := tmp_path / "2.fq")
    mapped(sample.prefix, [one, other])
    assert len(warned) == 1 and str(one) in warned[0]


@pytest.mark.parametrize(
    ("names", "interleaved", "warning"),
    [
        ("abcd", True, "-p finds no pair in"),
        ("abcc", True, ""),
        ("aabb", False, "give --interleaved"),
        ("abcd", False, ""),
    ],
)
def test_interleaving_that_is_not_as_stated_is_named(tmp_path, sample, warned, names, interleaved, warning):
    (tmp_path / "r.fq").write_bytes(fastq((name, "ACGT" * 20) for name in names))
    mapped(sample.prefix, [tmp_path / "r.fq"], options=Options(interleaved=interleaved))
    assert [warning in text for text in warned] == [True] * bool(warning)


@pytest.mark.parametrize("records_of", [sphyra_records, aln_records])
@pytest.mark.parametrize(
    ("options", "unknown"),
    [
        (["-C"], "'a', 'b'"),
        (["-C", "-H", r"@RG\tID:a\tSM:one"], "'b'"),
        (["-C", "-H", r"@RG\tID:a\tSM:one", "-H", r"@RG\tID:b\tSM:one"], ""),
        (["-C", "--read-group", r"@RG\tID:c\tSM:one"], ""),
        ([], ""),
    ],
)
def test_copied_groups_without_header_lines_are_named(tmp_path, sample, warned, records_of, options, unknown):
    (tmp_path / "r.fq").write_bytes(fastq([("x RG:Z:a", "ACGT" * 20), ("y\tRX:Z:AC\tRG:Z:b", "ACGT" * 20)]))
    records_of(*options, sample.prefix, tmp_path / "r.fq")
    assert [f"no @RG line, such as {unknown}, so" in text for text in warned] == [True] * bool(unknown)


@pytest.mark.parametrize("block_bytes", [100, 1 << 20])
def test_a_late_group_that_a_bam_header_lacks_is_named_once(tmp_path, sample, warned, block_bytes):
    groups = "a" * 20 + "c" * 20
    reads = [record(f"r{n}", UNMAPPED, "ACGT" * 20, None, f"RG:Z:{group}") for n, group in enumerate(groups)]
    found = mapped(sample.prefix, [written(tmp_path / "in.bam", reads)], block_bytes=block_bytes)
    assert [row[-1] for row in found] == [f"RG:Z:{group}" for group in groups]
    assert len(warned) == 1 and "no @RG line, such as 'c', so" in warned[0]


@pytest.mark.parametrize("text", [b"chr1\t100\n", "@RG\tID:a\n".encode("utf-16"), b"RG\tID:a\n"])
def test_a_header_file_without_header_lines_is_refused(tmp_path, sample, text):
    (tmp_path / "h.txt").write_bytes(text)
    with pytest.raises(InputError, match=r"-H .*h\.txt has no line that starts with @"):
        sphyra_records("-H", tmp_path / "h.txt", sample.prefix, os.devnull)


def test_an_empty_header_file_gets_a_warning(sample, warned):
    sphyra_records("-H", os.devnull, sample.prefix, sample.reads[0])
    assert warned == [f"-H {os.devnull} is empty, so it adds no header line"]


def test_numbers_that_a_pipeline_has_computed_work(sample):
    assert [thread_count(text) for text in ("2.0", "7.5", "0.5", "3")] == [2, 7, 1, 3]
    expected = sphyra_records("-k", "15", sample.prefix, sample.reads[0])
    assert sphyra_records("-t", "2.0", "-k", "15.0", sample.prefix, sample.reads[0]) == expected


@pytest.mark.parametrize("second", [["a.sam"], ["--truth"]])
def test_no_reads_show_no_agreement(tmp_path, second):
    (tmp_path / "a.sam").write_text("@SQ\tSN:one\tLN:9\n")
    assert sphyra("compare", "a.sam", *second, cwd=tmp_path).returncode == 0
    assert "there are no reads" in refusal("compare", "a.sam", *second, "--min-agreement", 1, cwd=tmp_path)


@pytest.mark.parametrize(
    "text", [b">a\n" + b"ACGT\n" * 3_000_000, b"@a\n" + b"A" * 15_000_000], ids=["fasta", "fastq"]
)
def test_a_sequence_is_refused_soon_after_its_limit(tmp_path, text):
    (tmp_path / "s").write_bytes(text)
    with pytest.raises(InputError, match="record 1: it has over 1,000 letters"):
        list(named_sequences(tmp_path / "s", 1000))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "start", "letter", "message"),
    [
        ("pairwise - a.fa", ">a\n", "A", "over 268,435,455 letters"),
        ("pairwise a.fa -", ">", "a", "title line is longer"),
        ("pairwise a.fa a.fa --matrix /dev/stdin", "", "A", "is no substitution matrix"),
        ("search - a.fa -k 1", "@a\n", "A", "over 268,435,455 letters"),
        ("search a.fa - -k 1", "", " ", "of white space"),
        ("compare - a.sam", "@SQ\tSN:one\tLN:9\n", "A", "a line is longer"),
        ("compare - a.sam", "@CO\t", "A", "a line is longer"),
        ("sheet -", "r1,", "A", "is no sample sheet"),
        ("map ref -H /dev/stdin a.fa", "@CO\t", "A", "has a line of more"),
    ],
)
def test_an_endless_line_is_refused_before_memory_ends(tmp_path, command, start, letter, message):
    (tmp_path / "a.fa").write_text(">a\nACGT\n")
    (tmp_path / "a.sam").write_text("@SQ\tSN:one\tLN:9\n")
    endless = f"import os\nos.write(1, {start.encode()})\nwhile True: os.write(1, {letter.encode()} * 65536)"
    with subprocess.Popen(
        [sys.executable, "-c", endless], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as source:
        limited = ["sh", "-c", 'ulimit -d 2500000; exec "$@"', "sh", *SPHYRA, *command.split()]
        done = subprocess.run(limited, stdin=source.stdout, capture_output=True, text=True, cwd=tmp_path)
        source.kill()
    assert done.returncode == 1 and message in done.stderr


def test_more_lanes_than_a_process_may_hold_open(tmp_path, sample):
    for number, (name, *mates) in enumerate(sample.pairs[:80]):
        for mate, bases in enumerate(mates):
            (tmp_path / f"{number}_{mate}.fq").write_bytes(fastq([(name, bases)] * (number != 7)))
    (tmp_path / "s.csv").write_text("sample,r1,r2\n" + "".join(f"s,{n}_0.fq,{n}_1.fq\n" for n in range(80)))
    limit = resource.RLIMIT_NOFILE, (64, 64)
    done = sphyra(
        "map",
        sample.prefix,
        "--lanes",
        "s.csv",
        "--device",
        "cpu",
        cwd=tmp_path,
        preexec_fn=lambda: resource.setrlimit(*limit),
    )
    assert len({row[0] for row in rows(done.stdout)}) == 79
    assert "the lane 7_0.fq and 7_1.fq has no reads" in done.stderr
