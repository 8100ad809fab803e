"""The progress of an extension from row to row: its window of live cells, its best scores and its end."""

from align.kernels.cells import (
    MAX_UNPACKED_SCORE,
    Cells,
    load_cell,
)
from align.kernels.sequence import N_SCORE, Scoring
from kernelkit.language import (
    Lanes,
    Record,
    any_lane,
    inline,
    lane_count,
    lane_of,
    larger,
    splat,
    where,
    with_lane,
)


class Frontier(Record):
    """The tasks of all lanes and their progress, so that each row's bookkeeping is done for all at once."""

    length: Lanes  # of the query
    perfect: Lanes  # what the whole query gains if it matches
    rows: Lanes
    band: Lanes
    start_score: Lanes
    clip_penalty: Lanes
    assured: Lanes
    unswept_reach: Lanes  # a bound on what the first row's cells beyond the band could still lead to

    running: Lanes
    may_have_ended: Lanes  # see `may_end_unseen`
    must_restart: Lanes
    first: Lanes  # the columns to sweep
    stop: Lanes
    score: Lanes
    query_used: Lanes
    target_used: Lanes
    drift: Lanes
    whole_score: Lanes  # the best in the query's last column (bwa's `gscore`), and the target bases it uses
    whole_used: Lanes


@inline
def highest(values: Lanes) -> int:
    most = lane_of(values, 0)
    for lane in range(1, lane_count()):
        most = max(most, lane_of(values, lane))
    return most


@inline
def smaller(one: Lanes, other: Lanes) -> Lanes:
    return where(one < other, one, other)


@inline
def least_alive(frontier: Frontier, matched: Lanes) -> Lanes:
    """Return the least score that can reach the assured one, where a perfect path has gained so much."""
    return larger(frontier.assured - frontier.perfect + matched, 1)


@inline
def is_dead(frontier: Frontier, scoring: Scoring, cells: Cells, column: int) -> Lanes:
    h, e, _ = load_cell(cells, column, splat(-1))
    return larger(h, e) < least_alive(frontier, splat(column * scoring.match))


@inline
def narrow(frontier: Frontier, scoring: Scoring, cells: Cells, low: int, high: int) -> None:
    """Shrink the running lanes' windows, which lie from `low` to `high`, to their live cells and one more."""
    first, last, seeking = frontier.first, frontier.stop, frontier.running
    while any_lane(seeking):
        is_here = seeking & (first == low) if lane_count() > 1 else seeking
        moves = is_here & is_dead(frontier, scoring, cells, low)
        first, low = first - moves, low + 1
        seeking = (seeking ^ is_here | moves) & (first < last)
    seeking = frontier.running
    while any_lane(seeking):
        is_here = seeking & (last == high) if lane_count() > 1 else seeking
        moves = is_here & is_dead(frontier, scoring, cells, high)
        last, high = last + moves, high - 1
        seeking = (seeking ^ is_here | moves) & (first <= last)
    frontier.first, frontier.stop = first, smaller(last + 2, frontier.length)


@inline
def may_cut(frontier: Frontier, scoring: Scoring, last: Lanes) -> Lanes:
    """Return whether a pruned window may have cut a live gap, given the last score of its row."""
    is_alive = least_alive(frontier, (frontier.stop + 1) * scoring.match) <= last - scoring.insertion_extend
    return frontier.running & (frontier.assured > 0) & (frontier.stop < frontier.length) & is_alive


@inline
def has_dropped(
    frontier: Frontier, scoring: Scoring, z_drop: int, row: int, peak: Lanes, column: Lanes
) -> Lanes:
    """Return whether the row's peak lies more than z-drop below the best, not counting a gap between them."""
    drop, dropped = frontier.score - peak, splat(0)
    if 0 < z_drop < MAX_UNPACKED_SCORE and any_lane(frontier.running & (drop > z_drop)):
        deletions = frontier.query_used - frontier.target_used - column + row
        for lane in range(lane_count()):
            deleted = lane_of(deletions, lane)
            gap = deleted * scoring.deletion_extend if deleted > 0 else -deleted * scoring.insertion_extend
            dropped = with_lane(dropped, lane, -(lane_of(drop, lane) - gap > z_drop))
    return dropped


@inline
def may_end_unseen(
    frontier: Frontier, scoring: Scoring, z_drop: int, edge: Lanes, peak: Lanes, column: Lanes
) -> Lanes:
    """Return whether cells that are left out decide if bwa stops here, while the left border is alive.

    bwa stops by the row's peak, which does not count the border. Only a live peak is surely a score of bwa's,
    and so is what the border gives the first column.
    """
    is_live = least_alive(frontier, (column + 1) * scoring.match) <= peak
    least_peak = larger(peak & is_live, edge - max(scoring.mismatch, -N_SCORE))
    is_low = least_peak < 1
    if 0 < z_drop < MAX_UNPACKED_SCORE:
        is_low = is_low | (larger(frontier.score, frontier.assured) - least_peak > z_drop)
    return (frontier.assured > 0) & (least_alive(frontier, splat(0)) <= edge) & is_low


@inline
def is_decided(frontier: Frontier, reach: Lanes) -> Lanes:
    """Return whether the result is final, given that no later cell scores more than `reach`."""
    is_clipped = larger(reach, frontier.whole_score) <= frontier.score - frontier.clip_penalty
    return is_clipped | (reach < larger(frontier.whole_score, frontier.assured))


@inline
def note_row(frontier: Frontier, row: int, last: Lanes, peak: Lanes, column: Lanes) -> None:
    """Take a row's last score and its peak into the results so far, which raise an assured score."""
    is_whole = frontier.running & (frontier.stop == frontier.length) & (frontier.whole_score <= last)
    frontier.whole_score = where(is_whole, last, frontier.whole_score)
    frontier.whole_used = where(is_whole, row + 1, frontier.whole_used)
    is_best, offset = frontier.running & (peak > frontier.score), larger(column - row, splat(row) - column)
    frontier.score = where(is_best, peak, frontier.score)
    frontier.query_used = where(is_best, column + 1, frontier.query_used)
    frontier.target_used = where(is_best, row + 1, frontier.target_used)
    frontier.drift = larger(frontier.drift, offset & is_best)
    chosen_end = larger(frontier.whole_score, frontier.score - frontier.clip_penalty + 1)
    reached = smaller(frontier.score, chosen_end)
    frontier.assured = larger(frontier.assured, reached) & (frontier.assured > 0)
