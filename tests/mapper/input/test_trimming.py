"""--trim and its options, against fastp followed by bwa."""

import json
import random
from array import array
from dataclasses import replace
from pathlib import Path

import pysam
import pytest
from support import qc_tools
from support.running import aln_records, mapped, refusal, sphyra, sphyra_records, viewed, without_mq
from support.samples import fastq, random_bases, reverse_complement
from support.trimming import TRUSEQ, aln_then_pairing, as_flags, fastp_files, mem_records, write_untrimmed

import sphyra as library
from mapper.input.trimming.adapters import ADAPTERS
from mapper.session import Session
from sphyra.cli.app import app

WINDOW = "-K", 30_000
EVERYTHING = {"merge_mates": True, "umi_length": 5, "umi_read": "both", "quality_window": (8, 15)}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def raw(tmp_path, sample):
    return write_untrimmed(tmp_path, sample.genome, 1, 900, 100)


def run(*arguments):
    app(list(map(str, arguments)), standalone_mode=False)


def stats_in(path):
    return json.loads(Path(path).read_text())


def drawn_options(rng, is_paired):
    choices = {
        "adapter": TRUSEQ[0][: rng.choice([4, 7, 8, 12, 15, 16, 33])],
        "adapter2": TRUSEQ[1][: rng.choice([9, 13, 33])],
        "min_length": rng.choice([0, 1, 30, 50]),
        "trim_front": (rng.randrange(12), rng.randrange(12)),
        "trim_tail": (rng.randrange(12), rng.randrange(12)),
        "quality_window": (rng.choice([1, 4, 10]), rng.choice([15, 20, 30])),
        "poly_g": rng.choice(["on", "off"]),
        "merge_mates": True,
        "umi_length": rng.randint(1, 12),
    }
    options = {name: value for name, value in choices.items() if rng.random() < 0.3}
    if "umi_length" in options:
        options |= {"umi_read": rng.choice(["1", "both", "2"][: 2 + is_paired]), "umi_skip": rng.randrange(4)}
    return options if is_paired else {"adapter": TRUSEQ[0]} | options


@pytest.mark.bwa
@pytest.mark.fastp
def test_differential_reads_and_options_give_fastps_reads_and_report(tmp_path, sample, device_name, draw):
    rng = random.Random(draw)
    is_paired, length = rng.random() < 0.7, rng.choice([36, 50, 75, 100, 150, 250, 300])
    options, instrument = drawn_options(rng, is_paired), rng.choice(["A00123", "NB501", "M01234"])
    reads = write_untrimmed(tmp_path, sample.genome, draw, 400, length, instrument)[: 1 + is_paired]
    report, groups = fastp_files(tmp_path, reads, options)
    arguments = sample.prefix, *reads, *as_flags(options), "--device", device_name, "--qc", "qc"
    if draw % 4:
        assert without_mq(sphyra_records(*arguments, *WINDOW)) == mem_records(sample.prefix, groups, *WINDOW)
    else:
        assert aln_records(*arguments) == aln_then_pairing(tmp_path, sample.prefix, groups)
    qc_tools.check_fastp("qc", report)


@pytest.mark.parametrize("options", [{}, {"adapter": TRUSEQ[0], "trim_front": (3, 1)}, EVERYTHING], ids=str)
def test_neither_the_device_nor_the_chunks_change_anything(
    tmp_path, sample, device_name, raw, monkeypatch, options
):
    def results(device):
        flags = *as_flags(options), *WINDOW, "--device", device, "--qc", "qc"
        return sphyra_records(sample.prefix, *raw, *flags), (tmp_path / "qc.fastp.json").read_text()

    expected = results("cpu")
    monkeypatch.setattr(
        "sphyra.cli.jobs.Session",
        lambda prefix, own, *rest: Session(prefix, replace(own, block_bytes=7001), *rest),
    )
    assert results(device_name) == expected


@pytest.mark.parametrize("adapter", ADAPTERS, ids=lambda adapter: adapter.name)
def test_each_common_adapter_is_recognised_in_single_reads(tmp_path, sample, adapter):
    reads = write_untrimmed(tmp_path, sample.genome, 2, 200, 75, adapters=[adapter.bases] * 2)[0]
    found = sphyra_records(sample.prefix, reads, "--trim", "--stats", "s.json")
    assert stats_in("s.json")["trimming"]["lanes"][0]["adapter"] == adapter.bases
    assert found == sphyra_records(sample.prefix, reads, "--adapter", adapter.bases.lower())


def test_the_messages_name_the_adapter_and_account_for_every_read(sample, raw):
    untrimmed = sphyra("map", sample.prefix, *raw, "-o", "o.bam").stderr
    assert "run into the Illumina TruSeq read 1 adapter; --trim removes it" in untrimmed
    said = sphyra("map", sample.prefix, raw[0], "--trim", "-o", "o.bam", "--stats", "s.json").stderr
    counts = stats_in("s.json")["trimming"]
    assert f"has the Illumina TruSeq read 1 adapter, {TRUSEQ[0]}" in said and "--trim removes" not in said
    assert (
        "of 900 reads, trimming kept {passed}, and dropped {low_quality} of low quality".format(**counts)
        in said
    )
    fates = [counts[key] for key in ("passed", "low_quality", "too_many_n", "too_short")]
    assert all(fates) and sum(fates) == 900 and fates[0] == stats_in("s.json")["flagstat"]["primary"]


def test_reads_without_adapter_get_no_warning_and_no_cut(tmp_path, sample, warned):
    rng = random.Random(1)
    (tmp_path / "r.fa").write_text("".join(f">{at}\n{random_bases(rng, 60)}AGATCGG\n" for at in range(300)))
    assert sphyra_records(sample.prefix, "r.fa", "--quality-window", "4,30") == mapped(
        sample.prefix, [tmp_path / "r.fa"]
    )
    assert not warned


@pytest.mark.parametrize(
    ("instrument", "is_cut"),
    [
        ("A00217", True),
        ("NS500", True),
        ("LH00123", True),
        ("VH00321", True),
        ("NA12878", False),
        ("AV100", False),
    ],
)
def test_tails_of_g_are_cut_for_two_colour_instruments(tmp_path, sample, instrument, is_cut):
    (tmp_path / "r.fa").write_text(f">{instrument}:1\n{'ACCTATTCA' * 5}{'G' * 20}\n")
    (record,) = sphyra_records(sample.prefix, "r.fa", "--trim")
    assert len(record[9]) == (45 if is_cut else 65)


def test_bam_and_interleaved_reads_are_trimmed_like_two_files(tmp_path, sample, raw):
    pysam.samtools.fqimport("-1", str(raw[0]), "-2", str(raw[1]), "-o", "raw.bam", catch_stdout=False)
    pysam.fastq("-n", "-o", "both.fq", "raw.bam", catch_stdout=False)
    for flags in ["--trim"], as_flags(EVERYTHING):
        expected = sphyra_records(sample.prefix, *raw, *flags, *WINDOW)
        assert sphyra_records(sample.prefix, "raw.bam", *flags, *WINDOW) == expected
        assert sphyra_records(sample.prefix, "-p", "both.fq", *flags, *WINDOW) == expected


def test_python_takes_the_same_options(sample, raw):
    expected = sphyra_records(sample.prefix, *raw, *as_flags(EVERYTHING))
    with library.Mapper(sample.prefix, **EVERYTHING) as aligner:
        assert [record.to_string().split("\t") for record in aligner.map_files(*raw)] == expected
        aligner.write("o.bam", *raw, sort=True, qc="qc")
    assert sorted(viewed("o.bam")) == sorted(expected) and stats_in("qc.fastp.json")["merged_and_filtered"]
    with pytest.raises(ValueError, match="umi_skip: it needs umi_length"):
        library.Mapper(sample.prefix, umi_skip=2)
    with pytest.raises(ValueError, match="trim: it is False"):
        library.Mapper(sample.prefix, trim=False, min_length=30)


def test_lanes_and_shards_give_the_records_and_the_files_of_one_run(tmp_path, sample, raw):
    for name, path in ("b.fq", raw[1]), ("c1.fq", raw[0]), ("c2.fq", raw[1]):
        (tmp_path / name).write_bytes(path.read_bytes())
    rows = "a,s,raw1.fq,raw2.fq", "b,s,b.fq,", "c,s,c1.fq,c2.fq"
    (tmp_path / "lanes.csv").write_text("\n".join(["id,sample,r1,r2", *rows]))
    mapping = "map", sample.prefix, "--lanes", "lanes.csv", "--merge-mates", *WINDOW
    finishing = "--sort", "--mark-duplicates", "--reference", sample.prefix
    run(*mapping, *finishing, "-o", "whole.bam", "--qc", "whole", "--stats", "whole.json")
    for number in 1, 2:
        run(*mapping, "--shard", f"{number}/2", "-o", f"{number}.bam")
    run("merge", "1.bam", "2.bam", *finishing, "-o", "parts.bam", "--qc", "parts", "--stats", "parts.json")
    assert viewed("parts.bam") == viewed("whole.bam")
    for suffix in "fastp.json", "flagstat", "wgs_metrics.txt", "mosdepth.summary.txt":
        assert (
            Path(f"parts.{suffix}").read_text().replace("parts", "whole")
            == Path(f"whole.{suffix}").read_text()
        )
    lanes = stats_in("parts.json")["trimming"]["lanes"]
    assert [(own["id"], own["reads"], own["adapter"]) for own in lanes] == [
        ("a", 1800, ""),
        ("b", 900, TRUSEQ[1]),
        ("c", 1800, ""),
    ]
    assert "or its FASTA with --reference" in refusal("merge", "1.bam", "2.bam", "--sort", "--qc", "x")
    run(*mapping, "--min-length", 20, "--shard", "2/2", "-o", "other.bam")
    assert "it has other options" in refusal("merge", "1.bam", "other.bam")


def test_merged_mates_are_duplicates_only_if_both_ends_agree(tmp_path, sample, device_name):
    rng = random.Random(5)
    (tmp_path / "g.fa").write_text(f">g\n{(genome := random_bases(rng, 2000))}\n")
    run("index", "g.fa")
    molecules = {
        "a": genome[500:620],
        "same": genome[500:620],
        "longer": genome[500:621],
        "far": genome[500:900],
    }
    for path, strand in ("m1.fq", str), ("m2.fq", reverse_complement):
        text = "".join(f"@{name}\n{strand(own)[:100]}\n+\n{'I' * 100}\n" for name, own in molecules.items())
        (tmp_path / path).write_text(text)
    run(
        "map",
        "g.fa",
        "m1.fq",
        "m2.fq",
        "--merge-mates",
        "--sort",
        "--mark-duplicates",
        "-o",
        "o.bam",
        "--device",
        device_name,
    )
    assert [record[0] for record in viewed("o.bam", "-f", 1024)] == ["same"]
    assert [record[0] for record in viewed("o.bam", "-f", 1)] == ["far", "far"]


def test_a_umi_from_the_first_bases_parts_duplicates(tmp_path, sample):
    bases, umis = sample.genome["contig0"][:60], ("AACC", "AACC", "GGTT")
    (tmp_path / "r.fa").write_text("".join(f">r{at}/1\n{umi}T{bases}\n" for at, umi in enumerate(umis)))
    flags = "--umi-length", 4, "--umi-skip", 1, "--umi", "name", "--sort", "--mark-duplicates"
    records = sphyra_records(sample.prefix, "r.fa", *flags)
    assert [record[:2] for record in records] == [["r0:AACC", "0"], ["r1:AACC", "1024"], ["r2:GGTT", "0"]]
    assert all(f"RX:Z:{umi}" in record for umi, record in zip(umis, records, strict=True))


@pytest.mark.parametrize("reads", [[], [("short", "ACGT"), ("empty", "")]], ids=["none", "all dropped"])
def test_a_sample_that_trimming_leaves_empty_still_gets_its_files(tmp_path, sample, reads):
    (tmp_path / "r.fq").write_bytes(fastq(reads))
    flags = "--merge-mates", "--sort", "--qc", "qc", "--report", "r.html", "-o", "o.bam"
    done = sphyra("map", sample.prefix, "r.fq", "r.fq", *flags)
    assert (done.returncode, viewed("o.bam")) == (0, [])
    assert ("the input has no reads" in done.stderr) == (not reads)
    assert stats_in("qc.fastp.json")["filtering_result"]["too_short_reads"] == 2 * len(reads)


def test_resume_minds_the_trimming(tmp_path, sample, raw):
    def is_mapped(*flags):
        return "skipping" not in sphyra("map", sample.prefix, *raw, "-o", "o.bam", "--resume", *flags).stderr

    assert [is_mapped(), is_mapped("--trim"), is_mapped("--trim"), is_mapped("--min-length", 9)] == [
        True,
        True,
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--adapter ACGNT", "is not 4 or more of A, C, G and T"),
        ("--quality-window 4", "such as 4,20"),
        ("--umi-read 2", "it needs --umi-length"),
        ("--umi-length 9", "with its UMI, a name is longer than 254"),
    ],
)
def test_what_cannot_be_done_is_refused(tmp_path, sample, flags, message):
    (tmp_path / "r.fa").write_text(f">{'n' * 250}\n{'ACGT' * 20}\n")
    assert message in refusal("map", sample.prefix, "r.fa", "-o", "o.bam", *flags.split())
    assert not (tmp_path / "o.bam").exists()


def as_text(record):
    """pysam's `query_qualities_str` overwrites Python's shared bytes of length 1."""
    return "".join(chr(33 + quality) for quality in record.query_qualities)


@pytest.mark.parametrize("flags", ["--trim-front 4 --umi-length 2", "--merge-mates"])
def test_tags_from_bam_with_a_value_for_each_base_are_cut_with_them(sample, raw, device_name, flags):
    pysam.samtools.fqimport("-1", str(raw[0]), "-2", str(raw[1]), "-o", "raw.bam", catch_stdout=False)
    with (
        pysam.AlignmentFile("raw.bam", check_sq=False) as source,
        pysam.AlignmentFile("tagged.bam", "wb", template=source) as file,
    ):
        for read in source:
            read.query_qualities = array("B", (max(quality, 15) for quality in read.query_qualities))
            read.set_tags([("OQ", as_text(read)), ("MI", "kept"), ("cd", read.query_qualities)])
            file.write(read)
    run("map", "-Y", sample.prefix, "tagged.bam", *flags.split(), "-o", "o.bam", "--device", device_name)
    with pysam.AlignmentFile("o.bam") as file:
        records = list(file)
    assert len({(record.is_reverse, record.query_length) for record in records}) > 50
    for record in records:
        expected = {"OQ": as_text(record), "cd": record.query_qualities} if record.is_paired else {}
        assert {name: own for name, own in record.tags if name in ("OQ", "MI", "cd")} == expected | {
            "MI": "kept"
        }


def test_single_reads_among_pairs_have_their_own_adapter(tmp_path, sample, raw, warned):
    pysam.samtools.fqimport("-1", str(raw[0]), "-2", str(raw[1]), "-o", "raw.bam", catch_stdout=False)
    pysam.fastq("-n", "-o", "both.fq", "raw.bam", catch_stdout=False)
    singles = write_untrimmed(tmp_path, sample.genome, 2, 50, 100, "single", [ADAPTERS[5].bases] * 2)[0]
    Path("both.fq").write_text(Path("both.fq").read_text() + singles.read_text())
    sphyra_records(sample.prefix, "-p", "both.fq", "--merge-mates", "--stats", "s.json")
    assert (stats_in("s.json")["trimming"]["lanes"][0]["adapter"], warned) == (ADAPTERS[5].bases, [])
    sphyra_records(sample.prefix, singles, "--merge-mates")
    assert "has single reads, which the options for mates leave as they are" in warned[0]


def test_a_merge_warns_of_adapter_and_of_a_missing_reference(sample, raw):
    run("map", sample.prefix, *raw, "--shard", "1/1", "-o", "1.bam")
    run("merge", "1.bam", "--sort", "-o", "o.bam", "--stats", "s.json")
    warnings = " ".join(stats_in("s.json")["release"]["warnings"])
    assert "Map again with --trim" in warnings and "N count as uncovered" in warnings
