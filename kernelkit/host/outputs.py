"""Writing files that get their names only once they are complete."""

import errno
import os
import shutil
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, BinaryIO, NamedTuple, Self

from kernelkit.host.cleanup import cleaned_by, uninterrupted
from kernelkit.host.errors import InputError
from kernelkit.host.files import identity_of, read_into_at, reading

STANDARD_OUTPUT = Path("/dev/stdout")
DESCRIPTORS = Path("/proc/self/fd")
MOST_LINKS = 40  # in a row, as in Linux
NAME_SHOWN = 40  # characters of the final name in a partial one, which must not grow too long
COPIED_BYTES = 8 << 20


class OpenOutput(NamedTuple):
    file: BinaryIO
    rename: tuple[Path, Path] | None  # from and to; a pipe or a device is written directly


def descriptor_behind(path: Path) -> int | None:
    """Return the descriptor behind a name such as /dev/stdout, as reopening would empty the shell's file."""
    for _ in range(MOST_LINKS):
        if not path.is_symlink():
            break
        if path.parent.resolve() == DESCRIPTORS.resolve():
            return int(path.name)
        path = path.parent / path.readlink()
    return None


def is_plain_file(path: Path) -> bool:
    """Return whether it is, or will be, a regular file, which is written under another name first."""
    return descriptor_behind(path) is None and (path.is_file() or not path.exists())


def refuse_overwriting(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Raise InputError if an output is one of the inputs, unless it is a terminal, a socket or /dev/null."""
    taken = set(map(identity_of, inputs))
    for output in outputs:
        with suppress(OSError):
            if (output.is_file() or output.is_fifo()) and identity_of(output) in taken:
                raise InputError(f"the output {output} is one of the inputs")


def open_output(path: Path, stack: ExitStack) -> OpenOutput:
    descriptor = 1 if path == STANDARD_OUTPUT else descriptor_behind(path)
    if descriptor is not None:
        return OpenOutput(os.fdopen(os.dup(descriptor), "wb"), None)
    if path.exists() and not path.is_file():
        return OpenOutput(path.open("wb"), None)
    if path.exists() and not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    final = Path(os.path.realpath(path))
    temporary = final.with_name(f".{final.name[:NAME_SHOWN]}.{os.urandom(6).hex()}.partial")
    with uninterrupted:
        file = temporary.open("xb")
        stack.enter_context(cleaned_by(partial(temporary.unlink, missing_ok=True)))
    with suppress(OSError):
        shutil.copymode(final, temporary)
    return OpenOutput(file, (temporary, final))


def check_writable(path: Path) -> None:
    """Fail now if the file cannot be written, for work that writes it late. The path must not be a pipe."""
    with ExitStack() as stack, writing(path, opening=True):
        open_output(path, stack).file.close()


def abandon(file: IO[bytes]) -> None:
    """Close the file and ignore any error, since the failure that led here is the one to report."""
    with suppress(OSError):
        file.close()


@contextmanager
def writing(name: Path | str, opening: bool = False) -> Iterator[None]:
    """Turn the failures of writing into messages. A broken pipe passes through as it is."""
    try:
        yield
    except OSError as error:
        if isinstance(error, BrokenPipeError) or (error.filename and not opening):
            raise
        raise InputError(f"cannot write {name}: {error.strerror or error}") from None


def complete(outputs: Sequence[OpenOutput], outdated: Sequence[Path] = ()) -> None:
    """Close the files, remove the outdated ones, and give the new ones their names.

    Their times of change follow their order, since htslib warns of an index that is older than its file.
    """
    for file, rename in outputs:
        file.flush()
        if rename:
            os.fsync(file.fileno())
        file.close()
    renames = [output.rename for output in outputs if output.rename]
    for temporary, _ in renames:
        with suppress(PermissionError):  # some network file systems refuse it
            os.utime(temporary)
    with uninterrupted:
        for path in outdated:
            path.unlink(missing_ok=True)
        for temporary, final in renames:
            temporary.replace(final)


@contextmanager
def replacing_all(paths: Sequence[Path], outdated: Sequence[Path] = ()) -> Iterator[list[BinaryIO]]:
    """Yield open files that get their names once all are on disk. The outdated files are removed then."""
    with ExitStack() as stack:
        outputs = []
        for path in paths:
            with writing(path, opening=True):
                outputs.append(open_output(path, stack))
            stack.callback(abandon, outputs[-1].file)
        with writing(", ".join(map(str, paths))):
            yield [output.file for output in outputs]
            complete(outputs, outdated)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    with replacing_all([path]) as (file,):
        yield file


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """Yield a new temporary folder. It is removed when the block ends, or when a signal ends the process."""
    with ExitStack() as stack:
        with uninterrupted, writing(f"a temporary folder in {parent or tempfile.gettempdir()}", opening=True):
            folder = Path(tempfile.mkdtemp(prefix="sphyra-", dir=parent))
            stack.enter_context(cleaned_by(partial(shutil.rmtree, folder, ignore_errors=True)))
        yield folder


class ScratchFile:
    """A file with no name, so that no ending can leave it behind. Threads may share it."""

    def __init__(self, folder: Path) -> None:
        self.name, self.size, self._lock = f"a temporary file in {folder}", 0, threading.Lock()
        self._folder = folder.absolute()
        with writing(self.name, opening=True):
            self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        abandon(self.file)

    def append(self, data: memoryview) -> int:
        """Add the bytes at the end of the file, and return where they start."""
        with self._lock, writing(self.name):
            self.size += self.file.write(data)
            self.file.flush()
            return self.size - data.nbytes

    def read_into(self, target: memoryview, start: int) -> None:
        with reading(self.name):
            if read_into_at(self.file.fileno(), target, start) < target.nbytes:
                raise EOFError

    def expect(self, start: int, size: int) -> None:
        """Ask Linux to read a part ahead, since it would not see a pattern in reads from many places."""
        if hasattr(os, "posix_fadvise"):
            os.posix_fadvise(self.file.fileno(), start, size, os.POSIX_FADV_WILLNEED)

    def free_bytes(self) -> int:
        """Return how much more its file system can hold."""
        return shutil.disk_usage(self._folder).free

    def contents(self) -> Iterator[bytes]:
        self.file.seek(0)
        return iter(partial(self.file.read, COPIED_BYTES), b"")
