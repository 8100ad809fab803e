"""KSW's second-best score: the highest summit, well away from the best end, of the rows' best scores.

A summit is the last row of a strict climb among the rows that are given. The row after one is passed over.
"""

from kernelkit.language import Record, i64, inline

NO_SCORE = -1 << 31


class Summits(Record):
    best_end: i64
    radius: i64  # around that row, summits do not count
    found: i64
    height: i64  # of the climb so far, and its row
    row: i64


@inline
def start_climbing(summits: Summits, best_end: int, radius: int) -> None:
    summits.best_end, summits.radius = best_end, radius
    summits.found, summits.height, summits.row = NO_SCORE, NO_SCORE, -1


@inline
def local_radius(score: int, match: int) -> int:
    """The fewest rows that can make the score."""
    return (score + match - 1) // match


@inline
def highest(summits: Summits) -> int:
    """NO_SCORE if there is none."""
    is_apart = abs(summits.row - summits.best_end) > summits.radius
    return max(summits.found, summits.height) if is_apart else summits.found


@inline
def climb(summits: Summits, row: int, height: int) -> None:
    if row != summits.row + 1:
        summits.found = highest(summits)
    elif height <= summits.height:
        return
    summits.height, summits.row = height, row
