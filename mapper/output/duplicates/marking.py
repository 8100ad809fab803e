"""The rules of Picard's MarkDuplicates, applied to read ends that are sorted by their 5' positions.

Within a library and a UMI, pairs with the same two ends are duplicates of the best of them. A read with no
mapped mate is a duplicate if a pair has an end there, and otherwise of the best such read.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelkit.devices.cpu import Cpu, borrow
from kernelkit.language import Array, atomic_add, atomic_or, dtype_of, host_kernel, i32, i64, inline
from kernelkit.sorting.entries import Keyed, in_order, set_keys
from kernelkit.sorting.introsort import sort
from mapper.output.duplicates.optical import count_optical_duplicates
from mapper.output.duplicates.read_ends import FRAGMENT, LEADER, ReadEnd, Rules
from mapper.output.sort.pool import SORT_ENTRY, Slab, SortEntry, gathered

MOST_OPTICAL_PAIRS = 300_000  # as in Picard, a larger set has no optical duplicates
FRAGMENT_DUPLICATES, PAIR_DUPLICATES, OPTICAL_DUPLICATES, KINDS = range(4)  # counted for each library


class Duplicates(NamedTuple):
    """Which reads are duplicates, and how many of each kind each library has."""

    marks: NDArray[np.int64]  # a bit for each read
    counts: NDArray[np.int64]


class Marking(NamedTuple):
    """The sorted read ends that the kernel reads, and the marks and counts that it adds to."""

    ends: Array[ReadEnd]
    entries: Array[SortEntry]
    libraries: Array[i64]  # of each read group
    rules: Rules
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
def mark_duplicate_set(
    marking: Marking,
    members: Array[Keyed],
    count: int,
    is_pair: bool,
    has_pair_here: bool,
    parents: Array[i32],
) -> None:
    """Mark and count all but the best of a duplicate set, or all if they are fragments at a pair's end."""
    best, rules = members[0].item, marking.rules
    for at in range(1, count):
        if rank_of(marking, members[at].item) < rank_of(marking, best):
            best = members[at].item
    for at in range(count):
        own = members[at].item
        if has_pair_here or own != best:
            mark(marking.marks, marking.entries[own].read)
            if is_pair or rules.marks_templates:
                mark(marking.marks, marking.entries[own].read + marking.ends[own].mate_step)
    counts = marking.counts + KINDS * marking.libraries[marking.ends[best].group]
    atomic_add(counts, PAIR_DUPLICATES if is_pair else FRAGMENT_DUPLICATES, count - (not has_pair_here))
    if is_pair and count <= MOST_OPTICAL_PAIRS:
        optical = count_optical_duplicates(marking.ends, members, count, rules.optical_distance, parents)
        atomic_add(counts, OPTICAL_DUPLICATES, optical)


@inline
def run_length(entries: Array[Keyed], start: int, stop: int) -> int:
    """Return how many sorted entries from `start` on have equal keys."""
    at = start + 1
    while at < stop and not in_order(entries[start], entries[at]):
        at += 1
    return at - start


@inline
def mark_sets(
    marking: Marking, first: int, stop: int, of_pairs: bool, ranked: Array[Keyed], parents: Array[i32]
) -> None:
    """Mark the duplicate pairs among read ends with one key, or else the duplicate fragments.

    A set's first key is its library and UMI. The second is a pair's other end; for fragments, it puts the
    ends of pairs before them.
    """
    size = 0
    for at in range(first, stop):
        end = marking.ends[at]
        if end.kind == LEADER or not of_pairs:
            molecule = marking.libraries[end.group] << 32 | (end.pair_umi if of_pairs else end.umi)
            set_keys(ranked[size], at, molecule, end.mate_key if of_pairs else int(end.kind == FRAGMENT))
            size += 1
    sort(ranked, size)
    start = 0
    while start < size:
        count = run_length(ranked, start, size)
        if count > 1 if of_pairs else marking.ends[ranked[start].item].kind == FRAGMENT:
            has_pair_here = not of_pairs and start > 0 and ranked[start - 1].major == ranked[start].major
            mark_duplicate_set(marking, ranked + start, count, of_pairs, has_pair_here, parents)
        start += count


@host_kernel
def mark_at_key(first: int, marking: Marking, size: int, ranked: Array[Keyed], parents: Array[i32]) -> None:
    """Mark the duplicates among the read ends with one key. Only the first end's item does the work."""
    key, stop, fragments = marking.entries[first].key, first, 0
    if first and marking.entries[first - 1].key == key:
        return
    while stop < size and marking.entries[stop].key == key:
        stop, fragments = stop + 1, fragments + (marking.ends[stop].kind == FRAGMENT)
    if stop - first > 1:
        for turn in range(1 + (fragments > 0)):
            mark_sets(marking, first, stop, turn == 0, ranked + first, parents + first)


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


def find_duplicates(
    host: Cpu, slabs: Iterator[Slab], reads: int, libraries: NDArray[np.int64], rules: Rules
) -> Duplicates:
    """Find the duplicates among all read ends, which the slabs give in order of their keys.

    `libraries` has the library of each read group.
    """
    found = Duplicates(np.zeros(reads // 64 + 1, np.int64), np.zeros((libraries.max() + 1, KINDS), np.int64))

    def mark_slab(parts: list[Slab]) -> None:
        entries = np.concatenate(
            [np.empty(0, np.uint8), *(part.entries.view(np.uint8) for part in parts)]
        ).view(SORT_ENTRY)
        ends, size = gathered(host, entries).view(dtype_of(ReadEnd)), len(entries)
        marking = Marking(
            borrow(ends), borrow(entries), borrow(libraries), rules, borrow(found.marks), borrow(found.counts)
        )
        host.launch(mark_at_key, size, marking, size, host.empty(Keyed, size), host.empty(i32, size))

    list(host.in_order(mark_slab, with_whole_keys(slabs)))
    return found
