"""Inflating one gzip stream in parallel.

The stream is cut into chunks. A device guesses where blocks start in each, and decodes from there without
the text before. One host thread follows the true stream. Where it arrives at a guess, it takes over that
guess's output and decoder; all else it decodes itself. So a guess can only change the speed.
"""

import zlib
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future
from contextlib import closing, suppress
from typing import NamedTuple, TypeVar

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from kernelkit.devices.cpu import Cpu
from kernelkit.host.background import Background
from kernelkit.host.buffers import recycled
from kernelkit.host.errors import OutOfDeviceMemoryError
from kernelkit.host.input_file import InputFile
from mapper.formats.gzip.bgzf import AS_GZIP
from mapper.formats.gzip.inflate.cursor import (
    WRONG_CHECKSUM,
    WRONG_SIZE,
    CompressedChunk,
    DecoderCursor,
    HostDecodeResult,
)
from mapper.formats.gzip.inflate.decoder import BEYOND, LOOKAHEAD, MEMBER, NOWHERE, OVERRUN, WINDOW
from mapper.formats.gzip.inflate.guesses import Chain, ChainPart, Guess, Guessing
from mapper.formats.text_block import HEADROOM, TextBlock

T = TypeVar("T")
GZIP_MAGIC = b"\x1f\x8b"
LEAST_FIRST_EXPANSION, MOST_EXPANSION = 8, 64  # bytes of text for each one stored
SAMPLED_BYTES = 64 << 10
LEAST_AHEAD = 2  # chunks, and blocks
UNQUEUED = 2  # the chunks that the reading and the following thread have in hand
NO_GOALS = np.array([BEYOND])
assert HEADROOM == WINDOW  # a text is decoded in place


class CheckedBlock(NamedTuple):
    """A block, with the CRC-32 of its text before the first member's end and after the last."""

    text: TextBlock
    result: HostDecodeResult
    head: int
    tail: int


def checked(buffer: NDArray[np.uint8], result: HostDecodeResult, position: int) -> CheckedBlock:
    """Return the block with its checksums, after checking the members that lie wholly in it."""
    text, head = buffer[WINDOW:].data, 0
    if result.first_end != NOWHERE:
        head = isal_zlib.crc32(text[: result.first_end])
        if isal_zlib.crc32(text[result.first_end : result.last_end]) != result.later_checksum:
            raise zlib.error(WRONG_CHECKSUM)
    return CheckedBlock(TextBlock(buffer, position), result, head, isal_zlib.crc32(text[result.last_end :]))


def checked_part(chain: Chain, part: ChainPart, before: int) -> CheckedBlock:
    return checked(chain.text_of(part), part.result, before + part.position)


def first_expansion(start: NDArray[np.uint8]) -> float:
    """Return a generous guess from a stream's start. Amplicons are packed far better than most reads."""
    inflater, expansion = zlib.decompressobj(AS_GZIP), 0.0
    with suppress(zlib.error):  # the decoder will say what is wrong
        size = len(inflater.decompress(start.data, MOST_EXPANSION * SAMPLED_BYTES))
        expansion = size / max(len(start) - len(inflater.unused_data) - len(inflater.unconsumed_tail), 1)
    return min(max(expansion, LEAST_FIRST_EXPANSION), MOST_EXPANSION)


def if_room(job: Future[T] | None) -> T | None:
    """Return the result of a job on the guessing device, unless there is no job or it lacked memory."""
    try:
        return job.result() if job else None
    except OutOfDeviceMemoryError:
        return None


def check_members(jobs: Iterator[Future[CheckedBlock]]) -> Iterator[TextBlock]:
    """Yield the blocks in order, checking CRC32 and ISIZE of the members that span several."""
    checksum = size = 0  # of the member that is open
    for job in jobs:
        text, result, head, tail = job.result()
        if result.first_end != NOWHERE:
            if isal_zlib.crc32_combine(checksum, head, result.first_end) != result.first_checksum:
                raise zlib.error(WRONG_CHECKSUM)
            if (size + result.first_end) % (1 << 32) != result.first_size:
                raise zlib.error(WRONG_SIZE)
            checksum = size = 0
        checksum = isal_zlib.crc32_combine(checksum, tail, result.size - result.last_end)
        size += result.size - result.last_end
        yield text


class GzipReader:
    """A reader of one gzip stream. It raises EOFError if that is cut, and zlib.error if it is damaged.

    A block of text has up to about twice `block_bytes`. Without `guessing`, one thread decodes all.
    """

    def __init__(
        self, file: InputFile, host: Cpu, block_bytes: int, guessing: Guessing | None = None
    ) -> None:
        self._file, self._host, self._block_bytes, self._guessing = file, host, block_bytes, guessing
        self._text_bytes = guessing.text_bytes if guessing else block_bytes
        self._ahead = max(guessing.chunks_ahead if guessing else 0, LEAST_AHEAD)
        # A chunk is sized by one a fixed distance before it, so that the blocks do not depend on timing.
        self._expansions = deque[float]()
        self._cursor, self._window = DecoderCursor(host), np.zeros(WINDOW, np.uint8)

    def texts(self) -> Generator[TextBlock]:
        """Yield the stream's text in blocks. Its threads end when this generator does."""
        with (
            Background(self._start_guesses(), self._ahead) as chunks,
            Background(self._follow(chunks), self._ahead) as jobs,
        ):
            yield from check_members(jobs)

    def _read_chunks(self) -> Iterator[tuple[CompressedChunk, float]]:
        """Yield each chunk with the expansion that is expected of it."""
        ahead = np.empty(min(SAMPLED_BYTES, self._text_bytes // MOST_EXPANSION), np.uint8)
        with closing(self._file):
            ahead = ahead[: self._file.readinto(ahead)]
            self._expansions += [first_expansion(ahead)] * (self._ahead + UNQUEUED)
            while True:
                expansion = self._expansions.popleft()
                size = int(self._text_bytes / expansion) + 1
                data = recycled(size + LOOKAHEAD)
                data[: len(ahead)] = ahead
                available = len(ahead) + self._file.readinto(data[len(ahead) :])
                if not available:
                    return
                data[available : available + LOOKAHEAD] = 0
                ahead = data[size:available].copy()
                size = min(size, available)
                yield CompressedChunk(data[: size + LOOKAHEAD], size, available), expansion

    def _start_guesses(self) -> Iterator[tuple[CompressedChunk, Future[Guess] | None]]:
        guessing = self._guessing
        for chunk, expansion in self._read_chunks():
            if guessing and chunk.size >= guessing.least_bytes:
                yield chunk, guessing.device.submit_aside(Guess, guessing, chunk, expansion)
            else:
                yield chunk, None

    def _follow(
        self, chunks: Iterator[tuple[CompressedChunk, Future[Guess] | None]]
    ) -> Iterator[Future[CheckedBlock]]:
        """Follow the true stream, and yield a job for each block of text."""
        position = 0
        for chunk, guessing in chunks:
            produced = 0
            for size, job in self._follow_through(chunk, if_room(guessing), position):
                produced += size
                yield job
            self._cursor.leave(chunk)
            self._expansions.append(min(max(produced / chunk.size, 1), MOST_EXPANSION))
            position += chunk.size
        if self._cursor.place != (MEMBER, 0):
            raise EOFError

    def _follow_through(
        self, chunk: CompressedChunk, guess: Guess | None, before: int
    ) -> Iterator[tuple[int, Future[CheckedBlock]]]:
        """Yield the size and the job of each block of a chunk, which follows so many bytes of the file."""
        cursor, goal = self._cursor, 0
        while cursor.place[1] < 8 * chunk.size:
            buffer = recycled(WINDOW + self._block_bytes + OVERRUN)
            buffer[:WINDOW] = self._window
            result = cursor.decode(chunk, guess.places if guess else NO_GOALS, goal, buffer)
            text, chain = buffer[: WINDOW + result.size], None
            if guess and result.reached != NOWHERE:
                submit, goal = guess.device.submit_aside, result.reached + 1
                chain = if_room(submit(Chain, guess, result, text.copy(), self._block_bytes))
            if not chain:
                self._window, position = text[result.size :].copy(), before + (cursor.place[1] >> 3)
                yield result.size, self._host.submit_aside(checked, text, result, position)
                continue
            self._window, goal = chain.window, chain.last + 1
            del buffer, text
            cursor.take_over(chain.decoder, chain.tables)
            cursor.check(chunk)
            while chain.parts:
                part = chain.parts.popleft()
                yield part.result.size, submit(checked_part, chain, part, before)
