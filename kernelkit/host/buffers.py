"""Large arrays whose memory is used again, since the first touch of a page costs more than filling it."""

import weakref
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

SMALLEST_RECYCLED = 1 << 17  # bytes; the allocator keeps smaller ones by itself

_idle: defaultdict[int, list[NDArray[np.uint8]]] = defaultdict(list)  # by size


def recycled(count: int, kind: DTypeLike = np.uint8) -> NDArray[Any]:
    """Return uninitialised items, whose memory is used again once no view of them is left."""
    size = count * np.dtype(kind).itemsize
    if size < SMALLEST_RECYCLED:
        return np.empty(count, kind)
    size = 1 << (size - 1).bit_length()  # pages that are never touched take no memory
    try:
        memory = _idle[size].pop()
    except IndexError:
        memory = np.empty(size, np.uint8)
    items = np.frombuffer(memory.data, kind, count)  # through a memoryview, so that views keep `items` alive
    weakref.finalize(items, _idle[size].append, memory)
    return items
