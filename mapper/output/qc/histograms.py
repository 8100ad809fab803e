"""Histograms of whole numbers that keep only the values which occur, with the statistics of htsjdk's."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

LEAST_JOINED = 1 << 20

Numbers = NDArray[np.int64]


class Histogram(NamedTuple):
    values: Numbers  # ascending
    counts: Numbers  # above 0

    @classmethod
    def of_counts(cls, counts: Numbers) -> Self:
        """Return the histogram that has each count at its place."""
        return cls(values := np.flatnonzero(counts), counts[values])

    @classmethod
    def of_pairs(cls, values: Numbers, counts: Numbers) -> Self:
        """Return the histogram of values in any order, which may repeat."""
        distinct, places = np.unique(values, return_inverse=True)
        np.add.at(sums := np.zeros(len(distinct), np.int64), places, counts)
        return cls(distinct[sums > 0], sums[sums > 0])

    def joined(self, *others: "Histogram") -> "Histogram":
        return Histogram.of_pairs(*map(np.concatenate, zip(self, *others, strict=True)))

    def filled_to(self, total: int) -> "Histogram":
        """Return it with as many zeros added as make up the total."""
        return Histogram.of_pairs(np.append(self.values, 0), np.append(self.counts, total - self.total()))

    def up_to(self, limit: float) -> "Histogram":
        return Histogram(self.values[self.values <= limit], self.counts[self.values <= limit])

    def total(self) -> int:
        return int(self.counts.sum())

    def sum(self) -> int:
        return int(self.values @ self.counts)

    def share_from(self, least: float) -> float:
        return int(self.counts[self.values >= least].sum()) / max(self.total(), 1)

    def mean(self) -> float:
        return self.sum() / self.total() if len(self.values) else math.nan

    def deviation(self) -> float:
        """Return the standard deviation of a sample."""
        squares = float(self.counts @ (self.values - self.mean()) ** 2)
        return math.sqrt(squares / (self.total() - 1)) if self.total() > 1 else math.nan

    def ranked(self, rank: float) -> int:
        """Return the value with which the counts first reach so many."""
        return int(self.values[self.counts.cumsum().searchsorted(rank)])

    def median(self) -> float:
        total = self.total()
        return (self.ranked((total + 1) // 2) + self.ranked(total // 2 + 1)) / 2 if total else 0

    def median_deviation(self) -> float:
        return Histogram.of_pairs(abs(2 * self.values - round(2 * self.median())), self.counts).median() / 2


class HistogramSum:
    """Adds up many histograms. It joins them once the new ones are as large as their sum so far."""

    def __init__(self) -> None:
        self._parts, self._added = [Histogram.of_counts(np.zeros(0, np.int64))], 0

    def add(self, histogram: Histogram) -> None:
        self._parts.append(histogram)
        self._added += len(histogram.values)
        if self._added > max(len(self._parts[0].values), LEAST_JOINED):
            self.total()

    def total(self) -> Histogram:
        self._parts, self._added = [Histogram.joined(*self._parts)], 0
        return self._parts[0]
