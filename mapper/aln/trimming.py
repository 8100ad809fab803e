"""Trim 3' ends of low quality for -q, as bwa's `bwa_trim_read` does."""

from kernelkit.language import Array, i32, kernel
from mapper.aln.options import AlnContext, AlnOptions
from mapper.formats.reads import PHRED_OFFSET, SECOND_MATE
from mapper.input.batch import Reads

SHORTEST_TRIMMED = 35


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
