"""Seeded bisulfite reads that are hard to map, and reading the files of calls."""

import random
import re

from support.samples import make_pairs


def treated_pairs(genome, seed, count, length=100, is_pbat=False):
    """Pairs with every kind of flaw, in which most C outside CpG have become T."""
    rng = random.Random(seed)

    def treated(bases, pattern, new):
        return re.sub(
            pattern, lambda found: new if rng.random() < (0.3 if found[1] else 0.97) else found[0], bases
        )

    changes = [("C(?=(G)?)", "T"), ("(?:(?<=(C))|)G", "A")][:: -1 if is_pbat else 1]
    return [
        (
            name,
            *(
                treated(re.sub("[^ACGT]", "N", bases), *change)
                for bases, change in zip(mates, changes, strict=True)
            ),
        )
        for name, *mates in make_pairs(genome, seed, count, length)
    ]


def calls_in(path):
    return [line.split("\t") for line in path.read_text().splitlines() if not line.startswith("track ")]
