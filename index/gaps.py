"""Gaps are the runs of one ambiguous letter that .amb lists, and that bwa calls holes.

A consensus genome has millions of them, so they are kept in one array.
"""

from collections.abc import Iterator, Sequence
from io import BytesIO
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

GAP = np.dtype([("start", np.int64), ("length", np.int64), ("letter", "S1")])
LINES_AT_A_TIME = 1 << 16

Gaps: TypeAlias = np.recarray[Any, np.dtype[Any]]  # of GAP, in the order of the text


def gap_lines(gaps: Gaps) -> Iterator[bytes]:
    """Yield the lines of a .amb file that follow its first, many at a time."""
    for first in range(0, len(gaps), LINES_AT_A_TIME):
        yield b"".join(b"%d %d %s\n" % gap for gap in gaps[first : first + LINES_AT_A_TIME].tolist())


def parse_gaps(lines: bytes) -> Gaps:
    """Parse the lines of a .amb file that follow its first. Raise ValueError if they are malformed."""
    if not lines.strip():
        return np.recarray(0, GAP)
    gaps = np.loadtxt(BytesIO(lines), GAP, None, " ", usecols=(0, 1, 2), ndmin=1, encoding="latin-1")
    return gaps.view(np.recarray)


def gaps_per_contig(gaps: Gaps, bounds: Sequence[int]) -> NDArray[np.int64]:
    """Return how many gaps each contig has. `bounds` are the contigs' starts and the last one's end."""
    return np.diff(np.searchsorted(gaps.start, bounds))


def gaps_fit(gaps: Gaps, bounds: Sequence[int]) -> bool:
    """Return whether the gaps are in order, and each lies within one contig."""
    starts, lengths = gaps.start, gaps.length
    if ((starts < 0) | (starts >= bounds[-1]) | (lengths < 1)).any():
        return False
    room = np.array(bounds)[np.searchsorted(bounds, starts, side="right")] - starts
    return bool((lengths <= room).all() and (lengths[:-1] <= np.diff(starts)).all())
