"""What an extension's diagonal says of its result. Often it provably beats every path with a gap."""

from align.kernels.diagonal import gap_penalty, mismatch_loss, mismatches_at, outscores_gaps, reach_of
from align.kernels.extend import Extension, finish, perfect_score, start
from align.kernels.sequence import Scoring
from align.kernels.words import HOLDS_N, WORD_BASES, first_base
from kernelkit.language import inline

MOST_MISMATCHES = 8  # with more, the proof seldom holds


@inline
def wide_drift(task: Extension) -> int:
    """Return the drift from which bwa extends again with a wider band: three quarters of this one."""
    return (task.band >> 1) + (task.band >> 2)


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
def may_drift_far(task: Extension, scoring: Scoring) -> bool:
    """Return whether a best score could lie `wide_drift` off the diagonal, before the diagonal has its best.

    It would have to equal the diagonal's best so far, which has lost no more than that best does. Any later
    one exceeds the assured score, so pruning keeps it.
    """
    deletion = scoring.deletion_open + wide_drift(task) * scoring.deletion_extend
    insertion = scoring.insertion_open + wide_drift(task) * scoring.insertion_extend
    return task.start_score + task.query_used * scoring.match - task.score >= min(deletion, insertion)


@inline
def may_drop(task: Extension, scoring: Scoring, z_drop: int) -> bool:
    """Return whether a z-drop could end a path that matters.

    A drop needs a best score above z-drop, and only a path that comes near that score still matters then.
    """
    least = max(task.assured, z_drop + 2 - max(task.clip_penalty - 1, 0))
    slack = perfect_score(task, scoring) - least
    return 0 < z_drop < slack + reach_of(scoring, slack).ahead * scoring.match


@inline
def assure(task: Extension, scoring: Scoring, z_drop: int) -> int:
    """Set the task's assured score from its diagonal, and return the result of `follow_diagonal`.

    A path matters only if it can equal the diagonal's best score, or be chosen at the query's end. Leaving
    the others out could change a z-drop or the drift, so the score is 0 unless neither can matter.
    """
    loss = follow_diagonal(task, scoring)
    whole = perfect_score(task, scoring) - loss if loss >= 0 else 0
    task.assured = min(task.score, max(whole, task.score - task.clip_penalty + 1))
    if task.assured < 0 or may_drift_far(task, scoring) or may_drop(task, scoring, z_drop):
        task.assured = 0
    return loss


@inline
def extend_without_gaps(task: Extension, scoring: Scoring, z_drop: int) -> bool:
    """Try to solve the task along its diagonal alone, and return whether that succeeded.

    The drift is given as 0. In bwa it may be more, but stays below `wide_drift`. If the attempt fails,
    the task keeps its assured score and the diagonal's best, which hint at how much work it takes.
    """
    loss = assure(task, scoring, z_drop)
    if loss < 0 or 0 < z_drop < loss:
        return False
    if loss >= gap_penalty(scoring) and not (
        loss <= min(MOST_MISMATCHES * mismatch_loss(scoring), task.band >> 1)
        and outscores_gaps(task.query, task.target, 0, scoring, reach_of(scoring, loss))
    ):
        return False
    finish(task, perfect_score(task, scoring) - loss, task.query.length)
    return True
