"""The reference's bases on a device, by the numbers that a header gives its contigs."""

from typing import NamedTuple

import numpy as np
import pysam

from index.files import Contig
from index.gaps import GAP, Gaps
from index.reference import WINDOW_BASES, Reference, place_gaps, window_at
from kernelkit.devices.device import Device
from kernelkit.language import Array, byte_swap, i64, inline, load_word, u8
from kernelkit.sorting.intervals import Intervals

NOT_KNOWN = -1
CHUNK_BASES = 16  # as many as a word of BAM holds
EACH_NIBBLE = 0x1111111111111111


class PlacedGenome(NamedTuple):
    """A genome's contigs and gaps on the host, and its bases on the device."""

    contigs: list[Contig]
    gaps: Gaps
    reference: Reference


class HeaderContigs(NamedTuple):
    reference: Reference
    starts: Array[i64]  # of each contig in the reference, or NOT_KNOWN
    lengths: Array[i64]
    gaps: Intervals  # in the reference


def header_contigs(
    device: Device, header: pysam.AlignmentHeader, genome: PlacedGenome | None
) -> HeaderContigs:
    """Look up the header's contigs in the genome. Without one, none is known."""
    known = {contig.name: contig.start for contig in genome.contigs} if genome else {}
    starts = device.upload(np.array([known.get(name, NOT_KNOWN) for name in header.references], np.int64))
    reference = (
        genome.reference if genome else Reference(device.empty(u8, 0), 0, starts, 0, device.empty(u8, 0))
    )
    gaps = place_gaps(device, genome.gaps if genome else np.recarray(0, GAP))
    return HeaderContigs(reference, starts, device.upload(np.array(header.lengths, np.int64)), gaps)


@inline
def first_nibbles(count: int) -> int:
    """Return a mask for the first 1 to CHUNK_BASES bases of a chunk, which has its first in the top bits."""
    return -1 << 4 * (CHUNK_BASES - count)


@inline
def chunk_of(bases: Array[u8], first: int) -> int:
    """Return CHUNK_BASES of BAM's bases from an even place on."""
    return byte_swap(load_word(bases, first >> 1))


@inline
def as_nibbles(pairs: int) -> int:
    """Return CHUNK_BASES bases of two bits each in BAM's codes, which have one of four bits set."""
    pairs = (pairs | pairs << 16) & 0x0000FFFF0000FFFF
    pairs = (pairs | pairs << 8) & 0x00FF00FF00FF00FF
    pairs = (pairs | pairs << 4) & 0x0F0F0F0F0F0F0F0F
    pairs = (pairs | pairs << 2) & 0x3333333333333333
    low, high = pairs & EACH_NIBBLE, pairs >> 1 & EACH_NIBBLE
    return ~(low | high) & EACH_NIBBLE | (low & ~high) << 1 | (high & ~low) << 2 | (low & high) << 3


@inline
def reference_chunk(reference: Reference, start: int) -> int:
    """Return CHUNK_BASES of the reference in BAM's codes. Its gaps have their filling."""
    return as_nibbles(window_at(reference, start) >> 2 * (WINDOW_BASES - CHUNK_BASES))


@inline
def differing(one: int, other: int) -> int:
    """Return the lowest bit of each base in which two chunks differ."""
    bits = one ^ other
    return (bits | bits >> 1 | bits >> 2 | bits >> 3) & EACH_NIBBLE
