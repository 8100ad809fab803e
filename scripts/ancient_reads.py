#!/usr/bin/env python3
"""Write short reads with the damage of ancient DNA, taken from an indexed genome.

    ancient_reads.py PREFIX R1.fq [R2.fq] [--reads 100000] [--lengths 30 70] [--foreign 0]

Cytosines read as T near the 5' end, and, from the other strand, guanines as A near the 3' end: 30% of them at
the last base, half as many with each base inwards, and 1% anywhere. On top come 0.5% substitutions, and an
indel in 2% of reads. A foreign read is random, as a microbe's is to the genome. With R2.fq, the reads are
the two ends of longer fragments.
"""

import argparse
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from index.files import IndexFiles, read_index

A, C, G, T = range(4)
LETTERS = np.frombuffer(b"ACGT", np.uint8)
END_DAMAGE, DAMAGE_DECAY, INNER_DAMAGE = 0.3, 0.5, 0.01
SUBSTITUTIONS, READS_WITH_INDEL = 0.005, 0.02
INSERT_MEAN, INSERT_DEVIATION = 200, 25
READS_AT_A_TIME = 100_000

Numbers = NDArray[np.int64]


def fragment_starts(index: IndexFiles, sizes: Numbers, random: np.random.Generator) -> Numbers:
    """None lies in a run of N."""
    gap_starts, gap_ends = np.append(index.gaps.start, index.length), index.gaps.start + index.gaps.length
    starts, is_bad = np.zeros_like(sizes), np.ones(len(sizes), bool)
    while is_bad.any():
        starts[is_bad] = random.integers(1, index.length - sizes[is_bad] - 1)
        is_bad = gap_starts[np.searchsorted(gap_ends, starts, side="right")] <= starts + sizes
    return starts


def sequenced(
    index: IndexFiles, origins: Numbers, steps: Numbers, lengths: Numbers, random: np.random.Generator
) -> Numbers:
    """Return a row of bases from each origin, along the forward strand or, for step -1, the reverse."""
    offsets = np.arange(lengths.max())
    indels = random.choice([-1, 1], len(origins)) * (random.random(len(origins)) < READS_WITH_INDEL)
    shifted = offsets + indels[:, None] * (offsets > random.integers(lengths)[:, None])
    places = np.clip(origins[:, None] + steps[:, None] * shifted, 0, index.length - 1)
    bases = (index.packed[places >> 2] >> 6 - 2 * (places & 3) & 3) ^ 3 * (steps[:, None] < 0)
    from_end, rolls = np.abs(lengths[:, None] - 1 - offsets), random.random(bases.shape)
    bases[(bases == C) & (rolls < END_DAMAGE * DAMAGE_DECAY**offsets + INNER_DAMAGE)] = T
    bases[(bases == G) & (rolls < END_DAMAGE * DAMAGE_DECAY**from_end + INNER_DAMAGE)] = A
    wrong = random.random(bases.shape) < SUBSTITUTIONS
    bases[wrong] ^= random.integers(1, 4, wrong.sum())
    return np.asarray(bases)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("outputs", type=Path, nargs="+")
    parser.add_argument("--reads", type=int, default=100_000, help="in each file")
    parser.add_argument("--lengths", type=int, nargs=2, default=[30, 70], metavar=("LEAST", "MOST"))
    parser.add_argument("--foreign", type=float, default=0, help="the share of such reads")
    args = parser.parse_args()
    random, index = np.random.default_rng(1), read_index(args.prefix)
    for output in args.outputs:
        output.write_bytes(b"")
    for done in range(0, args.reads, READS_AT_A_TIME):
        count = min(READS_AT_A_TIME, args.reads - done)
        sizes = np.maximum(random.normal(INSERT_MEAN, INSERT_DEVIATION, count).astype(int), args.lengths[1])
        starts, steps = fragment_starts(index, sizes, random), random.choice([-1, 1], count)
        is_foreign = random.random(count) < args.foreign
        for output in args.outputs:
            lengths = random.integers(args.lengths[0], args.lengths[1], count, endpoint=True)
            bases = sequenced(index, starts + (sizes - 1) * (steps < 0), steps, lengths, random)
            bases[is_foreign] = random.integers(0, 4, bases[is_foreign].shape)
            with output.open("ab") as file:
                for number, (read, length) in enumerate(zip(LETTERS[bases], lengths, strict=True), done):
                    file.write(b"@%d\n%s\n+\n%s\n" % (number, read[:length].tobytes(), b"F" * length))
            steps = -steps


if __name__ == "__main__":
    main()
