"""One file of reads as a stream of runs. Inflating and parsing each have a thread."""

import os
import re
from collections.abc import Iterator
from itertools import starmap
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

BLOCK_BYTES = 4 << 20
BLOCKS_AHEAD = 4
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


class ReadFile:
    """ "-" is standard input. `position` and `size` count bytes as stored; a pipe has size 0."""

    def __init__(self, path: Path, host: Cpu, longest_read: int, block_bytes: int = BLOCK_BYTES) -> None:
        self.name = "standard input" if str(path) == "-" else str(path)
        self.host, self._longest_read, self._block_bytes = host, longest_read, block_bytes
        with reading(self.name):
            self._raw = open_stored(path)
            self.size = os.fstat(self._raw.fileno()).st_size if self._raw.seekable() else 0
        self.position = 0

    def runs(self) -> Iterator[Run]:
        """Reading starts with this call."""
        parsed = in_background(self._parse(in_background(self._inflate(), BLOCKS_AHEAD)), BLOCKS_AHEAD)
        return starmap(self._advance, parsed)

    def _advance(self, run: Run, position: int) -> Run:
        self.position = position
        return run

    def _inflate(self) -> Iterator[tuple[bytes, int]]:
        """The last block is empty."""
        with reading(self.name), self._raw, xopen(self._raw, "rb", threads=0) as file:
            block = file.read(len(BYTE_ORDER_MARK)).removeprefix(BYTE_ORDER_MARK) + file.read(
                self._block_bytes
            )
            while block:
                yield block, self._raw.tell() if self.size else 0
                block = file.read(self._block_bytes)
        yield b"", self.size

    def _parse(self, blocks: Iterator[tuple[bytes, int]]) -> Iterator[tuple[Run, int]]:
        text, marker, taken = np.empty(0, np.uint8), 0, 0
        outcome = np.zeros(1, dtype_of(parser.Progress))
        for block, position in blocks:
            text = np.concatenate([text, np.frombuffer(block or b"\n", np.uint8)])
            if not marker and (first := re.search(rb"\S", block)):
                marker = parser.GREATER if first[0] == b">" else parser.AT
            fault = parser.SOUND
            while len(text) and not fault:
                reads = np.empty(len(text) // USUAL_RECORD_BYTES + 1, READ)
                whole = parser.Block(borrow(text), len(text), not block, marker, self._longest_read)
                self.host.launch(parser.find_records, 1, whole, borrow(reads), len(reads), borrow(outcome))
                count, offset, fault = outcome[0].tolist()
                if count:
                    yield Run(text, reads[:count]), position
                text, taken = text[offset:], taken + count
            if fault and (fault != parser.INCOMPLETE or not block):
                raise self._refusal(
                    taken, text, FAULTS[fault].format(marker=chr(marker), longest=self._longest_read)
                )
            if len(text) > LONGEST_RECORD:
                raise self._refusal(taken, text, f"the record has no end within {LONGEST_RECORD >> 20} MiB")

    def _refusal(self, taken: int, text: NDArray[np.uint8], problem: str) -> InputError:
        title = ascii(text[:60].tobytes().splitlines()[0].decode("latin-1"))
        return InputError(f"{self.name}, record {taken + 1:,} ({title}): {problem}")
