"""Large arrays whose memory is used again, since the first touch of a page costs more than filling it."""

import mmap
import weakref
from collections import defaultdict
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kernelkit.host.mapped import mapping_of

SMALLEST_RECYCLED = 1 << 17  # bytes; the allocator keeps smaller ones by itself


class Buffer(mmap.mmap):
    """Memory that stays with the process, so that a GPU can be given lasting access to it."""

    uses = 0


_idle: defaultdict[int, list[Buffer]] = defaultdict(list)  # by size


def new_buffer(size: int) -> Buffer:
    try:
        memory = Buffer(-1, size, mmap.MAP_PRIVATE)
    except OSError:
        raise MemoryError from None
    with suppress(AttributeError, OSError):  # not every system has huge pages
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memory


def recycled(count: int, kind: DTypeLike = np.uint8) -> NDArray[Any]:
    """Return uninitialised items, whose memory is used again once no view of them is left."""
    size = count * np.dtype(kind).itemsize
    if size < SMALLEST_RECYCLED:
        return np.empty(count, kind)
    size = 1 << (size - 1).bit_length()  # pages that are never touched take no memory
    try:
        memory = _idle[size].pop()
    except IndexError:
        memory = new_buffer(size)
    memory.uses += 1
    items = np.frombuffer(memoryview(memory), kind, count)  # views of it keep `items` alive
    weakref.finalize(items, _idle[size].append, memory).atexit = False
    return items


def buffer_of(values: NDArray[Any]) -> Buffer | None:
    """Return the buffer that holds the values, if they are a view of `recycled` items."""
    return owner if isinstance(owner := mapping_of(values), Buffer) else None
