"""Writing files that get their names only once they are complete."""

import errno
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, BinaryIO, NamedTuple, Self

from kernelkit.host.cleanup import cleaned_by, uninterrupted
from kernelkit.host.errors import InputError

STANDARD_INPUT, STANDARD_OUTPUT = Path("/dev/stdin"), Path("/dev/stdout")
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


def refuse_overwriting(output: Path, inputs: Iterable[Path]) -> None:
    """Raise InputError if the output is one of the inputs, unless it is a terminal, a socket or /dev/null."""
    inputs = (STANDARD_INPUT if str(path) == "-" else path for path in inputs)
    with suppress(OSError):
        mode = output.stat().st_mode
        if (stat.S_ISREG(mode) or stat.S_ISFIFO(mode)) and any(
            os.access(path, os.F_OK) and output.samefile(path) for path in inputs
        ):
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
            for file, rename in outputs:
                file.flush()
                if rename:
                    os.fsync(file.fileno())
                file.close()
            with uninterrupted:
                for path in outdated:
                    path.unlink(missing_ok=True)
                for temporary, final in (output.rename for output in outputs if output.rename):
                    temporary.replace(final)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    with replacing_all([path]) as (file,):
        yield file


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield a new temporary folder. It is removed when the block ends, or when a signal ends the process."""
    with ExitStack() as stack:
        with uninterrupted:
            folder = Path(tempfile.mkdtemp(prefix="sphyra-"))
            stack.enter_context(cleaned_by(partial(shutil.rmtree, folder, ignore_errors=True)))
        yield folder


class ScratchFile:
    """A file with no name, so that no ending can leave it behind."""

    def __init__(self, folder: Path) -> None:
        self.name, self.size = f"a temporary file in {folder}", 0
        with writing(self.name, opening=True):
            self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        abandon(self.file)

    def append(self, data: memoryview) -> int:
        """Add the bytes at the end of the file, and return where they start."""
        with writing(self.name):
            self.size += self.file.write(data)
            self.file.flush()
        return self.size - data.nbytes

    def contents(self) -> Iterator[bytes]:
        self.file.seek(0)
        return iter(partial(self.file.read, COPIED_BYTES), b"")
