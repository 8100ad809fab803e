"""The rules of Picard's MarkDuplicates, applied to read ends that are sorted by their 5' positions.

Within a library and a UMI, pairs with the same two ends are duplicates of the best of them. A read with no
mapped mate is a duplicate if a pair has an end there, and otherwise of the best such read.
"""

from typing import NamedTuple

from kernelkit.language import Array, atomic_add, atomic_or, host_kernel, i32, i64, inline
from kernelkit.sorting.entries import Keyed, in_order, set_keys
from kernelkit.sorting.introsort import sort
from mapper.output.duplicates.optical import count_optical_duplicates
from mapper.output.duplicates.read_ends import FRAGMENT, LEADER, ReadEnd, Rules
from mapper.output.sort.strings import SortEntry

MOST_OPTICAL_PAIRS = 300_000  # as in Picard, a larger set has no optical duplicates
FRAGMENT_DUPLICATES, PAIR_DUPLICATES, OPTICAL_DUPLICATES, KINDS = range(4)  # counted for each library
OF_PAIRS, OF_FRAGMENTS = 1, 2  # the two turns of marking, as bits


class Marking(NamedTuple):
    """The sorted read ends that the kernel reads, and the marks and counts that it adds to."""

    ends: Array[ReadEnd]
    entries: Array[SortEntry]
    libraries: Array[i64]  # of each read group
    marks: Array[i64]
    counts: Array[i64]
    rules: Rules
    turns: int
    most_optical: int  # a larger set has no optical duplicates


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
    if is_pair and count <= marking.most_optical:
        optical = count_optical_duplicates(marking.ends, members, count, rules.optical_distance, parents)
        atomic_add(counts, OPTICAL_DUPLICATES, optical)


@inline
def molecule_of(end: ReadEnd, libraries: Array[i64], of_pairs: bool) -> int:
    """Return an end's library and UMI as one number."""
    return libraries[end.group] << 32 | (end.pair_umi if of_pairs else end.umi)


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
            molecule = molecule_of(end, marking.libraries, of_pairs)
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
    for turn in range(OF_PAIRS, OF_FRAGMENTS + (fragments > 0)):
        if stop - first > 1 and turn & marking.turns:
            mark_sets(marking, first, stop, turn == OF_PAIRS, ranked + first, parents + first)
