"""Seeded genomes and reads that are hard to map, and the files that hold them."""

import random
from dataclasses import dataclass
from pathlib import Path

from index.building import build_index
from kernelkit.devices.cpu import Cpu

COMPLEMENT = str.maketrans("ACGT", "TGCA")


def reverse_complement(bases):
    return bases.translate(COMPLEMENT)[::-1]


def random_bases(rng, length):
    return "".join(rng.choices("ACGT", k=length))


def mutate(rng, bases, rate):
    """Substitutions at the rate, and a tenth as many insertions and deletions."""
    out, at = [], 0
    while at < len(bases):
        roll = rng.random()
        if roll < rate * 0.05:
            at += rng.choice([1, 1, 2, 3, 8, 25])
        elif roll < rate * 0.1:
            out.append(random_bases(rng, rng.choice([1, 1, 2, 3, 8, 25])))
        else:
            out.append(rng.choice("ACGT") if roll < rate * 1.4 else bases[at])
            at += 1
    return "".join(out)


def satellite_array(rng, length):
    """Near-identical copies of a unit of several diverged monomers, some of them inverted or cut short."""
    monomer, divergence = random_bases(rng, rng.choice([5, 23, 42, 68, 171, 171])), rng.choice([0.03, 0.2])
    unit = monomer + "".join(mutate(rng, monomer, divergence) for _ in range(rng.choice([0, 1, 3, 11])))
    rate, array = rng.choice([0, 0.002, 0.01, 0.03]), ""
    while len(array) < length:
        copy = mutate(rng, unit, rate)
        unit = copy if copy and rng.random() < 0.1 else unit  # so neighbours are more alike than far copies
        array += rng.choices([copy, reverse_complement(copy), copy[len(monomer) :]], [48, 1, 1])[0]
    return array[:length]


def make_genome(seed, length, unique_share=0.5):
    """Three contigs of unique sequence, tandem repeats, homopolymers, near-identical copies and gaps."""
    rng = random.Random(seed)
    families = [random_bases(rng, size) for size in (60, 300, 1200)]
    text = random_bases(rng, 200)
    while len(text) < length:
        kind = (
            "unique"
            if rng.random() < unique_share
            else rng.choice(["tandem", "run", "family", "copy"] * 4 + ["gap"])
        )
        if kind == "unique":
            piece = random_bases(rng, rng.randint(50, 1500))
        elif kind == "tandem":
            unit = random_bases(rng, rng.choice([2, 3, 4, 7, 19, 40, 171]))
            piece = mutate(rng, (unit * 500)[: rng.randint(30, 900)], rng.choice([0, 0.01, 0.05]))
        elif kind == "run":
            piece = rng.choice("ACGT") * rng.randint(10, 120)
        elif kind == "family":
            piece = mutate(rng, rng.choice(families), rng.choice([0, 0.01, 0.08]))
        elif kind == "copy":
            start = rng.randrange(len(text))
            piece = mutate(rng, text[start : start + rng.randint(100, 1500)], rng.choice([0, 0.002, 0.02]))
        else:
            piece = rng.choice("NNnR") * rng.randint(1, 80)
        text += reverse_complement(piece) if rng.random() < 0.5 else piece
    cuts = [0, len(text) // 2, len(text) - len(text) // 20, len(text)]
    return {f"contig{number}": text[cuts[number] : cuts[number + 1]] for number in range(3)}


def make_pairs(genome, seed, count, length=100, orientations=("FR",)):
    """Mostly ordinary pairs; some are noisy, chimeric, foreign, trimmed, or hold a long gap or N."""
    rng = random.Random(seed)
    text = "".join(genome.values()).upper()

    def stretch(size):
        start = rng.randrange(max(len(text) - size, 1))
        return text[start : start + size]

    def read_from(bases):
        roll, cut = rng.random(), rng.randrange(length)
        if roll < 0.04:
            bases = bases[:cut] + stretch(length)
        elif roll < 0.06:
            bases = random_bases(rng, length)
        elif roll < 0.10:
            bases = bases[:cut] + bases[cut + rng.randint(5, 130) :]
        elif roll < 0.13:
            bases = bases[:cut] + "N" * rng.randint(1, 4) + bases[cut + 1 :]
        bases = mutate(rng, bases[: length + 50], rng.choice([0, 0, 0.005, 0.02, 0.04, 0.1]))
        return bases[: rng.randint(1, length) if rng.random() < 0.05 else length] or "A"

    pairs = []
    for number in range(count):
        fragment = stretch(max(int(rng.gauss(length * 2 + 100, length / 3 + 10)), 30))
        fragment = reverse_complement(fragment) if rng.random() < 0.5 else fragment
        one, two = read_from(fragment), read_from(reverse_complement(fragment))
        orientation = rng.choice(orientations)
        one = reverse_complement(one) if orientation[0] == "R" else one
        two = reverse_complement(two) if orientation[1] == "F" else two
        pairs.append((f"pair{number}", one, two))
    return pairs


def fasta(contigs, width=70):
    lines = []
    for name, bases in contigs.items():
        lines += [f">{name}", *(bases[at : at + width] for at in range(0, len(bases), width))]
    return "\n".join([*lines, ""]).encode()


def fastq(reads):
    """From names and bases. Qualities vary along a read, and may start with '@' or '+'."""
    return "".join(
        f"@{name}\n{bases}\n+\n{''.join(random.Random(bases).choices('#+5@FI', k=len(bases)))}\n"
        for name, bases in reads
    ).encode()


@dataclass
class Sample:
    genome: dict
    pairs: list
    prefix: Path
    reads: list

    @classmethod
    def write(cls, folder, genome, pairs):
        prefix, reads = folder / "ref.fa", [folder / "r1.fq", folder / "r2.fq"]
        prefix.write_bytes(fasta(genome))
        with Cpu(1) as cpu:
            build_index(cpu, prefix, prefix)
        for mate, path in enumerate(reads, 1):
            path.write_bytes(fastq((pair[0], pair[mate]) for pair in pairs))
        return cls(genome, pairs, prefix, reads)
