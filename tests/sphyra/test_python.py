"""`mapper.Mapper` and the `index` package, as a Python program uses them."""

import doctest
import gzip
import math
import os
import random
import re
import signal
import threading
import time
from functools import partial

import pysam
import pytest
from support.running import ROOT, aln_records, sphyra_records
from support.samples import fastq, reverse_complement
from support.unaligned_files import record, written

import index
import mapper

GUIDE = ROOT / "docs" / "python.md"


def as_rows(records):
    return [record.to_string().split("\t") for record in records]


@pytest.fixture(scope="module")
def loaded(sample, device_name):
    with mapper.Mapper(sample.prefix, device_name, threads=2) as opened:
        yield opened


def test_files_and_sequences_give_the_records_of_the_command(sample, loaded):
    expected = sphyra_records(sample.prefix, *sample.reads)
    abandoned = loaded.map_files(*sample.reads)
    assert next(abandoned).header.references == loaded.header.references == tuple(sample.genome)
    assert as_rows(loaded.map_files(*map(str, sample.reads))) == expected
    sides = (
        ((pair[0], pair[mate], fastq([("r", pair[mate])]).decode().split()[3]) for pair in sample.pairs)
        for mate in (1, 2)
    )
    assert as_rows(loaded.map(*map(list, sides))) == expected


def test_bare_sequences_are_numbered(sample, loaded):
    _, one, two = sample.pairs[0]
    assert [(record.query_name, record.query_qualities) for record in loaded.map([one, ""])] == [
        ("0", None),
        ("1", None),
    ]
    assert [record.is_read2 for record in loaded.map(one, two) if not record.is_supplementary] == [
        False,
        True,
    ]
    assert list(loaded.map([])) == []


def test_options_have_the_commands_long_names_and_meaning(sample):
    options = {"match": 2, "gap_open": (9, 14), "window": "50k", "soft_clip_split": True, "band": None}
    with mapper.Mapper(sample.prefix, "cpu", read_group=r"@RG\tID:a", **options) as opened:
        found = as_rows(opened.map_files(*sample.reads))
    assert found == sphyra_records(
        "-A2", "-O9,14", "-K50k", "-Y", "-R", r"@RG\tID:a", sample.prefix, *sample.reads
    )
    with pytest.raises(ValueError, match="closed"):
        opened.map(["ACGT"])


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"k": 19}, TypeError),
        ({"report_all": "no"}, TypeError),
        ({"min_seed_length": 0}, ValueError),
        ({"preset": "ont2d"}, ValueError),
        ({"device": "tpu"}, ValueError),
        ({"threads": 0}, ValueError),
        ({"gpu_memory": 5}, ValueError),
    ],
)
def test_a_wrong_option_is_refused(sample, options, error):
    with pytest.raises(error):
        mapper.Mapper(sample.prefix, **options)


@pytest.mark.parametrize(
    ("reads", "mates", "message"),
    [
        (("name", "ACGT"), None, "IUPAC"),
        ("reads.fq", None, "use map_files"),
        ([("a\nb", "ACGT")], None, "cannot be a read's name"),
        ([("a", "ACGT", "II")], None, "one quality"),
        ([("a", "AC", "II"), "AC"], None, "all reads have qualities"),
        (["AC", "GT"], ["AC"], "read 1 or its mate"),
        ([("a", "AC")], [("b", "AC")], "mate is named 'b'"),
    ],
)
def test_a_wrong_read_is_refused(loaded, reads, mates, message):
    with pytest.raises(ValueError, match=message):
        loaded.map(reads, mates)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_after_a_fork_an_index_answers_and_a_mapper_says_why_not(sample):
    reference = index.load(sample.prefix)
    with mapper.Mapper(sample.prefix, "cpu") as opened:
        if not (child := os.fork()):
            signal.alarm(60)
            try:
                opened.map("ACGT")
            except ValueError:
                os._exit(reference.count("ACG") < 100)
            finally:
                os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_a_missing_file_is_a_sphyra_error(tmp_path, loaded):
    for call in loaded.map_files, mapper.Mapper, index.load, index.build:
        with pytest.raises(mapper.SphyraError, match="nothing"):
            call(tmp_path / "nothing")


def wait_for_threads(most):
    """Return the threads that are left besides the devices' pools, once there are no more than so many."""
    deadline = time.monotonic() + 20
    while True:
        threads = [
            thread for thread in threading.enumerate() if not thread.name.startswith(("device", "aside"))
        ]
        if len(threads) <= most or time.monotonic() > deadline:
            return threads
        time.sleep(0.01)


@pytest.mark.parametrize("pack", [bytes, partial(gzip.compress, compresslevel=1)], ids=["plain", "gzip"])
@pytest.mark.parametrize("refused", ["the first file", "the second file", "nothing"])
def test_a_call_that_fails_or_is_abandoned_leaves_no_thread(tmp_path, sample, monkeypatch, pack, refused):
    """The files are far longer than what is read ahead, and the error stays alive, as in a caller's log."""
    monkeypatch.setattr("mapper.api.BLOCK_BYTES", 5000)
    paths = [tmp_path / "the first file", tmp_path / "the second file"]
    for path, source in zip(paths, sample.reads, strict=True):
        path.write_bytes(pack(b"no read\n" * (path.name == refused) + source.read_bytes() * 5))
    with mapper.Mapper(sample.prefix, "cpu", threads=1, window=10_000) as opened:
        before, records = wait_for_threads(math.inf), opened.map_files(*paths)
        if refused == "nothing":
            next(records)
            del records
        else:
            with pytest.raises(mapper.SphyraError, match=refused) as _kept:
                list(records)
        assert set(wait_for_threads(len(before))) <= set(before)


@pytest.mark.parametrize("name", ["reads.bam", "reads.cram"])
def test_reading_bam_or_cram_changes_no_setting_of_the_callers_process(tmp_path, loaded, monkeypatch, name):
    path = written(tmp_path / name, [record("a")])
    monkeypatch.delenv("REF_PATH", raising=False)
    environment, earlier = dict(os.environ), pysam.set_verbosity(2)
    try:
        assert [found.query_name for found in loaded.map_files(path)] == ["a"]
    finally:
        assert pysam.set_verbosity(earlier) == 2
    assert os.environ == environment


@pytest.mark.parametrize("name", ["reads.bam", "reads.cram"])
def test_an_abandoned_bam_or_cram_leaves_no_thread(tmp_path, sample, monkeypatch, name):
    monkeypatch.setattr("mapper.api.BLOCK_BYTES", 5000)
    path = written(tmp_path / name, [record(name, 4, bases) for name, bases, _ in sample.pairs * 10])
    with mapper.Mapper(sample.prefix, "cpu", threads=1, window=10_000) as opened:
        before = wait_for_threads(math.inf)
        assert next(opened.map_files(path)).query_name == "pair0"
        assert set(wait_for_threads(len(before))) <= set(before)


def test_the_index_finds_what_a_scan_finds_and_gives_the_text_back(sample):
    rng, reference = random.Random(1), index.load(sample.prefix)
    genome = {name: bases.upper() for name, bases in sample.genome.items()}
    assert reference.contigs == {name: len(bases) for name, bases in genome.items()}
    text = "".join(genome.values())
    starts = [*rng.choices(range(len(text) - 40), k=40), len(genome["contig0"]) - 5]
    patterns = [text[start : start + rng.choice([3, 8, 12, 30])] for start in starts]
    for pattern in filter(
        re.compile("[ACGT]+").fullmatch,
        ["A", "ACGT", "ACGT" * 9, *patterns, text[-9:] + reverse_complement(text[-9:])],
    ):
        expected = sorted(
            (name, found.start(), sign)
            for name, bases in genome.items()
            for sign, strand in (("+", pattern), ("-", reverse_complement(pattern)))
            for found in re.finditer(f"(?={strand})", bases)
        )
        assert reference.locate(pattern.lower()) == expected
        assert reference.count(pattern) == len(expected)
    for name, bases in genome.items():
        assert reference.fetch(name) == bases
        for start in [*rng.choices(range(len(bases)), k=50), bases.find("N") + 1, len(bases) + 5]:
            assert reference.fetch(name, start, start + start % 90) == bases[start : start + start % 90]


def test_the_guides_python_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sessions = "\n".join(re.findall(r"```pycon\n(.*?)```", GUIDE.read_text(), re.DOTALL))
    outcome = doctest.DocTestRunner().run(
        doctest.DocTestParser().get_doctest(sessions, {}, "guide", None, None)
    )
    assert not outcome.failed and outcome.attempted > 10


def test_alns_rules_are_on_offer(tmp_path, sample):
    reads = [(name, bases[:45].upper()) for name, bases, _ in sample.pairs[:100]]
    (tmp_path / "r.fq").write_bytes(fastq(reads))
    expected = aln_records("-n", 0.01, "-l", 1024, "-o", 2, sample.prefix, tmp_path / "r.fq")
    with mapper.Mapper(
        sample.prefix, algorithm="aln", differences=0.01, seed_length=1024, max_opens=2
    ) as aligner:
        assert [one.to_string().split("\t") for one in aligner.map_files(tmp_path / "r.fq")] == expected
    with pytest.raises(TypeError, match="'sphyra aln'"):
        mapper.Mapper(sample.prefix, algorithm="aln", min_seed_length=15)
    with pytest.raises(ValueError, match="'mem' or 'aln'"):
        mapper.Mapper(sample.prefix, algorithm="sw")
