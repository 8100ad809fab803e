"""CRC-32, of segments on their own and then of their block.

A checksum is a polynomial over GF(2), with the constant term in its highest bit.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from kernelkit.language import Array, inline, load_word, u8, u32
from mapper.formats.gzip.deflate.text import SEGMENT_BYTES, WORD_BYTES

POLYNOMIAL, ONE, ALL_SET = 0xEDB88320, 1 << 31, (1 << 32) - 1
BYTE_VALUES = 256
POWERS = WORD_BYTES * BYTE_VALUES  # where they start in the tables


@inline
def times_x(value: int) -> int:
    return value >> 1 ^ POLYNOMIAL * (value & 1)


@cache
def checksum_tables() -> NDArray[np.uint32]:
    """What each byte adds from 1 to 8 bytes before an end; then x to the power of 0, 8, 16 and so on."""
    tables = list(range(BYTE_VALUES))
    for _ in range(8):
        tables = [times_x(value) for value in tables]
    for at in range(POWERS - BYTE_VALUES):
        tables.append(tables[at] >> 8 ^ tables[tables[at] & 0xFF])
    tables.append(ONE)
    for _ in range(SEGMENT_BYTES):
        tables.append(tables[-1] >> 8 ^ tables[tables[-1] & 0xFF])
    return np.array(tables, np.uint32)


@inline
def checksum_of(tables: Array[u32], data: Array[u8], at: int, end: int) -> int:
    checksum = ALL_SET
    while at + WORD_BYTES <= end:
        word, checksum = load_word(data, at) ^ checksum, 0
        for place in range(WORD_BYTES):
            checksum ^= tables[(WORD_BYTES - 1 - place) * BYTE_VALUES + (word >> 8 * place & 0xFF)]
        at += WORD_BYTES
    for rest in range(at, end):
        checksum = checksum >> 8 ^ tables[(checksum ^ data[rest]) & 0xFF]
    return checksum ^ ALL_SET


@inline
def extended(tables: Array[u32], checksum: int, next_checksum: int, next_size: int) -> int:
    """The checksum of some bytes and the segment after them, from the checksums of both."""
    power = tables[POWERS + next_size]
    for bit in range(31, -1, -1):
        next_checksum ^= checksum * (power >> bit & 1)
        checksum = times_x(checksum)
    return next_checksum
