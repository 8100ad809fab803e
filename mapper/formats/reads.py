"""Reads as every parser gives them: a text, and a table of where each read's fields lie in it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelkit.language import Record, dtype_of, i32

SINGLE, FIRST_MATE, SECOND_MATE = range(3)  # a second mate follows its first
PHRED_OFFSET = 33


class Read(Record):
    """Offsets into a text, in which the parser has joined wrapped lines and turned bases into codes."""

    name: i32
    name_length: i32
    comment: i32
    comment_length: i32
    bases: i32
    length: i32
    has_qualities: bool
    failed_qc: bool
    qualities: i32
    role: i32
    rank: i32  # its number among the window's single reads, or its pair's among the window's pairs


READ = dtype_of(Read)


class ReadChunk(NamedTuple):
    """Consecutive reads of one file, on the host."""

    text: NDArray[np.uint8]
    reads: NDArray[Any]

    def part(self, start: int, stop: int | None = None) -> "ReadChunk":
        return ReadChunk(self.text, self.reads[start:stop])

    def used_text(self) -> NDArray[np.uint8]:
        """Return the text from the first read's name to the last read's end."""
        first, last = self.reads[0], self.reads[-1]
        return self.text[first["name"] : max(last["bases"], last["qualities"]) + last["length"]]

    def name(self, number: int) -> str:
        read = self.reads[number]
        return self.text[read["name"] :][: read["name_length"]].tobytes().decode(errors="replace")

    def comment(self, number: int) -> str:
        read = self.reads[number]
        return self.text[read["comment"] :][: read["comment_length"]].tobytes().decode(errors="replace")


def joined(*chunks: ReadChunk) -> ReadChunk:
    """Return a copy of the chunks as one."""
    texts, reads = [chunk.used_text() for chunk in chunks], np.concatenate([chunk.reads for chunk in chunks])
    starts = np.cumsum([0, *map(len, texts[:-1])]) - [chunk.reads["name"][0] for chunk in chunks]
    for field in "name", "comment", "bases", "qualities":
        reads[field] += np.repeat(starts, [len(chunk.reads) for chunk in chunks])
    return ReadChunk(np.concatenate(texts), reads)
