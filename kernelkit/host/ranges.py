"""Cutting ranges into pieces of a bounded length, so that a launch's items have similar work."""

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]


def cut_ranges(starts: Numbers, ends: Numbers, longest: int) -> tuple[Numbers, Numbers, Numbers]:
    """Return how many pieces each range has, and for each piece its range's number and its start."""
    counts = -((starts - ends) // longest)
    owners = np.repeat(np.arange(len(counts)), counts)
    ranks = np.arange(len(owners)) - (counts.cumsum() - counts)[owners]
    return counts, owners, starts[owners] + longest * ranks
