"""Kernels on an NVIDIA GPU, through the driver. Each thread has its own stream."""

import ctypes
import sys
import threading
import weakref
from array import array as word_array
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from ctypes import c_size_t, c_ubyte, c_void_p
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from typing import Any, cast

import numpy as np
from cuda.bindings import driver
from numpy.typing import NDArray

from kernelkit.compiler.processes import ENTRY, GPU_TARGET
from kernelkit.devices.device import (
    BLOCK,
    NO_MEMORY,
    PIECE_BYTES,
    Device,
    Launch,
    is_worker,
    pieces,
    scratch_for,
    words_of,
)
from kernelkit.devices.gpu_driver import (
    attribute_of,
    copy_to_device,
    copy_to_host,
    fill,
    is_idle,
    launch_kernel,
    ok,
    pop_context,
    push_context,
    record_event,
    set_context,
)
from kernelkit.devices.gpu_errors import MATCH_THE_DRIVER
from kernelkit.devices.gpu_memory import allocator_for
from kernelkit.devices.gpu_pinning import PinnedBuffers
from kernelkit.host.buffers import recycled
from kernelkit.host.errors import DeviceError
from kernelkit.host.resources import available_memory, usable_memory
from kernelkit.host.waking import BLOCKING_SYNC
from kernelkit.language import GPU_VECTOR_BYTES, WARP, Array, Kernel, Scratch, dtype_of, u8

STREAMS = 7  # some kernels end in a long tail of a few reads, which other batches fill
FEW_STREAMS, SMALL_CARD_BYTES = 4, 20 << 30  # there, more streams would each get too small batches
DEFAULT_STREAM = 0
URGENT = -1  # a stream's priority
OLDEST_CAPABILITY = 75
SHARED_BYTES = 64 << 10  # for a block; every supported card has that much
DRIVER_BYTES = 1 << 30  # for its context, the kernels and their stacks
SMALL_STAGING_BYTES = 4 << 20  # of a thread that is no worker; pinning takes a millisecond for each MB
DIRECT_BYTES = 64 << 10  # the driver takes an upload this small without waiting
SCRATCH_BLOCKS_PER_PROCESSOR = 16


move_small = ctypes.PyDLL(None).memcpy  # keeps the interpreter's lock, like a quick call
move_small.argtypes = c_void_p, c_void_p, c_size_t


class Allocation:
    """Device memory, freed in the order of the stream of the thread that lets go of it last."""

    address = 0

    def __init__(self, gpu: "Gpu", size: int) -> None:
        self.gpu, self.size = gpu, (size | 7) + 1  # whole words
        self.address = gpu.allocator.allocate(self.size, gpu.stream)

    def __del__(self) -> None:
        if self.address and not sys.is_finalizing():
            with suppress(DeviceError):  # a failed device has been reported already
                self.gpu.free(self.address, self.size)


@dataclass
class Stream:
    """A CUDA stream and its pinned buffer. One thread has it at a time."""

    handle: int
    staging_bytes: int
    staging: int = 0  # the buffer's address, once there has been a copy
    halves: Sequence[NDArray[np.uint8]] = ()


class Lease:
    """A thread's hold on a stream. When the thread ends, the stream is idle and may serve another."""

    def __init__(self, stream: Stream, idle: list[Stream]) -> None:
        self.stream = stream
        weakref.finalize(self, idle.append, stream)


class Gpu(Device):
    is_gpu = True
    team_threads = WARP
    vector_bytes = GPU_VECTOR_BYTES

    def __init__(self, number: int = 0, most_bytes: int = 0) -> None:
        """Open a card, of which it takes at most `most_bytes` with the driver's share. 0 is no bound."""
        ok(driver.cuInit(0))
        if ok(driver.cuDriverGetVersion()) // 1000 < driver.CUDA_VERSION // 1000:
            raise DeviceError(
                f"the NVIDIA driver is too old for CUDA {driver.CUDA_VERSION // 1000}; {MATCH_THE_DRIVER}"
            )
        if number >= (cards := ok(driver.cuDeviceGetCount())):
            raise DeviceError(
                f"there is no gpu:{number}, as the last is gpu:{cards - 1}; check CUDA_VISIBLE_DEVICES"
            )
        card = ok(driver.cuDeviceGet(number))
        card_bytes = int(ok(driver.cuDeviceTotalMem(card)))
        super().__init__(
            STREAMS if min(card_bytes, most_bytes or card_bytes) > SMALL_CARD_BYTES else FEW_STREAMS
        )
        self.number, self.name = number, ok(driver.cuDeviceGetName(128, card)).partition(b"\0")[0].decode()
        major, minor = (attribute_of(card, f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
        capability = 10 * major + minor
        if capability < OLDEST_CAPABILITY:
            raise DeviceError(
                f"the {self.name} has compute capability {major}.{minor}; "
                f"use a card with {OLDEST_CAPABILITY / 10} or more"
            )
        self.target = f"{GPU_TARGET}{capability}"
        self._processors = attribute_of(card, "MULTIPROCESSOR_COUNT")
        driver.cuDevicePrimaryCtxSetFlags(card, BLOCKING_SYNC)
        self._context = int(ok(driver.cuDevicePrimaryCtxRetain(card)))
        self._local, self._idle_streams, self._is_closed = threading.local(), list[Stream](), False
        self._streams: list[int] = []  # the handles of all, idle or not
        self._most_bytes = max(most_bytes - DRIVER_BYTES, 1) if most_bytes else 0
        self._host_bytes = usable_memory() if attribute_of(card, "INTEGRATED") else 0  # that it shares
        set_context(self._context)
        self.allocator = allocator_for(card, number, self._most_bytes)
        self._pinned = PinnedBuffers()
        self._releases: list[Callable[[], object]] = [self.allocator.close, self._pinned.close]
        self.scratch_bytes = scratch_for(self.capacity_bytes())

    def __exit__(self, *_: object) -> None:
        """Release all, the streams last: their work uses the rest, and the pool keeps track of them."""
        super().__exit__()
        self._local, self._idle_streams, self._is_closed = threading.local(), [], True
        driver.cuCtxSetCurrent(self._context)
        streams, self._streams = self._streams, []
        for stream in streams:
            driver.cuStreamSynchronize(stream)
        while self._releases:
            self._releases.pop()()
        for stream in streams:
            driver.cuStreamDestroy(stream)

    def _own_stream(self) -> Stream:
        """Return this thread's stream: at first an idle one, or else a new one in the current context.

        The workers' batches give way to the short work of other threads, which feed them.
        """
        if not hasattr(self._local, "lease"):
            try:
                stream = ([] if is_worker() else self._idle_streams).pop()
            except IndexError:
                flags = driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value
                priority, staging_bytes = (0, PIECE_BYTES) if is_worker() else (URGENT, SMALL_STAGING_BYTES)
                stream = Stream(int(ok(driver.cuStreamCreateWithPriority(flags, priority))), staging_bytes)
                self._streams.append(stream.handle)
            self._local.lease = Lease(stream, self._idle_streams)
        return cast(Stream, self._local.lease.stream)

    @property
    def stream(self) -> int:
        """This thread's stream. Asking makes this card's context current, as a thread may use several."""
        set_context(self._context)
        return self._own_stream().handle

    def _staging_stream(self) -> Stream:
        """Return this thread's stream with its pinned buffer. The driver's would hold up other threads."""
        if not (stream := self._own_stream()).staging:
            stream.staging = int(ok(driver.cuMemHostAlloc(stream.staging_bytes, 0)))
            self._releases.append(partial(driver.cuMemFreeHost, stream.staging))
            memory = memoryview((c_ubyte * stream.staging_bytes).from_address(stream.staging))
            stream.halves = np.split(np.frombuffer(memory, np.uint8), 2)
        return stream

    def _staged_pieces(self, size: int) -> Iterator[tuple[int, int, int]]:
        """Yield this thread's pinned buffer, with the offset and the size of each piece of a copy through it.

        Each piece costs a wait, so it takes the whole buffer.
        """
        stream = self._staging_stream()
        for done in range(0, size, stream.staging_bytes):
            yield stream.staging, done, min(stream.staging_bytes, size - done)

    def free(self, address: int, size: int) -> None:
        """Free an allocation. The garbage collector may call this anywhere, so the context is restored."""
        push_context(self._context)
        try:
            if self._is_closed:  # no later work will use the memory, so the driver gets it back
                self.allocator.free(address, size, DEFAULT_STREAM)
                ok(driver.cuCtxSynchronize())
                self.allocator.trim(0)
            else:
                self.allocator.free(address, size, self._own_stream().handle)
        finally:
            pop_context(ctypes.byref(c_void_p()))

    def empty(self, kind: Any, size: int) -> Array[Any]:
        dtype = dtype_of(kind)
        memory = Allocation(self, size * dtype.itemsize)
        return Array(memory.address, size, dtype, memory)

    def download(self, array: Array[Any]) -> NDArray[Any]:
        values, stream = recycled(array.size, array.dtype), self.stream
        if self._pinned.holds(values):
            copy_to_host(values.ctypes.data, array.address, values.nbytes, stream)
            self.synchronize()
            return values
        for staging, done, size in self._staged_pieces(values.nbytes):
            copy_to_host(staging, array.address + done, size, stream)
            self.synchronize()
            move = move_small if size <= DIRECT_BYTES else ctypes.memmove
            move(values.ctypes.data + done, staging, size)
        return values

    def capacity_bytes(self) -> int:
        """For a GPU that shares the host's memory, ask Linux: the driver counts the page cache as used."""
        self.synchronize()
        free = max(int(ok(driver.cuMemGetInfo())), available_memory() if self._host_bytes else 0)
        reachable = free + self.allocator.taken_bytes()
        return min(reachable, self._most_bytes or reachable, self._host_bytes or reachable)

    def free_bytes(self) -> int:
        self.give_back(0)
        return self.capacity_bytes() - self.allocator.taken_bytes()

    def give_back(self, kept_bytes: int) -> None:
        self.synchronize()
        self.allocator.trim(kept_bytes)

    def teams_at_once(self, kernel: Kernel[...]) -> int:
        self.load([kernel])
        return int(self._loaded[kernel][1]) * BLOCK // WARP

    def synchronize(self) -> None:
        ok(driver.cuStreamSynchronize(self.stream))

    def synchronize_all(self) -> None:
        """The garbage collector may call this anywhere, so a failure is left for the next call to report."""
        with suppress(DeviceError):
            push_context(self._context)
            driver.cuCtxSynchronize()
            pop_context(ctypes.byref(c_void_p()))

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

    def write_in(self, array: Array[u8], write: Callable[[NDArray[np.uint8], int], object]) -> None:
        """One half of the buffer is written while the other is copied, so the thread seldom has to sleep."""
        stream, halves = self.stream, self._staging_stream().halves
        for piece, half in zip(pieces(len(array), len(halves[0])), cycle(halves)):
            write(half[: len(piece)], piece.start)
            if piece.start and not is_idle(stream):
                self.synchronize()
            copy_to_device(array.address + piece.start, half.ctypes.data, len(piece), stream)
        self.synchronize()

    def copy_within(self, target: Array[Any], source: Array[Any]) -> None:
        ok(driver.cuMemcpyDtoDAsync(target.address, source.address, source.nbytes, self.stream))

    def copy_in(self, array: Array[Any], *parts: NDArray[Any]) -> None:
        address, stream, must_wait = array.address, self.stream, False
        for part in parts:
            is_pinned = self._pinned.holds(part)
            if is_pinned or part.nbytes <= DIRECT_BYTES:
                copy_to_device(address, part.ctypes.data, part.nbytes, stream)
            else:
                for staging, done, size in self._staged_pieces(part.nbytes):
                    ctypes.memmove(staging, part.ctypes.data + done, size)
                    copy_to_device(address + done, staging, size, stream)
                    self.synchronize()
            address, must_wait = address + part.nbytes, must_wait or is_pinned
        if must_wait:  # the caller may change the parts
            self.synchronize()
