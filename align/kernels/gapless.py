"""Extensions that need no matrix, because their diagonal provably beats every path with a gap."""

from align.kernels.diagonal import gap_penalty, mismatch_loss, mismatches_at, outscores_gaps, reach_of
from align.kernels.extend import Extension, finish, start
from align.kernels.sequence import Scoring
from align.kernels.words import HOLDS_N, WORD_BASES, first_base
from kernelkit.language import inline

MOST_MISMATCHES = 8  # with more, the proof seldom holds


@inline
def note_score(task: Extension, score: int, used: int) -> None:
    if score > task.score:
        task.score, task.query_used, task.target_used = score, used, used


@inline
def follow_diagonal(task: Extension, scoring: Scoring) -> int:
    """Set the task's best score along its diagonal, and return the diagonal's loss.

    Return -1 if the diagonal falls to 0 or meets an N or the target's end.
    """
    start(task)
    loss, length = 0, min(task.query.length, task.target.length)
    for offset in range(0, length, WORD_BASES):
        mismatches = mismatches_at(task.query, task.target, 0, offset, length)
        if mismatches == HOLDS_N:
            return -1
        while mismatches:
            at, mismatches = offset + first_base(mismatches), mismatches & mismatches - 1
            score = task.start_score + at * scoring.match - loss
            note_score(task, score, at)
            loss += mismatch_loss(scoring)
            if score <= scoring.mismatch:
                return -1
    note_score(task, task.start_score + length * scoring.match - loss, length)
    return loss if length == task.query.length else -1


@inline
def extend_without_gaps(task: Extension, scoring: Scoring, z_drop: int) -> bool:
    """Try to solve the task along its diagonal alone, and return whether that succeeded.

    The drift is given as 0. In bwa it may be more, but stays below half of the band. If the attempt fails,
    the task keeps the diagonal's best score, which hints at how much work it takes.
    """
    loss = follow_diagonal(task, scoring)
    if loss < 0 or 0 < z_drop < loss:
        return False
    if loss >= gap_penalty(scoring) and not (
        loss <= min(MOST_MISMATCHES * mismatch_loss(scoring), task.band >> 1)
        and outscores_gaps(task.query, task.target, 0, scoring, reach_of(scoring, loss), 0)
    ):
        return False
    finish(task, task.start_score + task.query.length * scoring.match - loss, task.query.length)
    return True
