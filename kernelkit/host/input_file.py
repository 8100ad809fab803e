"""The stored bytes of a file or a pipe of reads.

One producer may feed the pipes of both mates. If it is far ahead on one, it blocks there while we wait for
the other. So whoever waits for a pipe sets aside what arrives on its partner.
"""

import fcntl
import io
import os
import select
import stat
import threading
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from tempfile import SpooledTemporaryFile, gettempdir
from typing import IO, Any

from kernelkit.host.errors import InputError
from kernelkit.host.files import label_of, reading

HEAD_BYTES, TAIL_BYTES = 4096, 64  # enough for any format's first and last marks
PIPE_BYTES = 1 << 20
SET_PIPE_SIZE = 1031  # Linux's F_SETPIPE_SZ, which not every build of Python names
BACKLOG_MEMORY = 32 << 20  # bytes; more go to a file that has no name
GLANCE_MILLISECONDS = 10
PATIENCE_SECONDS = 0.5  # a shorter silence may be a second producer that is only slower


class Backlog:
    """A queue of bytes. One file is filled while another is emptied, so those taken do not pile up."""

    def __init__(self) -> None:
        self.size = 0
        self._filling: IO[bytes] | None = None
        self._emptying: IO[bytes] = io.BytesIO()

    def add(self, data: bytes) -> None:
        self._filling = self._filling or SpooledTemporaryFile(BACKLOG_MEMORY)  # noqa: SIM115
        self._filling.write(data)
        self._filling.flush()
        self.size += len(data)

    def take(self, most: int) -> bytes:
        if not (data := self._emptying.read(most)) and self._filling:
            self._emptying.close()
            self._emptying, self._filling = self._filling, None
            self._emptying.seek(0)
            data = self._emptying.read(most)
        self.size -= len(data)
        if not self.size:
            self._emptying.close()
            self._emptying = io.BytesIO()
        return data


def ready(files: list[io.FileIO], milliseconds: int | None) -> list[io.FileIO]:
    """Return the pipes that have data or have ended. A named pipe cannot end before it has had a writer."""
    poll = select.poll()
    for file in files:
        poll.register(file, select.POLLIN)
    events = dict(poll.poll(milliseconds))
    return [file for file in files if file.fileno() in events]


class InputFile(io.RawIOBase):
    """A file, a pipe, or "-" for standard input. A pipe has size 0, and opening it does not wait."""

    _is_open = False

    def __init__(self, path: Path) -> None:
        self.path, self.label = path, label_of(path)
        with reading(self.label):
            self._file = io.FileIO(
                os.dup(0) if str(path) == "-" else os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            )
        status = os.fstat(self.fileno())
        self._is_regular = stat.S_ISREG(status.st_mode)
        self.size = status.st_size if self._is_regular else 0
        self.start = self.position = self._file.tell() if self.size else 0
        self.tail = b""  # the last bytes that were read
        self.partner: InputFile | None = None
        self._backlog, self._backlog_limit = Backlog(), BACKLOG_MEMORY
        self._unread, self._has_ended = b"", False
        self._lock = threading.Lock()  # held by whoever reads from the file
        self._is_open = True
        with suppress(OSError):  # only a pipe can be widened, and only within the user's quota
            fcntl.fcntl(self.fileno(), SET_PIPE_SIZE, PIPE_BYTES)

    def fileno(self) -> int:
        return self._file.fileno()

    @cached_property
    def head(self) -> bytes:
        """Return the first bytes without consuming them."""
        with reading(self.label):
            self._unread, self.position = self.read(HEAD_BYTES), self.start
        return self._unread

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        """Fill the buffer, unless the input ends first, and return how many bytes came."""
        place = memoryview(buffer)
        filled = min(len(self._unread), len(place))
        place[:filled], self._unread = self._unread[:filled], self._unread[filled:]
        with self._lock:
            while filled < len(place) and (self._backlog.size or not self._has_ended):
                filled += self._read_some(place[filled:])
        self.position += filled
        self.tail = (self.tail + place[:filled][-TAIL_BYTES:])[-TAIL_BYTES:]
        return filled

    def _read_some(self, place: memoryview) -> int:
        if self._backlog.size:
            data = self._backlog.take(len(place))
            place[: len(data)] = data
            return len(data)
        if not self.size:
            self._wait()
        size = self._file.readinto(place)
        self._has_ended = size == 0
        return size or 0

    def _wait(self) -> None:
        partner, since = self.partner, time.monotonic()
        while partner and not partner.size and not partner._has_ended:
            if ready([self._file], 0):
                return
            if not partner._set_aside(self._file, time.monotonic() - since > PATIENCE_SECONDS):
                ready([self._file], GLANCE_MILLISECONDS)
        ready([self._file], None)

    def _set_aside(self, awaited: io.FileIO, is_overdue: bool) -> bool:
        """Buffer this pipe's data until the awaited pipe has some. Return whether that was allowed.

        The buffer may grow to the lead that the writer has shown, so a regular lead stalls it only once.
        """
        if not self._lock.acquire(blocking=False):
            return False
        try:
            if is_overdue:
                self._backlog_limit = max(self._backlog_limit, self._backlog.size + BACKLOG_MEMORY)
            if self._has_ended or self._backlog.size >= self._backlog_limit:
                return False
            if self._file in ready([self._file, awaited], GLANCE_MILLISECONDS):
                data = self._file.read(PIPE_BYTES)
                self._backlog.add(data or b"")
                self._has_ended = data == b""
            return True
        except OSError as error:
            raise InputError(
                f"{self.label} is far ahead of its mates, and {gettempdir()} cannot hold the lead: "
                f"{error.strerror}; set TMPDIR to a folder with more room"
            ) from None
        finally:
            self._lock.release()

    def release(self) -> None:
        """Close it, unless it is a pipe on which another thread may be waiting."""
        if self._is_regular or self._has_ended:
            self.close()

    def close(self) -> None:
        if self._is_open:  # Python also closes an object whose __init__ has failed
            with self._lock:
                self._has_ended = True
                self._file.close()
        super().close()
