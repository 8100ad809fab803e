"""Files that are mapped into memory."""

import ctypes
import mmap
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

advise = ctypes.CDLL(None).madvise  # Python's own would keep the interpreter's lock
advise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


class MappedFile(mmap.mmap):
    """A mapping that is only read, so that its pages can be dropped and read again."""


def map_bytes(path: Path) -> NDArray[np.uint8]:
    """Return the file's contents mapped into memory, so that they are read as they are used."""
    if not path.stat().st_size:
        return np.empty(0, np.uint8)
    with path.open("rb") as file:
        return np.frombuffer(MappedFile(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)


def mapping_of(values: NDArray[Any]) -> object:
    """Return the object whose memory the values are a view of, unless that is NumPy's own."""
    owner: Any = values
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return owner.obj if isinstance(owner, memoryview) else owner


def forget_pages(values: NDArray[Any]) -> None:
    """Give up the memory that reading contiguous values took, if they are part of a `map_bytes`."""
    if isinstance(mapping_of(values), MappedFile):
        skipped = values.ctypes.data % mmap.PAGESIZE
        advise(values.ctypes.data - skipped, skipped + values.nbytes, mmap.MADV_DONTNEED)
