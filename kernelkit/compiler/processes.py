"""The processes that compile kernels. `kernelkit.compiler.lowering.worker` is their side."""

import os
import re
import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE
from threading import Lock

from kernelkit.host.cleanup import cleaned_by
from kernelkit.host.errors import DeviceError
from kernelkit.host.resources import usable_cores, usable_memory
from kernelkit.language import NARROW, TINY, WIDE, Kernel, Kernels

ENTRY = "kernel"
GPU_TARGET = "sm_"  # followed by the compute capability
HALVES_FROM = 90  # the compute capability that has 16-bit lanes
SOURCE_ROOT = Path(__file__).parents[2]
MOST_COMPILERS = 12
COMPILER_BYTES = 400 * 10**6  # about what one takes
LONGEST_CAUSE = 600  # characters
REINSTALL_CUDA = (
    "install Sphyra again with its [cu12] or [cu13] extra, to get CUDA packages that fit each other"
)

Compiled = tuple[Kernel[...], bytes]


def compiler_count() -> int:
    """Return how many compiler processes may run at once. Together they take at most half of the memory."""
    return max(min(usable_cores(), usable_memory() // 2 // COMPILER_BYTES, MOST_COMPILERS), 1)


def lane_bits_on(target: str, kernel: Kernel[...]) -> int:
    lacks_halves = target.startswith(GPU_TARGET) and int(target.removeprefix(GPU_TARGET)) < HALVES_FROM
    return WIDE if lacks_halves else kernel.lane_bits


def cause_in(messages: str) -> str:
    """Return the exception that ends a compiler's traceback, with all its lines, such as a linker's log."""
    after_traceback = re.split(r"(?m)^  File .*\n(?:    .*\n)*", messages)[-1]
    return " ".join(after_traceback.replace("\0", "").split())[:LONGEST_CAUSE]


def refusal(kernel: Kernel[...], target: str, status: int, messages: str) -> DeviceError:
    """Return the error for a compiler that has ended. The driver takes no part in compiling."""
    cause = f"the compiler got signal {-status}, perhaps for lack of memory"
    if status >= 0:
        cause = cause_in(messages) + f"; {REINSTALL_CUDA}" * target.startswith(GPU_TARGET)
    error = DeviceError(f"could not compile {kernel.name} for {target}: {cause}")
    error.add_note(messages)
    return error


class Backlog:
    """The kernels that wait for compilers, in a share for each.

    Neighbours in a list of kernels call the same helpers, and a process lowers a helper only once. So a share
    is a run of neighbours, and a compiler that has finished its own takes from the far end of the longest.
    """

    def __init__(self, kernels: Kernels, compilers: int) -> None:
        count = min(len(kernels), compilers)
        self.shares = [
            deque(kernels[len(kernels) * at // count : len(kernels) * (at + 1) // count])
            for at in range(count)
        ]
        self.lock = Lock()

    def take(self, share: int) -> Kernel[...] | None:
        with self.lock:
            if self.shares[share]:
                return self.shares[share].popleft()
            return longest.pop() if (longest := max(self.shares, key=len)) else None

    def clear(self) -> None:
        with self.lock:
            for share in self.shares:
                share.clear()


def run_compiler(backlog: Backlog, share: int, target: str, lane_bits: int) -> list[Compiled]:
    """Run one compiler process, which takes kernels from the backlog until that is empty."""
    command = [sys.executable, "-P", "-m", "kernelkit.compiler.lowering.worker", target, str(lane_bits)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(SOURCE_ROOT), *filter(None, sys.path)])}
    compiled: list[Compiled] = []
    with (
        subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=environment) as process,
        ThreadPoolExecutor(1) as listener,
        cleaned_by(process.kill),
    ):
        assert process.stdin and process.stdout and process.stderr
        messages = listener.submit(process.stderr.read)
        while kernel := backlog.take(share):
            with suppress(BrokenPipeError):
                os.write(process.stdin.fileno(), f"{kernel.body.__module__} {kernel.name}\n".encode())
            size = int(process.stdout.readline() or -1)
            if len(code := process.stdout.read(size)) != size:
                backlog.clear()
                raise refusal(kernel, target, process.wait(), messages.result().decode(errors="replace"))
            compiled.append((kernel, code))
    return compiled


def compile_all(kernels: Kernels, target: str) -> Iterator[Compiled]:
    """Compile the kernels in parallel. Each process compiles for one width of lane."""
    processes = compiler_count()
    backlogs = {
        bits: Backlog([one for one in kernels if lane_bits_on(target, one) == bits], processes)
        for bits in (TINY, NARROW, WIDE)
    }
    with ThreadPoolExecutor(processes) as pool:
        try:
            compilers = [
                pool.submit(run_compiler, backlog, share, target, bits)
                for bits, backlog in backlogs.items()
                for share in range(len(backlog.shares))
            ]
            for compiler in compilers:
                yield from compiler.result()
        finally:
            for backlog in backlogs.values():
                backlog.clear()  # a failed run waits only for the kernels in hand
