"""Compressing CRAM's blocks and framing them, on the host."""

import struct
import zlib
from collections.abc import Container

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from kernelkit.devices.cpu import Cpu
from mapper.formats.cram.integers import itf8
from mapper.formats.cram.rans import rans_blocks
from mapper.formats.gzip.bgzf import AS_GZIP

RAW, GZIP, RANS = 0, 1, 4  # methods
FILE_HEADER, COMPRESSION_HEADER, SLICE_HEADER, EXTERNAL, CORE = 0, 1, 2, 4, 5  # what a block holds
GZIP_LEVEL = 4  # of zlib; with ISA-L's faster deflate, real names take a quarter more room

Data = bytes | memoryview


def with_crc(*parts: Data) -> bytes:
    data = b"".join(parts)
    return data + struct.pack("<I", isal_zlib.crc32(data))


def framed(method: int, kind: int, content_id: int, stored: Data, size: int) -> bytes:
    return with_crc(bytes([method, kind]), itf8(content_id, len(stored), size), stored)


def raw_block(kind: int, data: bytes) -> bytes:
    return framed(RAW, kind, 0, data, len(data))


def deflated(data: Data) -> tuple[int, Data]:
    """Return the method and the bytes: gzip's, or the data itself if that is no larger."""
    packed = zlib.compress(data, GZIP_LEVEL, AS_GZIP)
    return (GZIP, packed) if len(packed) < len(data) else (RAW, data)


def content_id(block: int) -> int:
    return block + 1


def external_blocks(
    host: Cpu, data: NDArray[np.uint8], bounds: NDArray[np.int64], texts: Container[int]
) -> bytes:
    """Return a slice's blocks, each by its best method. Only the `texts` are likely to gain from gzip."""
    plain = [
        data.data[start:stop] for start, stop in zip(bounds[:-1].tolist(), bounds[1:].tolist(), strict=True)
    ]
    rivals = [deflated(own) if block in texts and own else (RAW, own) for block, own in enumerate(plain)]
    codes = rans_blocks(host, data, bounds, [len(stored) for _, stored in rivals])
    chosen = [(RANS, code) if code else rival for code, rival in zip(codes, rivals, strict=True)]
    return b"".join(
        framed(method, EXTERNAL, content_id(block), stored, len(plain[block]))
        for block, (method, stored) in enumerate(chosen)
    )
