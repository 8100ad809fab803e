"""Opening inputs so that a failure names the file."""

import os
import zlib
from bz2 import BZ2File
from collections.abc import Iterator
from contextlib import contextmanager
from lzma import LZMAError, LZMAFile
from pathlib import Path
from typing import Any, BinaryIO

from isal import igzip_lib
from xopen import xopen, zstd  # type: ignore[attr-defined]

from kernelkit.host.errors import InputError

UNREADABLE: tuple[Any, ...] = OSError, igzip_lib.IsalError, LZMAError, zlib.error, zstd.ZstdError
BYTE_ORDER_MARK = b"\xef\xbb\xbf"
PZSTD_START = b"\x50\x2a\x4d\x18"


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Turn the failures of opening, reading and decompressing `path` into messages."""
    try:
        yield
    except EOFError:
        raise InputError(f"{path}: the compressed file is truncated") from None
    except UNREADABLE as error:
        reason = getattr(error, "strerror", None) or f"the compressed data is damaged ({error})"
        raise InputError(f"{path}: {reason}") from None


def label_of(path: Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


def identity_of(path: Path) -> object:
    """Return what is equal for all names of one file, through links too. The file need not exist."""
    try:
        status = os.fstat(0) if str(path) == "-" else path.stat()
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


def open_stored(path: Path) -> BinaryIO:
    """Open a file without decompressing it. The name "-" is standard input."""
    return os.fdopen(os.dup(0) if str(path) == "-" else os.open(path, os.O_RDONLY), "rb")


def unpacked(stored: BinaryIO) -> Any:
    """Return an open file's decompressed text. Its content tells the format, and may be plain."""
    is_pzstd = stored.peek().startswith(PZSTD_START)  # type: ignore[attr-defined]
    file: Any = xopen(stored, "rb", threads=0, format="zst" if is_pzstd else None)
    if isinstance(file, BZ2File | LZMAFile):  # they would take a damaged later stream for the end of the data
        vars(file)["_buffer"].raw._trailing_error = ()
    return file


def read_into_at(descriptor: int, buffer: memoryview, offset: int) -> int:
    """Read into the buffer from an offset in the file, and return how many bytes came."""
    if hasattr(os, "preadv"):
        return os.preadv(descriptor, [buffer], offset)
    data = os.pread(descriptor, len(buffer), offset)
    buffer[: len(data)] = data
    return len(data)
