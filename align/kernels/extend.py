"""Banded extension from a starting score, with z-drop, by the rules of bwa's `ksw_extend2`.

Each lane has its own task. Rows follow the target and columns the query. Gaps open from the match state only,
and a path that has fallen to zero never restarts. Each row is swept only between the live cells of the row
before. That window can cut a gap short, so it is part of the definition.
"""

from align.kernels.cells import (
    Cells,
    best_in_row,
    close_row,
    gain_at,
    greatest_score,
    higher_in_row,
    is_dead,
    lay_cell,
    load_cell,
    note_trace,
    store_cell,
)
from align.kernels.cigar import DELETION, DELETION_GOES_ON, INSERTION, INSERTION_GOES_ON
from align.kernels.sequence import N, Scoring, Sequence, affordable_gaps, letter
from kernelkit.language import (
    Array,
    Lanes,
    Record,
    i32,
    inline,
    lane_count,
    lane_of,
    larger,
    splat,
    stack,
    where,
    with_lane,
)


class Extension(Record):
    """One extension's input and result. No score may pass `greatest_score`. An empty query makes it idle."""

    query: Sequence
    target: Sequence
    start_score: i32
    band: i32
    clip_penalty: i32  # the query's end is reached if that loses less than this

    score: i32  # the best anywhere
    path_score: i32  # of the path taken, which covers `query_used` and `target_used` bases
    query_used: i32
    target_used: i32
    drift: i32  # how far from the diagonal a best score has been: bwa's `max_off`


class Frontier(Record):
    """The progress of one lane's task."""

    running: bool
    band: i32
    first: i32  # the columns to sweep
    stop: i32
    whole_score: i32  # the best in the query's last column (bwa's `gscore`), and the target bases it uses
    whole_used: i32
    unswept_reach: i32  # a bound on what the first row's cells beyond the band could still lead to


@inline
def start(task: Extension) -> None:
    """Set the result to that of an extension by no bases."""
    task.score = task.start_score
    task.query_used = task.target_used = task.drift = 0


@inline
def finish(task: Extension, whole_score: int, whole_used: int) -> None:
    """Choose between the best local end and the query's end, as bwa's `mem_chain2aln` does."""
    task.path_score = task.score
    if whole_score > 0 and whole_score > task.score - task.clip_penalty:
        task.path_score, task.query_used, task.target_used = whole_score, task.query.length, whole_used


@inline
def lay_first_row(task: Extension, frontier: Frontier, scoring: Scoring, cells: Cells, lane: int) -> None:
    """Initialise one lane's frontier and its row of cells."""
    length = task.query.length
    frontier.running = length > 0
    if not frontier.running:
        return
    start(task)
    deletion, insertion = affordable_gaps(scoring, length * scoring.match + task.clip_penalty)
    frontier.band = min(task.band, deletion, insertion)
    frontier.first, frontier.stop, frontier.whole_score, frontier.whole_used = 0, length, -1, 0
    opened = task.start_score - scoring.insertion_open
    for column in range(length + 1):
        score = max(opened - column * scoring.insertion_extend, 0) if column else task.start_score
        if cells.tabled and column > frontier.band:  # bwa keeps these, and a growing window finds them
            score = 0
        lay_cell(cells, column, lane, score, letter(task.query, column) if column < length else N)
    beyond = 0 if cells.tabled else opened - frontier.band * scoring.insertion_extend
    frontier.unswept_reach = (
        beyond + (length - frontier.band) * scoring.match if beyond > 0 and length > frontier.band else 0
    )


@inline
def sweep(
    cells: Cells,
    row: int,
    low: int,
    high: int,
    first: Lanes,
    stop: Lanes,
    base: Lanes,
    left: Lanes,
    scoring: Scoring,
) -> tuple[Lanes, tuple[Lanes, Lanes], Lanes]:
    """Compute one row.

    Return its last H, its peak, and its promise. The promise is the largest H less a match for each column
    before it, which bounds the scores of later rows.
    """
    deletion = splat(scoring.deletion_open + scoring.deletion_extend)
    insertion = splat(scoring.insertion_open + scoring.insertion_extend)
    f, word, peak, hopeless = splat(0), splat(0), (splat(0), splat(0)), -greatest_score(cells)
    column, forgone, promise = splat(low), splat(low * scoring.match), splat(hopeless)
    for at in range(low, high):
        inside = (first <= column) & (column < stop) if lane_count() > 1 else splat(-1)
        diagonal, e, query = load_cell(cells, at, inside)
        gain = gain_at(cells, scoring, query, base)
        m = where(diagonal > 0, diagonal + gain, 0)
        h = larger(larger(m, e), f) & inside
        if cells.traced:
            bits = (f > larger(m, e)) & INSERTION | (e > m) & DELETION
            bits = bits | (e - scoring.deletion_extend > m - deletion) & DELETION_GOES_ON
            bits = bits | (f - scoring.insertion_extend > m - insertion) & INSERTION_GOES_ON
            word = note_trace(cells, row, at, word, bits)
        e = larger(larger(e - scoring.deletion_extend, m - deletion), 0)
        f = larger(f - scoring.insertion_extend, m - insertion)
        store_cell(cells, at, inside, left, e)
        left = where(inside, h, left)
        peak = higher_in_row(cells, peak, h, column)
        promise = larger(
            promise, (h - forgone) if lane_count() == 1 else where(inside, h - forgone, hopeless)
        )
        column, forgone = column + 1, forgone + scoring.match
    return left, peak, promise


@inline
def edge_score(task: Extension, frontier: Frontier, scoring: Scoring, row: int) -> int:
    """Return H just before the row's first column."""
    if frontier.first:
        return 0
    return max(task.start_score - scoring.deletion_open - scoring.deletion_extend * (row + 1), 0)


@inline
def has_dropped(task: Extension, scoring: Scoring, z_drop: int, row: int, peak: int, column: int) -> bool:
    """Return whether the row's peak lies more than z-drop below the best, not counting a gap between them."""
    deleted = (row + 1 - task.target_used) - (column + 1 - task.query_used)
    gap = deleted * scoring.deletion_extend if deleted > 0 else -deleted * scoring.insertion_extend
    return z_drop > 0 and task.score - peak - gap > z_drop


@inline
def is_decided(task: Extension, frontier: Frontier, reach: int) -> bool:
    """Return whether the result is final, given that no later cell scores more than `reach`."""
    return reach < frontier.whole_score or max(reach, frontier.whole_score) <= task.score - task.clip_penalty


@inline
def narrow(frontier: Frontier, length: int, cells: Cells, lane: int) -> None:
    """Shrink the window of columns to the live cells, with room to grow on the right."""
    first, last = frontier.first, frontier.stop
    while first < last and is_dead(cells, first, lane):
        first += 1
    while last >= first and is_dead(cells, last, lane):
        last -= 1
    frontier.first, frontier.stop = first, min(last + 2, length)


@inline
def extend(tasks: Array[Extension], scoring: Scoring, z_drop: int, cells: Cells) -> None:
    """Solve `lane_count()` tasks, a row of all of them at a time."""
    frontiers = stack(Frontier, lane_count())
    for lane in range(lane_count()):
        lay_first_row(tasks[lane], frontiers[lane], scoring, cells, lane)
    row = 0
    while True:
        first = stop = base = left = splat(0)
        low, high = greatest_score(cells), 0
        for lane in range(lane_count()):
            task, frontier = tasks[lane], frontiers[lane]
            if frontier.running:
                frontier.first = max(frontier.first, row - frontier.band)
                frontier.stop = min(frontier.stop, row + frontier.band + 1)
                frontier.running = row < task.target.length and frontier.first < frontier.stop
            if frontier.running:
                low, high = min(low, frontier.first), max(high, frontier.stop)
                first, stop = with_lane(first, lane, frontier.first), with_lane(stop, lane, frontier.stop)
                base = with_lane(base, lane, letter(task.target, row))
                left = with_lane(left, lane, edge_score(task, frontier, scoring, row))
        if not high:
            break
        lasts, peaks, promises = sweep(cells, row, low, high, first, stop, base, left, scoring)
        for lane in range(lane_count()):
            task, frontier = tasks[lane], frontiers[lane]
            if not frontier.running:
                continue
            length, last = task.query.length, lane_of(lasts, lane)
            peak, column = best_in_row(cells, peaks, lane)
            close_row(cells, frontier.stop, lane, last)
            if frontier.stop == length and last >= frontier.whole_score:
                frontier.whole_score, frontier.whole_used = last, row + 1
            if peak > task.score:
                task.score, task.query_used, task.target_used = peak, column + 1, row + 1
                task.drift = max(task.drift, abs(column - row))
            edge = lane_of(left, lane)
            promise = max(lane_of(promises, lane), edge + scoring.match if edge else -greatest_score(cells))
            reach = max(promise + (length - 1) * scoring.match, frontier.unswept_reach)
            if (
                not peak
                or has_dropped(task, scoring, z_drop, row, peak, column)
                or is_decided(task, frontier, reach)
            ):
                frontier.running = False
            else:
                narrow(frontier, length, cells, lane)
        row += 1
    for lane in range(lane_count()):
        if tasks[lane].query.length:
            finish(tasks[lane], frontiers[lane].whole_score, frontiers[lane].whole_used)
