"""A made-up methylation of a genome, and the molecules that a bisulfite treatment makes of it.

Each region of a contig has one level, which is the chance that a CpG is methylated in a molecule. No other
cytosine is.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from index.bisulfite import A, C, G, T
from index.fasta import Genome

REGION_BASES = 1000
LEVEL_SHAPE = 0.7, 0.3  # of a beta distribution: most regions are high, and some are low
MIXERS = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB  # odd, and of SplitMix64


@dataclass(frozen=True)
class Treatment:
    conversion_rate: float = 0.995
    is_pbat: bool = False


class Methylome:
    def __init__(self, genome: Genome, treatment: Treatment, seed: int) -> None:
        self.genome, self.treatment = genome, treatment
        self.starts = np.concatenate(
            [np.arange(own.start, own.start + own.length, REGION_BASES) for own in genome.contigs]
        )
        self.percents = (100 * np.random.default_rng([seed, 1]).beta(*LEVEL_SHAPE, len(self.starts))).round()

    def lines(self) -> Iterator[bytes]:
        """Yield each region's level in percent, as bedGraph."""
        percents = iter(self.percents.tolist())
        for contig in self.genome.contigs:
            for start in range(0, contig.length, REGION_BASES):
                end = min(start + REGION_BASES, contig.length)
                yield f"{contig.name}\t{start}\t{end}\t{next(percents):.0f}\n".encode()

    def molecules(self, random: np.random.Generator, count: int) -> "Molecules":
        return Molecules(
            self, random.random(count) < 0.5, random.integers(1 << 63, size=count, dtype=np.uint64)
        )


class Molecules(NamedTuple):
    methylome: Methylome
    are_of_bottom: NDArray[np.bool_]  # the strand
    seeds: NDArray[np.uint64]

    def starts_in_reverse(self) -> NDArray[np.bool_]:
        """Return whether each one's first mate lies on the reverse strand."""
        return self.are_of_bottom ^ self.methylome.treatment.is_pbat

    def _chances(self, places: NDArray[np.int64]) -> NDArray[np.float64]:
        """Return a random number for each place of each molecule, which is the same for both its mates."""
        bits = self.seeds[:, None] + places.astype(np.uint64)
        for mixer in MIXERS:
            bits = (bits ^ bits >> np.uint64(31)) * np.uint64(mixer)
        return bits / 2.0**64

    def bases_at(self, places: NDArray[np.int64]) -> NDArray[np.uint8]:
        """Return a row of bases for each molecule, as the forward strand has them after the treatment."""
        methylome, is_bottom = self.methylome, self.are_of_bottom[:, None]
        codes, firsts = methylome.genome.codes, places - is_bottom
        is_cpg = (codes.take(firsts, mode="clip") == C) & (codes.take(firsts + 1, mode="clip") == G)
        levels = is_cpg * methylome.percents[methylome.starts.searchsorted(firsts, "right") - 1] / 100
        changes = self._chances(places) < (1 - levels) * methylome.treatment.conversion_rate
        changes &= codes[places] == np.where(is_bottom, G, C)
        return np.where(changes, np.where(is_bottom, A, T), codes[places]).astype(np.uint8)
