"""The reference's bases and contigs, by text position.

The text is the forward strand and then its reverse complement: position p >= length is the complement
of position 2 * length - 1 - p.
"""

from collections.abc import Sequence, Set
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from index.files import Contig
from index.gaps import Gaps
from kernelkit.arithmetic import reversed_pairs
from kernelkit.devices.device import Device
from kernelkit.language import Array, byte_swap, i64, inline, load_word, u8, unsigned_shift
from kernelkit.sorting.intervals import Intervals, place_intervals

WINDOW_BASES = 29  # what eight bytes hold from any base of the first
SPARE_BYTES = 8  # after the packed bases, so that a word can be loaded at any of them


class Reference(NamedTuple):
    packed: Array[u8]  # the forward strand, four bases a byte, the first in the high bits
    length: int
    contig_starts: Array[i64]  # and the length
    contig_count: int
    is_alt: Array[u8]


def place_gaps(device: Device, gaps: Gaps) -> Intervals:
    """Return the reference's runs of N and other ambiguous letters, where its bases are only a filling."""
    return place_intervals(device, gaps.start, gaps.start + gaps.length)


def bounds_of(contigs: Sequence[Contig]) -> list[int]:
    """Return where each contig starts, and then where the last one ends."""
    return [*(contig.start for contig in contigs), contigs[-1].start + contigs[-1].length]


def place_reference(device: Device, contigs: Sequence[Contig], packed: NDArray[np.uint8]) -> Reference:
    """Return the reference on a device, with no contig marked as ALT."""
    bounds = bounds_of(contigs)
    length, starts = bounds[-1], device.upload(np.array(bounds))
    return Reference(
        device.upload_large(packed, SPARE_BYTES), length, starts, len(contigs), device.zeros(u8, len(contigs))
    )


def with_alt_contigs(
    device: Device, reference: Reference, contigs: Sequence[Contig], names: Set[str]
) -> Reference:
    """Return the same reference with the named contigs marked as ALT."""
    return reference._replace(
        is_alt=device.upload(np.array([contig.name in names for contig in contigs], np.uint8))
    )


@inline
def mirrored(reference: Reference, position: int) -> int:
    """Return the same base pair's position on the other strand."""
    return 2 * reference.length - 1 - position


@inline
def forward_position(reference: Reference, position: int) -> int:
    return position if position < reference.length else mirrored(reference, position)


@inline
def base_at(reference: Reference, position: int) -> int:
    at = forward_position(reference, position)
    base = reference.packed[at >> 2] >> (6 - 2 * (at & 3)) & 3
    return base if position < reference.length else 3 - base


@inline
def other_strand(bases: int, count: int) -> int:
    """Return the reverse complement of so many bases, the last in the low bits."""
    return reversed_pairs(~bases, count)


@inline
def window_at(reference: Reference, start: int) -> int:
    """Return WINDOW_BASES bases of the text, the last in the low bits. Any outside the text are A."""
    at = start if start < reference.length else mirrored(reference, start + WINDOW_BASES - 1)
    bases = 0
    if 0 <= at <= reference.length - 32:
        word = byte_swap(load_word(reference.packed, at >> 2)) << 2 * (at & 3)
        bases = unsigned_shift(word, 64 - 2 * WINDOW_BASES)
        return bases if start < reference.length else other_strand(bases, WINDOW_BASES)
    for position in range(start, start + WINDOW_BASES):
        bases = bases << 2 | (base_at(reference, position) if 0 <= position < 2 * reference.length else 0)
    return bases


@inline
def contig_at(reference: Reference, position: int) -> int:
    at, low, high = forward_position(reference, position), 0, reference.contig_count
    while high - low > 1:
        middle = (low + high) >> 1
        if reference.contig_starts[middle] <= at:
            low = middle
        else:
            high = middle
    return low


@inline
def clamp_to_contig(reference: Reference, contig: int, inside: int, start: int, end: int) -> tuple[int, int]:
    """Return the part of a range that lies on the contig, on the strand of the position `inside`."""
    first, stop = reference.contig_starts[contig], reference.contig_starts[contig + 1]
    if inside >= reference.length:
        first, stop = 2 * reference.length - stop, 2 * reference.length - first
    return max(start, first), min(end, stop)
