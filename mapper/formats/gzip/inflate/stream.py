"""Inflating one gzip stream on many threads.

The stream is cut into chunks. A worker guesses where a block starts in each, and decodes from there without
the text before. One thread follows the true stream from the end of each chunk. If it arrives at the next
guess, it takes over that guess's output and decoder; if not, it decodes the chunk itself. So a guess can
only change the speed.
"""

import zlib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from kernelkit.devices.cpu import Cpu, borrow
from kernelkit.host.background import Background
from kernelkit.host.buffers import recycled
from kernelkit.host.input_file import InputFile
from kernelkit.language import dtype_of
from mapper.formats.gzip.inflate import decoder
from mapper.formats.gzip.inflate.decoder import LOOKAHEAD, LOST, MEMBER, NOWHERE, OVERRUN, WINDOW
from mapper.formats.gzip.inflate.huffman import TABLE_SIZE
from mapper.formats.text_block import HEADROOM, TextBlock

GZIP_MAGIC = b"\x1f\x8b"
FEWEST_GUESSING_THREADS = 2
SEARCHED_BYTES = 256 << 10  # of a chunk, for a start; bounds the waste on a stream that has none
FIRST_EXPANSION, MOST_EXPANSION = 8, 64  # bytes of text for each one stored
BYTES = np.arange(256, dtype=np.uint8)
MARKERS = np.arange(len(BYTES), len(BYTES) + WINDOW, dtype=np.uint16)
NO_GOAL = LOST, NOWHERE
WRONG_CHECKSUM, WRONG_SIZE = "CRC check failed", "incorrect length of data produced"
FAULTS = {
    decoder.BAD_MEMBER: "what should be a gzip header is not",
    decoder.BAD_BLOCK: "invalid block header",
    decoder.BAD_SYMBOL: "invalid symbol",
    decoder.BAD_SIZE: WRONG_SIZE,
}
assert HEADROOM == WINDOW  # a text is decoded in place


class CompressedChunk(NamedTuple):
    """A part of the compressed stream."""

    data: NDArray[np.uint8]  # its own bytes, then LOOKAHEAD of those that follow, or zeros
    size: int
    available: int  # how much of `data` is the stream's


class HostDecodeResult(NamedTuple):
    """A copy of `decoder.DecodeResult` in Python's integers."""

    size: int
    first_end: int
    first_checksum: int
    first_size: int
    last_end: int
    later_checksum: int


class DecoderCursor:
    """A decoder with its tables, at some place in a chunk."""

    def __init__(self, host: Cpu, phase: int) -> None:
        self._host = host
        self._state = np.zeros(1, dtype_of(decoder.Decoder))
        self._state["phase"] = phase
        self._arguments = borrow(self._state), borrow(np.empty(2 * TABLE_SIZE, np.uint32))

    @property
    def place(self) -> tuple[int, int]:
        """The decoder's phase, and its position in bits."""
        phase, position, *_ = self._state.item()
        return phase, position

    def guess_start(self, chunk: CompressedChunk) -> None:
        self.decode(chunk._replace(size=min(chunk.size, SEARCHED_BYTES)), BYTES, 0, NO_GOAL)

    def decode(
        self, chunk: CompressedChunk, items: NDArray[Any], room: int, goal: tuple[int, int]
    ) -> HostDecodeResult:
        outcome = np.zeros(1, dtype_of(decoder.DecodeResult))
        output = decoder.DecoderOutput(borrow(items), room, items.itemsize - 1)
        source = borrow(chunk.data), chunk.size
        self._host.launch(decoder.decode, 1, *self._arguments, *source, *goal, output, borrow(outcome))
        return HostDecodeResult(*outcome.item())

    def check(self, chunk: CompressedChunk) -> None:
        """Raise an error if the decoder has passed the stream's end or met invalid data."""
        phase, position = self.place
        if position > 8 * chunk.available and chunk.available < len(chunk.data):
            raise EOFError
        if phase in FAULTS:
            raise zlib.error(FAULTS[phase])

    def leave(self, chunk: CompressedChunk) -> None:
        """Count the position from the start of the next chunk."""
        self._state["position"] -= 8 * chunk.size


class Guess(NamedTuple):
    """What a worker decoded from a guessed start in a chunk."""

    start: tuple[int, int]
    cursor: DecoderCursor  # where it stopped
    items: NDArray[Any]  # the window, then the output: bytes if it starts a member, else 16 bits each
    result: HostDecodeResult


class Checksums(NamedTuple):
    """The CRC-32 of a launch's text before the first member's end (`head`) and after the last (`tail`)."""

    result: HostDecodeResult
    head: int
    tail: int


def checksums_of(text: NDArray[np.uint8], result: HostDecodeResult) -> Checksums:
    """Return the checksums of a launch's text, after checking the members that lie wholly in it."""
    head = 0
    if result.first_end != NOWHERE:
        head = isal_zlib.crc32(text[: result.first_end].data)
        if isal_zlib.crc32(text[result.first_end : result.last_end].data) != result.later_checksum:
            raise zlib.error(WRONG_CHECKSUM)
    return Checksums(result, head, isal_zlib.crc32(text[result.last_end : result.size].data))


class GzipReader:
    """A parallel reader of one gzip stream. It raises EOFError if that is cut, and zlib.error if damaged.

    Chunks are sized to give about `text_bytes` each. No text is much over twice that, whatever the stream.
    """

    def __init__(self, file: InputFile, host: Cpu, threads: int, text_bytes: int) -> None:
        self._file, self._host, self._threads, self._text_bytes = file, host, threads, text_bytes
        self._workers = ThreadPoolExecutor(threads, "inflate")
        self._expansion: float = FIRST_EXPANSION
        self._guess_room = text_bytes + text_bytes // 2
        self._room = self._guess_room + text_bytes // 4 + 1

    def texts(self) -> Iterator[TextBlock]:
        """Yield the stream's text in blocks. Its threads end when this generator does."""
        try:
            with (
                Background(self._start_guesses(), self._threads) as chunks,
                Background(self._follow(chunks), self._threads) as jobs,
            ):
                yield from self._check_members(jobs)
        finally:
            self._workers.shutdown(wait=False, cancel_futures=True)

    def _read_chunks(self) -> Iterator[CompressedChunk]:
        ahead = np.empty(0, np.uint8)
        with closing(self._file):
            while True:
                size = int(self._text_bytes / self._expansion) + 1
                data = recycled(size + LOOKAHEAD)
                data[: len(ahead)] = ahead
                available = len(ahead) + self._file.readinto(data[len(ahead) :])
                if not available:
                    return
                data[available : available + LOOKAHEAD] = 0
                ahead = data[size:available]
                yield CompressedChunk(data, min(size, available), available)

    def _start_guesses(self) -> Iterator[tuple[CompressedChunk, Future[Guess | None] | None]]:
        guesses = self._threads >= FEWEST_GUESSING_THREADS
        for chunk in self._read_chunks():
            yield chunk, self._workers.submit(self._guess, chunk) if guesses else None

    def _guess(self, chunk: CompressedChunk) -> Guess | None:
        """Decode a chunk from a guessed start. Return None if nothing in it looks like a start."""
        cursor = DecoderCursor(self._host, LOST)
        cursor.guess_start(chunk)
        phase, position = cursor.place
        if phase == LOST:
            return None
        items = recycled(WINDOW + self._guess_room + OVERRUN, np.uint8 if phase == MEMBER else np.uint16)
        items[:WINDOW] = 0 if phase == MEMBER else MARKERS
        result = cursor.decode(chunk, items, self._guess_room, NO_GOAL)
        return Guess((phase, position), cursor, items[: WINDOW + result.size], result)

    def _follow(
        self, chunks: Iterator[tuple[CompressedChunk, Future[Guess | None] | None]]
    ) -> Iterator[Future[tuple[TextBlock, list[Checksums]]]]:
        """Follow the true stream, taking over each guess that it reaches. Yield a job for each text block."""
        cursor, window, position = DecoderCursor(self._host, MEMBER), np.zeros(WINDOW, np.uint8), 0
        for chunk, guessing in chunks:
            guess, produced = guessing.result() if guessing else None, 0
            position += chunk.size
            while cursor.place[1] < 8 * chunk.size:
                buffer = recycled(WINDOW + self._room + 2 * OVERRUN)
                buffer[:WINDOW] = window
                room = self._room - min(guess.result.size, self._guess_room) if guess else self._room
                result = cursor.decode(chunk, buffer, room, guess.start if guess else NO_GOAL)
                window, size, taken = buffer[result.size :][:WINDOW].copy(), result.size, None
                if guess and cursor.place == guess.start:
                    taken, cursor, size = guess, guess.cursor, size + guess.result.size
                    self._resolve(guess.items[-WINDOW:], window, window)
                if guess and (taken or cursor.place[1] > guess.start[1]):
                    guess = None
                cursor.check(chunk)
                produced += size
                yield self._workers.submit(
                    self._finish, TextBlock(buffer[: WINDOW + size], position), result, taken
                )
            cursor.leave(chunk)
            self._expansion = min(max(produced / chunk.size, 1), MOST_EXPANSION)
        if cursor.place != (MEMBER, 0):
            raise EOFError

    def _resolve(self, items: NDArray[Any], window: NDArray[np.uint8], text: NDArray[np.uint8]) -> None:
        """Write a guess's items to `text` as bytes, now that the window before them is known."""
        if items.dtype == np.uint8:
            text[:] = items
        else:
            meanings = np.concatenate([BYTES, window])
            self._host.launch(decoder.resolve, 1, borrow(items), len(items), borrow(meanings), borrow(text))

    def _finish(
        self, text: TextBlock, result: HostDecodeResult, guess: Guess | None
    ) -> tuple[TextBlock, list[Checksums]]:
        """Append the guess's output to what the true decoder wrote, and return the checksums of both."""
        sums = [checksums_of(text.buffer[WINDOW:], result)]
        if guess:
            window, rest = text.buffer[result.size :][:WINDOW], text.buffer[WINDOW + result.size :]
            self._resolve(guess.items[WINDOW:], window, rest)
            sums.append(checksums_of(rest, guess.result))
        return text, sums

    def _check_members(
        self, jobs: Iterator[Future[tuple[TextBlock, list[Checksums]]]]
    ) -> Iterator[TextBlock]:
        """Yield the blocks in order, checking CRC32 and ISIZE of the members that span launches."""
        checksum = size = 0  # of the member that is open
        for job in jobs:
            text, sums = job.result()
            for result, head, tail in sums:
                if result.first_end != NOWHERE:
                    if isal_zlib.crc32_combine(checksum, head, result.first_end) != result.first_checksum:
                        raise zlib.error(WRONG_CHECKSUM)
                    if (size + result.first_end) % (1 << 32) != result.first_size:
                        raise zlib.error(WRONG_SIZE)
                    checksum = size = 0
                checksum = isal_zlib.crc32_combine(checksum, tail, result.size - result.last_end)
                size += result.size - result.last_end
            yield text
