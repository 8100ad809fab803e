"""How much of each read is aligned: -q leaves out a 3' end of low quality."""

from kernelkit.language import Array, i32, kernel
from mapper.aln.options import AlnContext, AlnOptions
from mapper.reads.batch import SECOND_MATE, Reads

SHORTEST_TRIMMED = 35
PHRED_OFFSET = 33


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
