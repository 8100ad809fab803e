"""Taking the sorted read ends through the marking, in bounded memory.

The ends with one key are marked together. If they are too many, they are a pile, which is sorted again by
duplicate set. A set that is still too large is marked in parts, each together with the best end so far.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from kernelkit.arithmetic import scramble
from kernelkit.devices.cpu import Cpu, borrow
from kernelkit.language import Array, host_kernel, i32, i64, unsigned_shift
from kernelkit.sorting.entries import Keyed
from mapper.output.duplicates import marking
from mapper.output.duplicates.marking import (
    KINDS,
    OF_FRAGMENTS,
    OF_PAIRS,
    Marking,
    mark_at_key,
    molecule_of,
)
from mapper.output.duplicates.packing import ends_in
from mapper.output.duplicates.read_ends import FRAGMENT, LEADER, ReadEnd, Rules
from mapper.output.sort.sorter import Sorter
from mapper.output.sort.store import SortStore
from mapper.output.sort.strings import SortEntry, Strings, gathered, joined, strings_in

RANGE_BYTES = 8 << 20
NO_PILE = -1


@host_kernel
def key_by_set(
    at: int, ends: Array[ReadEnd], libraries: Array[i64], turn: int, entries: Array[SortEntry]
) -> None:
    """Give an end the key of its whole duplicate set. Other sets rarely share a pair's hash."""
    key = molecule_of(ends[at], libraries, turn == OF_PAIRS)
    entries[at].key = (
        unsigned_shift(scramble(scramble(key) ^ ends[at].mate_key), 2) if turn == OF_PAIRS else key
    )


def with_whole_keys(ranges: Iterable[Strings]) -> Iterator[tuple[int, list[Strings]]]:
    """Yield groups of whole keys, each with NO_PILE. A key with too many ends is given with its parts.

    Each group or part is still to be joined, which any thread can do.
    """
    held, key, count = list[Strings](), NO_PILE, 0  # the ends with the last key
    for strings in ranges:
        keys = strings.entries["key"]
        first, last = int(keys.searchsorted(key, "right")), int(keys.searchsorted(keys[-1]))
        held, count = [*held, strings.part(0, first)], count + first
        if count > marking.MOST_OPTICAL_PAIRS:
            yield key, held
            held = []
        if first < len(keys):
            yield NO_PILE, [*held, strings.part(first, last)]
            held, key, count = [strings.part(last)], int(keys[-1]), len(keys) - last
    yield NO_PILE, held


class DuplicateFinder:
    """Sets a bit in `marks` for each read that is a duplicate, and counts each library's kinds in `counts`.

    `libraries` has the library of each read group.
    """

    def __init__(
        self, host: Cpu, store: SortStore, reads: int, libraries: NDArray[np.int64], rules: Rules
    ) -> None:
        self._host, self._store, self._libraries, self._rules = host, store, libraries, rules
        self.marks = np.zeros(reads // 64 + 1, np.int64)
        self.counts = np.zeros((libraries.max() + 1, KINDS), np.int64)

    def _mark(self, strings: Strings, turns: int, most_optical: int) -> NDArray[np.void]:
        """Mark the duplicates among ends that are sorted by key, and return the ends."""
        host, ends, size = self._host, ends_in(self._host, strings), len(strings.entries)
        arrays = map(borrow, (ends, strings.entries, self._libraries, self.marks, self.counts))
        given = Marking(*arrays, self._rules, turns, most_optical)  # type: ignore[call-arg, arg-type]
        host.launch(mark_at_key, size, given, size, host.empty(Keyed, size), host.empty(i32, size))
        return ends

    def _alone(self, strings: Strings, chosen: NDArray[np.int64]) -> Strings:
        """Return a copy of some of the strings, which does not keep the others in memory."""
        entries = strings.entries.take(chosen)
        data, starts = gathered(self._host, Strings(entries, strings.owners))
        entries["address"] = starts[:-1]
        return strings_in(data, entries)

    def _mark_large_set(self, parts: Iterator[Strings], turn: int) -> None:
        """A duplicate stays one whatever follows. So only unmarked candidates go on, and one other end."""
        best = joined([])
        for part in parts:
            strings = joined([best, part])
            kinds, reads = self._mark(strings, turn, 0)["kind"], strings.entries["read"]
            is_candidate = kinds == (LEADER if turn == OF_PAIRS else FRAGMENT)
            is_unmarked = self.marks[reads >> 6] >> (reads & 63) & 1 == 0
            chosen = np.append(np.flatnonzero(is_candidate & is_unmarked), np.flatnonzero(~is_candidate)[:1])
            best = self._alone(strings, chosen)

    def _mark_pile(self, parts: Iterator[Strings], _turns: int) -> None:
        sorters = {turn: Sorter(self._host, self._store) for turn in (OF_PAIRS, OF_FRAGMENTS)}
        has_fragments = False
        for part in parts:
            kinds = ends_in(self._host, part)["kind"]
            has_fragments |= bool((kinds == FRAGMENT).any())
            for turn, chosen in (
                (OF_PAIRS, np.flatnonzero(kinds == LEADER)),
                (OF_FRAGMENTS, np.arange(len(kinds))),
            ):
                own = self._alone(part, chosen)
                given = borrow(ends_in(self._host, own)), borrow(self._libraries), turn
                self._host.launch(key_by_set, len(chosen), *given, borrow(own.entries))
                sorters[turn].add(own)
        for turn in (OF_PAIRS, OF_FRAGMENTS)[: 1 + has_fragments]:
            self._mark_sorted(sorters[turn].merged().ranges(RANGE_BYTES), turn, self._mark_large_set)

    def _mark_sorted(
        self, ranges: Iterable[Strings], turns: int, mark_pile: Callable[[Iterator[Strings], int], None]
    ) -> None:
        def mark(group: list[Strings]) -> None:
            self._mark(joined(group), turns, marking.MOST_OPTICAL_PAIRS)

        for pile, groups in groupby(with_whole_keys(ranges), itemgetter(0)):
            parts = (strings for _, strings in groups)
            if pile == NO_PILE:
                list(self._host.in_order(mark, parts))
            else:
                mark_pile(map(joined, parts), turns)

    def mark_all(self, sorter: Sorter, on_progress: Callable[[float], None]) -> None:
        """Find the duplicates among all of a sorter's read ends."""
        ends = sorter.merged()

        def ranges() -> Iterator[Strings]:
            on_progress(done := 0)
            for strings in ends.ranges(RANGE_BYTES):
                yield strings
                done += len(strings.entries)
                on_progress(done / ends.size)

        self._mark_sorted(ranges(), OF_PAIRS | OF_FRAGMENTS, self._mark_pile)
