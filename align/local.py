"""Smith-Waterman, one task to a lane.

The matrix is filled a strip of query columns at a time. A strip lives in registers; only its right edge
and each row's maximum go to memory.
"""

from align.sequence import N_SCORE, N, Scoring, Sequence, affordable_gaps, backwards, letter, part
from kernelkit.language import (
    NARROW,
    Array,
    Lanes,
    Record,
    Scratch,
    i32,
    inline,
    lane_bits,
    lane_count,
    lane_of,
    larger,
    splat,
    stack,
    where,
    with_lane,
)

STRIP_BITS = 4  # scores are shifted by this, so that a column within the strip fits below them
STRIP = 1 << STRIP_BITS
TARGET, EDGE_H, EDGE_F, ROW_BEST = range(4)
ROWS_PER_BASE = 4  # of scratch, for each base of the longest target
NO_BASE = N + 1
CODE_BITS = 4  # a base's code lies this far below the top of its lane, so that unlike ones differ by much
NARROW_LIMIT = 1 << NARROW - 2 - STRIP_BITS


class LocalAlignment(Record):
    """Of equal scores, the one that ends first on the target wins, and then the first on the query."""

    query: Sequence
    target: Sequence
    padding: i32  # columns that score 0 after the query; they carry scores into later rows' maxima

    score: i32
    query_end: i32
    target_end: i32


def fits_narrow_lanes(scoring: Scoring, longest_query: int, longest_target: int) -> bool:
    gap = max(
        scoring.deletion_open + scoring.deletion_extend, scoring.insertion_open + scoring.insertion_extend
    )
    return (
        max((longest_query + STRIP) * scoring.match, gap, 4 * (scoring.match + scoring.mismatch))
        < NARROW_LIMIT
        and longest_target < 1 << NARROW - 1
    )


@inline
def lay_targets(tasks: Array[LocalAlignment], scratch: Scratch) -> tuple[int, int]:
    """Returns the rows and columns that cover every lane's matrix."""
    rows = columns = 0
    for lane in range(lane_count()):
        rows = max(rows, tasks[lane].target.length)
        columns = max(columns, tasks[lane].query.length + tasks[lane].padding)
    for row in range(rows):
        bases = splat(NO_BASE)
        for lane in range(lane_count()):
            if row < tasks[lane].target.length:
                bases = with_lane(bases, lane, letter(tasks[lane].target, row))
        line = scratch + row * ROWS_PER_BASE
        line[TARGET] = bases << lane_bits() - CODE_BITS ^ -1
        line[EDGE_H] = line[EDGE_F] = line[ROW_BEST] = splat(0)
    return rows, columns


@inline
def query_column(tasks: Array[LocalAlignment], scoring: Scoring, column: int) -> tuple[Lanes, Lanes]:
    """Each lane's base, and its score against any other base: past the query, more than any cell holds."""
    bases, misses = splat(N), splat(-1 << lane_bits() - 2 - STRIP_BITS)
    for lane in range(lane_count()):
        task = tasks[lane]
        if column < task.query.length:
            base = letter(task.query, column)
            bases = with_lane(bases, lane, base)
            misses = with_lane(misses, lane, N_SCORE if base == N else -scoring.mismatch)
        elif column < task.query.length + task.padding:
            misses = with_lane(misses, lane, 0)
    return bases << lane_bits() - CODE_BITS, misses << STRIP_BITS


@inline
def load_line(line: Scratch) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    return line[TARGET], line[EDGE_H], line[EDGE_F], line[ROW_BEST]


@inline
def align_locally(tasks: Array[LocalAlignment], scoring: Scoring, scratch: Scratch) -> None:
    """Find the score and the ends for `lane_count()` tasks."""
    rows, columns = lay_targets(tasks, scratch)
    match = splat((scoring.match << STRIP_BITS) + 1)  # a base and the inverse of its like give -1
    deletion_extend = splat(-scoring.deletion_extend << STRIP_BITS)
    insertion_extend = splat(-scoring.insertion_extend << STRIP_BITS)
    deletion = splat(-scoring.deletion_open << STRIP_BITS) + deletion_extend
    insertion = splat(-scoring.insertion_open << STRIP_BITS) + insertion_extend
    bases, misses, h, e = stack(Lanes, STRIP), stack(Lanes, STRIP), stack(Lanes, STRIP), stack(Lanes, STRIP)
    best = query_end = target_end = splat(0)
    for left in range(0, columns if rows else 0, STRIP):
        for j in range(STRIP):
            bases[j], misses[j] = query_column(tasks, scoring, left + j)
            h[j] = e[j] = splat(0)
        corner, coming = splat(0), load_line(scratch)
        for row in range(rows):
            line = scratch + row * ROWS_PER_BASE
            diagonal, peak = corner, splat(0)
            base, corner, f, row_best = coming
            coming = load_line(scratch + min(row + 1, rows - 1) * ROWS_PER_BASE)  # arrives during this row
            for j in range(STRIP):
                m = diagonal + larger((bases[j] ^ base) + match, misses[j])
                here = larger(larger(larger(m, 0), e[j]), f)
                diagonal, h[j] = h[j], here
                e[j] = larger(e[j] + deletion_extend, here + deletion)
                f = larger(f + insertion_extend, here + insertion)
                peak = larger(peak, here + (STRIP - 1 - j))
            score = peak >> STRIP_BITS
            line[EDGE_H], line[EDGE_F], line[ROW_BEST] = h[STRIP - 1], f, larger(row_best, score)
            better = (score > best) | ((score == best) & (target_end > row + 1))
            best, target_end = larger(best, score), where(better, row + 1, target_end)
            query_end = where(better, splat(left + STRIP) - (peak & (STRIP - 1)), query_end)
    for lane in range(lane_count()):
        task = tasks[lane]
        task.score = lane_of(best, lane)
        task.query_end = lane_of(query_end, lane)
        task.target_end = lane_of(target_end, lane)


@inline
def runner_up(task: LocalAlignment, scoring: Scoring, least: int, scratch: Scratch, lane: int) -> int:
    """KSW's second-best score, or -1: the highest summit of the row maxima well away from the best end.

    A summit is the last row of a strict climb among rows that score at least `least`. The row after a
    summit is passed over.
    """
    radius = (task.score + scoring.match - 1) // scoring.match
    found, summit, summit_row = -1, -1, -2
    for row in range(task.target.length):
        height = scratch[row * ROWS_PER_BASE + ROW_BEST, lane]
        if height >= least and (row != summit_row + 1 or height > summit):
            if row != summit_row + 1 and abs(summit_row + 1 - task.target_end) > radius:
                found = max(found, summit)
            summit, summit_row = height, row
    return max(found, summit) if abs(summit_row + 1 - task.target_end) > radius else found


@inline
def turn_back(task: LocalAlignment, scoring: Scoring) -> None:
    """Make a solved task into the one whose ends are the lengths of its alignment."""
    deletion, _ = affordable_gaps(scoring, task.query_end * scoring.match - task.score)
    earliest = max(task.target_end - task.query_end - deletion, 0)
    task.query = backwards(part(task.query, 0, task.query_end))
    task.target = backwards(part(task.target, earliest, task.target_end))
    task.padding = 0
