"""The stable sort of a whole team. Each member finds the place of one entry at a time."""

from kernelkit.language import Array, bit_length, function, inline
from kernelkit.sorting.entries import Keyed, Listing
from kernelkit.teamwork import meet, whole_team

SHORTEST_RUN = 8


@inline
def goes_first(entry: Keyed, major: int, minor: int, wins_ties: bool) -> bool:
    if entry.major != major:
        return entry.major < major
    return entry.minor < minor or (wins_ties and entry.minor == minor)


@inline
def entries_before(entries: Array[Keyed], count: int, major: int, minor: int, with_equal: bool) -> int:
    """Return how many of the sorted entries come before these keys, with or without those that equal them."""
    low = 0
    while count:
        half = count >> 1
        is_before = goes_first(entries[low + half], major, minor, with_equal)
        low, count = (low + half + 1, count - half - 1) if is_before else (low, half)
    return low


@function
def merge_sort(listing: Listing, count: int) -> None:
    """Rank the entries within short runs by counting, and then merge the runs in pairs.

    Each pass moves the list to the other array, so the first runs are as long as makes the passes even.
    """
    team, passes = whole_team(), bit_length(max(count - 1, 0) // SHORTEST_RUN)
    run = SHORTEST_RUN if passes & 1 else 2 * SHORTEST_RUN
    target, source = listing
    for at in range(team.member, count, team.size):
        first, major, minor = at & -run, target[at].major, target[at].minor
        place = first
        for other in range(first, min(first + run, count)):
            place += goes_first(target[other], major, minor, other < at)
        source[place] = target[at]
    for _ in range(max(passes - 1, 0) | 1):
        meet(team)
        for at in range(team.member, count, team.size):
            other, is_second = min(at & -run ^ run, count), at & run != 0
            major, minor = source[at].major, source[at].minor
            before = entries_before(source + other, min(run, count - other), major, minor, is_second)
            target[(at & ~run) + before] = source[at]
        source, target, run = target, source, 2 * run
    meet(team)
