"""Seek a read within a window of the text, with the results of bwa's `ksw_align2`.

In a repeat, a read is sought in dozens of windows and found nearly whole in most. Those searches need no
matrix, or only a small one. They do not give the window's second-best score, which only a reported hit needs,
so that is computed once the hits are chosen.
"""

from typing import NamedTuple

from align.kernels.batch import line_rows
from align.kernels.local import (
    STRIP,
    align_locally,
    confine,
    fits_narrow_lanes,
    is_lost,
    padding_for,
    runner_up,
    set_task,
    turn_back,
)
from align.kernels.pieces import Finding, search_by_pieces
from align.kernels.rules import Task
from align.kernels.sequence import other_strand
from index.reference import Reference
from kernelkit.collectives import Order, order_by_cost
from kernelkit.language import (
    Array,
    Record,
    Scratch,
    i32,
    i64,
    inline,
    kernel,
    lane_count,
    narrowed,
    stack,
    take_number,
    u8,
)
from mapper.input.batch import Reads, bases_of
from mapper.mem.context import Context
from mapper.mem.hits import UNSCORED, MemHit, text_between
from mapper.mem.options import Options, scoring_of

UNASKED, FAILED, FOUND = range(3)
FORWARD_PASS, BACKWARD_PASS, TANDEM_PASS = range(3)
LOSS_CLASSES = 8


class WindowSearch(Record):
    """A request to align a read locally within a window of the text."""

    start: i64
    length: i32
    low: i32  # the diagonals that can hold the best alignment, if it `is_confined`; else both are 0
    high: i32
    read: i32
    slot: i32  # the number of the hit that takes the result
    reverse: bool  # whether the read is sought as its reverse complement
    is_confined: bool


class WindowSearches(NamedTuple):
    """A list of searches, and the hits and outcomes that they fill in."""

    items: Array[WindowSearch]
    costs: Array[i32]  # of the next pass; 0 if a search needs none
    total: Array[i64]
    hits: Array[MemHit]
    outcomes: Array[u8]


@inline
def add_search(
    searches: WindowSearches, read: int, slot: int, start: int, length: int, reverse: bool
) -> None:
    at = take_number(searches.total, 0)
    search, searches.costs[at] = searches.items[at], length
    search.start, search.length, search.low, search.high, search.is_confined = start, length, 0, 0, False
    search.read, search.slot, search.reverse = read, slot, reverse


@inline
def add_tandem_search(
    searches: WindowSearches, read: int, slot: int, hit: MemHit, reference: Reference
) -> None:
    """Ask for the tandem score of a hit that is UNSCORED."""
    reverse = hit.window_length < 0
    start = (2 * reference.length - hit.ref_end if reverse else hit.ref_start) - hit.window_offset
    add_search(searches, read, slot, start, abs(hit.window_length), reverse)


@inline
def set_up_task(
    task: Task, search: WindowSearch, reads: Reads, reference: Reference, options: Options
) -> None:
    bases = bases_of(reads, search.read)
    window = text_between(reference, search.start, search.start + search.length)
    padding = padding_for(bases.length, scoring_of(options))
    set_task(task, other_strand(bases) if search.reverse else bases, window, padding)
    if search.is_confined:
        confine(task, search.low, search.high)


@inline
def target_start(search: WindowSearch) -> int:
    return search.start + max(search.low, 0)


@inline
def note_ends(searches: WindowSearches, search: WindowSearch, task: Task, options: Options) -> bool:
    """Record the score and the ends of a search's alignment, and return whether it counts as found."""
    hit = searches.hits[search.slot]
    found = task.score >= options.min_seed_length * options.match and not is_lost(task, scoring_of(options))
    searches.outcomes[search.slot] = FOUND if found else FAILED
    hit.score, hit.query_end, hit.tandem_score = task.score, task.query_end, UNSCORED
    hit.ref_end = target_start(search) + task.target_end
    return found


@inline
def complete_hit(
    hit: MemHit, search: WindowSearch, query_span: int, ref_span: int, reads: Reads, reference: Reference
) -> None:
    """Give a hit that has its ends the spans of its alignment, and put it on the read's own strand."""
    query_start, query_end = hit.query_end - query_span, hit.query_end
    ref_start, ref_end = hit.ref_end - ref_span, hit.ref_end
    hit.window_offset = ref_start - search.start
    hit.window_length = -search.length if search.reverse else search.length
    if search.reverse:
        length = reads.items[search.read].length
        query_start, query_end = length - query_end, length - query_start
        ref_start, ref_end = 2 * reference.length - ref_end, 2 * reference.length - ref_start
    hit.query_start, hit.query_end, hit.ref_start, hit.ref_end = query_start, query_end, ref_start, ref_end
    hit.seed_cover = min(query_span, ref_span) >> 1
    hit.path_score, hit.band, hit.repeat_fraction, hit.is_joined = 0, 0, 0.0, False


@kernel
def sift_window(
    item: int, searches: WindowSearches, reads: Reads, reference: Reference, options: Options
) -> None:
    """Finish a search without a matrix if that can be done, and otherwise narrow it and set its cost."""
    search, task, finding = searches.items[item], stack(Task, 1)[0], stack(Finding, 1)[0]
    set_up_task(task, search, reads, reference, options)
    if not search_by_pieces(task, scoring_of(options), finding):
        searches.costs[item] += task.query.length
    elif finding.span:
        searches.costs[item] = 0
        if note_ends(searches, search, task, options):
            complete_hit(searches.hits[search.slot], search, finding.span, finding.span, reads, reference)
    else:
        search.low, search.high, search.is_confined = finding.low, finding.high, True
        searches.costs[item] = finding.high - finding.low + 1


@inline
def backward_cost(task: Task, options: Options) -> int:
    """Return a key that puts together the backward passes with as many strips, and then with a like reach."""
    loss = task.query_end - task.score // options.match
    return -(-task.query_end // STRIP) * LOSS_CLASSES + min(loss // STRIP, LOSS_CLASSES - 1)


@kernel
def search_windows(
    group: int,
    order: Order,
    searches: WindowSearches,
    reads: Reads,
    reference: Reference,
    options: Options,
    kind: int,
    scratch: Scratch,
) -> None:
    """Run one pass of a search in each lane. The forward pass finds scores and ends; the backward, starts."""
    tasks, first, scoring = stack(Task, lane_count()), group * lane_count(), scoring_of(options)
    for lane in range(lane_count()):
        task, search = tasks[lane], searches.items[order.items[min(first + lane, order.size - 1)]]
        set_up_task(task, search, reads, reference, options)
        if kind == BACKWARD_PASS:
            hit = searches.hits[search.slot]
            task.score, task.query_end = hit.score, hit.query_end
            task.target_end = hit.ref_end - target_start(search)
            turn_back(task, scoring)
    align_locally(tasks, scoring, scratch)
    for lane in range(min(lane_count(), order.size - first)):
        task, item = tasks[lane], order.items[first + lane]
        search = searches.items[item]
        hit = searches.hits[search.slot]
        if kind == BACKWARD_PASS:
            complete_hit(hit, search, task.query_end, task.target_end, reads, reference)
            continue
        found = kind == TANDEM_PASS or note_ends(searches, search, task, options)
        searches.costs[item] = backward_cost(task, options) if found else 0
        if found and not search.is_confined:
            hit.tandem_score = runner_up(
                task, scoring, options.min_seed_length * options.match, scratch, lane
            )


narrow_search_windows = narrowed(search_windows)


def run_pass(
    context: Context, reads: Reads, searches: WindowSearches, count: int, widest: int, kind: int
) -> None:
    """Run one pass of those among the first `count` searches that have a cost."""
    device, _, reference, options = context
    is_narrow = fits_narrow_lanes(scoring_of(options), reads.longest)
    search, order = (
        narrow_search_windows if is_narrow else search_windows,
        order_by_cost(device, searches.costs.part(0, count)),
    )
    arguments = order, searches, reads, reference, options, kind, Scratch(line_rows(widest + reads.longest))
    device.launch(search, device.lane_groups(search, order.size), *arguments)


def run_searches(context: Context, reads: Reads, searches: WindowSearches, count: int, widest: int) -> None:
    """Fill in the outcomes and hits of `count` searches. A window is at most `widest` longer than a read."""
    context.device.launch(sift_window, count, searches, reads, context.reference, context.options)
    for kind in (FORWARD_PASS, BACKWARD_PASS):
        run_pass(context, reads, searches, count, widest, kind)
