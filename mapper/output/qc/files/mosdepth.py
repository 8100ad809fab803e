"""mosdepth's summary, its distributions and its regions. None has room for a note.

As in mosdepth, a contig without records has no lines, and no part in the totals.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from mapper.formats.gzip import bgzf
from mapper.formats.regions.targets import Targets
from mapper.output.qc.depth.measuring import IN_REGION, KNOWN, UNKNOWN
from mapper.output.qc.depth.totals import DepthTotals
from mapper.output.qc.histograms import Numbers

ALWAYS_LISTED, LEAST_SHARE = 300, 8e-5  # a greater depth has a line only if it occurs
DEEPEST, TOO_DEEP_AS = 400_000, 399_990
TOTAL = "total"

Depths = list[tuple[int, int]]  # ascending, each with its count of bases


def summary_line(name: str, depths: Depths, has_minimum: bool) -> str:
    length, bases = sum(count for _, count in depths), sum(depth * count for depth, count in depths)
    least, most = (depths[0][0] * has_minimum, depths[-1][0]) if depths else (0, 0)
    return f"{name}\t{length}\t{bases}\t{bases / max(length, 1):.2f}\t{least}\t{most}\n"


def distribution_lines(name: str, depths: Depths) -> Iterator[str]:
    counts, share = Counter[int](), 0.0
    for depth, count in depths:
        counts[TOO_DEEP_AS if depth > DEEPEST else depth] += count
    total = counts.total()
    for depth in sorted({*counts, *range(min(max(counts, default=0), ALWAYS_LISTED + 1))}, reverse=True):
        if (share := share + counts[depth] / total) >= LEAST_SHARE:
            yield f"{name}\t{depth}\t{share:.2f}\n"


class MosdepthFiles:
    def __init__(self, totals: DepthTotals, names: Sequence[str], targets: Targets | None) -> None:
        self._totals, self._names, self._targets = totals, names, targets
        self._used = np.flatnonzero(totals.has_records)

    def _rows(self, lengths: Numbers, *kinds: int) -> list[tuple[str, Depths]]:
        """Return the depths of each contig and then of all. They have so many bases of these kinds."""
        rows, total = [], Counter[int]()
        for contig, depths in zip(
            self._used.tolist(), self._totals.by_contig(self._used, *kinds), strict=True
        ):
            uncovered = int(lengths[contig]) - sum(count for _, count in depths)
            rows.append((self._names[contig], own := [(0, uncovered)] * bool(uncovered) + depths))
            total.update(dict(own))
        return [*rows, (TOTAL, sorted(total.items()))]

    @cached_property
    def _whole(self) -> list[tuple[str, Depths]]:
        return self._rows(self._totals.layout.lengths, KNOWN, UNKNOWN)

    @cached_property
    def _in_regions(self) -> list[tuple[str, Depths]]:
        if not (targets := self._targets):
            return []
        np.add.at(
            lengths := np.zeros(len(self._names), np.int64), targets.contigs, targets.ends - targets.starts
        )
        return self._rows(lengths, IN_REGION)

    def summary(self) -> str:
        """As in mosdepth, the minimum of the totals and of the first contig's regions is always 0."""
        last = len(self._used)
        lines = [summary_line(*row, number < last) for number, row in enumerate(self._whole)]
        for number, (name, depths) in enumerate(self._in_regions):
            lines[number] += summary_line(f"{name}_region", depths, 0 < number < last)
        return "".join(["chrom\tlength\tbases\tmean\tmin\tmax\n", *lines])

    def global_distribution(self) -> str:
        return "".join(line for row in self._whole for line in distribution_lines(*row))

    def region_distribution(self) -> str:
        return "".join(line for row in self._in_regions for line in distribution_lines(*row))

    def regions(self) -> bytes:
        """Return each region with its mean depth, as BGZF."""
        assert self._targets
        *places, names = self._targets
        rows = zip(*(own.tolist() for own in (*places, self._totals.region_sums)), names, strict=True)
        is_named, lines = any(names), []
        for contig, start, end, total, name in rows:
            label = f"{name or '.'}\t" * is_named
            lines.append(f"{self._names[contig]}\t{start}\t{end}\t{label}{total / max(end - start, 1):.2f}\n")
        return bgzf.compress(memoryview("".join(lines).encode())) + bgzf.END_OF_FILE
