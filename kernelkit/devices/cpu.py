"""Kernels on CPU threads."""

import ctypes
import os
import threading
import time
from array import array as word_array
from collections.abc import Sequence
from functools import partial
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numpy.typing import NDArray

from kernelkit.compiler.instruction_sets import CHECKED, host_instruction_set, target_machine
from kernelkit.compiler.processes import ENTRY
from kernelkit.devices.device import NO_MEMORY, Device, Launch, words_of
from kernelkit.host.resources import allocated_memory, usable_memory
from kernelkit.language import CPU_VECTOR_BYTES, Array, Kernel, Scratch, dtype_of, u8

CACHE_LINE = 64
PIECES_PER_THREAD = 8
SMALLEST_PIECE = 256
# Numba's convention: a status, from places for the result and the exception, then the arguments.
ENTRY_POINT = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3, ctypes.c_int64, ctypes.c_int64)


def borrow(values: NDArray[Any]) -> Array[Any]:
    """Return a contiguous NumPy array as a CPU kernel's argument, with no copy."""
    assert values.flags.c_contiguous
    return Array(values.ctypes.data, values.size, values.dtype, values)


class Cpu(Device):
    """The CPU. A worker runs its own launches, and those of the opening thread are spread over all."""

    is_gpu = False
    vector_bytes = CPU_VECTOR_BYTES

    def __init__(self, threads: int) -> None:
        super().__init__(threads)
        checks = CHECKED if os.environ.get("SPHYRA_CHECK_BOUNDS") else ""
        self.name = f"CPU, {threads} thread{'s' * (threads > 1)}"
        self.target = host_instruction_set() + checks
        self._opener, self._capacity = threading.current_thread(), usable_memory()

    def empty(self, kind: Any, size: int) -> Array[Any]:
        dtype = dtype_of(kind)
        memory = np.empty(size * dtype.itemsize + CACHE_LINE, np.uint8)
        address = memory.ctypes.data
        return Array(address + -address % CACHE_LINE, size, dtype, memory)

    def share(self, values: NDArray[Any]) -> Array[Any]:
        return borrow(values)

    def download(self, array: Array[Any]) -> NDArray[Any]:
        assert isinstance(array.owner, np.ndarray)
        return np.frombuffer(array.owner, array.dtype, array.size, array.address - array.owner.ctypes.data)

    def capacity_bytes(self) -> int:
        return self._capacity

    def free_bytes(self) -> int:
        """Never more than half of the memory counts as free, since the host has other work too."""
        return max(min(self._capacity // 2, self._capacity - allocated_memory()), 0)

    def give_back(self, kept_bytes: int) -> None:
        """Do nothing, since NumPy gives the memory back when it frees an array."""

    def synchronize(self) -> None:
        """Do nothing, since a launch on a CPU is done when it returns."""

    def _load(self, kernel: Kernel[...], code: bytes) -> Any:
        engine = llvm.create_mcjit_compiler(
            llvm.parse_assembly(""), target_machine(self.target.removesuffix(CHECKED))
        )
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        return kernel.name, ENTRY_POINT(engine.get_function_address(ENTRY)), engine

    def _prepare(self, loaded: Any, items: int, arguments: Sequence[Any], scratch: Scratch) -> Launch:
        name, entry, _engine = loaded

        def run(first: int, stop: int) -> None:
            memory = self.empty(u8, scratch.rows * CPU_VECTOR_BYTES) if scratch.rows else NO_MEMORY
            words = word_array("q", words_of(arguments, (memory.address, memory.size)))
            result, exception = ctypes.c_void_p(), ctypes.c_void_p()
            if entry(ctypes.byref(result), ctypes.byref(exception), words.buffer_info()[0], first, stop):
                raise IndexError(f"the kernel {name} went out of bounds")

        def spread() -> None:
            list(self._pool.map(lambda first: run(first, min(first + piece, items)), range(0, items, piece)))

        piece = max(SMALLEST_PIECE, -(-items // (self.workers * PIECES_PER_THREAD)))
        is_spread = items > piece and self.workers > 1 and threading.current_thread() is self._opener
        return spread if is_spread else partial(run, 0, items)

    def _seconds_of(self, launch: Launch) -> float:
        started = time.perf_counter()
        launch()
        return time.perf_counter() - started

    def _clear(self, array: Array[Any]) -> None:
        ctypes.memset(array.address, 0, array.nbytes)

    def copy_in(self, array: Array[Any], *parts: NDArray[Any]) -> None:
        address = array.address
        for part in parts:
            ctypes.memmove(address, part.ctypes.data, part.nbytes)
            address += part.nbytes
