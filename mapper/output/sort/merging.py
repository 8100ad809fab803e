"""Merging sorted runs by ranges of keys. Each range is read and sorted by itself, on any thread."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from kernelkit.devices.cpu import Cpu, borrow
from kernelkit.host.buffers import recycled
from kernelkit.host.outputs import ScratchFile
from kernelkit.language import WORD_BYTES
from mapper.output.sort import runs
from mapper.output.sort.runs import MARK, Bound, Marks, Run, list_strings
from mapper.output.sort.strings import HOST_MEMORY, SORT_ENTRY, Bytes, Numbers, Strings, in_key_order

FIRST_BOUND, LAST_BOUND = Bound(0), Bound((1 << 63) - 1)
BYTES_PER_ENTRY = SORT_ENTRY.itemsize + 16  # with its place in the order
READ_AHEAD = 4 << 20  # bytes of each run in the file


class MergedRuns:
    """The strings of all layers in order, any number of times. Equal keys keep the order of their layers.

    A layer is a list of runs that follow each other in the order.
    """

    def __init__(self, host: Cpu, spill: ScratchFile, layers: Sequence[Sequence[Run]]) -> None:
        parts = [run for layer in layers for run in layer]
        self._host, self._spill, self._runs, self._layers = host, spill, parts, len(layers)
        self._marks = marks = np.concatenate([np.empty(0, MARK), *(run.marks for run in parts)], dtype=MARK)
        self._order = marks["key"].argsort(kind="stable")
        self._keys, self._reads = marks["key"][self._order], marks["read"][self._order]
        counts = np.array([len(run.marks) for run in parts], np.int64)
        self._first_marks, self._last_marks = counts.cumsum() - counts, counts.cumsum() - 1
        self._is_spilled = np.array([run.held is None for run in parts], bool)
        # Each run's ranks in the order get a range of their own, so that one search serves all runs.
        self._rank_origins = len(marks) * np.arange(len(parts))
        self._ranks = np.repeat(self._rank_origins, counts)
        self._ranks[self._order] += np.arange(len(marks))
        self.size = sum(int(run.marks["number"][-1]) for run in parts)

    def bounds(self, range_bytes: int) -> list[Bound]:
        """Return bounds that cut the order into ranges, which each take about so much memory.

        A range reads up to a mark's worth too much of each layer, so with many layers they are larger.
        """
        marks, range_bytes = self._marks, max(range_bytes, 2 * self._layers * runs.MARK_BYTES)
        sizes = np.diff(marks["start"] + BYTES_PER_ENTRY * marks["number"], append=0)
        sizes[self._last_marks] = 0
        ends = sizes[self._order].cumsum()
        cuts = np.flatnonzero(np.diff(ends // range_bytes)) + 1
        inner = map(Bound, self._keys[cuts].tolist(), self._reads[cuts].tolist())
        return list(dict.fromkeys([FIRST_BOUND, *inner, LAST_BOUND]))

    def _marks_from(self, bound: Bound) -> Numbers:
        """Return each run's first mark that is not before the bound."""
        first, stop = self._keys.searchsorted(bound.key), self._keys.searchsorted(bound.key, "right")
        return self._ranks.searchsorted(
            self._rank_origins + first + self._reads[first:stop].searchsorted(bound.read)
        )

    def _read_back(self, pieces: Marks, stops: Numbers) -> Bytes:
        """Read the pieces that lie in the file, and give them their addresses in what is returned."""
        spilled = np.flatnonzero(self._is_spilled & (pieces["number"] > 0))
        starts, stops = pieces["start"][spilled], stops[spilled]
        places = np.append(0, (stops - starts).cumsum())
        data = recycled(int(places[-1]) + WORD_BYTES)
        for start, stop, place in zip(starts.tolist(), stops.tolist(), places.tolist(), strict=False):
            self._spill.read_into(data.data[place : place + stop - start], start)
            if start // READ_AHEAD != stop // READ_AHEAD:
                self._spill.expect(stop, 2 * READ_AHEAD)
        pieces["start"][spilled] = data.ctypes.data + places[:-1]
        return data

    def between(self, low: Bound, high: Bound) -> Strings:
        """Return the strings from one bound up to another, in order."""
        pieces = self._marks.take(np.maximum(self._marks_from(low) - 1, self._first_marks))
        stops = self._marks.take(np.minimum(self._marks_from(high), self._last_marks))
        pieces["number"] = stops["number"] - pieces["number"]
        data = self._read_back(pieces, stops["start"])
        entries, found = recycled(int(pieces["number"].sum()), SORT_ENTRY), np.zeros(1, np.int64)
        given = HOST_MEMORY, borrow(pieces), len(pieces), low, high
        self._host.launch(list_strings, 1, *given, borrow(entries), borrow(found))
        return in_key_order(Strings(entries[: found[0]], (data, self._runs)))

    def ranges(self, range_bytes: int) -> Iterator[Strings]:
        """Yield all strings in order, a range at a time. No worker of the host may call it."""
        loaded = self._host.in_order(lambda bounds: self.between(*bounds), pairwise(self.bounds(range_bytes)))
        return (strings for strings in loaded if len(strings.entries))
