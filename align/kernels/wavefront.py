"""Fills one alignment matrix with many teams at once, along its anti-diagonals.

A team takes TEAM_COLUMNS columns, a strip to each member, and each member runs one row behind the member
before it. Between teams the edge goes through memory, a word for each row:

    bits 63-32: H | bits 31-16: F - H | bits 15-0: the writer's mark

The mark tells a team when a row has arrived, so it needs no fence or flag. The team then writes its own edge
in the same place.
"""

from typing import NamedTuple

from align.kernels.cigar import TRACE_BITS
from align.kernels.gotoh import (
    Peak,
    begin,
    cells_per_word,
    consider_peak,
    consider_row,
    higher_peak,
    keep_row,
    no_peak,
    prepare_row,
    sweep_row,
)
from align.kernels.rules import (
    LOCAL,
    Rules,
    Task,
    consider,
    diagonals,
    left_border,
    may_end_along_last_row,
    rows_in_band,
    top_border,
)
from align.kernels.sequence import letter
from align.kernels.strip import (
    FILLER,
    WIDEST,
    Strip,
    fetch_letters,
    gap_before,
    lay_column,
    letter_before,
    lowest,
    row_codes,
    shift_for,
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
    passed_back,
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
MOST_LAG = 2 * WARP  # steps that a team takes beyond its rows
# The fields of an edge's word.
H_SHIFT, EXCESS_SHIFT, FIELD_MASK = 32, 16, 0xFFFF


class TeamJob(NamedTuple):
    """One team's part of a pass: which columns and rows it fills, and where its edges and trace go."""

    team: int
    rows: int  # the team may stop after so many
    edge_in: Array[i64]  # both start as zeros, or as an earlier pass left a checkpoint
    edge_out: Array[i64]
    keeps_maxima: bool
    maxima: Array[i32]
    traced_row: int  # the first that leaves a trace
    trace: Array[i32]


class Team(NamedTuple):
    """The state of a team that stays the same for all its rows."""

    task: Task
    strip: Strip
    tops: Array[Lanes]  # H of the top border
    befores: Lanes  # the column before each member's strip
    first: int  # the rows to sweep, counted from 0
    stop: int


class EdgeQueue(NamedTuple):
    """A queue of rows, one held by each member, that moves back by one member with every step.

    The first member takes a row's letter and left edge off it, and the last puts an earlier row's right edge
    on.
    """

    code: Lanes
    h: Lanes
    f: Lanes
    row_best: Lanes


class MemberState(NamedTuple):
    """The values that each member carries over from its last step."""

    row: Lanes
    code: Lanes
    left: Lanes  # H before its strip
    f: Lanes
    row_best: Lanes
    top: Peak


State = tuple[MemberState, EdgeQueue]


@inline
def team_count(task: Task) -> int:
    return (task.query.length + TEAM_COLUMNS - 1) // TEAM_COLUMNS


@inline
def column_before(task: Task, team: int) -> int:
    """Return the column just before a team's first. The last team ends with the query."""
    return task.query.length - (team_count(task) - team) * TEAM_COLUMNS


@inline
def team_of(task: Task, column: int) -> int:
    return (column - 1 - column_before(task, 0)) // TEAM_COLUMNS


@inline
def team_rows(task: Task, rules: Rules, team: int) -> tuple[int, int]:
    """Return the range of rows, from 0, that the band leaves to a team."""
    return rows_in_band(rules, task, column_before(task, team), TEAM_COLUMNS)


@inline
def strip_width() -> int:
    return TEAM_COLUMNS // team_size()


@inline
def mark_of(team: int) -> int:
    """Return a team's mark, which is never 0 and differs from that of any other team that can be running."""
    return team % FIELD_MASK + 1


@inline
def edge_h(word: int) -> int:
    return word >> H_SHIFT


@inline
def trace_bits(task: Task, rules: Rules, traced_row: int, trace: Array[i32], row: int, column: int) -> int:
    """Return a word whose low four bits are the trace of one cell. `trace` is that of the column's team."""
    team = team_of(task, column)
    at = column - 1 - column_before(task, team)
    step = row - 1 + at // strip_width() - max(traced_row, team_rows(task, rules, team)[0])
    return trace[step * STEP_WORDS + at // cells_per_word()] >> TRACE_BITS * (at & cells_per_word() - 1)


@inline
def lay_strips(
    task: Task, strip: Strip, rules: Rules, before: int, tops: Array[Lanes]
) -> tuple[Lanes, Lanes]:
    """Load each member's strip. Return each lane's number in the team, and the column before its strip."""
    letters, members, befores, gap = stack(Lanes, WIDEST), splat(0), splat(0), splat(0)
    for lane in range(lane_count()):
        own = before + (first_member() + lane) * strip.width
        members, befores = with_lane(members, lane, first_member() + lane), with_lane(befores, lane, own)
        gap = with_lane(gap, lane, gap_before(rules, own))
        fetch_letters(letters, strip.width, lane, task.query, own, letter_before(rules))
    for at in range(strip.width):
        gap = lay_column(strip, rules, at, letters[at], gap)
        tops[at] = strip.h[at]
    return members, befores


@inline
def letters_from(task: Task, first_row: int, stop: int) -> Lanes:
    """Return the target letters of the rows from `first_row` on, one to a member."""
    letters = splat(FILLER)
    for lane in range(lane_count()):
        if first_row + first_member() + lane < stop:
            letters = with_lane(letters, lane, letter(task.target, first_row + first_member() + lane))
    return letters


@inline
def await_edge(team: Team, rules: Rules, job: TeamJob, first_row: int, codes: Lanes) -> EdgeQueue:
    """Wait for the previous team's edge in the next rows, and return it as a queue.

    Rows past the end of that team's band get minus infinity, since no edge comes for them.
    """
    stop = min(team.stop, team_rows(team.task, rules, job.team - 1)[1]) if job.team else team.stop
    hs = fs = splat(lowest())
    for lane in range(lane_count()):
        row = first_row + first_member() + lane
        if row < stop:
            h = f = left_border(rules, row + 1)
            if job.team:
                word = peek(job.edge_in, row)
                while word & FIELD_MASK != mark_of(job.team - 1):
                    give_way()
                    word = peek(job.edge_in, row)
                h = edge_h(word)
                f = h + ((word >> EXCESS_SHIFT & FIELD_MASK) << team.strip.shift)
            hs, fs = with_lane(hs, lane, h), with_lane(fs, lane, f)
    return EdgeQueue(codes, hs, fs, splat(0))


@inline
def publish_edge(team: Team, job: TeamJob, queue: EdgeQueue, first_row: int) -> None:
    """Write the right edge of the rows in the queue for the next team, and their maxima if they are kept."""
    excess = (queue.f - queue.h) >> team.strip.shift
    for lane in range(lane_count()):
        row = first_row + first_member() + lane
        if team.first <= row < team.stop:
            word = lane_of(queue.h, lane) << H_SHIFT | (lane_of(excess, lane) & FIELD_MASK) << EXCESS_SHIFT
            publish(job.edge_out, row, word | mark_of(job.team))
            if team.strip.general and job.keeps_maxima:
                atomic_max(job.maxima, row, lane_of(queue.row_best, lane))


@inline
def store_trace(strip: Strip, words: Array[Lanes], trace: Array[i32]) -> None:
    count = strip.width // cells_per_word()
    for word in range(count):
        for lane in range(lane_count()):
            trace[(first_member() + lane) * count + word] = lane_of(words[word], lane)


@inline
def agree_on_best(task: Task) -> None:
    """Give every thread's copy of the task the best end that any member has found."""
    scores, query_ends, target_ends = splat(task.score), splat(task.query_end), splat(task.target_end)
    for member in range(0, team_size(), lane_count()):
        score, query_end = from_member(scores, member), from_member(query_ends, member)
        consider(task, score, query_end, from_member(target_ends, member))


@inline
def handle_borders(team: Team, rules: Rules, row: Lanes) -> None:
    """Keep the members that have not started at the top border, and offer the ends in the last row."""
    strip, kept, has_started = team.strip, stack(Lanes, WIDEST), row > team.first
    for at in range(strip.width):
        strip.h[at] = where(has_started, strip.h[at], team.tops[at])
        strip.e[at] = where(has_started, strip.e[at], team.tops[at])
    if may_end_along_last_row(rules):
        keep_row(strip, kept)
        for lane in range(lane_count()):
            consider_row(team.task, strip, kept, lane, lane_of(team.befores, lane), lane_of(row, lane))


@inline
def take_step(team: Team, rules: Rules, job: TeamJob, state: State, traced_steps: int) -> State:
    """Advance every member by one row.

    `traced_steps` is how many steps have left a trace before this one, or negative if this one leaves none.
    """
    (members, queue), strip, words = state, team.strip, stack(Lanes, WIDEST)
    row, code, last = members.row + 1, passed_on(members.code, queue.code), strip.width - 1
    left, f = passed_on(strip.h[last], queue.h), passed_on(members.f, queue.f)
    if strip.general:
        low, high = diagonals(rules, team.task.query.length, team.task.target.length)
        f = prepare_row(strip, rules, code, team.befores - row + (1 - low), splat(high - low), f)
    if traced_steps >= 0:
        f, peak = sweep_row(strip, rules, code, members.left, f, True, words)
        store_trace(strip, words, job.trace + traced_steps * STEP_WORDS)
    else:
        f, peak = sweep_row(strip, rules, code, members.left, f, False, words)
    row_best, row_bests = members.row_best, queue.row_best
    if strip.general and job.keeps_maxima:
        row_best = larger(passed_on(row_best, splat(0)), peak.height >> strip.shift)
        row_bests = passed_back(row_bests, row_best)
    queue = EdgeQueue(
        passed_back(queue.code, code), passed_back(queue.h, strip.h[last]), passed_back(queue.f, f), row_bests
    )
    return MemberState(row, code, left, f, row_best, higher_peak(strip, members.top, peak, row)), queue


@inline
def take_steps(team: Team, rules: Rules, job: TeamJob, state: State, first_row: int, traced: bool) -> State:
    """Take as many steps as the team has members, which uses up one queue of rows."""
    near_border = first_row == team.first or first_row + team_size() >= team.stop
    if near_border or team.strip.general:
        for row in range(first_row, first_row + team_size()):
            state = take_step(
                team, rules, job, state, row - max(job.traced_row, team.first) if traced else -1
            )
            if near_border:
                handle_borders(team, rules, state[0].row)
        return state
    for _ in range(team_size() // 2):  # with no branch between them, one step's waits are filled by the next
        state = take_step(team, rules, job, take_step(team, rules, job, state, -1), -1)
    return state


@inline
def fill_as_team(task: Task, rules: Rules, job: TeamJob, general: bool, traced: bool) -> None:
    """Fill one team's columns, and give the task the best end in them.

    Unless the alignment is local, ends in the query's last column are left to the caller, who finds them in
    the last edge.
    """
    codes, misses, gains = stack(Lanes, WIDEST), stack(Lanes, WIDEST), stack(Lanes, WIDEST)
    h, e = stack(Lanes, WIDEST), stack(Lanes, WIDEST)
    strip = Strip(strip_width(), general, shift_for(rules, strip_width()), codes, misses, gains, h, e)
    before = column_before(task, job.team)
    tops = stack(Lanes, WIDEST)
    first, stop = team_rows(task, rules, job.team)
    numbers, befores = lay_strips(task, strip, rules, before, tops)
    team = Team(task, strip, tops, befores, first, min(stop, job.rows))
    filler, corner = row_codes(strip, rules, splat(FILLER)), splat(top_border(rules, before))
    members = MemberState(splat(first) - numbers, filler, corner, splat(lowest()), splat(0), no_peak())
    begin(task, rules)
    coming = letters_from(task, first, team.stop)
    for row in range(first, team.stop + team_size() - 1, team_size()):
        incoming, coming = row_codes(strip, rules, coming), letters_from(task, row + team_size(), team.stop)
        queue = await_edge(team, rules, job, row, incoming)
        members, queue = take_steps(team, rules, job, (members, queue), row, traced)
        publish_edge(team, job, queue, row - (team_size() - 1))
    for lane in range(lane_count() if rules.free == LOCAL else 0):
        consider_peak(task, strip, members.top, lane, lane_of(befores, lane), 0)
    agree_on_best(task)
