#!/usr/bin/env python3
"""Write pairs that lie wholly in the repeats that cost a mapper most.

    hard_reads.py HUMAN.fa FOLDER [--pairs 20000] [--array CONTIG START END]

It writes alu, satellite and poly_g, each as NAME_1.fq and NAME_2.fq. Fragments start where the first contig
has a motif of the family, on either strand. --array adds a set of that name, from anywhere in a range,
such as a centromere.
"""

import argparse
import re
from itertools import dropwhile, islice, takewhile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from xopen import xopen

READ_LENGTH, SHORTEST_FRAGMENT, LONGEST_FRAGMENT = 150, 200, 270  # an Alu has 282 bases before its tail
MOTIFS = {
    "alu": rb"GGCTCA[CT]GCCTGTAATCCCAGCACTTTG",
    "satellite": rb"TTCGTTGGAAACGGGA|AGCATTCTCAGAAACT|(?:GGAAT){4}",  # alpha satellite, and satellite 3
}
ERROR_RATES = {"alu": 0.005, "satellite": 0.005, "poly_g": 0.02, "array": 0.005}
LETTERS = np.frombuffer(b"ACGT", np.uint8)
COMPLEMENTS = bytes.maketrans(b"ACGT", b"TGCA")


def reverse_complement(bases: bytes) -> bytes:
    return bases.translate(COMPLEMENTS)[::-1]


def contig_of(path: Path, name: str = "") -> bytes:
    """Return the contig of that name, or else the first."""
    with xopen(path, "rb") as lines:
        rest = dropwhile(lambda line: name and line.split()[:1] != [f">{name}".encode()], lines)
        body = takewhile(lambda line: not line.startswith(b">"), islice(rest, 1, None))
        return b"".join(line.strip() for line in body).upper()


def copies(strands: bytes, motif: bytes) -> list[bytes]:
    found = (
        strands[match.start() : match.start() + LONGEST_FRAGMENT] for match in re.finditer(motif, strands)
    )
    return [copy for copy in found if len(copy) == LONGEST_FRAGMENT and b"N" not in copy]


def with_errors(reads: list[bytes], rate: float, random: np.random.Generator) -> NDArray[np.uint8]:
    letters = np.frombuffer(b"".join(reads), np.uint8).reshape(-1, READ_LENGTH)
    return np.where(random.random(letters.shape) < rate, random.choice(LETTERS, letters.shape), letters)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("reference", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pairs", type=int, default=20_000)
    parser.add_argument("--array", nargs=3, metavar=("CONTIG", "START", "END"))
    args = parser.parse_args()
    random, contig = np.random.default_rng(1), contig_of(args.reference)
    places = {name: copies(contig + reverse_complement(contig), motif) for name, motif in MOTIFS.items()}
    if args.array:
        array = contig_of(args.reference, args.array[0])[int(args.array[1]) : int(args.array[2])]
        places["array"] = copies(array + reverse_complement(array), rb".{7}")
    for name in (*MOTIFS, "poly_g", *["array"] * bool(args.array)):
        mates = [[b"G" * READ_LENGTH] * args.pairs] * 2
        if sources := places.get(name):
            lengths = random.integers(SHORTEST_FRAGMENT, LONGEST_FRAGMENT, args.pairs)
            fragments = [sources[random.integers(len(sources))][:length] for length in lengths]
            mates = [
                [fragment[:READ_LENGTH] for fragment in fragments],
                [reverse_complement(fragment)[:READ_LENGTH] for fragment in fragments],
            ]
            print(f"{name}: from {len(sources):,} places")
        for number, reads in enumerate(mates, 1):
            with (args.folder / f"{name}_{number}.fq").open("wb") as file:
                for pair, read in enumerate(with_errors(reads, ERROR_RATES[name], random)):
                    file.write(b"@%d\n%s\n+\n%s\n" % (pair, read.tobytes(), b"F" * READ_LENGTH))


if __name__ == "__main__":
    main()
