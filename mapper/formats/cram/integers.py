"""CRAM's integers. The ones that lead the first byte say how many bytes follow."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from kernelkit.language import inline


@inline
def ltf8_code(value: int) -> tuple[int, int]:
    """Return the big-endian bytes of a number from 0 to 2^49, and how many they are."""
    size = 1
    while value >> 7 * size:
        size += 1
    return (0xFF00 >> size - 1 & 0xFF) << 8 * (size - 1) | value, size


@inline
def itf8_code(value: int) -> tuple[int, int]:
    """Do the same for any 32-bit number. A fifth byte has only the lowest four bits."""
    value &= 0xFFFFFFFF
    return (0xF << 36 | value >> 4 << 8 | value & 0xF, 5) if value >> 28 else ltf8_code(value)


def ltf8(value: int) -> bytes:
    return int.to_bytes(*ltf8_code(value))


def itf8(*values: int) -> bytes:
    return b"".join([int.to_bytes(*itf8_code(value)) for value in values])


def itf8_sizes(values: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return the bytes that each of the numbers takes. None may be negative."""
    return 1 + np.searchsorted(1 << np.arange(7, 32, 7), values, "right")


def itf8_array(values: Collection[int]) -> bytes:
    return itf8(len(values), *values)


def sized(data: bytes) -> bytes:
    return itf8(len(data)) + data
