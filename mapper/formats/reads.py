"""A batch of reads on a device."""

from collections.abc import Sequence as Several
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from align.kernels.sequence import PLAIN, Sequence
from kernelkit.devices.device import Device
from kernelkit.host.buffers import recycled
from kernelkit.language import Array, Record, dtype_of, fields_of, i32, inline, u8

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
    has_qualities: i32
    qualities: i32
    role: i32
    rank: i32  # its number among the window's single reads, or its pair's among the window's pairs


READ = dtype_of(Read)
IS_OFFSET = np.array(
    [name in ("name", "comment", "bases", "qualities") for name in fields_of(Read)], np.int32
)


class Run(NamedTuple):
    """Neighbouring reads of one file, on the host."""

    text: NDArray[np.uint8]
    reads: NDArray[Any]

    def part(self, start: int, stop: int | None = None) -> "Run":
        return Run(self.text, self.reads[start:stop])

    def used_text(self) -> NDArray[np.uint8]:
        first, last = self.reads[0], self.reads[-1]
        return self.text[first["name"] : max(last["bases"], last["qualities"]) + last["length"]]

    def name(self, number: int) -> str:
        read = self.reads[number]
        return self.text[read["name"] :][: read["name_length"]].tobytes().decode(errors="replace")


class Reads(NamedTuple):
    text: Array[u8]
    items: Array[Read]
    size: int
    longest: int


@inline
def bases_of(reads: Reads, number: int) -> Sequence:
    read = reads.items[number]
    return Sequence(reads.text, read.bases, 1, read.length, PLAIN)


@inline
def mate_of(reads: Reads, number: int) -> int:
    return number + 1 if reads.items[number].role == FIRST_MATE else number - 1


def gather(pieces: Several[tuple[Run, ...]]) -> tuple[list[NDArray[np.uint8]], NDArray[Any]]:
    """The text that the runs use, and their reads with offsets into all of it end to end.

    A piece has a run from each file, and the reads of its runs alternate.
    """
    reads = recycled(sum(len(run.reads) for piece in pieces for run in piece), READ)
    texts, placed, filled = [], 0, 0
    for piece in pieces:
        for file, run in enumerate(piece):
            texts.append(run.used_text())
            places = as_table(reads)[placed + file :: len(piece)][: len(run.reads)]
            np.add(as_table(run.reads), IS_OFFSET * np.int32(filled - run.reads[0]["name"]), out=places)
            filled += len(texts[-1])
        placed += len(piece) * len(piece[0].reads)
    return texts, reads


def joined(*runs: Run) -> Run:
    texts, reads = gather([(run,) for run in runs])
    return Run(np.concatenate(texts), reads)


def as_table(reads: NDArray[Any]) -> NDArray[np.int32]:
    return reads.view(np.int32).reshape(-1, len(IS_OFFSET))


def uploaded_bytes(pieces: Several[tuple[Run, ...]]) -> int:
    return sum(len(run.used_text()) + run.reads.nbytes for piece in pieces for run in piece)


def upload_reads(device: Device, pieces: Several[tuple[Run, ...]]) -> Reads:
    texts, reads = gather(pieces)
    return Reads(device.upload(*texts), device.share(reads), len(reads), int(reads["length"].max()))


def halves(device: Device, reads: Reads) -> list[Reads]:
    """The batch cut in two between templates; nothing if it holds only one."""
    middle = reads.size // 2
    if device.download(reads.items.part(middle, 1))["role"][0] == SECOND_MATE:
        middle += 1
    if not 0 < middle < reads.size:
        return []
    bounds = (0, middle), (middle, reads.size - middle)
    return [reads._replace(items=reads.items.part(first, size), size=size) for first, size in bounds]
