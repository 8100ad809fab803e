"""A batch of reads on a device."""

from collections.abc import Sequence as Several
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from align.sequence import PLAIN, Sequence
from kernelkit.device import Device
from kernelkit.language import Array, Record, dtype_of, i32, inline, kernel, u8

SINGLE, FIRST_MATE, SECOND_MATE = range(3)  # a second mate follows its first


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


class Run(NamedTuple):
    """Neighbouring reads of one file, on the host."""

    text: NDArray[np.uint8]
    reads: NDArray[Any]

    def part(self, start: int, stop: int | None = None) -> "Run":
        return Run(self.text, self.reads[start:stop])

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


@kernel
def place_read(item: int, run: Array[Read], shift: int, batch: Array[Read], stride: int) -> None:
    batch[item * stride] = run[item]
    read = batch[item * stride]
    read.name += shift
    read.comment += shift
    read.bases += shift
    read.qualities += shift


def span_of(run: Run) -> tuple[int, int]:
    last = run.reads[-1]
    ends = last["comment"] + last["comment_length"], max(last["bases"], last["qualities"]) + last["length"]
    return int(run.reads[0]["name"]), int(max(ends))


def upload_reads(device: Device, pieces: Several[tuple[Run, ...]]) -> Reads:
    """A piece has a run from each file; the reads of its runs alternate in the batch."""
    runs = [run for piece in pieces for run in piece]
    spans = [span_of(run) for run in runs]
    text = device.upload(*(run.text[start:end] for run, (start, end) in zip(runs, spans, strict=True)))
    size = sum(len(run.reads) for run in runs)
    items, placed, filled = device.empty(Read, size), 0, 0
    for piece in pieces:
        for file, run in enumerate(piece):
            start, end = span_of(run)
            stored = device.share(run.reads)
            device.launch(place_read, len(stored), stored, filled - start, items + placed + file, len(piece))
            filled += end - start
        placed += len(piece) * len(piece[0].reads)
    return Reads(text, items, size, max(int(run.reads["length"].max()) for run in runs))


def halves(device: Device, reads: Reads) -> list[Reads]:
    """The batch cut in two between templates; nothing if it holds only one."""
    middle = reads.size // 2
    if device.download(reads.items.part(middle, 1))["role"][0] == SECOND_MATE:
        middle += 1
    if not 0 < middle < reads.size:
        return []
    bounds = (0, middle), (middle, reads.size - middle)
    return [reads._replace(items=reads.items.part(first, size), size=size) for first, size in bounds]
