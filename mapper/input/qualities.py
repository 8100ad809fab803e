"""Converting base qualities from Phred+64, which Illumina used from version 1.3 to 1.7."""

import numpy as np

from kernelkit.devices.cpu import borrow
from kernelkit.host.errors import InputError
from kernelkit.language import Array, host_kernel, i64, u8
from mapper.formats.reads import PHRED_OFFSET, Read, ReadChunk
from mapper.input.read_file import ReadFile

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
            "not in Illumina's old encoding; leave out --phred64, which aln also calls -I"
        )
