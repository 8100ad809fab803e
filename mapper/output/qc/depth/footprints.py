"""What a record adds to the depth: for each tile under it, its aligned bases and those that Picard counts."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from align.kernels.cigar import KIND_BITS, KIND_MASK, MATCH
from kernelkit.collectives import sizes_to_starts
from kernelkit.devices.device import Device
from kernelkit.language import Array, Record, atomic_add, i32, i64, inline, kernel, u8
from kernelkit.sorting.intervals import touches
from mapper.formats.sam.bam_record import (
    CODE_OF_N,
    CONTIG_AT,
    LENGTH_AT,
    ON_READ,
    ON_REFERENCE,
    OPERATIONS_AT,
    POSITION_AT,
    aligned_bases,
    base_code,
    bases_at,
    consumed,
    flag_of,
    operation_at,
    qualities_at,
    reference_span,
    signed,
    unsigned,
)
from mapper.formats.sam.flags import (
    DUPLICATE,
    NOT_PRIMARY,
    PROPER_PAIR,
    QC_FAIL,
    READ2,
    SECONDARY,
    SUPPLEMENTARY,
    UNMAPPED,
)
from mapper.formats.sam.placements import RecordList
from mapper.output.qc.depth.exclusions import LEAST_QUALITY, NOT_EXCLUDED, reason_to_exclude
from mapper.output.qc.depth.layout import TILE, TILE_SHIFT, Tiling, bits_between
from mapper.output.sort.slabs import SortedSlab
from mapper.output.sort.strings import SortEntry

FOR_PICARD, IS_PROPER_MATE, IS_UNGAPPED = 1, 2, 4  # the last is for a CIGAR of one operation
ON_TARGET, COUNTS = NOT_EXCLUDED, NOT_EXCLUDED + 1  # among the counts of excluded bases: the reads on target
COPIES = 32  # of counts that many threads add to


class Footprint(Record):
    """A record that counts lies from `start` to `end`, and any other has them equal."""

    template: i64  # the number of its first read in the input
    start: i64
    end: i64
    first_mask: i32
    kinds: i32


class Masks(Record):
    aligned: i64
    good: i64  # of enough quality, and not N


class Footprints(NamedTuple):
    items: Array[Footprint]
    masks: Array[Masks]
    size: int


class Filters(NamedTuple):
    tiling: Tiling
    adapters: Array[i64]


HostFootprints = tuple[NDArray[np.void], NDArray[np.void]]


@inline
def masks_of(footprints: Footprints, own: Footprint, tile: int) -> Masks:
    return footprints.masks[own.first_mask + tile - (own.start >> TILE_SHIFT)]


@inline
def tiles_under(own: Footprint) -> int:
    return (own.end - 1 >> TILE_SHIFT) - (own.start >> TILE_SHIFT) + 1 if own.end > own.start else 0


@kernel
def outline_footprint(
    number: int,
    records: RecordList,
    entries: Array[SortEntry],
    filters: Filters,
    items: Array[Footprint],
    sizes: Array[i64],
    counts: Array[i64],
) -> None:
    """Fill in all but a footprint's masks, and count its record as Picard's filters do."""
    record, own, tiling = records.data + records.starts[number], items[number], filters.tiling
    flag, contig, counts = flag_of(record), signed(record, CONTIG_AT, 4), counts + number % COPIES * COUNTS
    own.template, own.start, own.end, sizes[number] = entries[number].read - (flag & READ2 != 0), 0, 0, 0
    if flag & SECONDARY or contig < 0:
        return
    reason = reason_to_exclude(record, filters.adapters)
    if reason != NOT_EXCLUDED:  # aln gives some unmapped reads a CIGAR, and Picard counts that
        atomic_add(counts, reason, aligned_bases(record))
    if flag & UNMAPPED:
        return
    start = tiling.origins[contig] + signed(record, POSITION_AT, 4)
    end = min(start + reference_span(record), tiling.origins[contig] + tiling.contigs.lengths[contig])
    if not flag & NOT_PRIMARY and touches(tiling.targets, start, end):
        atomic_add(counts, ON_TARGET, 1)
    if not flag & (QC_FAIL | DUPLICATE):
        own.start, own.end = start, end
        own.kinds = (
            FOR_PICARD * (reason == NOT_EXCLUDED)
            + IS_PROPER_MATE * (flag & (PROPER_PAIR | SUPPLEMENTARY) == PROPER_PAIR)
            + IS_UNGAPPED * (unsigned(record, OPERATIONS_AT, 2) == 1)
        )
        sizes[number] = tiles_under(own)


@inline
def good_bits(record: Array[u8], first: int, stop: int) -> int:
    """Return a bit for each good base among some of a record's, from the lowest bit on."""
    length, bits = unsigned(record, LENGTH_AT, 4), 0
    bases, qualities = record + bases_at(record), record + qualities_at(record)
    for at in range(first, min(stop, length)):
        bits |= int((qualities[at] >= LEAST_QUALITY) & (base_code(bases, at) != CODE_OF_N)) << at - first
    return bits


@kernel
def draw_footprint(
    number: int, records: RecordList, starts: Array[i64], masks_before: int, footprints: Footprints
) -> None:
    """Set a footprint's masks, which start as zeros. The items start with the first record's."""
    record, own = records.data + records.starts[number], footprints.items[number]
    own.first_mask, place, column = masks_before + starts[number], own.start, 0
    for step in range(unsigned(record, OPERATIONS_AT, 2) if own.end > own.start else 0):
        operation = operation_at(record, step)
        at, end = place, min(place + (operation >> KIND_BITS), own.end)
        while operation & KIND_MASK == MATCH and at < end:
            masks, stop = masks_of(footprints, own, at >> TILE_SHIFT), min((at | TILE - 1) + 1, end)
            masks.aligned |= bits_between(at >> TILE_SHIFT, at, stop)
            if own.kinds & FOR_PICARD:
                masks.good |= good_bits(record, column + at - place, column + stop - place) << at % TILE
            at = stop
        place, column = place + consumed(operation, ON_REFERENCE), column + consumed(operation, ON_READ)


def footprints_of(
    device: Device,
    slab: SortedSlab,
    filters: Filters,
    counts: Array[i64],
    before: HostFootprints | None = None,
) -> Footprints:
    """Return the footprints of a slab's records, after any given ones, and add to the filters' counts."""
    records, (items_before, masks_before) = slab.records, map(len, before) if before else (0, 0)
    items, starts = (
        device.empty(Footprint, items_before + records.length),
        device.empty(i64, records.length + 1),
    )
    device.launch(
        outline_footprint,
        records.length,
        records,
        slab.entries,
        filters,
        items + items_before,
        starts,
        counts,
    )
    masks = device.zeros(Masks, masks_before + sizes_to_starts(device, starts))
    own = Footprints(items + items_before, masks, records.length)
    device.launch(draw_footprint, records.length, records, starts, masks_before, own)
    if before:
        device.copy_in(items, before[0])
        device.copy_in(masks, before[1])
    return Footprints(items, masks, len(items))


def earlier_footprints(device: Device, slab: SortedSlab, filters: Filters) -> HostFootprints | None:
    """Return the footprints that may reach into a slab's range. Their records come a part at a time."""
    items, masks, taken = [], [], 0
    for part in slab.earlier():
        found = footprints_of(device, part, filters, device.zeros(i64, COPIES * COUNTS))
        items.append(device.download(found.items))
        masks.append(device.download(found.masks))
        items[-1]["first_mask"] += taken
        taken += len(found.masks)
    return (np.concatenate(items), np.concatenate(masks)) if items else None
