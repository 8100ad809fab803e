"""What aln does with qualities: -I rescales them, and -q leaves out a 3' end where they are low."""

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
    """Lowers sound[0] to the first read that has a quality too low for that."""
    for number in range(valid[0]):
        read = reads[number]
        for at in range(read.qualities, read.qualities + read.length * read.has_qualities):
            if text[at] < ILLUMINA_OFFSET:
                valid[0] = number
                return
            text[at] -= ILLUMINA_OFFSET - PHRED_OFFSET


def rescale_qualities(file: ReadFile, chunk: ReadChunk) -> None:
    valid = np.array([len(chunk.reads)])
    file.host.launch(lower_qualities, 1, borrow(chunk.text), borrow(chunk.reads), borrow(valid))
    if valid[0] < len(chunk.reads):
        raise InputError(
            f"{file.name}: the read {chunk.name(int(valid[0]))!r} has a quality below '@', so the file is "
            "not in Illumina's old encoding; leave out -I"
        )


@kernel
def trim_read(number: int, reads: Reads, options: AlnOptions, lengths: Array[i32]) -> None:
    """Of the ends that are below the quality on average all the way, the one that is so by most goes."""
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
    lengths = context.device.empty(i32, reads.size)
    context.device.launch(trim_read, reads.size, reads, context.options, lengths)
    return lengths
