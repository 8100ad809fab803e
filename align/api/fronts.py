"""The kernels for long pairs, each of which takes a wavefront. `align.api.long_pairs` plans their passes."""

from typing import NamedTuple

from align.api.pairs import (
    Pairs,
    begin_second_best,
    cigar_slot,
    load_task,
    offer_row,
    report_ends,
    report_second_best,
    report_starts,
)
from align.kernels.gotoh import begin
from align.kernels.rules import LOCAL, Rules, Task, consider, first_ending_row
from align.kernels.runner_up import SecondBest
from align.kernels.walk import Traceback, is_walking, start_walk, step_back
from align.kernels.wavefront import (
    MOST_LAG,
    STEP_WORDS,
    TeamJob,
    edge_h,
    fill_as_team,
    team_count,
    team_of,
    team_rows,
    trace_bits,
)
from kernelkit.language import (
    Array,
    Record,
    atomic_add,
    first_member,
    from_member,
    i32,
    i64,
    inline,
    kernel,
    peek,
    splat,
    stack,
)


class Wavefront(Record):
    """One pair's part in a pass. It leaves a trace in the window from `traced_team` and `traced_row` on."""

    number: i64  # of the pair
    rows: i64
    spacing: i64  # the edge before every so many teams is kept, for a later pass to start from
    traced_team: i64
    traced_row: i64
    band_rows: i64  # the most that a team sweeps
    window_rows: i64  # the most that a team traces
    edge_at: i64  # these four are offsets into the arrays of `PassBuffers`
    checkpoints_at: i64
    ends_at: i64
    trace_at: i64


class Ticket(Record):
    """One unit of work: a team's columns of one wavefront."""

    front: i32
    team: i32


class TeamBest(Record):
    """The best end that one team has found."""

    score: i32
    query_end: i32
    target_end: i32


class PassBuffers(NamedTuple):
    """The device's arrays for one pass over some long pairs.

    Teams take tickets in order, so the team that one waits for is always running or done.
    """

    fronts: Array[Wavefront]
    tickets: Array[Ticket]
    ticket_count: int
    taken: Array[i32]
    edges: Array[i64]
    maxima: Array[i32]  # laid out as the edges are
    checkpoints: Array[i64]
    ends: Array[TeamBest]
    trace: Array[i32]
    walks: Array[Traceback]


@inline
def edge_before(buffers: PassBuffers, front: Wavefront, task: Task, rules: Rules, team: int) -> Array[i64]:
    """Return the edge that a team reads, indexed by row: the pair's shared edge, or a checkpoint.

    A checkpoint has room only for the rows of the team that writes it.
    """
    if team % front.spacing or not 0 < team < team_count(task):
        return buffers.edges + front.edge_at
    first = front.checkpoints_at + (team // front.spacing - 1) * front.band_rows
    return buffers.checkpoints + (first - team_rows(task, rules, team - 1)[0])


@inline
def trace_of(buffers: PassBuffers, front: Wavefront, team: int) -> Array[i32]:
    return buffers.trace + (
        front.trace_at + (team - front.traced_team) * (front.window_rows + MOST_LAG) * STEP_WORDS
    )


@inline
def run_teams(buffers: PassBuffers, pairs: Pairs, rules: Rules, general: bool, traced: bool) -> None:
    """Take tickets and fill their columns, until none is left or the call is cancelled."""
    task = stack(Task, 1)[0]
    while True:
        turn = buffers.ticket_count
        if not first_member() and not peek(pairs.cancelled, 0):
            turn = atomic_add(buffers.taken, 0, 1)
        turn = from_member(splat(turn), 0)
        if turn >= buffers.ticket_count:
            return
        front, team = buffers.fronts[buffers.tickets[turn].front], buffers.tickets[turn].team
        load_task(task, pairs, front.number)
        job = TeamJob(
            team,
            front.rows,
            edge_before(buffers, front, task, rules, team),
            edge_before(buffers, front, task, rules, team + 1),
            not traced and pairs.wants_second_best and rules.free == LOCAL,
            buffers.maxima + front.edge_at,
            front.traced_row if team >= front.traced_team else front.rows + MOST_LAG,
            trace_of(buffers, front, team),
        )
        fill_as_team(task, rules, job, general, traced)
        if not traced and not first_member():
            end = buffers.ends[front.ends_at + team]
            end.score, end.query_end, end.target_end = task.score, task.query_end, task.target_end


@kernel
def score_plain_fronts(_item: int, buffers: PassBuffers, pairs: Pairs, rules: Rules) -> None:
    run_teams(buffers, pairs, rules, False, False)


@kernel
def score_general_fronts(_item: int, buffers: PassBuffers, pairs: Pairs, rules: Rules) -> None:
    run_teams(buffers, pairs, rules, True, False)


@kernel
def trace_fronts(_item: int, buffers: PassBuffers, pairs: Pairs, rules: Rules) -> None:
    run_teams(buffers, pairs, rules, True, True)


@kernel
def choose_ends(item: int, buffers: PassBuffers, pairs: Pairs, rules: Rules) -> None:
    """Find a pair's best end and second-best score, after the pass over its whole matrix."""
    front, task, second = buffers.fronts[item], stack(Task, 1)[0], stack(SecondBest, 1)[0]
    load_task(task, pairs, front.number)
    begin(task, rules)
    for team in range(team_count(task)):
        end = buffers.ends[front.ends_at + team]
        consider(task, end.score, end.query_end, end.target_end)
    is_local, edge, stop = rules.free == LOCAL, buffers.edges + front.edge_at, task.target.length + 1
    for row in range(stop if is_local else first_ending_row(task, rules), stop):
        consider(task, edge_h(edge[row - 1]), task.query.length, row)
    report_ends(pairs, front.number, task)
    start_walk(buffers.walks[item], task)
    if pairs.wants_second_best:
        for row in range(begin_second_best(second, task, rules), stop):
            score = buffers.maxima[front.edge_at + row - 1] if is_local else edge_h(edge[row - 1])
            offer_row(second, rules, row, score)
        report_second_best(pairs, front.number, rules, second)


@kernel
def walk_windows(item: int, buffers: PassBuffers, pairs: Pairs, rules: Rules) -> None:
    """Continue a pair's traceback until it leaves the traced window. A finished one is left at row 0."""
    front, task, walk = buffers.fronts[item], stack(Task, 1)[0], stack(Traceback, 1)
    load_task(task, pairs, front.number)
    walk[0], operations = buffers.walks[item], cigar_slot(pairs, front.number)
    while is_walking(walk[0], rules):
        row, column = walk[0].row, walk[0].column
        team = team_of(task, column)
        if row <= front.traced_row or team < front.traced_team:
            buffers.walks[item] = walk[0]
            return
        bits = trace_bits(task, rules, front.traced_row, trace_of(buffers, front, team), row, column)
        step_back(walk[0], task, rules, bits, operations)
    report_starts(pairs, front.number, rules, walk[0])
    buffers.walks[item].row = 0
