"""BGZF: the gzip members of at most 64 KiB that a BAM file consists of."""

import re
import struct

from isal import isal_zlib

BLOCK_BYTES = 0xFF00  # of data, as in htslib; even incompressible data then fits a block
LARGEST_BLOCK = 1 << 16
LEVEL = 1
AS_GZIP, GZIP_HEADER_BYTES = 31, 10
HEADER = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0"
END_OF_FILE = HEADER + b"\x1b\0\x03\0" + bytes(8)
START = re.compile(rb"\x1f\x8b\x08\x04.{8}BC", re.DOTALL)
NOT_BGZF = "what should be a BGZF block is not"


def compress(data: memoryview) -> bytes:
    """Return BGZF blocks for a header or a few records. Batches go through `mapper.formats.gzip.deflate`."""
    parts = []
    for start in range(0, len(data), BLOCK_BYTES):
        body = isal_zlib.compress(data[start : start + BLOCK_BYTES], LEVEL, AS_GZIP)[GZIP_HEADER_BYTES:]
        parts += [HEADER, struct.pack("<H", len(HEADER) + 2 + len(body) - 1), body]
    return b"".join(parts)


def block_size(data: bytes | memoryview, at: int) -> int:
    """Return the stored size of the block at an offset."""
    return 1 + int(struct.unpack_from("<H", data, at + len(HEADER))[0])


def block_starts(blocks: memoryview) -> list[int]:
    """Return the offset of each BGZF block, and then the end of the last."""
    starts = [0]
    while starts[-1] < len(blocks):
        starts.append(starts[-1] + block_size(blocks, starts[-1]))
    return starts


def text_size(blocks: memoryview) -> int:
    """Return the blocks' uncompressed size, which is the sum of their ISIZE fields."""
    return sum(struct.unpack_from("<I", blocks, end - 4)[0] for end in block_starts(blocks)[1:])
