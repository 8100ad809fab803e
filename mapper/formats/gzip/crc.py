"""CRC-32 in kernels: of a short text, and of two texts end to end from the checksums of both.

A checksum is a polynomial over GF(2), with the constant term in its highest bit. Appending a byte to a text
multiplies its checksum by x to the 8.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from kernelkit.language import WORD_BYTES, Array, function, inline, load_word, u8, u32

POLYNOMIAL, ONE, ALL_SET = 0xEDB88320, 1 << 31, (1 << 32) - 1
BYTE_VALUES = 256
POWERS = WORD_BYTES * BYTE_VALUES  # where they start in the tables


@inline
def times_x(value: int) -> int:
    return value >> 1 ^ POLYNOMIAL * (value & 1)


@cache
def checksum_tables(longest: int) -> NDArray[np.uint32]:
    """Return the tables for `checksum_of`, and for `extended` by texts of up to `longest` bytes.

    They hold what each byte adds from 1 to 8 bytes before the end, and then x to the 0, 8, 16 and so on.
    """
    tables = list(range(BYTE_VALUES))
    for _ in range(8):
        tables = [times_x(value) for value in tables]
    for at in range(POWERS - BYTE_VALUES):
        tables.append(tables[at] >> 8 ^ tables[tables[at] & 0xFF])
    tables.append(ONE)
    for _ in range(longest):
        tables.append(tables[-1] >> 8 ^ tables[tables[-1] & 0xFF])
    return np.array(tables, np.uint32)


@inline
def checksum_of(tables: Array[u32], data: Array[u8], at: int, end: int) -> int:
    """Return the CRC-32 of data[at:end], taking eight bytes a step."""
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
def multiply(one: int, other: int) -> int:
    """Return the product of two polynomials, modulo that of CRC-32."""
    product = 0
    for bit in range(31, -1, -1):
        product ^= one * (other >> bit & 1)
        one = times_x(one)
    return product


@inline
def extended(tables: Array[u32], checksum: int, next_checksum: int, next_size: int) -> int:
    """Return the checksum of two texts end to end, where the tables cover the size of the second."""
    return multiply(checksum, tables[POWERS + next_size]) ^ next_checksum


@function
def joined_checksum(checksum: int, next_checksum: int, next_size: int) -> int:
    """Return the checksum of two texts of any size end to end, by repeated squaring."""
    power = ONE >> 8
    while next_size:
        if next_size & 1:
            checksum = multiply(checksum, power)
        power, next_size = multiply(power, power), next_size >> 1
    return checksum ^ next_checksum
