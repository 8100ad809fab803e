"""Filling one matrix with many teams at once, along its anti-diagonals.

A team takes TEAM_COLUMNS columns, a strip to each member, and each member runs one row behind the member
before it. Between teams the edge goes through memory, a word for each row. The word names its writer, so a
team knows when a row has come and needs no fence or flag; then it writes its own edge in the same place.
"""

from typing import NamedTuple

from align.cigar import TRACE_BITS
from align.sequence import letter
from align.strip import (
    FILLER,
    LOCAL,
    WIDEST,
    Rules,
    Strip,
    Task,
    begin,
    cells_per_word,
    consider,
    consider_peak,
    consider_row,
    diagonals,
    gap_before,
    higher_peak,
    keep_row,
    lay_column,
    left_border,
    letter_before,
    lowest,
    may_end_along_last_row,
    no_peak,
    prepare_row,
    row_codes,
    rows_in_band,
    shift_for,
    sweep_row,
    top_border,
)
from kernelkit.language import (
    WARP,
    WIDE,
    Array,
    Lanes,
    atomic_max,
    first_member,
    from_member,
    give_way,
    i32,
    i64,
    inline,
    lane_count,
    lane_of,
    larger,
    passed_on,
    peek,
    publish,
    splat,
    stack,
    team_size,
    where,
    with_lane,
)

TEAM_COLUMNS = 256
STEP_WORDS = TEAM_COLUMNS * TRACE_BITS // WIDE  # of trace, for each step of a team
MOST_LAG = WARP  # steps that a team takes beyond its rows
# An edge's word is H, then by how much F exceeds it, then its writer's mark.
EXCESS_SHIFT, MARK_SHIFT, FIELD_MASK = 16, 32, 0xFFFF


class Duty(NamedTuple):
    """What one team is to do."""

    team: int
    rows: int  # it may stop after so many
    edge_in: Array[i64]  # both start as zeros, or as an earlier pass left a checkpoint
    edge_out: Array[i64]
    keeps_maxima: bool
    maxima: Array[i32]
    traced_row: int  # the first that leaves a trace
    trace: Array[i32]


@inline
def team_count(task: Task) -> int:
    return (task.query.length + TEAM_COLUMNS - 1) // TEAM_COLUMNS


@inline
def column_before(task: Task, team: int) -> int:
    return task.query.length - (team_count(task) - team) * TEAM_COLUMNS


@inline
def team_of(task: Task, column: int) -> int:
    return (column - 1 - column_before(task, 0)) // TEAM_COLUMNS


@inline
def team_rows(task: Task, rules: Rules, team: int) -> tuple[int, int]:
    return rows_in_band(rules, task, column_before(task, team), TEAM_COLUMNS)


@inline
def strip_width() -> int:
    return TEAM_COLUMNS // team_size()


@inline
def mark_of(team: int) -> int:
    """Never 0, and unlike that of any other team that can be running."""
    return team % FIELD_MASK + 1


@inline
def edge_h(word: int) -> int:
    return word >> MARK_SHIFT


@inline
def trace_bits(task: Task, rules: Rules, traced_row: int, trace: Array[i32], row: int, column: int) -> int:
    """`trace` is that of the column's team."""
    team = team_of(task, column)
    at = column - 1 - column_before(task, team)
    step = row - 1 + at // strip_width() - max(traced_row, team_rows(task, rules, team)[0])
    return trace[step * STEP_WORDS + at // cells_per_word()] >> TRACE_BITS * (at & cells_per_word() - 1)


@inline
def lay_strips(
    task: Task, strip: Strip, rules: Rules, before: int, tops: Array[Lanes]
) -> tuple[Lanes, Lanes]:
    """Returns each lane's number in the team, and the column before its strip."""
    members = befores = gap = splat(0)
    for lane in range(lane_count()):
        own = before + (first_member() + lane) * strip.width
        members, befores = with_lane(members, lane, first_member() + lane), with_lane(befores, lane, own)
        gap = with_lane(gap, lane, gap_before(rules, own))
    for at in range(strip.width):
        letters = splat(letter_before(rules))
        for lane in range(lane_count()):
            if lane_of(befores, lane) + at >= 0:
                letters = with_lane(letters, lane, letter(task.query, lane_of(befores, lane) + at))
        gap = lay_column(strip, rules, at, letters, gap)
        tops[at] = strip.h[at]
    return members, befores


@inline
def letters_from(task: Task, first_row: int, stop: int) -> Lanes:
    """Those of the next rows, one to a member."""
    letters = splat(FILLER)
    for lane in range(lane_count()):
        if first_row + first_member() + lane < stop:
            letters = with_lane(letters, lane, letter(task.target, first_row + first_member() + lane))
    return letters


@inline
def await_edge(
    strip: Strip, rules: Rules, duty: Duty, mark: int, first_row: int, stop: int
) -> tuple[Lanes, Lanes]:
    """H and F before the team's columns in the next rows, one to a member. Rows from `stop` on never come."""
    hs = fs = splat(lowest())
    for lane in range(lane_count()):
        row = first_row + first_member() + lane
        if row < stop:
            h = f = left_border(rules, row + 1)
            if duty.team:
                word = peek(duty.edge_in, row)
                while word & FIELD_MASK != mark:
                    give_way()
                    word = peek(duty.edge_in, row)
                h = edge_h(word)
                f = h + ((word >> EXCESS_SHIFT & FIELD_MASK) << strip.shift)
            hs, fs = with_lane(hs, lane, h), with_lane(fs, lane, f)
    return hs, fs


@inline
def store_trace(strip: Strip, words: Array[Lanes], trace: Array[i32]) -> None:
    count = strip.width // cells_per_word()
    for word in range(count):
        for lane in range(lane_count()):
            trace[(first_member() + lane) * count + word] = lane_of(words[word], lane)


@inline
def agree_on_best(task: Task) -> None:
    scores, query_ends, target_ends = splat(task.score), splat(task.query_end), splat(task.target_end)
    for member in range(0, team_size(), lane_count()):
        score, query_end = from_member(scores, member), from_member(query_ends, member)
        consider(task, score, query_end, from_member(target_ends, member))


@inline
def fill_as_team(task: Task, rules: Rules, duty: Duty, general: bool, traced: bool) -> None:
    """The task gets the best end in these columns, leaving out the last column where it is not local."""
    codes, misses, gains = stack(Lanes, WIDEST), stack(Lanes, WIDEST), stack(Lanes, WIDEST)
    h, e, tops = stack(Lanes, WIDEST), stack(Lanes, WIDEST), stack(Lanes, WIDEST)
    words, kept = stack(Lanes, WIDEST), stack(Lanes, WIDEST)
    strip = Strip(strip_width(), general, shift_for(rules, strip_width()), codes, misses, gains, h, e)
    before, last = column_before(task, duty.team), lane_count() - 1
    first, stop = team_rows(task, rules, duty.team)
    stop, traced_step = min(stop, duty.rows), max(duty.traced_row, first)
    edge_stop = min(stop, team_rows(task, rules, duty.team - 1)[1]) if duty.team else stop
    mark, mark_before = mark_of(duty.team), mark_of(max(duty.team - 1, 0))
    low, high = diagonals(rules, task.query.length, task.target.length)
    holds_last_member = first_member() + lane_count() == team_size()

    members, befores = lay_strips(task, strip, rules, before, tops)
    rows, code = splat(first) - members, row_codes(strip, rules, splat(FILLER))
    left, f = splat(top_border(rules, before)), splat(lowest())
    top, row_best = no_peak(), splat(0)
    begin(task, rules)
    coming, steps = letters_from(task, first, stop), stop + team_size() - 1
    for chunk in range(first, steps, team_size()):
        codes_in, coming = row_codes(strip, rules, coming), letters_from(task, chunk + team_size(), stop)
        hs_in, fs_in = await_edge(strip, rules, duty, mark_before, chunk, edge_stop)
        is_ragged = chunk == first or chunk + team_size() >= stop
        for turn in range(min(team_size(), steps - chunk)):
            diagonal, rows = left, rows + 1
            code = passed_on(code, from_member(codes_in, turn))
            left = passed_on(h[strip.width - 1], from_member(hs_in, turn))
            f = passed_on(f, from_member(fs_in, turn))
            if general:
                f = prepare_row(strip, rules, code, befores - rows + (1 - low), splat(high - low), f)
            if traced and chunk + turn >= traced_step:
                f, peak = sweep_row(strip, rules, code, diagonal, f, True, words)
                store_trace(strip, words, duty.trace + (chunk + turn - traced_step) * STEP_WORDS)
            else:
                f, peak = sweep_row(strip, rules, code, diagonal, f, False, words)
            top = higher_peak(strip, top, peak, rows)
            if general and duty.keeps_maxima:
                row_best = larger(passed_on(row_best, 0), peak.height >> strip.shift)
            if is_ragged:
                for at in range(strip.width):  # a member that has not started stays at the top border
                    h[at], e[at] = where(rows > first, h[at], tops[at]), where(rows > first, e[at], tops[at])
                if may_end_along_last_row(rules):
                    keep_row(strip, kept)
                    for lane in range(lane_count()):
                        consider_row(task, strip, kept, lane, lane_of(befores, lane), lane_of(rows, lane))
            row = chunk + turn - (team_size() - 1)
            if holds_last_member and row >= first:
                edge = h[strip.width - 1]
                rest = lane_of((f - edge) << EXCESS_SHIFT - strip.shift | mark, last)
                publish(duty.edge_out, row, lane_of(edge, last) << MARK_SHIFT | rest & (1 << MARK_SHIFT) - 1)
                if general and duty.keeps_maxima:
                    atomic_max(duty.maxima, row, lane_of(row_best, last))
    for lane in range(lane_count() if rules.free == LOCAL else 0):
        consider_peak(task, strip, top, lane, lane_of(befores, lane), 0)
    agree_on_best(task)
