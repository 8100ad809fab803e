"""Adding up the depth of all slabs, and what the files and the statistics take from it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mapper.output.pileup.layout import TILE, Layout
from mapper.output.qc.depth.exclusions import DEPTH_CAP, REASONS
from mapper.output.qc.depth.footprints import COPIES, ON_TARGET
from mapper.output.qc.depth.measuring import (
    BINS_AT,
    DEPTH_BITS,
    GC_AT,
    KINDS,
    KNOWN,
    ON_TARGETS,
    PICARD_AT,
    Measured,
)
from mapper.output.qc.histograms import Histogram, HistogramSum, Numbers

THRESHOLDS = 1, 10, 20, 30, 100
EVEN_SHARE = 0.2  # of the mean depth


def described(depths: Histogram) -> dict[str, Any]:
    """Return the entries of --stats for the depths of some bases."""
    mean = depths.sum() / max(depths.total(), 1)
    return {
        "bases": depths.total(),
        "mean": mean,
        "median": depths.median(),
        "at_least": {str(least): depths.share_from(least) for least in THRESHOLDS},
        "at_least_a_fifth_of_mean": depths.share_from(max(EVEN_SHARE * mean, 1)),
        "depths": depths.values.tolist(),
        "counts": depths.counts.tolist(),
    }


class DepthTotals:
    """Call `add` for each slab, and then `end`."""

    def __init__(self, layout: Layout, gc_tiles: Numbers) -> None:
        self.layout, self._gc_tiles, self._sum = layout, gc_tiles, HistogramSum()
        self._tallies = np.zeros(BINS_AT + layout.bins, np.int64)
        self.region_sums = np.zeros(len(layout.regions[0]), np.int64)
        self.has_records = np.zeros(len(layout.lengths), bool)  # for each contig
        self.territory = int(layout.known_between(layout.origins[[0, -1]])[0])  # the bases that are not N

    def add(self, measured: Measured) -> None:
        self._tallies += measured.tallies
        self.has_records[measured.contigs] = True
        self._sum.add(measured.depths)
        if len(measured.regions):
            np.add.at(self.region_sums, measured.regions, measured.region_sums)

    def end(self) -> None:
        keys, self._counts = self._sum.total()
        self._contigs, self._kinds = np.divmod(keys >> DEPTH_BITS, KINDS)
        self._depths = keys % (1 << DEPTH_BITS)
        self._filtered = self._tallies[:PICARD_AT].reshape(COPIES, -1).sum(0).tolist()

    def of_kind(self, kind: int) -> Histogram:
        """Return the depths above 0 of one kind of base."""
        return Histogram.of_pairs(self._depths[self._kinds == kind], self._counts[self._kinds == kind])

    def by_contig(self, contigs: Numbers, *kinds: int) -> Iterator[list[tuple[int, int]]]:
        """Yield for each contig the depths above 0 of some kinds of bases, ascending, each with its count."""
        is_own = np.isin(self._kinds, kinds)
        keys, counts = Histogram.of_pairs(
            (self._contigs << DEPTH_BITS | self._depths)[is_own], self._counts[is_own]
        )
        pairs = list(zip((keys % (1 << DEPTH_BITS)).tolist(), counts.tolist(), strict=True))
        firsts, stops = (keys.searchsorted(own << DEPTH_BITS).tolist() for own in (contigs, contigs + 1))
        return (pairs[first:stop] for first, stop in zip(firsts, stops, strict=True))

    def picard_depths(self) -> Histogram:
        counts = self._tallies[PICARD_AT:GC_AT].reshape(COPIES, DEPTH_CAP + 1).sum(0)
        return Histogram.of_counts(counts).filled_to(self.territory)

    def excluded(self) -> dict[str, int]:
        """Return the aligned bases that Picard leaves out, by the reason."""
        return dict(zip(REASONS, self._filtered, strict=False))

    def results(self) -> dict[str, Any]:
        """Return the entries of --stats."""
        layout, is_known = self.layout, self._kinds == KNOWN
        sums, (starts, ends) = np.zeros(len(layout.lengths), np.int64), layout.targets
        np.add.at(sums, self._contigs[is_known], (self._depths * self._counts)[is_known])
        edges = np.arange(layout.bins + 1) * layout.bin_tiles * TILE
        depth = described(self.of_kind(KNOWN).filled_to(self.territory)) | {
            "without_n": layout.knows_genome,
            "contig_means": (sums / np.maximum(layout.known_between(layout.origins), 1)).round(4).tolist(),
            "along": {
                "bin_bases": layout.bin_tiles * TILE,
                "sums": self._tallies[BINS_AT:].tolist(),
                "bases": layout.known_between(edges).tolist(),
            },
            "gc": {
                "window": TILE,
                "windows": self._gc_tiles.tolist(),
                "sums": self._tallies[GC_AT:BINS_AT].tolist(),
            },
        }
        if not len(starts):
            return {"depth": depth}
        counts = {"regions": len(self.region_sums), "reads": self._filtered[ON_TARGET]}
        on_targets = self.of_kind(ON_TARGETS).filled_to(int((ends - starts).sum()))
        return {"depth": depth, "targets": counts | described(on_targets)}
