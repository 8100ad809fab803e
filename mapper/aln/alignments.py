"""List the alignments that each record shows and find their CIGARs, as bwa's `bwa_refine_gapped` does.

The search only counts a hit's gaps. Where they lie comes from aligning the read globally at its place.
"""

from typing import NamedTuple

from align.kernels.banded import align_globally, score_rows, scratch_rows, trace_back
from align.kernels.cigar import DELETION, INSERTION, KIND_BITS, KIND_MASK, MATCH
from align.kernels.sequence import PACKED, Scoring, Sequence, other_strand, part
from index.reference import Reference
from kernelkit.collectives import Order, order_by_cost, sizes_to_starts
from kernelkit.language import Array, Record, Scratch, i32, i64, inline, kernel
from mapper.aln.hits import AlnHits, gap_bases_in, mismatches_in, shift_of
from mapper.aln.options import AlnContext, AlnOptions
from mapper.aln.places import Places, are_placed, places_of
from mapper.aln.placing import ACROSS_STRANDS, UNPLACED, Placement, forward_place
from mapper.input.batch import Reads, bases_of

BAND = 50  # the narrowest band for a gapped alignment
UNGAPPED = 0  # in place of a band
MATCH_SCORE, MISMATCH_PENALTY, OPEN_PENALTY, EXTEND_PENALTY = 1, 3, 5, 1


class AlnAlignment(Record):
    """A read at one place: that of its record, one in its XA, or a candidate of mate rescue."""

    position: i64
    span: i32  # on the reference
    read: i32
    length: i32  # of the read's part that is aligned or clipped
    clipped_before: i32  # along the forward strand
    clipped_after: i32
    band: i32
    differences: i32  # the edit distance that XA shows
    reverse: bool
    # Set with the CIGAR:
    score: i32
    operation_count: i32
    operations_at: i64


class AlnAlignments(NamedTuple):
    """A batch's alignments. Read r's own is items[starts[r]], even if unplaced; those of its XA follow."""

    items: Array[AlnAlignment]
    starts: Array[i64]


class ListingJob(NamedTuple):
    """The arrays that `list_alignments` reads."""

    reads: Reads
    hits: AlnHits
    places: Places
    placements: Array[Placement]
    reference: Reference


@inline
def fixed_scoring() -> Scoring:
    """Return the scoring for CIGARs and mate rescue, which no option changes."""
    return Scoring(MATCH_SCORE, MISMATCH_PENALTY, OPEN_PENALTY, EXTEND_PENALTY, OPEN_PENALTY, EXTEND_PENALTY)


@inline
def forward_text(reference: Reference, start: int, length: int) -> Sequence:
    """Return a view of the forward strand, cut short at the reference's end."""
    return Sequence(reference.packed, start, 1, min(length, reference.length - start), PACKED)


@inline
def query_of(alignment: AlnAlignment, reads: Reads) -> Sequence:
    """Return the aligned bases of the read, without clips, as the forward strand has them."""
    bases = part(bases_of(reads, alignment.read), 0, alignment.length)
    bases = other_strand(bases) if alignment.reverse else bases
    return part(bases, alignment.clipped_before, alignment.length - alignment.clipped_after)


@inline
def set_alignment(
    alignment: AlnAlignment,
    number: int,
    position: int,
    reverse: bool,
    length: int,
    shift: int,
    is_gapped: bool,
) -> None:
    """Start an unclipped alignment of the read `number`. Only a gapped one gets a band, and so is traced."""
    alignment.read = number
    alignment.position = position
    alignment.reverse = reverse
    alignment.length = length
    alignment.span = length + shift if is_gapped else length
    alignment.band = max(BAND, 3 * abs(shift) // 2) if is_gapped else UNGAPPED
    alignment.clipped_before = alignment.clipped_after = 0


@inline
def lists_others(job: ListingJob, number: int, options: AlnOptions) -> bool:
    """Return whether the read gets an XA tag, which lists either all its other places or none."""
    placement, most = job.placements[number], options.xa_hits
    others = places_of(placement) - 1
    if (
        are_placed(job.reads, job.placements, number)
        and not placement.proper
        and others <= options.discordant_xa_hits
    ):
        most = options.discordant_xa_hits
    return placement.kind != UNPLACED and others <= most and most > 0


@kernel
def list_alignments(
    number: int, job: ListingJob, options: AlnOptions, writing: bool, alignments: AlnAlignments
) -> None:
    """Write one read's alignments or, if not `writing`, leave their count in `starts`.

    An ungapped alignment in XA has the read's full length, even if the read was trimmed.
    """
    placement = job.placements[number]
    length = job.hits.lengths[number]
    at = alignments.starts[number] if writing else 0
    if writing:
        is_gapped = placement.kind != UNPLACED and placement.opens > 0
        set_alignment(
            alignments.items[at],
            number,
            placement.position,
            placement.reverse,
            length,
            placement.shift,
            is_gapped,
        )
    at += 1
    first = job.places.starts[number]
    for place in range(first, job.places.starts[number + 1] if lists_others(job, number, options) else first):
        edits = job.hits.items[job.places.hits[place]].edits
        position, reverse = forward_place(job.reference, job.places.texts[place], length + shift_of(edits))
        if position in (placement.position, ACROSS_STRANDS):
            continue
        if writing:
            gaps = gap_bases_in(edits)
            shown = length if gaps else job.reads.items[number].length
            set_alignment(alignments.items[at], number, position, reverse, shown, shift_of(edits), gaps > 0)
            alignments.items[at].differences = gaps + mismatches_in(edits)
        at += 1
    if not writing:
        alignments.starts[number] = at


def gather_alignments(
    context: AlnContext, reads: Reads, hits: AlnHits, places: Places, placements: Array[Placement]
) -> AlnAlignments:
    """Return each read's own alignment and those for its XA. They have no CIGARs yet."""
    device, job = context.device, ListingJob(reads, hits, places, placements, context.reference)
    counting = AlnAlignments(device.empty(AlnAlignment, 0), device.empty(i64, reads.size + 1))
    device.launch(list_alignments, reads.size, job, context.options, False, counting)
    alignments = counting._replace(items=device.empty(AlnAlignment, sizes_to_starts(device, counting.starts)))
    device.launch(list_alignments, reads.size, job, context.options, True, alignments)
    return alignments


@kernel
def plan_path(number: int, alignments: Array[AlnAlignment], room: Array[i64], costs: Array[i32]) -> None:
    """Set the room for one alignment's operations, and the scratch rows that tracing it costs."""
    alignment = alignments[number]
    room[number] = alignment.length + alignment.span if alignment.band else 1
    costs[number] = scratch_rows(alignment.band, alignment.span) if alignment.band else 0


@kernel
def put_straight_path(
    number: int, alignments: Array[AlnAlignment], starts: Array[i64], operations: Array[i32]
) -> None:
    """Give one alignment a CIGAR of a single match, which `trace_path` replaces if it has gaps."""
    alignment = alignments[number]
    alignment.operations_at, alignment.operation_count = starts[number], 1
    operations[starts[number]] = alignment.length << KIND_BITS | MATCH


@inline
def trim_end_gap(alignment: AlnAlignment, operation: int) -> tuple[int, int]:
    """Drop an end's operation if it is a gap. Return the bases skipped of the read and of the reference."""
    kind, length = operation & KIND_MASK, operation >> KIND_BITS
    skipped = length if kind == DELETION else 0
    alignment.operation_count = alignment.operation_count - (kind != MATCH)
    alignment.span = alignment.span - skipped
    return length if kind == INSERTION else 0, skipped


@kernel
def trace_path(
    item: int,
    order: Order,
    alignments: Array[AlnAlignment],
    reads: Reads,
    reference: Reference,
    starts: Array[i64],
    operations: Array[i32],
    scratch: Scratch,
) -> None:
    """Find one gapped alignment's CIGAR. At an end, an insertion becomes a clip and a deletion is dropped."""
    alignment, start = alignments[order.items[item]], starts[order.items[item]]
    query, target = query_of(alignment, reads), forward_text(reference, alignment.position, alignment.span)
    band = alignment.band
    alignment.score = align_globally(query, target, band, fixed_scoring(), scratch, True)
    first = start + trace_back(
        query.length, target.length, band, scratch + score_rows(band), 0, operations + start
    )
    stop = start + query.length + target.length
    alignment.operation_count, alignment.span = stop - first, target.length
    alignment.clipped_after += trim_end_gap(alignment, operations[stop - 1])[0]
    clipped, skipped = trim_end_gap(alignment, operations[first])
    alignment.clipped_before = alignment.clipped_before + clipped
    alignment.position = alignment.position + skipped
    alignment.operations_at = first + (clipped + skipped > 0)


def trace_paths(context: AlnContext, reads: Reads, alignments: Array[AlnAlignment]) -> Array[i32]:
    """Complete the alignments, and return the CIGAR operations that they point into."""
    device, count = context.device, len(alignments)
    starts, costs = device.empty(i64, count + 1), device.empty(i32, count)
    device.launch(plan_path, count, alignments, starts, costs)
    operations, order = device.empty(i32, sizes_to_starts(device, starts)), order_by_cost(device, costs)
    device.launch(put_straight_path, count, alignments, starts, operations)
    tracing = alignments, reads, context.reference, starts, operations, Scratch(order.cost_bound)
    device.launch(trace_path, order.size, order, *tracing)
    return operations
