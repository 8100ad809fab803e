"""Find each alignment's CIGAR, position and NM by a global alignment, as bwa's `mem_reg2aln` does."""

from typing import NamedTuple

from align.kernels.banded import align_globally, band_for_score, score_rows, scratch_rows, trace_back
from align.kernels.cigar import DELETION, KIND_BITS, KIND_MASK, MATCH, count_edits
from align.kernels.sequence import Scoring, Sequence
from index.reference import Reference, forward_position
from kernelkit.collectives import Order, order_by_cost, sizes_to_starts
from kernelkit.language import Array, Scratch, i32, i64, inline, kernel
from mapper.input.batch import Reads, bases_of
from mapper.mem.context import Context
from mapper.mem.hits import MemHit
from mapper.mem.options import Options, scoring_of
from mapper.mem.selection import MemAlignment, MemAlignments
from mapper.mem.whole_alignment import WIDEST, on_forward_strand, usable_band

ATTEMPTS = 3  # each doubles the band, while the score falls short of the hit's


class CigarJob(NamedTuple):
    """The arrays that the kernels of this stage share."""

    reads: Reads
    hits: Array[MemHit]
    reference: Reference
    alignments: Array[MemAlignment]


@inline
def band_for_loss(hit: MemHit, opening: int, extension: int, options: Options) -> int:
    """Return the band that the hit's lost score could pay for. Equal lengths need two gaps or none."""
    query_length, target_length = hit.query_end - hit.query_start, hit.ref_end - hit.ref_start
    loss = min(query_length, target_length) * options.match - hit.path_score
    if query_length == target_length and loss < 2 * (opening + extension - options.match):
        return 0
    return max(int((loss - opening) / extension + 2), abs(query_length - target_length))


@inline
def wanted_band(hit: MemHit, attempt: int, options: Options) -> int:
    """Return the band to ask for in an attempt, counted from 0."""
    deletion = band_for_loss(hit, options.deletion_open, options.deletion_extend, options)
    band = max(deletion, band_for_loss(hit, options.insertion_open, options.insertion_extend, options))
    if band > options.band:
        band = min(band, hit.band)
    return min(band << attempt, WIDEST * options.band)


@inline
def sequences_of(
    alignment: MemAlignment, reads: Reads, hits: Array[MemHit], reference: Reference
) -> tuple[Sequence, Sequence]:
    """Return an alignment's query and target, on the forward strand."""
    hit, bases = hits[alignment.hit], bases_of(reads, alignment.read)
    return on_forward_strand(bases, reference, hit.query_start, hit.query_end, hit.ref_start, hit.ref_end)


@kernel
def plan_cigar(number: int, job: CigarJob, options: Options, room: Array[i64], costs: Array[i32]) -> None:
    """Set the room for one alignment's operations, and its cost.

    The cost is the scratch rows of its widest attempt, or 0 if it can have no gap.
    """
    hit = job.hits[job.alignments[number].hit]
    query_length, target_length = hit.query_end - hit.query_start, hit.ref_end - hit.ref_start
    band = usable_band(query_length, target_length, wanted_band(hit, ATTEMPTS - 1, options), options)
    room[number] = query_length + target_length if band else 1
    costs[number] = scratch_rows(band, target_length) if band else 0


@inline
def align_narrowly(
    query: Sequence, target: Sequence, allowed: int, expected: int, scoring: Scoring, scratch: Scratch
) -> tuple[int, int]:
    """Return the score within the allowed band, and the band of the trace, which holds all the best paths.

    It is first sized for the expected score, and again if the score falls short of that.
    """
    band, score = -1, expected
    while True:
        needed = min(band_for_score(query.length, target.length, score, scoring), allowed)
        if needed <= band:
            return score, band
        band, score = needed, align_globally(query, target, needed, scoring, scratch, True)


@kernel
def trace_cigar(
    item: int,
    order: Order,
    job: CigarJob,
    options: Options,
    starts: Array[i64],
    operations: Array[i32],
    scratch: Scratch,
) -> None:
    """Align one hit globally, widening the band while the score falls short, and trace its operations."""
    number = order.items[item]
    alignment = job.alignments[number]
    hit = job.hits[alignment.hit]
    query, target = sequences_of(alignment, job.reads, job.hits, job.reference)
    allowed = band = score = 0
    for attempt in range(ATTEMPTS):
        wider = usable_band(query.length, target.length, wanted_band(hit, attempt, options), options)
        if wider == allowed:
            break
        allowed, previous = wider, score
        score, band = align_narrowly(query, target, allowed, hit.path_score, scoring_of(options), scratch)
        if score >= hit.path_score - options.match or (attempt and score == previous):
            break
    alignment.operations_at = starts[number] + trace_back(
        query.length, target.length, band, scratch + score_rows(band), 0, operations + starts[number]
    )


@kernel
def place_alignment(
    number: int, job: CigarJob, starts: Array[i64], costs: Array[i32], operations: Array[i32]
) -> None:
    """Set one alignment's NM, strand, position and clips, and take a deletion off its start or end."""
    alignment = job.alignments[number]
    hit = job.hits[alignment.hit]
    query, target = sequences_of(alignment, job.reads, job.hits, job.reference)
    if not costs[number]:
        alignment.operations_at = starts[number]
        operations[starts[number]] = query.length << KIND_BITS | MATCH
    own, count = operations + alignment.operations_at, starts[number + 1] - alignment.operations_at
    alignment.edits = count_edits(query, target, own, count)
    alignment.reverse = hit.ref_start >= job.reference.length
    start = forward_position(job.reference, hit.ref_end - 1 if alignment.reverse else hit.ref_start)
    alignment.position, alignment.ref_length = start - job.reference.contig_starts[hit.contig], target.length
    alignment.operation_count = count
    if own[0] & KIND_MASK == DELETION:  # only one end loses its deletion
        alignment.position += own[0] >> KIND_BITS
        alignment.ref_length -= own[0] >> KIND_BITS
        alignment.operations_at += 1
        alignment.operation_count -= 1
    elif own[count - 1] & KIND_MASK == DELETION:
        alignment.ref_length -= own[count - 1] >> KIND_BITS
        alignment.operation_count -= 1
    before, after = hit.query_start, job.reads.items[alignment.read].length - hit.query_end
    alignment.clipped_before, alignment.clipped_after = (
        (after, before) if alignment.reverse else (before, after)
    )


def find_cigars(context: Context, reads: Reads, hits: Array[MemHit], alignments: MemAlignments) -> Array[i32]:
    """Complete the alignments, and return the CIGAR operations that they point into."""
    device, _, reference, options = context
    job, count = CigarJob(reads, hits, reference, alignments.items), len(alignments.items)
    starts, costs = device.empty(i64, count + 1), device.empty(i32, count)
    device.launch(plan_cigar, count, job, options, starts, costs)
    operations, order = device.empty(i32, sizes_to_starts(device, starts)), order_by_cost(device, costs)
    device.launch(trace_cigar, order.size, order, job, options, starts, operations, Scratch(order.cost_bound))
    device.launch(place_alignment, count, job, starts, costs, operations)
    return operations
