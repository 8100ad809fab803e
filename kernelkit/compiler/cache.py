"""Compiled kernels on disk."""

import fcntl
import hashlib
import logging
import os
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

from kernelkit.compiler.processes import GPU_TARGET, SOURCE_ROOT, Build, compile_all
from kernelkit.host.errors import InputError
from kernelkit.host.outputs import replacing

log = logging.getLogger("sphyra")

# Once installed, the packages lie among the libraries, whose sources must stay out of a digest.
OWN_IMPORT = re.compile(
    rb"^from ((?:align|index|kernelkit|mapper)\.[\w.]+) import (\([^)]*|.*)", re.MULTILINE
)
CHECKSUM_BYTES = 32
LONGEST_WAIT, POLLS_PER_SECOND = 600, 5  # seconds


def cache_folder() -> Path:
    if chosen := os.environ.get("SPHYRA_CACHE"):
        return Path(chosen)
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sphyra"
    except RuntimeError:  # a container's user may have no home
        return Path(os.devnull) / "sphyra"


@cache
def files_of(root: Path, module: bytes, names: bytes) -> list[Path]:
    """Return the file of a module, or those of the names that are imported from a package."""
    path = root / module.decode().replace(".", "/")
    paths = [path / name for name in re.findall(r"\w+", names.decode())] if names else [path]
    return [file for own in paths if (file := own.with_suffix(".py")).exists()]


def imported_files(text: bytes) -> Iterator[Path]:
    """Yield the project's modules that a source imports from, or imports from their package."""
    for module, names in OWN_IMPORT.findall(text):
        yield from files_of(SOURCE_ROOT, module, b"") or files_of(SOURCE_ROOT, module, names)


@cache
def source_digest(source: Path) -> bytes:
    """Return a hash of the file and of every file of this project that it imports, however indirectly."""
    text = source.read_bytes()
    return hashlib.sha256(text + b"".join(map(source_digest, imported_files(text)))).digest()


@cache
def compiler_digest(for_gpu: bool) -> bytes:
    """Return the compilers' versions. That of cuda-bindings is CUDA's, which the driver must support."""
    packages = ["numba", "numba-cuda", "cuda-bindings"] if for_gpu else ["numba"]
    sources = sorted((Path(__file__).parent / "lowering").glob("*.py"))
    return " ".join(map(version, packages)).encode() + b"".join(map(source_digest, sources))


def file_name(build: Build) -> str:
    kernel, target = build
    sources = source_digest(Path(kernel.body.__code__.co_filename))
    digest = hashlib.sha256(
        compiler_digest(target.startswith(GPU_TARGET)) + sources + bytes([kernel.lane_bits])
    )
    return f"{kernel.name}-{digest.hexdigest()[:16]}.{target}"


def store(path: Path, code: bytes) -> None:
    """Store the code so that jobs which share the cache see the whole file or none of it."""
    path.unlink(missing_ok=True)  # a damaged one may be another user's, and read-only
    with replacing(path) as file:
        file.write(hashlib.sha256(code).digest() + code)


def fetch(path: Path) -> bytes:
    """Return the stored code, or no bytes if it is missing or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return b""
    code = stored[CHECKSUM_BYTES:]
    return code if hashlib.sha256(code).digest() == stored[:CHECKSUM_BYTES] else b""


def cached(builds: Iterable[Build]) -> dict[Build, bytes]:
    return {build: code for build in builds if (code := fetch(cache_folder() / file_name(build)))}


@contextmanager
def turn_to_compile(folder: Path) -> Iterator[None]:
    """Hold the cache's lock, so that of jobs that start together one compiles and the others load.

    That only saves work. So a job goes ahead if the folder cannot be locked, or if another holds it for long.
    """
    with ExitStack() as stack:
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            for attempt in range(LONGEST_WAIT * POLLS_PER_SECOND):
                with suppress(BlockingIOError):
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                if not attempt:
                    log.info("waiting for another job that is compiling into %s", folder)
                time.sleep(1 / POLLS_PER_SECOND)
        yield


def machine_code(builds: Sequence[Build]) -> dict[Build, bytes]:
    """Return each build's object code or cubin, and compile those that the cache lacks."""
    folder, found, all_stored = cache_folder(), cached(builds), True
    if found.keys() >= set(builds):
        return found
    with turn_to_compile(folder):
        found = cached(builds)
        if not (missing := [build for build in builds if build not in found]):
            return found
        started, counts = time.perf_counter(), Counter(build.target for build in missing)
        work = ", ".join(f"{count} kernel{'s' * (count > 1)} for {name}" for name, count in counts.items())
        log.info("compiling %s; later runs load them from %s", work, folder)
        for build, code in compile_all(missing):
            found[build] = code
            try:
                store(folder / file_name(build), code)
            except (InputError, OSError):
                all_stored = False
    log.info("compiled in %.0f s", time.perf_counter() - started)
    if not all_stored:
        log.warning(
            "every run will compile: %s is not writable or is full; set SPHYRA_CACHE to another folder",
            folder,
        )
    return found
