"""The traceback from an alignment's end to its start, through a trace that `align.kernels.gotoh` has left."""

from align.kernels.cigar import DELETION, INSERTION, MATCH, gap_goes_on, put_before, source_of
from align.kernels.rules import LOCAL, QUERY_HEAD, TARGET_HEAD, Rules, Task, table_shift
from align.kernels.sequence import N, letter
from kernelkit.language import Array, Record, i32, inline


class Traceback(Record):
    """The state of a walk back through the matrix, which fills operations[first:stop] from the back.

    A local walk ends where none of the score is left.
    """

    row: i32
    column: i32
    kind: i32  # of the last operation
    score: i32
    first: i32
    stop: i32


@inline
def start_walk(walk: Traceback, task: Task) -> None:
    walk.row, walk.column, walk.kind, walk.score = task.target_end, task.query_end, MATCH, task.score
    walk.first = walk.stop = task.query_end + task.target_end


@inline
def is_walking(walk: Traceback, rules: Rules) -> bool:
    return walk.row > 0 and walk.column > 0 and (rules.free != LOCAL or walk.score > 0)


@inline
def gain_of(rules: Rules, query_letter: int, target_letter: int) -> int:
    """Return the substitution score of two letters."""
    if rules.letters:
        return rules.table[query_letter << table_shift(rules.letters) | target_letter]
    if max(query_letter, target_letter) == N:
        return rules.n_score
    return rules.scoring.match if query_letter == target_letter else -rules.scoring.mismatch


@inline
def step_back(walk: Traceback, task: Task, rules: Rules, bits: int, operations: Array[i32]) -> None:
    """Move back by one cell and record the operation. `bits` is the trace of the cell that the walk is on."""
    scoring, kind = rules.scoring, walk.kind
    opens = kind == MATCH or not gap_goes_on(kind, bits)
    if opens:
        walk.kind = kind = source_of(bits)
    walk.row, walk.column = walk.row - (kind != INSERTION), walk.column - (kind != DELETION)
    if kind == MATCH:
        walk.score -= gain_of(rules, letter(task.query, walk.column), letter(task.target, walk.row))
    elif kind == INSERTION:
        walk.score += scoring.insertion_extend + scoring.insertion_open * opens
    else:
        walk.score += scoring.deletion_extend + scoring.deletion_open * opens
    walk.first = put_before(operations, walk.first, walk.stop, kind, 1)


@inline
def finish_walk(walk: Traceback, rules: Rules, operations: Array[i32]) -> None:
    """Add the gap along the matrix's border to its corner, unless that sequence's head is free."""
    if not rules.free & TARGET_HEAD:
        walk.first, walk.row = put_before(operations, walk.first, walk.stop, DELETION, walk.row), 0
    if not rules.free & QUERY_HEAD:
        walk.first, walk.column = put_before(operations, walk.first, walk.stop, INSERTION, walk.column), 0
