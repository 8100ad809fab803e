"""Compiled kernels on disk, and the processes that compile the missing ones."""

import hashlib
import json
import logging
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.metadata import version
from pathlib import Path

from kernelkit.errors import DeviceError
from kernelkit.language import NARROW, WIDE, Kernel

log = logging.getLogger("sphyra")

ENTRY = "kernel"
GPU_TARGET = "sm_"  # followed by the compute capability
HALVES_FROM = 90  # the compute capability that has 16-bit lanes
SOURCE_ROOT = Path(__file__).parents[1]
IMPORT = re.compile(rb"^from ([\w.]+) import", re.MULTILINE)
CHECKSUM_BYTES = 32
MOST_COMPILERS = 12  # each takes about 400 MB


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cache_folder() -> Path:
    if chosen := os.environ.get("SPHYRA_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sphyra"


@cache
def source_digest(source: Path) -> bytes:
    """Covers the file and every file of this project that it imports, however indirectly."""
    text = source.read_bytes()
    imported = (SOURCE_ROOT / f"{name.decode().replace('.', '/')}.py" for name in IMPORT.findall(text))
    return hashlib.sha256(text + b"".join(source_digest(file) for file in imported if file.exists())).digest()


@cache
def compiler_digest(for_gpu: bool) -> bytes:
    """The version of cuda-bindings is that of CUDA, whose cubins an older driver may not load."""
    packages = ["numba", "numba-cuda", "cuda-bindings"] if for_gpu else ["numba"]
    sources = sorted((SOURCE_ROOT / "kernelkit" / "lowering").glob("*.py"))
    return " ".join(map(version, packages)).encode() + b"".join(map(source_digest, sources))


def lane_bits_on(target: str, kernel: Kernel[...]) -> int:
    lacks_halves = target.startswith(GPU_TARGET) and int(target.removeprefix(GPU_TARGET)) < HALVES_FROM
    return WIDE if lacks_halves else kernel.lane_bits


def file_name(kernel: Kernel[...], target: str) -> str:
    sources = source_digest(Path(kernel.body.__code__.co_filename))
    digest = hashlib.sha256(
        compiler_digest(target.startswith(GPU_TARGET)) + sources + bytes([kernel.lane_bits])
    )
    return f"{kernel.name}-{digest.hexdigest()[:16]}.{target}"


def store(path: Path, code: bytes) -> None:
    """Jobs that share the cache see a whole file or none."""
    partial = path.with_name(f"{path.name}.{os.urandom(8).hex()}")
    partial.write_bytes(hashlib.sha256(code).digest() + code)
    partial.replace(path)


def fetch(path: Path) -> bytes:
    """The stored code; empty if it is missing or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return b""
    code = stored[CHECKSUM_BYTES:]
    return code if hashlib.sha256(code).digest() == stored[:CHECKSUM_BYTES] else b""


def writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def run_compiler(waiting: deque[Kernel[...]], target: str, lane_bits: int, folder: Path) -> None:
    """One process takes kernels from the shared queue until it is empty."""
    command = [sys.executable, "-P", "-m", "kernelkit.lowering.compiler", target, str(lane_bits)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(SOURCE_ROOT), *filter(None, sys.path)])}
    with (
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, env=environment, text=True
        ) as process,
    ):
        assert process.stdin and process.stdout
        while True:
            try:
                kernel = waiting.popleft()
            except IndexError:
                return
            request = [kernel.body.__module__, kernel.name, str(folder / file_name(kernel, target))]
            print(json.dumps(request), file=process.stdin, flush=True)
            if not process.stdout.readline():
                waiting.clear()
                errors.seek(0)
                raise DeviceError(f"could not compile {kernel.name} for {target}:\n{errors.read()[-3000:]}")


def compile_into(folder: Path, kernels: Sequence[Kernel[...]], target: str) -> dict[Kernel[...], bytes]:
    """A process compiles for one width of lane."""
    started, processes = time.perf_counter(), min(usable_cores(), MOST_COMPILERS)
    queues = {
        bits: deque(one for one in kernels if lane_bits_on(target, one) == bits) for bits in (NARROW, WIDE)
    }
    widths = [bits for bits, waiting in queues.items() for _ in range(min(len(waiting), processes))]
    with ThreadPoolExecutor(processes) as pool:
        try:
            list(pool.map(lambda bits: run_compiler(queues[bits], target, bits, folder), widths))
        finally:
            for waiting in queues.values():
                waiting.clear()  # an interrupted run waits only for the kernels in hand
    log.info("compiled in %.0f s", time.perf_counter() - started)
    return {kernel: fetch(folder / file_name(kernel, target)) for kernel in kernels}


def machine_code(kernels: Sequence[Kernel[...]], target: str) -> dict[Kernel[...], bytes]:
    """Each kernel's object code or cubin, compiled now if the cache lacks it."""
    folder = cache_folder()
    found = {kernel: fetch(folder / file_name(kernel, target)) for kernel in kernels}
    missing = [kernel for kernel, code in found.items() if not code]
    if not missing:
        return found
    work = f"compiling {len(missing)} kernel{'s' * (len(missing) > 1)} for {target}"
    if writable(folder):
        log.info("%s; later runs load them from %s", work, folder)
        return found | compile_into(folder, missing, target)
    log.warning("%s on every run, as %s is not writable; set SPHYRA_CACHE to a folder that is", work, folder)
    with tempfile.TemporaryDirectory() as temporary:
        return found | compile_into(Path(temporary), missing, target)
