"""Laying out things of unequal sizes, one after the other."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]


def starts_of(sizes: Numbers) -> Numbers:
    return np.cumsum(sizes) - sizes


def items_of(sizes: Numbers) -> tuple[Numbers, Numbers]:
    """For each item of each thing: the thing's number, and the item's place in it."""
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return owners, np.arange(len(owners)) - starts_of(sizes)[owners]


def parts_within(sizes: Numbers, room: int) -> Iterator[slice]:
    """Runs of things that fit the room together, or of one that does not."""
    filled, first = sizes.cumsum(), 0
    while first < len(sizes):
        stop = max(int(filled.searchsorted(filled[first] - sizes[first] + room, "right")), first + 1)
        yield slice(first, stop)
        first = stop
