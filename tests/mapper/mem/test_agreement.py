"""Whole records against bwa mem, and against Sphyra itself under other conditions."""

import random
import shlex
import subprocess

import pytest
from support.running import SPHYRA, bwa_records, mapped, rows, sphyra_records, without_mq
from support.samples import Sample, make_genome, make_pairs, satellite_array

from mapper.mem.options import Options


@pytest.fixture(scope="module")
def expected(sample):
    return mapped(sample.prefix, sample.reads, options=Options(window_bases=50_000))


@pytest.mark.bwa
@pytest.mark.parametrize("mates", [1, 2])
@pytest.mark.parametrize("window", [100_000_000, 20_001])
def test_records_equal_those_of_bwa(sample, device_name, mates, window):
    ours = mapped(sample.prefix, sample.reads[:mates], device_name, options=Options(window_bases=window))
    assert without_mq(ours) == bwa_records("-K", window, sample.prefix, *sample.reads[:mates])


@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.bwa
@pytest.mark.parametrize("seed", range(6))
def test_reads_with_hundreds_of_hits_in_a_satellite_array(tmp_path, device_name, seed):
    genome = make_genome(seed, 20_000, unique_share=0.9)
    genome["array"] = satellite_array(random.Random(seed), 60_000)
    sample = Sample.write(tmp_path, genome, make_pairs(genome, seed, 150, 150))
    expected = bwa_records("-a", sample.prefix, *sample.reads)
    assert without_mq(sphyra_records("--device", device_name, "-a", sample.prefix, *sample.reads)) == expected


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
