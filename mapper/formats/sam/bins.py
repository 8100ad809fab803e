"""The binning scheme of BAI and CSI. Each level divides every bin of the level above into eight."""

from collections.abc import Sequence
from typing import NamedTuple

from kernelkit.language import inline

FINEST_BIN_SHIFT, BAI_DEPTH = 14, 5
CSI_DEPTH = BAI_DEPTH + 1  # enough for the longest contig that SAM allows


class Layout(NamedTuple):
    """The kind of index: its file's suffix, and its number of levels below the root."""

    suffix: str
    depth: int


def layout_for(lengths: Sequence[int]) -> Layout:
    """Return BAI's layout if it can hold contigs of these lengths, and otherwise CSI's."""
    fits = max(lengths, default=0) < 1 << FINEST_BIN_SHIFT + 3 * BAI_DEPTH
    return Layout(".bai", BAI_DEPTH) if fits else Layout(".csi", CSI_DEPTH)


@inline
def first_bin(level: int) -> int:
    return ((1 << 3 * level) - 1) // 7


@inline
def index_bin(start: int, end: int, depth: int) -> int:
    """Return the smallest bin that holds the range, as the SAM specification's reg2bin does."""
    shift, first = FINEST_BIN_SHIFT, first_bin(depth)
    while first and start >> shift != (end - 1) >> shift:
        shift, first = shift + 3, first >> 3
    return first + (start >> shift) if first else 0
