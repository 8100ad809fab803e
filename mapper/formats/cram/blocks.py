"""CRAM's blocks, and the framing of those that the host writes."""

import struct

from isal import isal_zlib

from mapper.formats.cram.integers import itf8

RAW, GZIP, RANS = 0, 1, 4  # methods
FILE_HEADER, COMPRESSION_HEADER, SLICE_HEADER, EXTERNAL, CORE = 0, 1, 2, 4, 5  # what a block holds

Data = bytes | memoryview


def with_crc(*parts: Data) -> bytes:
    data = b"".join(parts)
    return data + struct.pack("<I", isal_zlib.crc32(data))


def framed(method: int, kind: int, content_id: int, stored: Data, size: int) -> bytes:
    return with_crc(bytes([method, kind]), itf8(content_id, len(stored), size), stored)


def raw_block(kind: int, data: bytes) -> bytes:
    return framed(RAW, kind, 0, data, len(data))


def content_id(block: int) -> int:
    return block + 1
