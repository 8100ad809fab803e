"""Sorting byte strings in memory without moving them.

Only integers are sorted. Each holds a key and, below it, the string's number, which makes the sort stable.
"""

from collections.abc import Callable
from functools import partial
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelkit.devices.cpu import Cpu, borrow
from kernelkit.host.buffers import recycled
from kernelkit.language import Array, Record, dtype_of, host_kernel, i64, inline, prefetch, u8

ORDER_BITS = 63
PREFETCHED, CACHE_LINE = 8, 64
SMALLEST_SPLIT = 1 << 16
HOST_MEMORY: Array[u8] = Array(0, 1 << 62, np.dtype(np.uint8), None)  # an address is an offset into it

SortEntries = NDArray[np.void]
Bytes = NDArray[np.uint8]
Numbers = NDArray[np.int64]


class SortEntry(Record):
    """A string's key and place. Until it is in a slab, `address` and `read` are relative to its batch."""

    key: i64
    address: i64
    size: i64
    read: i64


class BatchOrigin(Record):
    """Where a batch lies in memory, and how many strings and reads came before it."""

    first: i64  # its first string's number
    entries: i64  # the address of its entries
    text: i64  # the address of its strings
    reads_before: i64


SORT_ENTRY = dtype_of(SortEntry)
BYTES_PER_ENTRY = SORT_ENTRY.itemsize + 8  # with its place in the order


class Slab(NamedTuple):
    """A part of the sorted order: its entries, and whatever keeps their strings in memory."""

    entries: SortEntries  # in order
    owners: Any  # of the memory that they point into


@inline
def origin_of(origins: Array[BatchOrigin], batches: int, number: int) -> BatchOrigin:
    """Return the origin of the batch that holds a string, by binary search."""
    low = 0
    while batches > 1:
        half = batches >> 1
        low, batches = low + half * (origins[low + half].first <= number), batches - half
    return origins[low]


@host_kernel
def take_entries(
    _item: int,
    words: Array[i64],
    origins: Array[BatchOrigin],
    batches: int,
    order: Array[i64],
    mask: int,
    count: int,
    entries: Array[SortEntry],
) -> None:
    """Copy the entries that `order` names, making their addresses and read numbers absolute.

    The first pass finds where each is stored, so that the second can prefetch. `words` is all host memory.
    """
    for at in range(count):
        origin, entry = origin_of(origins, batches, order[at] & mask), entries[at]
        entry.key = (origin.entries >> 3) + 4 * ((order[at] & mask) - origin.first)
        entry.address, entry.read = origin.text, origin.reads_before
    for at in range(count):
        prefetch(words, entries[min(at + 2 * PREFETCHED, count - 1)].key)
        entry, stored = entries[at], words + entries[at].key
        entry.key, entry.address, entry.size = stored[0], entry.address + stored[1], stored[2]
        entry.read = entry.read + stored[3]


@host_kernel
def gather_strings(
    _item: int, memory: Array[u8], entries: Array[SortEntry], count: int, text: Array[u8]
) -> None:
    """Copy the entries' strings end to end into `text`."""
    filled = 0
    for number in range(count):
        ahead = entries[min(number + PREFETCHED, count - 1)]
        for at in range(0, ahead.size, CACHE_LINE):
            prefetch(memory, ahead.address + at)
        source, target, size = memory + entries[number].address, text + filled, entries[number].size
        for at in range(size):
            target[at] = source[at]
        filled += size


def gathered(host: Cpu, entries: SortEntries, front: int = 0) -> Bytes:
    """Return the entries' strings end to end, after `front` free bytes."""
    text = recycled(front + int(entries["size"].sum()))
    host.launch(gather_strings, 1, HOST_MEMORY, borrow(entries), len(entries), borrow(text[front:]))
    return text


def sort_on_threads(host: Cpu, numbers: Numbers) -> None:
    """Sort in place: partition at medians until each worker has a part, and then sort the parts."""

    def halved(part: Numbers) -> list[Numbers]:
        part.partition(len(part) // 2)
        return [part[: len(part) // 2], part[len(part) // 2 :]]

    parts = [numbers]
    while len(parts) < host.workers and len(parts[0]) > SMALLEST_SPLIT:
        parts = list(chain.from_iterable(host.in_order(halved, parts)))
    list(host.in_order(np.ndarray.sort, parts))


class SortPool:
    """The batches of strings that are held in memory to be sorted together."""

    def __init__(self, host: Cpu, largest_key: int) -> None:
        self._host, self._number_bits = host, ORDER_BITS - largest_key.bit_length()
        self._batches: list[tuple[Bytes, SortEntries, int]] = []
        self.size = self.nbytes = 0
        self.capacity = 1 << self._number_bits  # the most strings that it can number

    def has_room(self, text: Bytes, entries: SortEntries, most_bytes: int) -> bool:
        """Return whether the batch may be added. An empty pool may exceed `most_bytes`, never `capacity`."""
        fits = not self.size or self.nbytes + len(text) + BYTES_PER_ENTRY * len(entries) <= most_bytes
        return fits and self.size + len(entries) <= self.capacity

    def add(self, text: Bytes, entries: SortEntries, reads_before: int) -> None:
        """Add a batch. Its text and entries are not copied, so neither may change from now on."""
        self._batches.append((text, entries, reads_before))
        self.size += len(entries)
        self.nbytes += len(text) + BYTES_PER_ENTRY * len(entries)

    def slabs(self, slab_bytes: int) -> list[tuple[int, Callable[[], Slab]]]:
        """Sort, and return each slab's first key with a function that loads it. Workers must not call it."""
        host, bits, batches = self._host, self._number_bits, self._batches
        order = np.empty(self.size, np.int64)
        firsts = list(accumulate((len(entries) for _, entries, _ in batches), initial=0))
        places = [
            (first, own.ctypes.data, text.ctypes.data, reads)
            for first, (text, own, reads) in zip(firsts, batches, strict=False)
        ]
        origins = np.array(places, dtype_of(BatchOrigin))
        step = max(slab_bytes * self.size // max(self.nbytes, 1), 1)
        words: Array[i64] = Array(0, HOST_MEMORY.size // 8, order.dtype, None)

        def number(batch: int) -> None:
            first, stop = firsts[batch : batch + 2]
            np.left_shift(batches[batch][1]["key"], bits, out=order[first:stop])
            order[first:stop] |= np.arange(first, stop)

        def load(first: int) -> Slab:
            own = order[first : first + step]
            entries = recycled(len(own), SORT_ENTRY)
            host.launch(
                take_entries,
                1,
                words,
                borrow(origins),
                len(batches),
                borrow(own),
                (1 << bits) - 1,
                len(own),
                borrow(entries),
            )
            return Slab(entries, batches)

        list(host.in_order(number, range(len(batches))))
        sort_on_threads(host, order)
        return [(int(order[first]) >> bits, partial(load, first)) for first in range(0, self.size, step)]
