"""Reads as every parser gives them: a text, and a table of where each read's fields lie in it."""

from collections.abc import Sequence as Several
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelkit.host.buffers import recycled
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
OFFSETS = np.zeros(1, READ)
OFFSETS[["name", "comment", "bases", "qualities"]] = 1
IS_OFFSET = OFFSETS.view(np.int32)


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


def gather(paired_chunks: Several[tuple[ReadChunk, ...]]) -> tuple[list[NDArray[np.uint8]], NDArray[Any]]:
    """Return the chunks' texts, and one table of their reads with offsets into those texts end to end.

    A paired chunk has a chunk from each file, and their reads alternate in the table.
    """
    reads = recycled(sum(len(chunk.reads) for paired in paired_chunks for chunk in paired), READ)
    texts, placed, filled = [], 0, 0
    for paired in paired_chunks:
        for file, chunk in enumerate(paired):
            texts.append(chunk.used_text())
            places = as_table(reads)[placed + file :: len(paired)][: len(chunk.reads)]
            np.add(as_table(chunk.reads), IS_OFFSET * np.int32(filled - chunk.reads[0]["name"]), out=places)
            filled += len(texts[-1])
        placed += len(paired) * len(paired[0].reads)
    return texts, reads


def joined(*chunks: ReadChunk) -> ReadChunk:
    """Return a copy of the chunks as one."""
    texts, reads = gather([(chunk,) for chunk in chunks])
    return ReadChunk(np.concatenate(texts), reads)


def as_table(reads: NDArray[Any]) -> NDArray[np.int32]:
    """Return a view of the reads as a matrix, with a column for every four bytes."""
    return reads.view(np.int32).reshape(-1, len(IS_OFFSET))
