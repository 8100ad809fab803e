"""Random genomes, reads and options against bwa. `pytest --draws 1000 -k differential` is a long run."""

import random
from pathlib import Path

import pytest
from support.running import bwa_records, sphyra_records, without_mq
from support.samples import Sample, fastq, make_genome, make_pairs, mutate, satellite_array

VALUES = {
    "-k": [8, 11, 15, 25, 32],
    "-r": [0.5, 1, 1.1, 3, 10],
    "-s": [0, 1, 3, 40],
    "-y": [0, 1, 5, 100],
    "-c": [1, 3, 10, 50, 2000],
    "-G": [0, 10, 60, 300],
    "-W": [1, 4, 20, 40],
    "-D": [0, 0.2, 0.7, 0.9, 1],
    "-X": [0.1, 0.3, 0.8, 1],
    "-N": [0, 1, 2, 10],
    "-A": [1, 2, 3, 5],
    "-B": [1, 2, 3, 6, 9],
    "-O": [1, 3, 16, "2,9", "12,4", 50],
    "-E": [1, 2, 4, "1,3", "3,1", 50],
    "-L": [0, 1, 10, "2,20", "30,0", 1000],
    "-w": [0, 1, 2, 5, 20, 40, 500],
    "-d": [0, 1, 5, 20, 400],
    "-x": ["intractg"],
    "-K": [1000, 7777, 30_000],
    "-I": [300, "320,40", "250.5,80.5,900", "300,50,500,200", "300,0"],
    "-U": [0, 5, 40, 100],
    "-m": [0, 1, 3, 200],
    "-T": [0, 10, 19, 50, 90],
    "-h": [0, 1, 20, "3,7", "50,2"],
    "-Q": [0, 10, 100, 500],
    "-R": [r"@RG\tID:x\tSM:y"],
}
FLAGS = "5qaMSPVYjC1"


def draw_options(rng):
    share = rng.choice([0.05, 0.15, 0.4])
    options = [
        word for name, values in VALUES.items() if rng.random() < share for word in (name, rng.choice(values))
    ]
    return options + [f"-{letter}" for letter in FLAGS if rng.random() < share]


def add_alt_contigs(rng, genome):
    names = [f"alt{number}" for number in range(rng.randint(1, 4))]
    for name in names:
        start = rng.randrange(len(genome["contig0"]) // 4)
        genome[name] = mutate(rng, genome["contig0"][start : start + 3000], rng.choice([0, 0.003, 0.03]))
    return names


def interleave(rng, sample):
    """One window, as bwa parts the mates at a window's end."""
    reads = [
        (name, bases) for name, *mates in sample.pairs for bases in mates[: 1 if rng.random() < 0.2 else 2]
    ]
    sample.reads[0].write_bytes(fastq(reads))
    return ["-p", "-K", 100_000_000]


@pytest.mark.bwa
def test_differential(tmp_path, device_name, draw):
    rng = random.Random(draw)
    genome = make_genome(draw, rng.choice([2000, 10_000, 30_000]), unique_share=rng.choice([0.1, 0.5, 0.8]))
    if rng.random() < 0.4:
        genome["contig1"] += satellite_array(rng, rng.choice([1000, 4000, 12_000]))
    alt_names = add_alt_contigs(rng, genome) if rng.random() < 0.3 else []
    length = rng.choice([30, 50, 76, 100, 150, 150, 251, 400, 800])
    orientations = rng.choice([["FR"], ["FR"], ["RF"], ["FR", "FF", "RF", "RR"]])
    pairs = make_pairs(genome, draw, min(300, 25_000 // length), length, orientations)
    titles = {
        f"{name} about\t{name}" if rng.random() < 0.5 else name: bases for name, bases in genome.items()
    }
    sample = Sample.write(
        tmp_path, titles, [(f"{name} BC:Z:{one[:4]}\tXN:i:7", one, two) for name, one, two in pairs]
    )
    if alt_names:
        Path(f"{sample.prefix}.alt").write_text("".join(f"{name}\t0\n" for name in alt_names))
    options, layout = draw_options(rng), rng.choice(["single", "paired", "paired", "interleaved"])
    options += interleave(rng, sample) if layout == "interleaved" else []
    arguments = [*options, sample.prefix, *sample.reads[: 2 if layout == "paired" else 1]]
    print(*arguments)
    assert without_mq(sphyra_records("--device", device_name, *arguments)) == bwa_records(*arguments)
