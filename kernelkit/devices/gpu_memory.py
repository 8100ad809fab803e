"""Allocating a GPU's memory: from a stream-ordered pool, or piece by piece where there can be none."""

import ctypes
import threading
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any, ClassVar

from cuda.bindings import driver

from kernelkit.devices.gpu_driver import allocate_from_pool, attribute_of, free_to_pool, ok
from kernelkit.devices.gpu_errors import failure
from kernelkit.host.errors import DeviceError

BOUNDED_POOLS_FROM = 12020  # the driver of CUDA 12.2; before it, a pool's maxSize is a reserved field


class Allocator(ABC):
    """The memory that Sphyra takes on one card. The card's context must be current for every call."""

    @abstractmethod
    def allocate(self, size: int, stream: int) -> int:
        """Return the address of memory for the stream's later work, or raise OutOfDeviceMemoryError."""

    @abstractmethod
    def free(self, address: int, size: int, stream: int) -> None:
        """Free an allocation once the work that the stream has been given is done."""

    @abstractmethod
    def taken_bytes(self) -> int:
        """Return how much of the card's memory other programs cannot have."""

    @abstractmethod
    def trim(self, kept_bytes: int) -> None:
        """Give freed memory back to the driver, except for so much."""

    @abstractmethod
    def close(self) -> None:
        """Give all freed memory back. What is still allocated may be freed and trimmed afterwards."""


def new_pool(number: int, most_bytes: int) -> Any:
    properties = driver.CUmemPoolProps()
    properties.allocType = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    properties.location.id, properties.maxSize = number, most_bytes
    pool = ok(driver.cuMemPoolCreate(properties))
    threshold = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
    ok(driver.cuMemPoolSetAttribute(pool, threshold, driver.cuuint64_t(2**64 - 1)))
    return pool


def reserved_bytes(pool: Any) -> int:
    attribute = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT
    return int(ok(driver.cuMemPoolGetAttribute(pool, attribute)))


class PoolAllocator(Allocator):
    """Allocates in the order of a stream, so that no thread waits, and keeps what is freed for later.

    A pool is never destroyed, since `cuMemPoolDestroy` can crash the process with driver 580. A closed one
    serves another allocator once it is empty, so that no array of its last user counts against the bound.
    """

    _closed_pools: ClassVar[dict[tuple[int, int], list[Any]]] = {}  # by card and bound
    _choosing = threading.Lock()

    def __init__(self, number: int, most_bytes: int) -> None:
        with self._choosing:
            self._spares = self._closed_pools.setdefault((number, most_bytes), [])
            empty = [at for at, pool in enumerate(self._spares) if not reserved_bytes(pool)]
            self._pool = self._spares.pop(empty[0]) if empty else new_pool(number, most_bytes)

    def allocate(self, size: int, stream: int) -> int:
        address = ctypes.c_uint64()
        allocate_from_pool(ctypes.byref(address), size, int(self._pool), stream)
        return address.value

    def free(self, address: int, size: int, stream: int) -> None:
        free_to_pool(address, stream)

    def taken_bytes(self) -> int:
        return reserved_bytes(self._pool)

    def trim(self, kept_bytes: int) -> None:
        ok(driver.cuMemPoolTrimTo(self._pool, kept_bytes))

    def close(self) -> None:
        with suppress(DeviceError):  # a failed device has been reported already
            self.trim(0)
            self._spares.append(self._pool)


class PlainAllocator(Allocator):
    """Asks the driver for each allocation, and counts them against the bound. Freeing waits for the card."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes, self._taken = most_bytes, 0
        self._lock = threading.RLock()  # the garbage collector may free an array while it is held

    def _count(self, size: int) -> None:
        with self._lock:
            if size > 0 and 0 < self._most_bytes < self._taken + size:
                raise failure("CUDA_ERROR_OUT_OF_MEMORY")
            self._taken += size

    def allocate(self, size: int, stream: int) -> int:
        self._count(size)
        try:
            return int(ok(driver.cuMemAlloc(size)))
        except BaseException:
            self._count(-size)
            raise

    def free(self, address: int, size: int, stream: int) -> None:
        ok(driver.cuStreamSynchronize(stream))
        ok(driver.cuMemFree(address))
        self._count(-size)

    def taken_bytes(self) -> int:
        return self._taken

    def trim(self, kept_bytes: int) -> None:
        """Do nothing, since no freed memory is kept."""

    def close(self) -> None:
        """Do nothing, since no freed memory is kept."""


def allocator_for(card: Any, number: int, most_bytes: int) -> Allocator:
    """Return a pool if the card has them, which a virtual GPU may not, and if the driver can bound it.

    A `most_bytes` of 0 is no bound.
    """
    can_bound = not most_bytes or ok(driver.cuDriverGetVersion()) >= BOUNDED_POOLS_FROM
    if can_bound and attribute_of(card, "MEMORY_POOLS_SUPPORTED"):
        return PoolAllocator(number, most_bytes)
    return PlainAllocator(most_bytes)
