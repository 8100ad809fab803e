"""The sort that one thread applies to one read's chains or hits.

BWA's sort is not stable, and which of two equally good chains comes first can decide a record. So this is
an introsort with the same choices: the pivot, a comb sort when partitions nest too deep, and
runs of up to 16 left to a last insertion sort.
"""

from kernelkit.language import Array, Record, bit_length, function, i32, i64, inline, stack

SHORT_RUN = 16
COMB_SHRINK = 1.2473309501039787
PENDING_WORDS = 3 * 32


class Keyed(Record):
    """A sort entry: the number of an item, and the two keys that order it, `major` and then `minor`."""

    major: i64
    minor: i64
    item: i32


@inline
def set_keys(entry: Keyed, item: int, major: int, minor: int) -> None:
    entry.item, entry.major, entry.minor = item, major, minor


@inline
def comes_before(entry: Keyed, major: int, minor: int) -> bool:
    return entry.major < major or (entry.major == major and entry.minor < minor)


@inline
def comes_after(entry: Keyed, major: int, minor: int) -> bool:
    return entry.major > major or (entry.major == major and entry.minor > minor)


@inline
def in_order(one: Keyed, other: Keyed) -> bool:
    """Return whether `one` comes strictly before `other`."""
    return comes_before(one, other.major, other.minor)


@inline
def swap(one: Keyed, other: Keyed) -> None:
    item, major, minor = one.item, one.major, one.minor
    set_keys(one, other.item, other.major, other.minor)
    set_keys(other, item, major, minor)


@inline
def insert_sorted(entries: Array[Keyed], count: int, item: int, major: int, minor: int) -> None:
    """Insert an entry among `count` sorted ones, after any that equal it."""
    while count and comes_after(entries[count - 1], major, minor):
        entries[count] = entries[count - 1]
        count -= 1
    set_keys(entries[count], item, major, minor)


@inline
def insertion_sort(entries: Array[Keyed], count: int) -> None:
    for done in range(1, count):
        entry = entries[done]
        if in_order(entry, entries[done - 1]):
            insert_sorted(entries, done, entry.item, entry.major, entry.minor)


@inline
def comb(entries: Array[Keyed], count: int) -> None:
    """Run a comb sort, until a pass with a gap of 2 changes nothing."""
    gap, changed = count, True
    while changed or gap > 2:
        if gap > 2:
            gap = int(gap / COMB_SHRINK)
            gap = 11 if gap == 9 or gap == 10 else gap
        changed = False
        for at in range(count - gap):
            if in_order(entries[at + gap], entries[at]):
                swap(entries[at], entries[at + gap])
                changed = True


@inline
def partition(entries: Array[Keyed], first: int, last: int) -> int:
    """Partition the range, and return the pivot's place. The first entry stays, even if it is larger."""
    middle = ((first + last) >> 1) + 1
    if in_order(entries[middle], entries[first]):
        pivot = last if in_order(entries[middle], entries[last]) else middle
    else:
        pivot = first if in_order(entries[last], entries[first]) else last
    swap(entries[pivot], entries[last])
    major, minor, low, high = entries[last].major, entries[last].minor, first + 1, last - 1
    while True:
        while comes_before(entries[low], major, minor):
            low += 1
        while low <= high and comes_after(entries[high], major, minor):
            high -= 1
        if high <= low:
            swap(entries[low], entries[last])
            return low
        swap(entries[low], entries[high])
        low, high = low + 1, high - 1


@function
def sort(entries: Array[Keyed], count: int) -> None:
    pending, waiting = stack(int, PENDING_WORDS), 0
    if count > 2:
        pending[0], pending[1], pending[2], waiting = 0, count - 1, 2 * bit_length(count - 1), 3
    while waiting:
        waiting -= 3
        first, last, depth = pending[waiting], pending[waiting + 1], pending[waiting + 2] - 1
        if not depth:
            comb(entries + first, last - first + 1)
            continue
        pivot = partition(entries, first, last)
        left_is_longer = pivot - first > last - pivot
        for take_left in (left_is_longer, not left_is_longer):  # the shorter side ends up on top
            start, end = (first, pivot - 1) if take_left else (pivot + 1, last)
            if end - start >= SHORT_RUN:
                pending[waiting], pending[waiting + 1], pending[waiting + 2] = start, end, depth
                waiting += 3
    insertion_sort(entries, count)
