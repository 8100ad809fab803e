"""BGZF: the gzip members of at most 64 KiB that a BAM file consists of."""

import struct

from isal import isal_zlib

BLOCK_BYTES = 0xFF00  # of data, as in htslib; even incompressible data then fits a block
LEVEL = 1
RAW_DEFLATE = -15
HEADER = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0"
FRAME_BYTES = len(HEADER) + 2 + 8
END_OF_FILE = HEADER + b"\x1b\0\x03\0" + bytes(8)


def compress(data: memoryview) -> bytes:
    parts = []
    for start in range(0, len(data), BLOCK_BYTES):
        block = data[start : start + BLOCK_BYTES]
        deflated = isal_zlib.compress(block, LEVEL, RAW_DEFLATE)
        size = struct.pack("<H", len(deflated) + FRAME_BYTES - 1)
        parts += [HEADER, size, deflated, struct.pack("<II", isal_zlib.crc32(block), len(block))]
    return b"".join(parts)
