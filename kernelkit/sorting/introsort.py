"""The sort for one read's chains or hits.

BWA's sort is not stable, and which of two equally good chains comes first can decide a record. So this is
an introsort with the same choices: the pivot, a comb sort when partitions nest too deep, and runs of up to 16
left to a last, stable sort. A team makes the same swaps as one thread does, but many at a time.
"""

from kernelkit.language import Array, bit_length, function, inline, popcount, stack
from kernelkit.sorting.entries import Keyed, Listing, comes_after, comes_before, in_order, set_keys, swap
from kernelkit.sorting.merge_sort import merge_sort
from kernelkit.teamwork import Team, alone, append_place, is_alone, meet, votes, whole_team

SHORT_RUN = 16
COMB_SHRINK = 1.2473309501039787
PENDING_WORDS = 3 * 32


@inline
def insertion_sort(entries: Array[Keyed], count: int) -> None:
    for done in range(1, count):
        at, item, major, minor = done, entries[done].item, entries[done].major, entries[done].minor
        while at and comes_after(entries[at - 1], major, minor):
            entries[at] = entries[at - 1]
            at -= 1
        if at < done:
            set_keys(entries[at], item, major, minor)


@inline
def comb(team: Team, entries: Array[Keyed], count: int) -> None:
    """Run a comb sort, until a pass with a gap of 2 changes nothing.

    Only entries that are a multiple of the gap apart can meet, so each such class is one member's.
    """
    gap, changed = count, True
    while changed or gap > 2:
        if gap > 2:
            gap = int(gap / COMB_SHRINK)
            gap = 11 if gap == 9 or gap == 10 else gap
        changed = False
        for first in range(team.member, gap, team.size):
            for at in range(first, count - gap, gap):
                if in_order(entries[at + gap], entries[at]):
                    swap(entries[at], entries[at + gap])
                    changed = True
        changed = votes(team, changed) != 0
        meet(team)


@inline
def choose_pivot(entries: Array[Keyed], first: int, last: int) -> int:
    middle = ((first + last) >> 1) + 1
    if in_order(entries[middle], entries[first]):
        return last if in_order(entries[middle], entries[last]) else middle
    return first if in_order(entries[last], entries[first]) else last


@inline
def exchange_alone(entries: Array[Keyed], low: int, last: int) -> int:
    """Swap the entries from `low` on that lie on the wrong side of the last one, and return its place."""
    major, minor, high = entries[last].major, entries[last].minor, last - 1
    while True:
        while comes_before(entries[low], major, minor):
            low += 1
        while low <= high and comes_after(entries[high], major, minor):
            high -= 1
        if high <= low:
            return low
        swap(entries[low], entries[high])
        low, high = low + 1, high - 1


@inline
def exchange_together(team: Team, listing: Listing, low: int, last: int) -> int:
    """Do as `exchange_alone` does, from two lists of the entries at which its two scans would stop.

    It swaps the k-th stop from the left with the k-th from the right, as long as they have not crossed.
    """
    entries, stops = listing
    major, minor, lefts, rights = entries[last].major, entries[last].minor, 0, 0
    for first in range(low, last, team.size):
        at = min(first + team.member, last)
        stops_left = at < last and not comes_before(entries[at], major, minor)
        stops_right = at < last and not comes_after(entries[at], major, minor)
        left, lefts = append_place(team, lefts, stops_left)
        right, rights = append_place(team, rights, stops_right)
        if stops_left:
            stops[left].item = at
        if stops_right:
            stops[right].origin = at
    meet(team)
    swapped = 0
    for first in range(0, min(lefts, rights), team.size):
        at = min(first + team.member, min(lefts, rights) - 1)
        left, right = stops[at].item, stops[rights - 1 - at].origin
        is_due = at == first + team.member and left < right
        if is_due:
            swap(entries[left], entries[right])
        swapped += popcount(votes(team, is_due))
    next_left = stops[swapped].item if swapped < lefts else last
    return min(next_left, stops[rights - swapped].origin) if swapped else next_left


@inline
def swap_once(team: Team, one: Keyed, other: Keyed) -> None:
    meet(team)
    if team.member == 0:
        swap(one, other)
    meet(team)


@inline
def partition(team: Team, listing: Listing, first: int, last: int) -> int:
    """Partition the range, and return the pivot's place. The first entry stays, even if it is larger."""
    entries = listing.entries
    swap_once(team, entries[choose_pivot(entries, first, last)], entries[last])
    if is_alone(team):
        place = exchange_alone(entries, first + 1, last)
    else:
        place = exchange_together(team, listing, first + 1, last)
    swap_once(team, entries[place], entries[last])
    return place


@inline
def partition_into_runs(team: Team, listing: Listing, count: int) -> None:
    pending, waiting = stack(int, PENDING_WORDS), 0
    if count > 2:
        pending[0], pending[1], pending[2], waiting = 0, count - 1, 2 * bit_length(count - 1), 3
    while waiting:
        waiting -= 3
        first, last, depth = pending[waiting], pending[waiting + 1], pending[waiting + 2] - 1
        if not depth:
            comb(team, listing.entries + first, last - first + 1)
            continue
        pivot = partition(team, listing, first, last)
        left_is_longer = pivot - first > last - pivot
        for take_left in (left_is_longer, not left_is_longer):  # the shorter side ends up on top
            start, end = (first, pivot - 1) if take_left else (pivot + 1, last)
            if end - start >= SHORT_RUN:
                pending[waiting], pending[waiting + 1], pending[waiting + 2] = start, end, depth
                waiting += 3


@function
def sort(entries: Array[Keyed], count: int) -> None:
    """Sort the entries on this thread alone."""
    partition_into_runs(alone(), Listing(entries, entries), count)
    insertion_sort(entries, count)


@function
def sort_together(listing: Listing, count: int) -> None:
    partition_into_runs(whole_team(), listing, count)
    merge_sort(listing, count)


@inline
def sort_tied(team: Team, listing: Listing, count: int) -> None:
    """Sort entries of which many are equal, and leave those in bwa's order."""
    meet(team)
    if not is_alone(team):
        sort_together(listing, count)
    elif count > 1:
        sort(listing.entries, count)


@inline
def sort_freely(team: Team, listing: Listing, count: int) -> None:
    """Sort entries that are distinct, or whose order does not matter where they are equal."""
    meet(team)
    if not is_alone(team):
        merge_sort(listing, count)
    elif count > 1:
        sort(listing.entries, count)


@inline
def sort_exactly(team: Team, listing: Listing, count: int) -> None:
    """Give the result of `sort_tied`, for entries that are seldom equal.

    A team sorts them freely. Only if it then finds two equal ones does it start again in bwa's way.
    """
    entries, spare = listing
    if not is_alone(team):
        meet(team)
        for at in range(team.member, count, team.size):
            entries[at].origin = at
        sort_freely(team, listing, count)
        is_tied = False
        for at in range(team.member + 1, count, team.size):
            is_tied |= not in_order(entries[at - 1], entries[at])
        if not votes(team, is_tied):
            meet(team)
            return
        for at in range(team.member, count, team.size):
            spare[entries[at].origin] = entries[at]
        meet(team)
        for at in range(team.member, count, team.size):
            entries[at] = spare[at]
    sort_tied(team, listing, count)
