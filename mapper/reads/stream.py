"""One file of reads as a stream of runs. One thread parses what others read or inflate."""

import os
import re
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, count, starmap
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from xopen import xopen

from kernelkit.cpu import Cpu, borrow
from kernelkit.errors import InputError
from kernelkit.files import BYTE_ORDER_MARK, open_stored, reading
from kernelkit.language import dtype_of
from mapper.background import in_background
from mapper.reads import parser
from mapper.reads.batch import READ, Run
from mapper.reads.buffers import HEADROOM, Text, recycled
from mapper.reads.inflation import GZIP_MAGIC, Inflation

BLOCK_BYTES = 8 << 20
BLOCKS_AHEAD = 3
MOST_READERS = 3  # of one plain file
LONGEST_RECORD = 16 << 20  # bytes; bounds the memory that a file without line ends can take
USUAL_RECORD_BYTES = 100
FAULTS = {
    parser.INCOMPLETE: "the file is truncated: its last record is incomplete",
    parser.NO_TITLE: "a record should start here, with '{marker}'",
    parser.BAD_NAME: "the name is empty, starts with '@' or holds a control character such as a lone CR",
    parser.LONG_NAME: f"the name is too long: SAM allows {parser.LONGEST_NAME} characters",
    parser.BAD_BASE: "the sequence holds a character that is not a base, or a line of the record is missing",
    parser.LONG_READ: "the read is longer than {longest:,} bases; use a long-read mapper such as minimap2",
    parser.OTHER_TITLE: "the '+' line has another title than the '@' line",
    parser.UNEQUAL_LENGTHS: "the numbers of qualities and bases differ",
    parser.BAD_QUALITY: "a quality is not a character from '!' to '~'",
}


def continued(rest: NDArray[np.uint8], block: Text) -> NDArray[np.uint8]:
    """What was left of the text before, then the block's, which is not copied if the rest fits in front."""
    if len(rest) > HEADROOM:
        return np.concatenate([rest, block.buffer[HEADROOM:]])
    text = block.buffer[HEADROOM - len(rest) :]
    text[: len(rest)] = rest
    return text


class ReadFile:
    """ "-" is standard input. `position` and `size` count bytes as stored; a pipe has size 0."""

    def __init__(self, path: Path, host: Cpu, longest_read: int, block_bytes: int = BLOCK_BYTES) -> None:
        self.name = "standard input" if str(path) == "-" else str(path)
        self.host, self._longest_read, self._block_bytes = host, longest_read, block_bytes
        with reading(self.name):
            self._raw = open_stored(path)
            self.size = os.fstat(self._raw.fileno()).st_size if self._raw.seekable() else 0
        self.position = 0

    def runs(self, threads: int = 1) -> Iterator[Run]:
        """Reading starts with this call. `threads` may read or inflate at once."""
        parsed = in_background(self._parse(self._texts(threads)), BLOCKS_AHEAD)
        return starmap(self._advance, parsed)

    def _advance(self, run: Run, position: int) -> Run:
        self.position = position
        return run

    def _texts(self, threads: int) -> Iterator[Text]:
        with reading(self.name):
            start = self._raw.peek()[: len(GZIP_MAGIC)]  # type: ignore[attr-defined]
            if start and GZIP_MAGIC.startswith(start):  # a pipe may have given one byte so far
                yield from Inflation(self._raw, self.host, threads, self._block_bytes).texts()
            else:
                yield from in_background(self._read_other(threads), BLOCKS_AHEAD)

    def _read_other(self, threads: int) -> Iterator[Text]:
        """Plain text, or any other format that xopen knows."""
        with self._raw, xopen(self._raw, "rb", threads=0) as file:
            if file is self._raw and self.size:
                yield from self._read_plain(threads)
                return
            while True:
                buffer = recycled(HEADROOM + self._block_bytes)
                if not (size := file.readinto(buffer[HEADROOM:])):  # type: ignore[attr-defined]
                    return
                yield Text(buffer[: HEADROOM + size], self._raw.tell() if self.size else 0)

    def _read_plain(self, threads: int) -> Iterator[Text]:
        """One thread cannot copy from the page cache as fast as a GPU maps."""
        jobs: deque[Future[Text]] = deque()
        with ThreadPoolExecutor(min(threads, MOST_READERS), "read") as readers:
            for offset in count(self._raw.tell(), self._block_bytes):
                jobs.append(readers.submit(self._read_at, offset))
                if len(jobs) == min(threads, MOST_READERS):
                    yield (text := jobs.popleft().result())
                    if len(text.buffer) < HEADROOM + self._block_bytes:
                        return

    def _read_at(self, offset: int) -> Text:
        buffer, filled = recycled(HEADROOM + self._block_bytes), HEADROOM
        while size := os.preadv(self._raw.fileno(), [buffer[filled:].data], offset):
            filled, offset = filled + size, offset + size
        return Text(buffer[:filled], offset)

    def _parse(self, texts: Iterator[Text]) -> Iterator[tuple[Run, int]]:
        text, marker, taken, may_have_mark = np.empty(0, np.uint8), 0, 0, True
        outcome = np.zeros(1, dtype_of(parser.Progress))
        ending = Text(np.full(HEADROOM + 1, parser.NEWLINE, np.uint8), self.size)
        for block in chain(texts, [ending]):
            text, is_last = continued(text, block), block is ending
            if may_have_mark:
                if len(text) < len(BYTE_ORDER_MARK) and not is_last:
                    continue
                if text[: len(BYTE_ORDER_MARK)].tobytes() == BYTE_ORDER_MARK:
                    text = text[len(BYTE_ORDER_MARK) :]
                may_have_mark = False
            if not marker and (first := re.search(rb"\S", text.data)):
                marker = parser.GREATER if first[0] == b">" else parser.AT
            fault = parser.SOUND
            while len(text) and not fault:
                reads = recycled(len(text) // USUAL_RECORD_BYTES + 1, READ)
                whole = parser.Block(borrow(text), len(text), is_last, marker, self._longest_read)
                self.host.launch(parser.find_records, 1, whole, borrow(reads), len(reads), borrow(outcome))
                found, offset, fault = outcome[0].tolist()
                if found:
                    yield Run(text, reads[:found]), block.position
                text, taken = text[offset:], taken + found
            if fault and (fault != parser.INCOMPLETE or is_last):
                raise self._refusal(
                    taken, text, FAULTS[fault].format(marker=chr(marker), longest=self._longest_read)
                )
            if len(text) > LONGEST_RECORD:
                raise self._refusal(taken, text, f"the record has no end within {LONGEST_RECORD >> 20} MiB")

    def _refusal(self, taken: int, text: NDArray[np.uint8], problem: str) -> InputError:
        title = ascii(text[:60].tobytes().splitlines()[0].decode("latin-1"))
        return InputError(f"{self.name}, record {taken + 1:,} ({title}): {problem}")
