"""Rescale qualities for -I, and trim 3' ends of low quality for -q, as bwa's `bwa_trim_read` does."""

import numpy as np

from kernelkit.devices.cpu import borrow
from kernelkit.host.errors import InputError
from kernelkit.language import Array, host_kernel, i32, i64, kernel, u8
from mapper.aln.options import AlnContext, AlnOptions
from mapper.formats.reads import PHRED_OFFSET, SECOND_MATE, Read, ReadChunk
from mapper.input.batch import Reads
from mapper.input.read_file import ReadFile

SHORTEST_TRIMMED = 35
ILLUMINA_OFFSET = 64


@host_kernel
def lower_qualities(_item: int, text: Array[u8], reads: Array[Read], valid: Array[i64]) -> None:
    """Convert the first valid[0] reads from Phred+64 to Phred+33, in place.

    If a read has a quality below the old offset, stop and set valid[0] to that read's number.
    """
    for number in range(valid[0]):
        read = reads[number]
        for at in range(read.qualities, read.qualities + read.length * read.has_qualities):
            if text[at] < ILLUMINA_OFFSET:
                valid[0] = number
                return
            text[at] -= ILLUMINA_OFFSET - PHRED_OFFSET


def rescale_qualities(file: ReadFile, chunk: ReadChunk) -> None:
    """Convert a chunk's qualities from Phred+64 in place, or raise an error if they are not in it."""
    valid = np.array([len(chunk.reads)])
    file.host.launch(lower_qualities, 1, borrow(chunk.text), borrow(chunk.reads), borrow(valid))
    if valid[0] < len(chunk.reads):
        raise InputError(
            f"{file.name}: the read {chunk.name(int(valid[0]))!r} has a quality below '@', so the file is "
            "not in Illumina's old encoding; leave out -I"
        )


@kernel
def trim_read(number: int, reads: Reads, options: AlnOptions, lengths: Array[i32]) -> None:
    """Set one read's length after trimming.

    Going inward from the 3' end, it sums how far each quality falls short of -q. It stops when the sum turns
    negative, and cuts where the sum was largest.
    """
    read = reads.items[number]
    quality = options.mate_trim_quality if read.role == SECOND_MATE else options.trim_quality
    length, deficit, largest = read.length, 0, 0
    if quality > 0 and read.has_qualities:
        for at in range(read.length - 1, SHORTEST_TRIMMED - 1, -1):
            deficit += quality + PHRED_OFFSET - reads.text[read.qualities + at]
            if deficit < 0:
                break
            if deficit > largest:
                length, largest = at, deficit
    lengths[number] = length


def trimmed_lengths(context: AlnContext, reads: Reads) -> Array[i32]:
    """Return each read's length after trimming."""
    lengths = context.device.empty(i32, reads.size)
    context.device.launch(trim_read, reads.size, reads, context.options, lengths)
    return lengths
