"""A batch of reads on a device."""

from collections.abc import Sequence as Several
from typing import NamedTuple

import numpy as np

from align.kernels.sequence import PLAIN, Sequence
from kernelkit.devices.device import Device
from kernelkit.language import WORD_BYTES, Array, inline, kernel, u8
from mapper.formats.reads import FIRST_MATE, SECOND_MATE, Read, ReadChunk


class Reads(NamedTuple):
    """A batch's text and its table of reads, on the device. Mates are neighbours."""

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


def uploaded_bytes(paired_chunks: Several[tuple[ReadChunk, ...]]) -> int:
    return sum(len(chunk.used_text()) + chunk.reads.nbytes for paired in paired_chunks for chunk in paired)


@kernel
def place_read(item: int, given: Array[Read], shift: int, step: int, reads: Array[Read]) -> None:
    """Copy a chunk's read to every `step`-th place of the batch's table, and shift its offsets."""
    reads[item * step] = given[item]
    read = reads[item * step]
    read.name, read.comment = read.name + shift, read.comment + shift
    read.bases, read.qualities = read.bases + shift, read.qualities + shift


def upload_reads(device: Device, paired_chunks: Several[tuple[ReadChunk, ...]]) -> Reads:
    """Return the chunks' texts end to end, with one table. The reads of a paired chunk alternate in it."""
    chunks = [chunk for paired in paired_chunks for chunk in paired]
    texts = [chunk.used_text() for chunk in chunks]
    text = device.upload(*texts, np.zeros(WORD_BYTES, np.uint8))
    given = device.upload(*(chunk.reads for chunk in chunks))
    reads, files, taken, filled = device.empty(Read, len(given)), len(paired_chunks[0]), 0, 0
    for number, (chunk, own) in enumerate(zip(chunks, texts, strict=True)):
        count, file = len(chunk.reads), number % files
        places, shift = reads + (taken - file * count + file), filled - int(chunk.reads["name"][0])
        device.launch(place_read, count, given + taken, shift, files, places)
        taken, filled = taken + count, filled + len(own)
    return Reads(text, reads, len(reads), max(int(chunk.reads["length"].max()) for chunk in chunks))


def halves(device: Device, reads: Reads) -> list[Reads]:
    """Return the batch cut in two between templates, or an empty list if it holds only one."""
    middle = reads.size // 2
    if device.download(reads.items.part(middle, 1))["role"][0] == SECOND_MATE:
        middle += 1
    if not 0 < middle < reads.size:
        return []
    bounds = (0, middle), (middle, reads.size - middle)
    return [reads._replace(items=reads.items.part(first, size), size=size) for first, size in bounds]
