"""The second-best score of an alignment, by the rules for `score2` in bwa's `ksw_u8` and `ksw_i16`.

The rows' best scores are added in order. A peak is the last of a run of adjacent rows whose scores rise
strictly, and the row after a peak is passed over. The second-best score is that of the highest peak that lies
well away from the best alignment's end.
"""

from kernelkit.language import Record, i64, inline

NO_SCORE = -1 << 31


class SecondBest(Record):
    """The state of a search for the second-best score."""

    best_end: i64
    radius: i64  # peaks within so many rows of `best_end` do not count
    found: i64
    score: i64  # of the latest peak, which may still rise, and its row
    row: i64


@inline
def start_second_best(second: SecondBest, best_end: int, radius: int) -> None:
    second.best_end, second.radius = best_end, radius
    second.found, second.score, second.row = NO_SCORE, NO_SCORE, -1


@inline
def local_radius(score: int, match: int) -> int:
    """Return the fewest rows that can make up the score."""
    return (score + match - 1) // match


@inline
def second_best_score(second: SecondBest) -> int:
    """Return the second-best score among the rows added so far, or NO_SCORE."""
    is_apart = abs(second.row - second.best_end) > second.radius
    return max(second.found, second.score) if is_apart else second.found


@inline
def add_row(second: SecondBest, row: int, score: int) -> None:
    """Add a row's best score. Rows must come in order, but may be left out."""
    if row != second.row + 1:
        second.found = second_best_score(second)
    elif score <= second.score:
        return
    second.score, second.row = score, row
