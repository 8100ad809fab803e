"""KSW's second-best score: the highest summit, well away from the best end, of the rows' best scores.

A summit is the last row of a strict climb among the rows that are given. The row after one is passed over.
"""

from kernelkit.language import Record, i64, inline

NO_SCORE = -1 << 31


class SecondBest(Record):
    best_end: i64
    radius: i64  # around that row, summits do not count
    found: i64
    score: i64  # of the climb so far, and its row
    row: i64


@inline
def start_second_best(second: SecondBest, best_end: int, radius: int) -> None:
    second.best_end, second.radius = best_end, radius
    second.found, second.score, second.row = NO_SCORE, NO_SCORE, -1


@inline
def local_radius(score: int, match: int) -> int:
    """The fewest rows that can make the score."""
    return (score + match - 1) // match


@inline
def second_best_score(second: SecondBest) -> int:
    """NO_SCORE if there is none."""
    is_apart = abs(second.row - second.best_end) > second.radius
    return max(second.found, second.score) if is_apart else second.found


@inline
def add_row(second: SecondBest, row: int, score: int) -> None:
    if row != second.row + 1:
        second.found = second_best_score(second)
    elif score <= second.score:
        return
    second.score, second.row = score, row
