"""A stable sort of more byte strings than memory holds.

Strings stay where they were put; only entries that point at them are sorted. When memory is full, its
strings are written in order to a temporary file, as one run of compressed chunks. The runs are merged a
chunk at a time, in the order of the chunks' first keys.
"""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from isal import igzip
from numpy.typing import NDArray

from kernelkit.cpu import Cpu, borrow
from kernelkit.device import Device
from kernelkit.files import reading
from kernelkit.language import Array, Record, dtype_of, host_kernel, i64, prefetch, u8
from kernelkit.outputs import Temporary
from mapper.limits import in_parts
from mapper.reads.buffers import recycled
from mapper.records.bgzf import BLOCK_BYTES
from mapper.records.deflate.blocks import compress
from mapper.records.deflate.text import WORD_BYTES, Text

SLABS_IN_MEMORY = 256  # so that about as many runs can be merged within it
SMALLEST_SLAB, CPU_SLAB_BYTES, GPU_SLAB_BYTES = 32 << 10, 2 << 20, 64 << 20
PREFETCHED_ENTRIES, CACHE_LINE = 8, 64
KEY_BITS = 63  # for a key and its entry's number together
HOST_MEMORY: Array[u8] = Array(0, 1 << 62, np.dtype(np.uint8), None)  # an address is an offset into it

Entries = NDArray[np.void]
Bytes = NDArray[np.uint8]


class Entry(Record):
    key: i64
    address: i64  # in a device's batch, an offset
    size: i64
    read: i64  # its number in the run, or in a device's batch; below 0 for none


ENTRY = dtype_of(Entry)
BYTES_PER_ENTRY = ENTRY.itemsize + 8  # with its place in the order


class Slab(NamedTuple):
    entries: Entries  # in order
    owners: tuple[Any, ...]  # of the memory that they point into


class Chunk(NamedTuple):
    first_key: int
    run: int
    load: Callable[[], Slab]


@host_kernel
def gather_strings(_item: int, memory: Array[u8], entries: Array[Entry], count: int, text: Array[u8]) -> None:
    filled = 0
    for number in range(count):
        ahead = entries[min(number + PREFETCHED_ENTRIES, count - 1)]
        for at in range(0, ahead.size, CACHE_LINE):
            prefetch(memory, ahead.address + at)
        source, target, size = memory + entries[number].address, text + filled, entries[number].size
        for at in range(size):
            target[at] = source[at]
        filled += size


def gathered(host: Cpu, entries: Entries, front: int = 0) -> Bytes:
    """The strings one after the other, behind so many free bytes."""
    text = recycled(front + int(entries["size"].sum()))
    host.launch(gather_strings, 1, HOST_MEMORY, borrow(entries), len(entries), borrow(text[front:]))
    return text


def compressed(device: Device, text: Bytes) -> Bytes:
    """As BGZF, every block but the last of which is full."""

    def work(part: Bytes) -> Bytes:
        data = device.empty(u8, len(part) + WORD_BYTES)
        device.copy_in(data.part(0, len(part)), part)
        return compress(device, Text(data, len(part)))

    def halves(part: Bytes) -> list[Bytes]:
        middle = len(part) // 2 // BLOCK_BYTES * BLOCK_BYTES
        return [part[:middle], part[middle:]] if middle else []

    parts = list(in_parts(work, text, halves))
    return np.concatenate(parts) if len(parts) > 1 else parts[0]


class Sorter:
    """`most_bytes` bounds the strings and entries that it holds. Not for a device's worker to call."""

    def __init__(
        self, device: Device, host: Cpu, largest_key: int, most_bytes: int, spill: Temporary
    ) -> None:
        self._device, self._host, self._most_bytes, self._spill = device, host, most_bytes, spill
        self._number_bits = KEY_BITS - largest_key.bit_length()
        largest_slab = GPU_SLAB_BYTES if device.is_gpu else CPU_SLAB_BYTES
        self._slab_bytes = min(max(most_bytes // SLABS_IN_MEMORY, SMALLEST_SLAB), largest_slab)
        self._spilled: list[Chunk] = []
        self.runs = self.size = 0  # runs that were spilled, and strings so far
        self._empty()

    def _empty(self) -> None:
        self._texts: list[Bytes] = []
        self._entries, self._order = np.empty(0, ENTRY), np.empty(0, np.int64)
        self._count = self._bytes = 0

    def add(self, text: Bytes, entries: Entries, reads_before: int) -> None:
        """The entries are those of a device's batch. The text must not change from now on."""
        size = len(text) + BYTES_PER_ENTRY * len(entries)
        if self._count and (
            self._bytes + size > self._most_bytes or (self._count + len(entries)) >> self._number_bits
        ):
            self._spill_run()
        first, stop = self._count, self._count + len(entries)
        if stop > len(self._entries):
            for array in self._entries, self._order:
                array.resize(stop + stop // 8, refcheck=False)  # the system moves pages, and copies nothing
        own = self._entries[first:stop]
        own.view(np.uint8)[:] = entries.view(np.uint8)
        own["address"] += text.ctypes.data
        own["read"] += reads_before * (own["read"] >= 0)
        self._order[first:stop] = own["key"] << self._number_bits | np.arange(first, stop)
        self._texts.append(text)
        self._count, self._bytes, self.size = stop, self._bytes + size, self.size + len(entries)

    def _held_run(self) -> list[Chunk]:
        entries, order, texts, bits = (
            self._entries,
            self._order[: self._count],
            (self._texts,),
            self._number_bits,
        )
        step = max(self._slab_bytes * self._count // max(self._bytes, 1), 1)
        order.sort()
        self._empty()

        def load(first: int) -> Slab:
            return Slab(entries.take(order[first : first + step] & (1 << bits) - 1), texts)

        return [
            Chunk(int(order[first]) >> bits, self.runs, partial(load, first))
            for first in range(0, len(order), step)
        ]

    def _packed(self, chunk: Chunk) -> tuple[int, int, Bytes]:
        """A chunk is stored as its entries, with offsets for addresses, and then its strings."""
        entries = chunk.load().entries
        text = gathered(self._host, entries, entries.nbytes)
        entries["address"] = entries.nbytes + np.cumsum(entries["size"]) - entries["size"]
        text[: entries.nbytes] = entries.view(np.uint8)
        return chunk.first_key, len(entries), compressed(self._device, text)

    def _unpacked(self, offset: int, size: int, count: int) -> Slab:
        with reading(self._spill.name):
            text = np.frombuffer(
                igzip.decompress(os.pread(self._spill.file.fileno(), size, offset)), np.uint8
            )
        entries = text[: count * ENTRY.itemsize].copy().view(ENTRY)
        entries["address"] += text.ctypes.data
        return Slab(entries, (text,))

    def _spill_run(self) -> None:
        for first_key, count, data in self._device.in_order(self._packed, self._held_run()):
            load = partial(self._unpacked, self._spill.append(data.data), len(data), count)
            self._spilled.append(Chunk(first_key, self.runs, load))
        self.runs += 1

    def slabs(self) -> Iterator[Slab]:
        """All strings in order, once."""
        if self._spilled and self._count:  # the merge needs the memory
            self._spill_run()
        chunks = sorted(self._spilled, key=lambda chunk: chunk[:2]) or self._held_run()
        loaded = self._device.in_order(lambda chunk: chunk.load(), chunks)
        return self._merged(chunks, loaded) if self._spilled else loaded

    def _merged(self, chunks: list[Chunk], loaded: Iterator[Slab]) -> Iterator[Slab]:
        """What comes before the next chunk's first entry is final."""
        waiting: list[tuple[int, Slab]] = []
        for at, slab in enumerate(loaded):
            waiting = sorted([*waiting, (chunks[at].run, slab)], key=lambda item: item[0])
            key, run = chunks[at + 1][:2] if at + 1 < len(chunks) else (1 << KEY_BITS - 1, self.runs)
            cuts = [
                int(own.entries["key"].searchsorted(key, "right" if own_run <= run else "left"))
                for own_run, own in waiting
            ]
            parts = [own.entries[:cut].view(np.uint8) for (_, own), cut in zip(waiting, cuts, strict=True)]
            ready, owners = np.concatenate(parts).view(ENTRY), tuple(own.owners for _, own in waiting)
            ready = ready.take(ready["key"].argsort(kind="stable"))
            for first in range(0, len(ready), step := 2 * len(slab.entries)):
                yield Slab(ready[first : first + step], owners)
            waiting = [
                (own_run, Slab(own.entries[cut:], own.owners))
                for (own_run, own), cut in zip(waiting, cuts, strict=True)
                if cut < len(own.entries)
            ]
