"""The processes that compile kernels. `kernelkit.compiler.lowering.worker` is their side."""

import os
import re
import subprocess
import sys
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE
from threading import Lock
from typing import NamedTuple

from kernelkit.host.cleanup import cleaned_by
from kernelkit.host.errors import DeviceError
from kernelkit.host.resources import usable_cores, usable_memory
from kernelkit.language import WIDE, Kernel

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


class Build(NamedTuple):
    """A kernel, and the target that it is compiled for, such as sm_90 or x86-64-v3."""

    kernel: Kernel[...]
    target: str


class Setup(NamedTuple):
    """What one compiler process is fixed to. All GPUs are one family, since Numba lowers alike for them."""

    family: str
    lane_bits: int


Compiled = tuple[Build, bytes]


def compiler_count() -> int:
    """Return how many compiler processes may run at once. Together they take at most half of the memory."""
    return max(min(usable_cores(), usable_memory() // 2 // COMPILER_BYTES, MOST_COMPILERS), 1)


def lane_bits_on(target: str, kernel: Kernel[...]) -> int:
    lacks_halves = target.startswith(GPU_TARGET) and int(target.removeprefix(GPU_TARGET)) < HALVES_FROM
    return WIDE if lacks_halves else kernel.lane_bits


def setup_for(build: Build) -> Setup:
    family = GPU_TARGET if build.target.startswith(GPU_TARGET) else build.target
    return Setup(family, lane_bits_on(build.target, build.kernel))


def cause_in(messages: str) -> str:
    """Return the exception that ends a compiler's traceback, with all its lines, such as a linker's log."""
    after_traceback = re.split(r"(?m)^  File .*\n(?:    .*\n)*", messages)[-1]
    return " ".join(after_traceback.replace("\0", "").split())[:LONGEST_CAUSE]


def refusal(build: Build, status: int, messages: str) -> DeviceError:
    """Return the error for a compiler that has ended. The driver takes no part in compiling."""
    cause = f"the compiler got signal {-status}, perhaps for lack of memory"
    if status >= 0:
        cause = cause_in(messages) + f"; {REINSTALL_CUDA}" * build.target.startswith(GPU_TARGET)
    error = DeviceError(f"could not compile {build.kernel.name} for {build.target}: {cause}")
    error.add_note(messages)
    return error


class Backlog:
    """The builds that wait for compilers of one setup, in a share for each.

    Neighbours in a list of kernels call the same helpers, and a process lowers a helper only once. So a share
    is a run of neighbours, and a compiler that has finished its own takes from the far end of the longest.
    """

    def __init__(self, builds: Sequence[Build], compilers: int) -> None:
        count = min(len(builds), compilers)
        self.shares = [
            deque(builds[len(builds) * at // count : len(builds) * (at + 1) // count]) for at in range(count)
        ]
        self.lock = Lock()

    def take(self, share: int) -> Build | None:
        with self.lock:
            if self.shares[share]:
                return self.shares[share].popleft()
            return longest.pop() if (longest := max(self.shares, key=len)) else None

    def clear(self) -> None:
        with self.lock:
            for share in self.shares:
                share.clear()


def run_compiler(setup: Setup, backlog: Backlog, share: int) -> list[Compiled]:
    """Run one compiler process, which takes builds from the backlog until that is empty."""
    command = [sys.executable, "-P", "-m", "kernelkit.compiler.lowering.worker", *map(str, setup)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(SOURCE_ROOT), *filter(None, sys.path)])}
    compiled: list[Compiled] = []
    with (
        subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=environment) as process,
        ThreadPoolExecutor(1) as listener,
        cleaned_by(process.kill),
    ):
        assert process.stdin and process.stdout and process.stderr
        messages = listener.submit(process.stderr.read)
        while build := backlog.take(share):
            request = f"{build.kernel.body.__module__} {build.kernel.name} {build.target}\n"
            with suppress(BrokenPipeError):
                os.write(process.stdin.fileno(), request.encode())
            size = int(process.stdout.readline() or -1)
            if len(code := process.stdout.read(size)) != size:
                backlog.clear()
                raise refusal(build, process.wait(), messages.result().decode(errors="replace"))
            compiled.append((build, code))
    return compiled


def compile_all(builds: Sequence[Build]) -> Iterator[Compiled]:
    """Compile in parallel. It is quickest if the builds of one kernel are neighbours."""
    processes = compiler_count()
    groups: defaultdict[Setup, list[Build]] = defaultdict(list)
    for build in builds:
        groups[setup_for(build)].append(build)
    backlogs = {setup: Backlog(group, processes) for setup, group in groups.items()}
    with ThreadPoolExecutor(processes) as pool:
        try:
            compilers = [
                pool.submit(run_compiler, setup, backlog, share)
                for setup, backlog in backlogs.items()
                for share in range(len(backlog.shares))
            ]
            for compiler in compilers:
                yield from compiler.result()
        finally:
            for backlog in backlogs.values():
                backlog.clear()  # a failed run waits only for the kernels in hand
