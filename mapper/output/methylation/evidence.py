"""What a record shows at the cytosines of its own strand, before its mate is heard.

Its footprint has a detail for each base of the reference under it, which is 0 where it shows nothing:

    the base's quality (8 bits) | what it shows (2 bits) | the context (2 bits)
"""

from typing import NamedTuple

from align.kernels.cigar import KIND_BITS
from index.bisulfite import C, G
from index.reference import base_at
from kernelkit.collectives import sizes_to_starts
from kernelkit.devices.device import Device
from kernelkit.language import Array, atomic_add, i64, inline, kernel, u8, u16
from kernelkit.sorting.intervals import touches
from mapper.formats.sam.bam_record import (
    CONTIG_AT,
    LENGTH_AT,
    MAPQ_AT,
    ON_READ,
    ON_REFERENCE,
    OPERATIONS_AT,
    POSITION_AT,
    base_code,
    bases_at,
    cigar_length,
    consumed,
    find_text_tag,
    flag_of,
    operation_at,
    qualities_at,
    reference_span,
    signed,
    unsigned,
)
from mapper.formats.sam.contigs import NOT_KNOWN, HeaderContigs
from mapper.formats.sam.flags import (
    DUPLICATE,
    MATE_UNMAPPED,
    NOT_PRIMARY,
    PAIRED,
    PROPER_PAIR,
    QC_FAIL,
    READ2,
    REVERSE,
    UNMAPPED,
)
from mapper.formats.sam.placements import RecordList
from mapper.formats.sam.sink import letters
from mapper.output.methylation.options import CHG, CHH, CONTEXTS, CPG
from mapper.output.pileup.footprints import Footprint, Traced, template_of
from mapper.output.pileup.layout import Tiling
from mapper.output.sort.slabs import NEARBY, SortedSlab
from mapper.output.sort.strings import SortEntry

NOTHING, METHYLATED, UNMETHYLATED, OTHER_BASE = range(4)
STATES = 2  # that are counted
STATE_SHIFT, CONTEXT_SHIFT, QUALITY_MASK = 8, 10, 0xFF
OF_TOP_STRAND, IS_BY_GAP, ON_CONTROL = 1, 2, 4  # the kinds of a footprint
BAM_A, BAM_C, BAM_G, BAM_T = 1, 2, 4, 8
YC, LETTER_G, NO_BASE, NO_CONTROL = letters("YC"), ord("G"), -1, -1
CYCLES, BIAS_COPIES = 512, 4  # later cycles are left out of the M-bias
BIAS_CELLS = 2 * CONTEXTS * STATES * CYCLES  # by mate, context, state and cycle


class Calling(NamedTuple):
    tiling: Tiling
    least_mapq: int
    least_quality: int
    ignored: Array[i64]  # for each mate, the bases at its start and at its end
    planes: Array[i64]  # of each context in a tile, or -1 if it has no file
    merges: bool
    has_statistics: bool
    control: int


@inline
def is_called(record: Array[u8], calling: Calling) -> bool:
    """Return whether MethylDackel's `filter_func` would take the record."""
    flag = flag_of(record)
    return (
        not flag & (UNMAPPED | NOT_PRIMARY | QC_FAIL | DUPLICATE)
        and flag & (PAIRED | PROPER_PAIR | MATE_UNMAPPED) in (0, PAIRED | PROPER_PAIR)
        and record[MAPQ_AT] >= calling.least_mapq
        and cigar_length(record, ON_READ) == unsigned(record, LENGTH_AT, 4)
    )


@inline
def is_of_top_strand(record: Array[u8]) -> bool:
    """Unless the library is PBAT, which YC tells, this is MethylDackel's `getStrand`."""
    return (record[find_text_tag(record, YC)] == LETTER_G) == (flag_of(record) & REVERSE != 0)


@kernel
def outline_evidence(
    number: int,
    records: RecordList,
    entries: Array[SortEntry],
    calling: Calling,
    items: Array[Footprint],
    sizes: Array[i64],
) -> None:
    """A footprint reaches a little beyond its record, since a merged site is counted at its last base."""
    record, own, contigs = records.data + records.starts[number], items[number], calling.tiling.contigs
    contig, position = signed(record, CONTIG_AT, 4), signed(record, POSITION_AT, 4)
    own.template, own.start, own.end, sizes[number] = template_of(record, entries[number]), 0, 0, 0
    if not is_called(record, calling) or min(contig, position) < 0 or contigs.starts[contig] == NOT_KNOWN:
        return
    size = max(min(reference_span(record) + NEARBY, contigs.lengths[contig] - position), 0)
    start, own.start = contigs.starts[contig] + position, calling.tiling.origins[contig] + position
    own.end, sizes[number] = own.start + size, size
    own.kinds = (
        OF_TOP_STRAND * is_of_top_strand(record)
        + IS_BY_GAP * touches(contigs.gaps, start - NEARBY, start + size)
        + ON_CONTROL * (contig == calling.control)
    )


@inline
def base_of_contig(contigs: HeaderContigs, contig: int, position: int, kinds: int) -> int:
    at = contigs.starts[contig] + position
    if not 0 <= position < contigs.lengths[contig] or (
        kinds & IS_BY_GAP and touches(contigs.gaps, at, at + 1)
    ):
        return NO_BASE
    return base_at(contigs.reference, at)


@inline
def context_at(contigs: HeaderContigs, contig: int, position: int, kinds: int) -> int:
    """Return the context of a cytosine on a record's strand, or CONTEXTS if there is none at the position."""
    own, partner, step = (C, G, 1) if kinds & OF_TOP_STRAND else (G, C, -1)
    if base_of_contig(contigs, contig, position, kinds) != own:
        return CONTEXTS
    if base_of_contig(contigs, contig, position + step, kinds) == partner:
        return CPG
    return CHG if base_of_contig(contigs, contig, position + 2 * step, kinds) == partner else CHH


@inline
def detail_of(
    record: Array[u8], own: Footprint, calling: Calling, at: int, context: int, bias: Array[i64]
) -> int:
    """Return what a base shows, and count it by its cycle, even if it is then ignored."""
    flag, length, base = (
        flag_of(record),
        unsigned(record, LENGTH_AT, 4),
        base_code(record + bases_at(record), at),
    )
    kept, changed = (BAM_C, BAM_T) if own.kinds & OF_TOP_STRAND else (BAM_G, BAM_A)
    state = METHYLATED if base == kept else UNMETHYLATED if base == changed else OTHER_BASE
    quality, mate, cycle = (
        record[qualities_at(record) + at],
        flag & READ2 != 0,
        length - 1 - at if flag & REVERSE else at,
    )
    is_counted = calling.has_statistics and not own.kinds & ON_CONTROL and cycle < CYCLES
    if is_counted and state != OTHER_BASE and quality >= calling.least_quality:
        atomic_add(bias, ((mate * CONTEXTS + context) * STATES + state - METHYLATED) * CYCLES + cycle, 1)
    is_ignored = not calling.ignored[2 * mate] <= cycle < length - calling.ignored[2 * mate + 1]
    return NOTHING if is_ignored else quality | state << STATE_SHIFT | context << CONTEXT_SHIFT


@kernel
def draw_evidence(
    number: int,
    records: RecordList,
    calling: Calling,
    items: Array[Footprint],
    starts: Array[i64],
    details_before: int,
    details: Array[u16],
    biases: Array[i64],
) -> None:
    record, own, bias = (
        records.data + records.starts[number],
        items[number],
        biases + number % BIAS_COPIES * BIAS_CELLS,
    )
    contig, position = signed(record, CONTIG_AT, 4), signed(record, POSITION_AT, 4)
    own.first_detail, column, offset = details_before + starts[number], 0, 0
    for step in range(unsigned(record, OPERATIONS_AT, 2) if own.end > own.start else 0):
        operation = operation_at(record, step)
        for at in range(operation >> KIND_BITS if consumed(operation, ON_READ & ON_REFERENCE) else 0):
            context = context_at(calling.tiling.contigs, contig, position + offset + at, own.kinds)
            if context < CONTEXTS and (calling.has_statistics or calling.planes[context] >= 0):
                details[own.first_detail + offset + at] = detail_of(
                    record, own, calling, column + at, context, bias
                )
        column, offset = column + consumed(operation, ON_READ), offset + consumed(operation, ON_REFERENCE)


def trace(
    device: Device,
    calling: Calling,
    biases: Array[i64],
    slab: SortedSlab,
    items_before: int,
    details_before: int,
) -> Traced:
    records = slab.records
    items, starts = (
        device.empty(Footprint, items_before + records.length),
        device.empty(i64, records.length + 1),
    )
    device.launch(
        outline_evidence, records.length, records, slab.entries, calling, items + items_before, starts
    )
    details = device.zeros(u16, details_before + sizes_to_starts(device, starts))
    given = items + items_before, starts, details_before, details, biases
    device.launch(draw_evidence, records.length, records, calling, *given)
    return items, details
