"""The bins of BAM's indexes. Each level has eight times as many as the one above, an eighth as wide."""

from collections.abc import Sequence
from typing import NamedTuple

from kernelkit.language import inline

FINEST_BIN_SHIFT, BAI_DEPTH = 14, 5
CSI_DEPTH = BAI_DEPTH + 1  # enough for the longest contig that SAM allows


class Layout(NamedTuple):
    suffix: str
    depth: int


def layout_for(lengths: Sequence[int]) -> Layout:
    fits = max(lengths, default=0) < 1 << FINEST_BIN_SHIFT + 3 * BAI_DEPTH
    return Layout(".bai", BAI_DEPTH) if fits else Layout(".csi", CSI_DEPTH)


@inline
def first_bin(level: int) -> int:
    return ((1 << 3 * level) - 1) // 7


@inline
def index_bin(start: int, end: int, depth: int) -> int:
    """The smallest that holds the range."""
    shift, first = FINEST_BIN_SHIFT, first_bin(depth)
    while first and start >> shift != (end - 1) >> shift:
        shift, first = shift + 3, first >> 3
    return first + (start >> shift) if first else 0
