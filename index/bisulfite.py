"""The converted reference of bwa-meth, and the way back from it.

Each contig X becomes two: rX, with every G as A, and then fX, with every C as T. Together they still hold
the real bases, since X has a C where rX has one, and elsewhere the base of fX. So no sixth file is needed.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from index.fasta import Genome
from index.files import Contig, IndexFiles, file_of
from index.filling import filled_base, next_state, state_after
from index.gaps import Gaps, gaps_per_contig
from index.reference import (
    SPARE_BYTES,
    WINDOW_BASES,
    Reference,
    base_at,
    bounds_of,
    contig_at,
    place_gaps,
    place_reference,
    window_at,
)
from index.text import ReferenceLetters
from kernelkit.devices.device import Device
from kernelkit.language import Array, i64, inline, kernel, u8
from kernelkit.sorting.intervals import Intervals
from kernelkit.sorting.search import count_up_to

SUFFIX = ".bwameth.c2t"
STRAND_LETTERS = "rf"
A, C, G, T = range(4)
ITEM_BYTES, ITEM_BASES = 7, 28  # a window holds them
LOW_BITS = 0x5555555555555555
CHECKED_BASES = 1 << 16  # more than the N at the end of a chromosome


def converted_prefix(prefix: Path) -> Path:
    """Return the prefix of bwa-meth's index of this FASTA if there is one, and otherwise that given."""
    return beside if file_of(beside := Path(f"{prefix}{SUFFIX}"), "bwt").exists() else prefix


def upper_case_gaps(genome: Genome) -> Gaps:
    """Return the gaps as they would be in upper case, where runs that differed only in case are one."""
    gaps = genome.gaps.copy()
    gaps.letter = np.char.upper(gaps.letter)
    ends, opens = gaps.start + gaps.length, np.isin(gaps.start, bounds_of(genome.contigs))
    opens[:1] = True
    opens[1:] |= (gaps.start[1:] != ends[:-1]) | (gaps.letter[1:] != gaps.letter[:-1])
    joined = gaps[opens].view(np.recarray)
    joined.length = ends[np.roll(opens, -1)] - joined.start
    return joined


def converted_layout(genome: Genome) -> tuple[list[Contig], Gaps]:
    gaps, bounds = upper_case_gaps(genome), np.array(bounds_of(genome.contigs))
    counts = gaps_per_contig(gaps, bounds.tolist())
    contigs = [
        Contig(letter + name, description.rstrip(), 2 * start + strand * length, length, count)
        for (name, description, start, length, _), count in zip(genome.contigs, counts.tolist(), strict=True)
        for strand, letter in enumerate(STRAND_LETTERS)
    ]
    both: Gaps = np.tile(gaps, 2).view(np.recarray)
    both.start += np.append(bounds[:-1].repeat(counts), bounds[1:].repeat(counts))
    return contigs, both[both.start.argsort()]


@inline
def store_bases(packed: Array[u8], item: int, bases: int, length: int) -> None:
    for byte in range(min(ITEM_BYTES, (length + 3) // 4 - item * ITEM_BYTES)):
        packed[item * ITEM_BYTES + byte] = bases >> 8 * (ITEM_BYTES - 1 - byte)


@kernel
def convert_bases(item: int, real: Reference, gaps: Intervals, filled: Array[i64], packed: Array[u8]) -> None:
    """Store some bases of the converted reference. `filled` counts the ambiguous bases before each gap."""
    first, bases, starts = item * ITEM_BASES, 0, real.contig_starts
    contig, gap, state = contig_at(real, first // 2), count_up_to(gaps.ends, gaps.size, first), -1
    for at in range(first, first + ITEM_BASES):
        base = A
        if at < 2 * real.length:
            contig, gap = (
                contig + (at == 2 * starts[contig + 1]),
                gap + (gap < gaps.size and at == gaps.ends[gap]),
            )
            if gap < gaps.size and at >= gaps.starts[gap]:
                state = next_state(state_after(filled[gap] + at - gaps.starts[gap]) if state < 0 else state)
                base = filled_base(state)
            else:
                is_forward = at >= starts[contig] + starts[contig + 1]
                base = base_at(real, at - starts[contig + is_forward])
                base = (T if base == C else base) if is_forward else (A if base == G else base)
        bases = bases << 2 | base
    store_bases(packed, item, bases, 2 * real.length)


def converted_genome(device: Device, genome: Genome) -> Genome:
    """Return what `read_genome` would of the FASTA that bwa-meth's `convert_fasta` writes."""
    (contigs, gaps), real = converted_layout(genome), place_reference(device, genome.contigs, genome.packed)
    placed = place_gaps(device, gaps)
    filled, packed = (
        device.upload(np.append(0, gaps.length.cumsum())),
        device.empty(u8, (genome.length + 1) // 2),
    )
    device.launch(convert_bases, -(-2 * genome.length // ITEM_BASES), real, placed, filled, packed)
    return Genome(contigs, gaps, device.download(packed))


def is_converted(files: IndexFiles) -> bool:
    """Return whether an index has the contigs of a converted reference, and in the first two such bases."""
    reverse, forward = files.contigs[::2], files.contigs[1::2]
    names = ([letter + own.name[1:] for own in reverse] for letter in STRAND_LETTERS)
    if [[own.name for own in reverse], [own.name for own in forward]] != list(names):
        return False
    if any(one.length != other.length for one, other in zip(reverse, forward, strict=True)):
        return False
    text, count = ReferenceLetters(files), min(reverse[0].length, CHECKED_BASES)
    one, other = (text.between(end - count, end) for end in (forward[0].start, 2 * forward[0].start))
    return b"G" not in one and b"C" not in other


def real_layout(files: IndexFiles) -> tuple[list[Contig], Gaps]:
    """Return the contigs and the gaps of the reference that was converted."""
    contigs = [own._replace(name=own.name[1:], start=own.start // 2) for own in files.contigs[::2]]
    owners = np.searchsorted(bounds_of(files.contigs), files.gaps.start, "right") - 1
    gaps: Gaps = files.gaps[owners % 2 == 0]
    gaps.start -= np.array(bounds_of(contigs))[owners[owners % 2 == 0] // 2]
    return contigs, gaps


@kernel
def restore_bases(item: int, converted: Reference, real: Reference) -> None:
    at, stop, bases = item * ITEM_BASES, min((item + 1) * ITEM_BASES, real.length), 0
    contig = contig_at(real, at)
    while at < stop:
        count = min(stop, real.contig_starts[contig + 1]) - at
        reverse = window_at(converted, at + real.contig_starts[contig]) >> 2 * (WINDOW_BASES - count)
        forward = window_at(converted, at + real.contig_starts[contig + 1]) >> 2 * (WINDOW_BASES - count)
        bases = bases << 2 * count | forward & ~((reverse & ~(reverse >> 1) & LOW_BITS) << 1)
        at, contig = at + count, contig + 1
    store_bases(real.packed, item, bases << 2 * (-stop % ITEM_BASES), real.length)


def real_reference(device: Device, converted: Reference, contigs: Sequence[Contig]) -> Reference:
    """Return the bases of the contigs from `real_layout`. Those in its gaps mean nothing."""
    length, starts = converted.length // 2, device.upload(np.array(bounds_of(contigs)))
    packed = device.zeros(u8, (length + 3) // 4 + SPARE_BYTES)
    real = Reference(packed, length, starts, len(contigs), device.zeros(u8, len(contigs)))
    device.launch(restore_bases, -(-length // ITEM_BASES), converted, real)
    return real
