"""Offsets for arrays of unequal sizes that are laid end to end."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]


def starts_of(sizes: Numbers) -> Numbers:
    return np.cumsum(sizes) - sizes


def items_of(sizes: Numbers) -> tuple[Numbers, Numbers]:
    """Return, for every item, the number of its array and its place in that array."""
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return owners, np.arange(len(owners)) - starts_of(sizes)[owners]


def parts_within(sizes: Numbers, room: int) -> Iterator[slice]:
    """Yield slices of arrays whose sizes together fit `room`. An array that is too large gets its own."""
    filled, first = sizes.cumsum(), 0
    while first < len(sizes):
        stop = max(int(filled.searchsorted(filled[first] - sizes[first] + room, "right")), first + 1)
        yield slice(first, stop)
        first = stop
