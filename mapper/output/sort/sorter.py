"""A stable sort of more byte strings than memory holds.

When the pool is full, its strings are written in order to a temporary file, as one run of compressed chunks.
The runs are merged a chunk at a time, in the order of the chunks' first keys.
"""

import io
import os
from bisect import insort
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from isal import igzip

from kernelkit.devices.cpu import Cpu
from kernelkit.devices.device import Device
from kernelkit.host.buffers import recycled
from kernelkit.host.files import reading
from kernelkit.host.outputs import ScratchFile
from kernelkit.language import u8
from mapper.engine.budget import in_parts
from mapper.formats.gzip.bgzf import BLOCK_BYTES
from mapper.formats.gzip.deflate.blocks import compress
from mapper.formats.gzip.deflate.text import WORD_BYTES, DeflateInput
from mapper.output.sort.pool import SORT_ENTRY, Bytes, Slab, SortEntries, SortPool, gathered

CHUNKS_IN_MEMORY = 128  # so that about as many runs can be merged within it
MOST_CHUNKS_PER_SLAB = 2  # of the merge; a GPU compresses small slabs slowly
SMALLEST_SLAB, CPU_SLAB_BYTES, GPU_SLAB_BYTES = 32 << 10, 2 << 20, 48 << 20
NO_MORE = 1 << 62  # as a key


class RunChunk(NamedTuple):
    """A part of one sorted run, in memory or in the temporary file."""

    first_key: int
    run: int
    load: Callable[[], Slab]


def compressed(device: Device, text: Bytes) -> Bytes:
    """Return the text as BGZF, in which every block but the last is full."""

    def work(part: Bytes) -> Bytes:
        data = device.empty(u8, len(part) + WORD_BYTES)
        device.copy_in(data.part(0, len(part)), part)
        return compress(device, DeflateInput(data, len(part)))

    def halves(part: Bytes) -> list[Bytes]:
        middle = len(part) // 2 // BLOCK_BYTES * BLOCK_BYTES
        return [part[:middle], part[middle:]] if middle else []

    parts = list(in_parts(work, text, halves))
    return np.concatenate(parts) if len(parts) > 1 else parts[0]


class Sorter:
    """An external merge sort. `most_bytes` bounds its pool. The host moves strings; the device compresses."""

    def __init__(
        self, device: Device, host: Cpu, largest_key: int, most_bytes: int, spill: ScratchFile
    ) -> None:
        self._device, self._host, self._most_bytes, self._spill = device, host, most_bytes, spill
        self._new_pool = partial(SortPool, host, largest_key)
        largest_slab = GPU_SLAB_BYTES if device.is_gpu else CPU_SLAB_BYTES
        self._chunk_bytes = min(max(most_bytes // CHUNKS_IN_MEMORY, SMALLEST_SLAB), largest_slab)
        self._chunks_per_slab = min(largest_slab // self._chunk_bytes, MOST_CHUNKS_PER_SLAB)
        self._pool, self._spilled = self._new_pool(), list[RunChunk]()
        self.runs = self.size = 0  # runs that were spilled, and strings so far

    def add(self, text: Bytes, entries: SortEntries, reads_before: int) -> None:
        """Add a batch of strings, first spilling the pool if it has no room."""
        for first in range(0, len(entries), self._pool.capacity):
            part = entries[first : first + self._pool.capacity]
            if not self._pool.has_room(text, part, self._most_bytes):
                self._spill_run()
            self._pool.add(text, part, reads_before)
        self.size += len(entries)

    def _held_run(self) -> list[RunChunk]:
        """Sort the pool into a run that stays in memory, and start an empty pool."""
        pool, self._pool = self._pool, self._new_pool()
        return [RunChunk(key, self.runs, load) for key, load in pool.slabs(self._chunk_bytes)]

    def _laid_out(self, chunk: RunChunk) -> tuple[int, int, Bytes]:
        """Return a chunk's first key, count and bytes: entries, with offsets as addresses, then strings."""
        entries = chunk.load().entries
        text = gathered(self._host, entries, entries.nbytes)
        entries["address"] = entries.nbytes + np.cumsum(entries["size"]) - entries["size"]
        text[: entries.nbytes] = entries.view(np.uint8)
        return chunk.first_key, len(entries), text

    def _read_back(self, offset: int, stored_bytes: int, size: int, count: int) -> Slab:
        """Load a chunk from the temporary file."""
        text = recycled(size)
        with reading(self._spill.name):
            stored = io.BytesIO(os.pread(self._spill.file.fileno(), stored_bytes, offset))
            if igzip.IGzipFile(fileobj=stored).readinto(text.data) < size:
                raise EOFError
        entries = text[: count * SORT_ENTRY.itemsize].view(SORT_ENTRY)
        entries["address"] += text.ctypes.data
        return Slab(entries, text)

    def _spill_run(self) -> None:
        """Sort the pool and write it to the temporary file as one run."""

        def packed(chunk: tuple[int, int, Bytes]) -> tuple[int, int, int, Bytes]:
            return *chunk[:2], len(chunk[2]), compressed(self._device, chunk[2])

        laid_out = self._host.in_order(self._laid_out, self._held_run())
        for first_key, count, size, data in self._device.in_order(packed, laid_out):
            load = partial(self._read_back, self._spill.append(data.data), len(data), size, count)
            self._spilled.append(RunChunk(first_key, self.runs, load))
        self.runs += 1

    def slabs(self) -> Iterator[Slab]:
        """Return all strings in order, as slabs. Call it only once."""
        if self._spilled and self._pool.size:  # the merge needs the memory
            self._spill_run()
        chunks = sorted(self._spilled, key=lambda chunk: chunk[:2]) or self._held_run()
        loaded = self._host.in_order(lambda chunk: chunk.load(), chunks)
        return self._merged(chunks, loaded) if self._spilled else loaded

    def _merged(self, chunks: list[RunChunk], loaded: Iterator[Slab]) -> Iterator[Slab]:
        """Merge the runs. Whatever sorts before the next chunk's first entry is final, and is yielded."""
        waiting: list[tuple[int, Slab]] = []
        for at, slab in enumerate(loaded):
            insort(waiting, (chunks[at].run, slab), key=lambda item: item[0])
            if (at + 1) % self._chunks_per_slab and at + 1 < len(chunks):
                continue
            key, run = chunks[at + 1][:2] if at + 1 < len(chunks) else (NO_MORE, self.runs)
            cuts = [
                int(own.entries["key"].searchsorted(key, "right" if own_run <= run else "left"))
                for own_run, own in waiting
            ]
            taken = [own.entries[:cut].view(np.uint8) for (_, own), cut in zip(waiting, cuts, strict=True)]
            ready, owners = np.concatenate(taken).view(SORT_ENTRY), tuple(own.owners for _, own in waiting)
            ready = ready.take(ready["key"].argsort(kind="stable"))
            parts = round(int(ready["size"].sum()) / (self._chunks_per_slab * self._chunk_bytes))
            yield from (Slab(part, owners) for part in np.array_split(ready, max(parts, 1)) if len(part))
            waiting = [
                (own_run, Slab(own.entries[cut:], own.owners))
                for (own_run, own), cut in zip(waiting, cuts, strict=True)
                if cut < len(own.entries)
            ]
