"""Lists of byte strings on the host. They are put in order through their entries, without being moved."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelkit.devices.cpu import CACHE_LINE, Cpu, borrow
from kernelkit.host.buffers import recycled
from kernelkit.language import (
    WORD_BYTES,
    Array,
    Record,
    dtype_of,
    host_kernel,
    i64,
    inline,
    load_word,
    prefetch,
    store_word,
    u8,
)

ORDER_BITS = 63
PREFETCHED = 8  # strings
HOST_MEMORY: Array[u8] = Array(0, 1 << 62, np.dtype(np.uint8), None)  # an address is an offset into it

SortEntries = NDArray[np.void]
Bytes = NDArray[np.uint8]
Numbers = NDArray[np.int64]


class SortEntry(Record):
    """A string's key and place, and the number of its read in the input."""

    key: i64
    address: i64
    size: i64
    read: i64


SORT_ENTRY = dtype_of(SortEntry)


class Strings(NamedTuple):
    """Entries, and whatever keeps their strings in memory. WORD_BYTES of any value follow each string."""

    entries: SortEntries
    owners: Any

    def part(self, first: int, stop: int | None = None) -> "Strings":
        return Strings(self.entries[first:stop], self.owners)


def strings_in(data: Bytes, entries: SortEntries) -> Strings:
    """Return the strings whose entries have offsets into the data. Those become addresses, in place."""
    entries["address"] += data.ctypes.data
    return Strings(entries, data)


def joined(parts: Sequence[Strings]) -> Strings:
    """Return the parts as one list. NumPy copies bytes faster than it does records."""
    entries = np.concatenate([np.empty(0, np.uint8), *(part.entries.view(np.uint8) for part in parts)])
    return Strings(entries.view(SORT_ENTRY), [part.owners for part in parts])


def stable_order(keys: Numbers) -> Numbers:
    """Return the order that sorts the keys. That is faster where a key and its place fit one integer."""
    if not len(keys):
        return np.empty(0, np.int64)
    order: Numbers = keys - keys.min()
    place_bits = len(keys).bit_length()
    if int(order.max()).bit_length() + place_bits > ORDER_BITS:
        return order.argsort(kind="stable")
    order <<= place_bits
    order |= np.arange(len(keys))
    order.sort()
    order &= (1 << place_bits) - 1
    return order


def in_key_order(strings: Strings) -> Strings:
    """Return the strings sorted by their keys. Equal keys keep their order."""
    return Strings(strings.entries.take(stable_order(strings.entries["key"])), strings.owners)


@inline
def copy_string(
    memory: Array[u8], entries: Array[SortEntry], count: int, number: int, target: Array[u8]
) -> None:
    """Copy a string in whole words, and start to fetch a later one."""
    ahead, source = entries[min(number + PREFETCHED, count - 1)], memory + entries[number].address
    for at in range(0, ahead.size + CACHE_LINE, CACHE_LINE):
        prefetch(memory, ahead.address + at)
    for at in range(0, entries[number].size, WORD_BYTES):
        store_word(target, at, load_word(source, at))


@host_kernel
def gather_strings(
    _item: int, memory: Array[u8], entries: Array[SortEntry], count: int, data: Array[u8], starts: Array[i64]
) -> None:
    starts[0] = 0
    for number in range(count):
        copy_string(memory, entries, count, number, data + starts[number])
        starts[number + 1] = starts[number] + entries[number].size


def gathered(host: Cpu, strings: Strings) -> tuple[Bytes, Numbers]:
    """Return the strings end to end with WORD_BYTES after them, and where each starts and the last ends."""
    entries = strings.entries
    data, starts = recycled(int(entries["size"].sum()) + WORD_BYTES), recycled(len(entries) + 1, np.int64)
    host.launch(gather_strings, 1, HOST_MEMORY, borrow(entries), len(entries), borrow(data), borrow(starts))
    return data, starts
