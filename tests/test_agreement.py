"""Whole records against bwa mem, and against Sphyra itself under other conditions."""

import shlex
import subprocess

import pytest
from running import SPHYRA, bwa_records, mapped, rows, without_mq
from samples import Sample, fastq, make_genome, make_pairs

from index.walks import follow_samples
from kernelkit.errors import OutOfDeviceMemoryError
from mapper import limits, pipeline, schedule
from mapper.options import Options


@pytest.fixture(scope="module")
def expected(sample):
    return mapped(sample.prefix, sample.reads, options=Options(window_bases=50_000))


@pytest.mark.bwa
@pytest.mark.parametrize("mates", [1, 2])
@pytest.mark.parametrize("window", [100_000_000, 20_001])
def test_records_equal_those_of_bwa(sample, device_name, mates, window):
    ours = mapped(sample.prefix, sample.reads[:mates], device_name, options=Options(window_bases=window))
    assert without_mq(ours) == bwa_records("-K", window, sample.prefix, *sample.reads[:mates])


@pytest.mark.bwa
@pytest.mark.parametrize(
    ("length", "count", "orientations"),
    [(36, 1000, ["FR"]), (150, 800, ["FR", "RF", "FF"]), (260, 400, ["RF"]), (1000, 100, ["FR"])],
)
def test_other_libraries_in_a_genome_of_repeats(tmp_path, device_name, length, count, orientations):
    genome = make_genome(length, 80_000, unique_share=0.15)
    sample = Sample.write(tmp_path, genome, make_pairs(genome, 1, count, length, orientations))
    assert without_mq(mapped(sample.prefix, sample.reads, device_name)) == bwa_records(
        sample.prefix, *sample.reads
    )


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"threads": 3, "limits": {"batch_bytes": 9000}},
        {"limits": {"batch_bytes": 1}, "threads": 2},
        {"block_bytes": 777},
        {"limits": {"seeds": 3000}},
        {"limits": {"held_bytes": 0}},
        {"limits": {"seeds": 3000, "held_bytes": 1_300_000}},
    ],
    ids=str,
)
def test_records_do_not_depend_on_device_threads_or_batches(sample, expected, device_name, settings):
    options = Options(window_bases=50_000)
    assert mapped(sample.prefix, sample.reads, device_name, options=options, **settings) == expected


@pytest.mark.parametrize("stage", ["draft_chains", "merge", "select", "encode"])
def test_a_stage_that_runs_out_of_memory_changes_no_record(sample, expected, monkeypatch, stage):
    real, refused = getattr(pipeline, stage), []

    def short_of_memory(context, given, *arguments):
        result = real(context, given, *arguments)
        if (size := getattr(given, "reads", given).size) > 100:
            refused.append(size)
            raise OutOfDeviceMemoryError
        return result

    monkeypatch.setattr(pipeline, stage, short_of_memory)
    assert mapped(sample.prefix, sample.reads, options=Options(window_bases=50_000), threads=2) == expected
    assert refused


@pytest.mark.parametrize("interleaved", [False, True])
def test_a_batch_that_does_not_fit_the_device_is_uploaded_in_parts(
    tmp_path, sample, expected, monkeypatch, interleaved
):
    real, sizes = schedule.upload_reads, []

    def short_of_memory(device, pieces):
        reads = real(device, pieces)
        sizes.append(reads.size)
        if reads.size > 25:
            raise OutOfDeviceMemoryError
        return reads

    (tmp_path / "both.fq").write_bytes(
        fastq((pair[0], pair[mate]) for pair in sample.pairs for mate in (1, 2))
    )
    reads, options = (
        [tmp_path / "both.fq"] if interleaved else sample.reads,
        Options(window_bases=50_000, interleaved=interleaved),
    )
    monkeypatch.setattr(schedule, "upload_reads", short_of_memory)
    assert mapped(sample.prefix, reads, options=options, block_bytes=20_000) == expected
    assert max(sizes) > 100


def test_tables_shrink_if_their_memory_is_taken_while_loading(sample, expected, monkeypatch):
    shifts = []

    def short_of_memory(device, index, reference, shift):
        shifts.append(shift)
        if shift < 3:
            raise OutOfDeviceMemoryError
        return follow_samples(device, index, reference, shift)

    monkeypatch.setattr("index.load.follow_samples", short_of_memory)
    assert mapped(sample.prefix, sample.reads, options=Options(window_bases=50_000)) == expected
    assert (shifts[0], shifts[-1]) == (0, 3)


def test_memory_that_never_comes_free_is_an_error(sample, monkeypatch):
    def never(*_):
        raise OutOfDeviceMemoryError("none is left")

    monkeypatch.setattr(pipeline, "find_matches", never)
    monkeypatch.setattr(limits, "PAUSES", (0, 0))
    with pytest.raises(OutOfDeviceMemoryError, match="none is left"):
        mapped(sample.prefix, sample.reads)


@pytest.mark.gpu
def test_the_least_gpu_memory_changes_no_record(sample, expected):
    options = Options(window_bases=50_000)
    assert mapped(sample.prefix, sample.reads, "gpu:0", options=options, gpu_bytes=2 * 10**9) == expected


@pytest.mark.bwa
@pytest.mark.large
@pytest.mark.parametrize("before", [2**23, 2**24])
def test_ties_break_alike_after_millions_of_pairs(tmp_path, sample, before):
    """bwa's tie-break for pairs overflows a C int from pair 2**23 on."""
    reads = [tmp_path / path.name for path in sample.reads]
    for source, path in zip(sample.reads, reads, strict=True):
        path.write_bytes(b"@n\nA\n+\nI\n" * before + source.read_bytes())
    arguments = shlex.join(map(str, ["mem", "-t", 2, "-K", 2**20, sample.prefix, *reads]))
    ours, theirs = (
        without_mq(
            rows(subprocess.check_output(f"{program} {arguments} | grep ^pair", shell=True, text=True))
        )
        for program in (shlex.join(SPHYRA), "bwa")
    )
    assert ours == theirs
