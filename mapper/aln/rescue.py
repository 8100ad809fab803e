"""Rescue mates by local alignment, as bwa's `bwa_paired_sw` and `bwa_sw_core` do.

In a pair that is not proper, each read is sought beside the other, which is its anchor.
"""

from typing import NamedTuple

from align.kernels.batch import line_rows
from align.kernels.cigar import DELETION, INSERTION, KIND_BITS, KIND_MASK, MATCH
from align.kernels.local import align_locally, padding_for, runner_up, set_task, turn_back
from align.kernels.rules import Task
from align.kernels.sequence import N, letter
from index.reference import Reference
from kernelkit.arithmetic import rounded
from kernelkit.collectives import Order, order_by_cost
from kernelkit.language import Array, Scratch, i32, inline, kernel, lane_count, stack
from mapper.aln.alignments import (
    BAND,
    UNGAPPED,
    AlnAlignment,
    AlnAlignments,
    fixed_scoring,
    forward_text,
    query_of,
    set_alignment,
    trace_paths,
)
from mapper.aln.inserts import InsertModel
from mapper.aln.options import AlnContext
from mapper.aln.placing import RESCUED, UNPLACED, Placement
from mapper.formats.reads import FIRST_MATE, SINGLE
from mapper.input.batch import Reads, mate_of

ANCHOR_MAPQ = 17  # one read of the pair needs at least this
SHORTEST = 20  # the minimum for a window, the read's known bases, and the alignment's length and score
DEVIATIONS = 3  # how far a window reaches to each side of the mean
REJECTED, UNCAPPED = -1, 255  # special values of a margin
USUAL_SIZE_PENALTY = 2  # for an insert 1.5 deviations from the mean
ANCHOR_LOSS = 8


class RescueJob(NamedTuple):
    """The arrays that the kernels of this stage share."""

    reads: Reads
    lengths: Array[i32]
    placements: Array[Placement]
    reference: Reference
    candidates: Array[AlnAlignment]  # by read: first its window, then what was found there
    scores: Array[i32]  # of the local alignments


class Edits(NamedTuple):
    mismatches: int
    opens: int
    extensions: int


@inline
def window_beside(
    anchor: Placement, anchor_length: int, length: int, reference: Reference, model: InsertModel
) -> tuple[int, int]:
    """Return where the mate would lie, never overlapping the anchor. The sums are doubles, in bwa's order."""
    reach = DEVIATIONS * model.deviation
    if anchor.reverse:
        start = int(anchor.position + anchor_length - model.mean - reach - length * 0.5)
    else:
        start = int(anchor.position + model.mean - reach - length * 1.5)
    end = int(start + 2 * reach + 2 * length)
    if anchor.reverse:
        return max(start, 0), end if 0 <= end <= anchor.position else anchor.position
    return max(start, anchor.position + anchor_length), min(end, reference.length)


@kernel
def plan_search(number: int, job: RescueJob, model: InsertModel, costs: Array[i32]) -> None:
    """Set one read's window and cost, if it is to be sought. A read with too many Ns is not."""
    if job.reads.items[number].role == SINGLE:
        return
    mate, length, candidate = mate_of(job.reads, number), job.lengths[number], job.candidates[number]
    placement, anchor = job.placements[number], job.placements[mate]
    if placement.proper or anchor.kind == UNPLACED or max(placement.mapq, anchor.mapq) < ANCHOR_MAPQ:
        return
    start, end = window_beside(anchor, job.lengths[mate], length, job.reference, model)
    if end - start < SHORTEST or job.reference.length - start < length:
        return
    set_alignment(candidate, number, start, not anchor.reverse, length, 0, False)
    query, unknown = query_of(candidate, job.reads), 0
    for at in range(length):
        unknown += letter(query, at) == N
    if 4 * unknown < length and length - unknown >= SHORTEST:
        candidate.span = costs[number] = end - start


@inline
def note_end(job: RescueJob, number: int, task: Task, is_tandem: bool) -> None:
    """Store the end that the forward pass found. If a second alignment is as good, the score becomes 0."""
    candidate = job.candidates[number]
    candidate.span, candidate.clipped_after = task.target_end, candidate.length - task.query_end
    job.scores[number] = 0 if is_tandem else task.score


@inline
def note_start(job: RescueJob, number: int, task: Task) -> None:
    """Store the start that the backward pass found, and give a candidate that is worth tracing a band."""
    candidate = job.candidates[number]
    candidate.position = candidate.position + candidate.span - task.target_end
    candidate.span = task.target_end
    candidate.clipped_before = candidate.length - candidate.clipped_after - task.query_end
    is_long = min(job.scores[number], task.query_end, task.target_end) >= SHORTEST
    candidate.band = BAND if is_long and abs(task.query_end - task.target_end) <= BAND else UNGAPPED


@kernel
def search_beside(group: int, order: Order, job: RescueJob, scratch: Scratch) -> None:
    """Align one read within its window in each lane. One pass finds the ends, and a second the starts."""
    tasks, first, scoring = stack(Task, lane_count()), group * lane_count(), fixed_scoring()
    for lane in range(lane_count()):
        task, candidate = tasks[lane], job.candidates[order.items[min(first + lane, order.size - 1)]]
        target = forward_text(job.reference, candidate.position, candidate.span)
        set_task(task, query_of(candidate, job.reads), target, padding_for(candidate.length, scoring))
    for is_back in range(2):
        align_locally(tasks, scoring, scratch)
        for lane in range(lane_count()):
            task, is_own = tasks[lane], first + lane < order.size
            if is_own and is_back:
                note_start(job, order.items[first + lane], task)
            elif is_own:
                note_end(
                    job,
                    order.items[first + lane],
                    task,
                    runner_up(task, scoring, 0, scratch, lane) == task.score,
                )
            if not is_back:
                turn_back(task, scoring)


@inline
def edits_of(candidate: AlnAlignment, job: RescueJob, operations: Array[i32]) -> Edits:
    """Count the edits of a traced candidate. An N in the read is no mismatch here."""
    query = query_of(candidate, job.reads)
    target = forward_text(job.reference, candidate.position, candidate.span)
    mismatches = opens = extensions = column = row = 0
    for at in range(candidate.operations_at, candidate.operations_at + candidate.operation_count):
        kind, length = operations[at] & KIND_MASK, operations[at] >> KIND_BITS
        if kind == MATCH:
            for offset in range(length):
                mismatches += letter(query, column + offset) not in (N, letter(target, row + offset))
        else:
            opens, extensions = opens + 1, extensions + length - 1
        column += length if kind != DELETION else 0
        row += length if kind != INSERTION else 0
    return Edits(mismatches, opens, extensions)


@inline
def edit_penalty(edits: Edits, clipped: int) -> int:
    """Return how unlikely the edits and clipped bases are, on the phred scale."""
    return rounded((9 * edits.mismatches + 13 * edits.opens + 2 * edits.extensions + 3 * clipped) / 3 * 8)


@inline
def margin_of(job: RescueJob, number: int, operations: Array[i32], model: InsertModel) -> int:
    """Return by how much the candidate beats the read's own place, which implies a chimera, or REJECTED."""
    candidate, own = job.candidates[number], job.placements[number]
    if candidate.band == UNGAPPED or candidate.score != job.scores[number]:
        return REJECTED
    if own.kind == UNPLACED:
        return UNCAPPED
    staying = int(edit_penalty(Edits(own.mismatches, own.opens, own.extensions), 0) + model.chimera_penalty)
    moving = edit_penalty(
        edits_of(candidate, job, operations), candidate.clipped_before + candidate.clipped_after
    )
    return max(staying - moving - USUAL_SIZE_PENALTY, REJECTED)


@kernel
def settle_pair(
    number: int, job: RescueJob, operations: Array[i32], model: InsertModel, alignments: AlnAlignments
) -> None:
    """Move one read of a pair to its rescued place. If either could move, the less certain one does."""
    if job.reads.items[number].role != FIRST_MATE:
        return
    margin = margin_of(job, number, operations, model)
    second_margin = margin_of(job, number + 1, operations, model)
    could_both = min(margin, second_margin) != REJECTED
    if margin == REJECTED or (could_both and job.placements[number + 1].mapq <= job.placements[number].mapq):
        number, margin = number + 1, second_margin
    moved = job.placements[number]
    anchor = job.placements[mate_of(job.reads, number)]
    candidate = job.candidates[number]
    if margin == REJECTED or moved.position == candidate.position:
        return
    mapq = anchor.mapq - moved.mapq if could_both else anchor.mapq
    anchor.mapq = min(mapq, max(anchor.mapq - moved.mapq // 2 - ANCHOR_LOSS, 1))
    anchor.own_mapq = moved.own_mapq = min(anchor.own_mapq, anchor.mapq)
    moved.mapq, moved.kind = min(anchor.mapq, margin), RESCUED
    moved.mismatches, moved.opens, moved.extensions = edits_of(candidate, job, operations)
    moved.proper = anchor.proper = True
    alignments.items[alignments.starts[number]] = candidate


def rescue_mates(
    context: AlnContext,
    reads: Reads,
    lengths: Array[i32],
    placements: Array[Placement],
    model: InsertModel,
    alignments: AlnAlignments,
) -> None:
    """Update the placements and alignments of the reads that can be rescued."""
    device, size = context.device, reads.size
    if context.options.skip_rescue or not model.is_fitted:
        return
    candidates, costs = device.zeros(AlnAlignment, size), device.zeros(i32, size)
    job = RescueJob(reads, lengths, placements, context.reference, candidates, device.empty(i32, size))
    device.launch(plan_search, size, job, model, costs)
    order = order_by_cost(device, costs)
    device.launch(
        search_beside,
        device.lane_groups(search_beside, order.size),
        order,
        job,
        Scratch(line_rows(order.cost_bound)),
    )
    device.launch(settle_pair, size, job, trace_paths(context, reads, candidates), model, alignments)
