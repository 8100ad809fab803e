"""Kernels on an NVIDIA GPU, through the driver. Each thread has its own stream."""

import ctypes
import sys
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from cuda.bindings import driver
from numpy.typing import NDArray

from kernelkit.cache import ENTRY, GPU_TARGET
from kernelkit.device import PIECE_BYTES, Device, words_of
from kernelkit.errors import DeviceError, OutOfDeviceMemoryError
from kernelkit.language import LANE_BYTES, WARP, Array, Kernel, Scratch, dtype_of, u8

STREAMS = 6  # some kernels end in a long tail of a few reads, which other batches fill
BLOCK = 2 * WARP  # threads
OLDEST_CAPABILITY = 75
SHARED_BYTES = 64 << 10  # for a block; every supported card has that much
SCRATCH_BYTES, SCRATCH_SHARE = 1 << 30, 128  # a launch takes at most so much, and that part of the memory
DRIVER_BYTES = 1 << 30  # for its context, the kernels and their stacks
DIRECT_BYTES = 64 << 10  # the driver takes an upload this small without waiting
SCRATCH_BLOCKS_PER_PROCESSOR = 16


def ok(answer: tuple[Any, ...]) -> Any:
    """The value of a driver call, whose answer is a status and then values."""
    status, *values = answer
    if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise OutOfDeviceMemoryError(
            "the GPU is out of memory; free some, raise --gpu-memory, or use --device cpu"
        )
    if status != driver.CUresult.CUDA_SUCCESS:
        raise DeviceError(f"the NVIDIA driver reports {status.name}")
    return values[0] if values else None


class Allocation:
    """Device memory, freed in the order of the stream of the thread that lets go of it last."""

    address = 0

    def __init__(self, gpu: "Gpu", size: int) -> None:
        self.gpu = gpu
        self.address = int(
            ok(driver.cuMemAllocFromPoolAsync((size | 7) + 1, gpu.memory_pool, gpu.stream))
        )  # whole words

    def __del__(self) -> None:
        if self.address and not sys.is_finalizing():
            driver.cuMemFreeAsync(self.address, self.gpu.stream)


class Gpu(Device):
    is_gpu = True
    lanes = 1

    def __init__(self, number: int = 0, most_bytes: int = 0) -> None:
        """It takes at most `most_bytes` of the card's memory, the driver's share included; 0 is no bound."""
        super().__init__(STREAMS)
        ok(driver.cuInit(0))
        if number >= (cards := ok(driver.cuDeviceGetCount())):
            raise DeviceError(f"there is no gpu:{number}, as the last is gpu:{cards - 1}")
        self._card = ok(driver.cuDeviceGet(number))
        self.name = ok(driver.cuDeviceGetName(128, self._card)).partition(b"\0")[0].decode()
        major, minor = (self._attribute(f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
        capability = 10 * major + minor
        if capability < OLDEST_CAPABILITY:
            raise DeviceError(f"the {self.name} is older than compute capability {OLDEST_CAPABILITY / 10}")
        self.target = f"{GPU_TARGET}{capability}"
        self._processors = self._attribute("MULTIPROCESSOR_COUNT")
        driver.cuDevicePrimaryCtxSetFlags(self._card, driver.CUctx_flags.CU_CTX_SCHED_BLOCKING_SYNC.value)
        self._context = ok(driver.cuDevicePrimaryCtxRetain(self._card))
        self._local = threading.local()
        self._releases: list[Callable[[], object]] = []
        self._pool_bytes = max(most_bytes - DRIVER_BYTES, 1) if most_bytes else 0
        self.memory_pool = self._new_pool(number)
        self._scratch_bytes = min(SCRATCH_BYTES, self.free_bytes() // SCRATCH_SHARE)

    def _new_pool(self, number: int) -> Any:
        self.synchronize()
        properties = driver.CUmemPoolProps()
        properties.allocType = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id, properties.maxSize = number, self._pool_bytes
        pool = ok(driver.cuMemPoolCreate(properties))
        self._releases.append(partial(driver.cuMemPoolDestroy, pool))
        keep_everything = driver.cuuint64_t(2**64 - 1)
        threshold = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        ok(driver.cuMemPoolSetAttribute(pool, threshold, keep_everything))
        return pool

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        self._local = threading.local()  # an array that outlives this is freed on a new stream
        while self._releases:
            self._releases.pop()()

    def _attribute(self, name: str) -> int:
        attribute = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(ok(driver.cuDeviceGetAttribute(attribute, self._card)))

    @property
    def stream(self) -> Any:
        if not hasattr(self._local, "stream"):
            ok(driver.cuCtxSetCurrent(self._context))
            self._local.stream = ok(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value))
            self._releases.append(partial(driver.cuStreamDestroy, self._local.stream))
        return self._local.stream

    @property
    def _staging(self) -> int:
        """This thread's pinned buffer. Copies through the driver's own would hold up other threads."""
        if not hasattr(self._local, "staging"):
            self.synchronize()
            self._local.staging = int(ok(driver.cuMemHostAlloc(PIECE_BYTES, 0)))
            self._releases.append(partial(driver.cuMemFreeHost, self._local.staging))
        return int(self._local.staging)

    def empty(self, kind: Any, size: int) -> Array[Any]:
        dtype = dtype_of(kind)
        memory = Allocation(self, size * dtype.itemsize)
        return Array(memory.address, size, dtype, memory)

    def download(self, array: Array[Any]) -> NDArray[Any]:
        values = np.empty(array.size, array.dtype)
        for done in range(0, values.nbytes, PIECE_BYTES):
            size = min(PIECE_BYTES, values.nbytes - done)
            ok(driver.cuMemcpyDtoHAsync(self._staging, array.address + done, size, self.stream))
            self.synchronize()
            ctypes.memmove(values.ctypes.data + done, self._staging, size)
        return values

    def free_bytes(self) -> int:
        self.synchronize()
        ok(driver.cuMemPoolTrimTo(self.memory_pool, 0))
        attribute = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT
        free, taken = (
            ok(driver.cuMemGetInfo()),
            int(ok(driver.cuMemPoolGetAttribute(self.memory_pool, attribute))),
        )
        return int(min(free, self._pool_bytes - taken) if self._pool_bytes else free)

    def synchronize(self) -> None:
        ok(driver.cuStreamSynchronize(self.stream))

    def _load(self, kernel: Kernel[...], code: bytes) -> Any:
        self.synchronize()
        module = ok(driver.cuModuleLoadData(code))
        self._releases.append(partial(driver.cuModuleUnload, module))
        function = ok(driver.cuModuleGetFunction(module, f"{ENTRY}_{kernel.name}".encode()))
        limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        ok(driver.cuFuncSetAttribute(function, limit, SHARED_BYTES))
        return function

    def _launch(self, loaded: Any, items: int, arguments: Sequence[Any], scratch: Scratch) -> None:
        blocks, shared_bytes, address = -(-items // BLOCK), 0, 0
        block_bytes = scratch.rows * LANE_BYTES * BLOCK
        if scratch.on_chip and block_bytes <= SHARED_BYTES:
            shared_bytes = block_bytes
        elif scratch.rows:
            resident = self._processors * SCRATCH_BLOCKS_PER_PROCESSOR
            blocks = max(1, min(blocks, resident, self._scratch_bytes // block_bytes))
            memory = self.empty(u8, blocks * block_bytes)
            address = memory.address
        warp_bytes = scratch.rows * LANE_BYTES * WARP
        words = np.array([*words_of(arguments, (address, warp_bytes)), blocks * BLOCK, items])
        places = words.ctypes.data + np.arange(0, words.nbytes, words.itemsize)
        shape = (blocks, 1, 1, BLOCK, 1, 1)
        ok(driver.cuLaunchKernel(loaded, *shape, shared_bytes, self.stream, places.ctypes.data, 0))

    def _clear(self, array: Array[Any]) -> None:
        ok(driver.cuMemsetD8Async(array.address, 0, array.size * array.dtype.itemsize, self.stream))

    def _copy_in(self, array: Array[Any], values: NDArray[Any]) -> None:
        if values.nbytes <= DIRECT_BYTES:
            ok(driver.cuMemcpyHtoDAsync(array.address, values.ctypes.data, values.nbytes, self.stream))
            return
        for done in range(0, values.nbytes, PIECE_BYTES):
            size = min(PIECE_BYTES, values.nbytes - done)
            ctypes.memmove(self._staging, values.ctypes.data + done, size)
            ok(driver.cuMemcpyHtoDAsync(array.address + done, self._staging, size, self.stream))
            self.synchronize()
