"""Pinning the host's recycled buffers, so that a GPU copies to and from them with no work for the host."""

import threading
from typing import Any

import numpy as np
from cuda.bindings import driver
from numpy.typing import NDArray

from kernelkit.host.buffers import Buffer, buffer_of
from kernelkit.host.resources import usable_memory

LEAST_PINNED_BYTES = 1 << 16  # of a copy
MOST_PINNED_BYTES, PINNED_SHARE = 3 << 30, 8  # of the host's memory


class PinnedBuffers:
    """The buffers that one card has pinned. Its context must be current for every call."""

    def __init__(self) -> None:
        self._addresses: dict[Buffer, int] = {}  # 0 for one that is not pinned, or not yet
        self._room, self._lock = min(MOST_PINNED_BYTES, usable_memory() // PINNED_SHARE), threading.Lock()

    def holds(self, values: NDArray[Any]) -> bool:
        """Return whether the values lie in pinned memory. A buffer is pinned once it proves to be reused."""
        if values.nbytes < LEAST_PINNED_BYTES or (buffer := buffer_of(values)) is None or buffer.uses < 2:
            return False
        with self._lock:
            if buffer in self._addresses or len(buffer) > self._room:
                return bool(self._addresses.get(buffer))
            self._addresses[buffer], self._room = 0, self._room - len(buffer)
        address = np.frombuffer(buffer, np.uint8).ctypes.data
        (status,) = driver.cuMemHostRegister(address, len(buffer), 0)
        self._addresses[buffer] = address if status == driver.CUresult.CUDA_SUCCESS else 0
        return bool(self._addresses[buffer])

    def close(self) -> None:
        for address in filter(None, self._addresses.values()):
            driver.cuMemHostUnregister(address)
