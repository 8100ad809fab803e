"""What a record adds to the depth: for each tile under it, its aligned bases and those that Picard counts."""

from functools import partial
from typing import NamedTuple

from align.kernels.cigar import KIND_BITS, KIND_MASK, MATCH
from kernelkit.collectives import sizes_to_starts
from kernelkit.devices.device import Device
from kernelkit.language import Array, Record, atomic_add, i64, inline, kernel, u8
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
    SECONDARY,
    SUPPLEMENTARY,
    UNMAPPED,
)
from mapper.formats.sam.placements import RecordList
from mapper.output.pileup.footprints import Footprint, Traced, template_of, with_earlier
from mapper.output.pileup.layout import TILE, TILE_SHIFT, Tiling, bits_between
from mapper.output.qc.depth.exclusions import LEAST_QUALITY, NOT_EXCLUDED, reason_to_exclude
from mapper.output.sort.slabs import SortedSlab
from mapper.output.sort.strings import SortEntry

FOR_PICARD, IS_PROPER_MATE, IS_UNGAPPED = 1, 2, 4  # the last is for a CIGAR of one operation
ON_TARGET, COUNTS = NOT_EXCLUDED, NOT_EXCLUDED + 1  # among the counts of excluded bases: the reads on target
COPIES = 32  # of counts that many threads add to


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


@inline
def masks_of(footprints: Footprints, own: Footprint, tile: int) -> Masks:
    return footprints.masks[own.first_detail + tile - (own.start >> TILE_SHIFT)]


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
    own.template, own.start, own.end, sizes[number] = template_of(record, entries[number]), 0, 0, 0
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
    own.first_detail, place, column = masks_before + starts[number], own.start, 0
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


def trace(
    device: Device,
    filters: Filters,
    counts: Array[i64],
    slab: SortedSlab,
    items_before: int,
    masks_before: int,
) -> Traced:
    records = slab.records
    items, starts = (
        device.empty(Footprint, items_before + records.length),
        device.empty(i64, records.length + 1),
    )
    own = items + items_before
    device.launch(outline_footprint, records.length, records, slab.entries, filters, own, starts, counts)
    masks = device.zeros(Masks, masks_before + sizes_to_starts(device, starts))
    device.launch(
        draw_footprint, records.length, records, starts, masks_before, Footprints(own, masks, len(own))
    )
    return items, masks


def footprints_of(
    device: Device, slab: SortedSlab, filters: Filters, counts: Array[i64], has_range: bool
) -> Footprints:
    """Return the footprints over a slab's range, and add its own records to the filters' counts."""
    earlier = partial(trace, device, filters, device.zeros(i64, COPIES * COUNTS)) if has_range else None
    items, masks = with_earlier(device, slab, partial(trace, device, filters, counts), earlier)
    return Footprints(items, masks, len(items))
