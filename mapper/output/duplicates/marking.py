"""The rules of Picard's MarkDuplicates, applied to read ends that are sorted by their 5' positions.

Within a library, pairs with the same two ends are duplicates of the best of them. A read with no mapped mate
is a duplicate if a pair has an end there, and otherwise of the best such read.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelkit.devices.cpu import Cpu, borrow
from kernelkit.introsort import Keyed, set_keys, sort
from kernelkit.language import Array, atomic_add, atomic_or, dtype_of, host_kernel, i32, i64, inline
from mapper.output.duplicates.read_ends import FRAGMENT, LEADER, NO_TILE, ReadEnd
from mapper.output.sort.pool import SORT_ENTRY, Slab, SortEntry, gathered

OPTICAL_DISTANCE, MOST_OPTICAL_PAIRS = 100, 300_000
FRAGMENT_DUPLICATES, PAIR_DUPLICATES, OPTICAL_DUPLICATES, KINDS = range(4)  # counted for each library


class Duplicates(NamedTuple):
    """Which reads are duplicates, and how many of each kind each library has."""

    marks: NDArray[np.int64]  # a bit for each read
    counts: NDArray[np.int64]


class Marking(NamedTuple):
    """The sorted read ends that the kernel reads, and the marks and counts that it adds to."""

    ends: Array[ReadEnd]
    entries: Array[SortEntry]
    marks: Array[i64]
    counts: Array[i64]


@inline
def is_marked(marks: Array[i64], read: int) -> bool:
    return marks[read >> 6] >> (read & 63) & 1 != 0


@inline
def mark(marks: Array[i64], read: int) -> None:
    atomic_or(marks, read >> 6, 1 << (read & 63))


@inline
def rank_of(marking: Marking, at: int) -> tuple[int, int, int, int, int, int]:
    """Return a key whose lowest is kept: the best score, then first on the flow cell, then in the file."""
    end = marking.ends[at]
    return -end.score, end.tile, end.x, end.y, end.place, marking.entries[at].read


@inline
def root_of(parents: Array[i32], at: int) -> int:
    """Return the root of an item's set in a union-find forest, halving the path on the way."""
    while parents[at] != at:
        parents[at] = parents[parents[at]]
        at = parents[at]
    return at


@inline
def count_optical_duplicates(marking: Marking, pairs: Array[Keyed], count: int, parents: Array[i32]) -> int:
    """Count the optical duplicates in a duplicate set, as Picard's OpticalDuplicateFinder does.

    Nearby pairs of one read group, tile and orientation form a cluster, of which all but one count.
    """
    for at in range(count):
        end, parents[at] = marking.ends[pairs[at].item], at
        pairs[at].major = end.group << 17 | (end.tile & 0xFFFF) << 1 | end.first_mate_is_reverse
        pairs[at].minor = end.x
    sort(pairs, count)
    links = 0
    for at in range(count):
        end = marking.ends[pairs[at].item]
        for other in range(at + 1, at if end.tile == NO_TILE else count):
            if pairs[other].major != pairs[at].major or pairs[other].minor - end.x > OPTICAL_DISTANCE:
                break
            if abs(marking.ends[pairs[other].item].y - end.y) <= OPTICAL_DISTANCE:
                one, two = root_of(parents, at), root_of(parents, other)
                parents[two], links = one, links + (one != two)
    return links


@inline
def mark_duplicate_set(
    marking: Marking,
    members: Array[Keyed],
    count: int,
    is_pair: bool,
    has_pair_here: bool,
    parents: Array[i32],
) -> None:
    """Mark and count all but the best of a duplicate set, or all if they are fragments at a pair's end."""
    best = members[0].item
    for at in range(1, count):
        if rank_of(marking, members[at].item) < rank_of(marking, best):
            best = members[at].item
    for at in range(count):
        own = members[at].item
        if has_pair_here or own != best:
            mark(marking.marks, marking.entries[own].read)
            if is_pair:
                mark(
                    marking.marks, marking.entries[own].read + (1 if marking.ends[own].is_first_mate else -1)
                )
    counts = marking.counts + KINDS * marking.ends[best].library
    atomic_add(counts, PAIR_DUPLICATES if is_pair else FRAGMENT_DUPLICATES, count - (not has_pair_here))
    if is_pair and count <= MOST_OPTICAL_PAIRS:
        atomic_add(counts, OPTICAL_DUPLICATES, count_optical_duplicates(marking, members, count, parents))


@host_kernel
def mark_at_key(
    first: int, marking: Marking, size: int, all_ranked: Array[Keyed], parents: Array[i32]
) -> None:
    """Mark the duplicates among the read ends with one key. Only the first end's item does the work.

    Within a library, followers sort first, then leaders by their mates' keys, and fragments last.
    """
    key, stop, ranked = marking.entries[first].key, first + 1, all_ranked + first
    if first and marking.entries[first - 1].key == key:
        return
    while stop < size and marking.entries[stop].key == key:
        stop += 1
    if stop - first == 1:
        return
    for at in range(first, stop):
        end = marking.ends[at]
        set_keys(
            all_ranked[at],
            at,
            end.library,
            end.mate_key if end.kind == LEADER else -1 if end.kind != FRAGMENT else 1 << 62,
        )
    sort(ranked, stop - first)
    start, paired_library = 0, -1
    while first + start < stop:
        library, kind, count = ranked[start].major, marking.ends[ranked[start].item].kind, 1
        while first + start + count < stop and (ranked[start + count].major, ranked[start + count].minor) == (
            library,
            ranked[start].minor,
        ):
            count += 1
        if kind == FRAGMENT or (kind == LEADER and count > 1):
            has_pair_here = kind == FRAGMENT and paired_library == library
            mark_duplicate_set(marking, ranked + start, count, kind == LEADER, has_pair_here, parents + first)
        start, paired_library = start + count, library


def with_whole_keys(slabs: Iterator[Slab]) -> Iterator[list[Slab]]:
    """Regroup the slabs so that no key spans two groups. A group is a list, to be joined only once."""
    held: list[Slab] = []
    for slab in slabs:
        cut = int(slab.entries["key"].searchsorted(slab.entries["key"][-1]))
        if cut or (held and held[-1].entries["key"][-1] != slab.entries["key"][0]):
            yield [*held, Slab(slab.entries[:cut], slab.owners)]
            held = []
        held.append(Slab(slab.entries[cut:], slab.owners))
    yield held


def find_duplicates(host: Cpu, slabs: Iterator[Slab], reads: int, libraries: int) -> Duplicates:
    """Find the duplicates among all read ends, which the slabs give in order of their keys."""
    found = Duplicates(np.zeros(reads // 64 + 1, np.int64), np.zeros((libraries, KINDS), np.int64))

    def mark_slab(parts: list[Slab]) -> None:
        entries = np.concatenate(
            [np.empty(0, np.uint8), *(part.entries.view(np.uint8) for part in parts)]
        ).view(SORT_ENTRY)
        ends, size = gathered(host, entries).view(dtype_of(ReadEnd)), len(entries)
        marking = Marking(borrow(ends), borrow(entries), borrow(found.marks), borrow(found.counts))
        host.launch(mark_at_key, size, marking, size, host.empty(Keyed, size), host.empty(i32, size))

    list(host.in_order(mark_slab, with_whole_keys(slabs)))
    return found
