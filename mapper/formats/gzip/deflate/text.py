"""The bytes to compress, cut into BGZF blocks, and each block into segments that a thread takes."""

from typing import NamedTuple

from kernelkit.language import Array, inline, u8
from mapper.formats.gzip.bgzf import BLOCK_BYTES

SEGMENTS_PER_BLOCK = 64
SEGMENT_BYTES = BLOCK_BYTES // SEGMENTS_PER_BLOCK  # must divide the block
WORD_BYTES, WORD_BITS = 8, 64


class DeflateInput(NamedTuple):
    """The bytes to compress. WORD_BYTES of any value must follow, so that a word can be loaded anywhere."""

    data: Array[u8]
    size: int


def pieces(text: DeflateInput, part_bytes: int) -> int:
    """Return how many parts of this size the text is cut into."""
    return -(-text.size // part_bytes)


@inline
def bounds(text: DeflateInput, part: int, part_bytes: int) -> tuple[int, int]:
    """Return the start and end of a part of the text, such as a block or a segment."""
    return min(part * part_bytes, text.size), min((part + 1) * part_bytes, text.size)
