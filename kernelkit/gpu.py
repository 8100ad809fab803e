"""Kernels on an NVIDIA GPU, through the driver. Each thread has its own stream."""

import ctypes
import sys
import threading
from array import array as word_array
from collections.abc import Callable, Sequence
from contextlib import suppress
from ctypes import c_size_t, c_ubyte, c_uint, c_uint64, c_void_p
from functools import partial
from typing import Any

import numpy as np
from cuda.bindings import driver
from numpy.typing import NDArray

from kernelkit.compiling import ENTRY, GPU_TARGET
from kernelkit.device import BLOCK, NO_MEMORY, PIECE_BYTES, Device, Launch, scratch_for, words_of
from kernelkit.errors import DeviceError
from kernelkit.gpu_errors import MATCH_THE_DRIVER, failure
from kernelkit.language import GPU_VECTOR_BYTES, WARP, Array, Kernel, Scratch, dtype_of, u8

STREAMS = 7  # some kernels end in a long tail of a few reads, which other batches fill
OLDEST_CAPABILITY = 75
SHARED_BYTES = 64 << 10  # for a block; every supported card has that much
DRIVER_BYTES = 1 << 30  # for its context, the kernels and their stacks
DIRECT_BYTES = 64 << 10  # the driver takes an upload this small without waiting
SCRATCH_BLOCKS_PER_PROCESSOR = 16


def ok(answer: tuple[Any, ...]) -> Any:
    """The value of a driver call, whose answer is a status and then values."""
    status, *values = answer
    if status != driver.CUresult.CUDA_SUCCESS:
        raise failure(status.name)
    return values[0] if values else None


def quick_call(name: str, *argument_types: Any) -> Callable[..., None]:
    """A driver function that only queues work. It keeps the interpreter's lock, as handing that to another
    thread and waiting for it takes many times as long as the call."""
    function = ctypes.PyDLL("libcuda.so.1")[name]
    function.argtypes = argument_types

    def call(*arguments: Any) -> None:
        if status := function(*arguments):
            ok((driver.CUresult(status),))

    return call


allocate = quick_call("cuMemAllocFromPoolAsync", c_void_p, c_size_t, c_void_p, c_void_p)
free = quick_call("cuMemFreeAsync", c_uint64, c_void_p)
fill = quick_call("cuMemsetD8Async", c_uint64, c_ubyte, c_size_t, c_void_p)
copy_to_device = quick_call("cuMemcpyHtoDAsync_v2", c_uint64, c_void_p, c_size_t, c_void_p)
copy_to_host = quick_call("cuMemcpyDtoHAsync_v2", c_void_p, c_uint64, c_size_t, c_void_p)
launch_kernel = quick_call("cuLaunchKernel", c_void_p, *[c_uint] * 7, c_void_p, c_void_p, c_void_p)
record_event = quick_call("cuEventRecord", c_void_p, c_void_p)
move_small = ctypes.PyDLL(None).memcpy
move_small.argtypes = c_void_p, c_void_p, c_size_t


class Allocation:
    """Device memory, freed in the order of the stream of the thread that lets go of it last."""

    address = 0

    def __init__(self, gpu: "Gpu", size: int) -> None:
        self.gpu = gpu
        address, whole_words = c_uint64(), (size | 7) + 1
        allocate(ctypes.byref(address), whole_words, int(gpu.memory_pool), gpu.stream)
        self.address = address.value

    def __del__(self) -> None:
        if self.address and not sys.is_finalizing():
            with suppress(DeviceError):  # a failed device has been reported already
                free(self.address, self.gpu.stream)


class Gpu(Device):
    is_gpu = True
    vector_bytes = GPU_VECTOR_BYTES

    def __init__(self, number: int = 0, most_bytes: int = 0) -> None:
        """It takes at most `most_bytes` of the card's memory, the driver's share included; 0 is no bound."""
        super().__init__(STREAMS)
        ok(driver.cuInit(0))
        if ok(driver.cuDriverGetVersion()) // 1000 < driver.CUDA_VERSION // 1000:
            raise DeviceError(
                f"the NVIDIA driver is too old for CUDA {driver.CUDA_VERSION // 1000}; {MATCH_THE_DRIVER}"
            )
        if number >= (cards := ok(driver.cuDeviceGetCount())):
            raise DeviceError(
                f"there is no gpu:{number}, as the last is gpu:{cards - 1}; check CUDA_VISIBLE_DEVICES"
            )
        self._card = ok(driver.cuDeviceGet(number))
        self.name = ok(driver.cuDeviceGetName(128, self._card)).partition(b"\0")[0].decode()
        major, minor = (self._attribute(f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
        capability = 10 * major + minor
        if capability < OLDEST_CAPABILITY:
            raise DeviceError(
                f"the {self.name} has compute capability {major}.{minor}; "
                f"use a card with {OLDEST_CAPABILITY / 10} or more"
            )
        self.target = f"{GPU_TARGET}{capability}"
        self._processors = self._attribute("MULTIPROCESSOR_COUNT")
        driver.cuDevicePrimaryCtxSetFlags(self._card, driver.CUctx_flags.CU_CTX_SCHED_BLOCKING_SYNC.value)
        self._context = ok(driver.cuDevicePrimaryCtxRetain(self._card))
        self._local = threading.local()
        self._releases: list[Callable[[], object]] = []
        self._pool_bytes = max(most_bytes - DRIVER_BYTES, 1) if most_bytes else 0
        self.memory_pool = self._new_pool(number)
        self.scratch_bytes = scratch_for(self.capacity_bytes())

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
    def stream(self) -> int:
        if not hasattr(self._local, "stream"):
            ok(driver.cuCtxSetCurrent(self._context))
            self._local.stream = int(
                ok(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value))
            )
            self._releases.append(partial(driver.cuStreamDestroy, self._local.stream))
        return int(self._local.stream)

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
            copy_to_host(self._staging, array.address + done, size, self.stream)
            self.synchronize()
            move = move_small if size <= DIRECT_BYTES else ctypes.memmove
            move(values.ctypes.data + done, self._staging, size)
        return values

    def _taken_bytes(self) -> int:
        attribute = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT
        return int(ok(driver.cuMemPoolGetAttribute(self.memory_pool, attribute)))

    def capacity_bytes(self) -> int:
        self.synchronize()
        reachable = int(ok(driver.cuMemGetInfo())) + self._taken_bytes()
        return min(reachable, self._pool_bytes or reachable)

    def free_bytes(self) -> int:
        self.give_back(0)
        return self.capacity_bytes() - self._taken_bytes()

    def give_back(self, kept_bytes: int) -> None:
        self.synchronize()
        ok(driver.cuMemPoolTrimTo(self.memory_pool, kept_bytes))

    def teams_at_once(self, kernel: Kernel[...]) -> int:
        self.load([kernel])
        return int(self._loaded[kernel][1]) * BLOCK // WARP

    def synchronize(self) -> None:
        ok(driver.cuStreamSynchronize(self.stream))

    def _load(self, kernel: Kernel[...], code: bytes) -> Any:
        self.synchronize()
        module = ok(driver.cuModuleLoadData(code))
        self._releases.append(partial(driver.cuModuleUnload, module))
        function = ok(driver.cuModuleGetFunction(module, f"{ENTRY}_{kernel.name}".encode()))
        limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        ok(driver.cuFuncSetAttribute(function, limit, SHARED_BYTES))
        resident = ok(driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(function, BLOCK, 0))
        return int(function), self._processors * min(resident, SCRATCH_BLOCKS_PER_PROCESSOR)

    def _prepare(self, loaded: Any, items: int, arguments: Sequence[Any], scratch: Scratch) -> Launch:
        function, resident = loaded
        blocks, shared_bytes, memory = -(-items // BLOCK), 0, NO_MEMORY
        block_bytes = self.least_scratch_bytes(scratch)
        if scratch.on_chip and block_bytes <= SHARED_BYTES:
            shared_bytes = block_bytes
        elif scratch.rows:
            blocks = max(1, min(blocks, resident, self.scratch_bytes // block_bytes))
            memory = self.empty(u8, blocks * block_bytes)
        warp_bytes = scratch.rows * GPU_VECTOR_BYTES * WARP
        words = word_array("q", [*words_of(arguments, (memory.address, warp_bytes)), blocks * BLOCK, items])
        first, count = words.buffer_info()
        places = word_array("q", range(first, first + count * words.itemsize, words.itemsize))

        def start(_alive: object = (words, memory)) -> None:
            launch_kernel(
                function, blocks, 1, 1, BLOCK, 1, 1, shared_bytes, self.stream, places.buffer_info()[0], None
            )

        return start

    def _seconds_of(self, launch: Launch) -> float:
        start, end = (ok(driver.cuEventCreate(0)) for _ in range(2))
        record_event(int(start), self.stream)
        launch()
        record_event(int(end), self.stream)
        self.synchronize()
        seconds = float(ok(driver.cuEventElapsedTime(start, end))) / 1000
        for event in (start, end):
            ok(driver.cuEventDestroy(event))
        return seconds

    def _clear(self, array: Array[Any]) -> None:
        fill(array.address, 0, array.nbytes, self.stream)

    def copy_in(self, array: Array[Any], values: NDArray[Any]) -> None:
        if values.nbytes <= DIRECT_BYTES:
            copy_to_device(array.address, values.ctypes.data, values.nbytes, self.stream)
            return
        for done in range(0, values.nbytes, PIECE_BYTES):
            size = min(PIECE_BYTES, values.nbytes - done)
            ctypes.memmove(self._staging, values.ctypes.data + done, size)
            copy_to_device(array.address + done, self._staging, size, self.stream)
            self.synchronize()
