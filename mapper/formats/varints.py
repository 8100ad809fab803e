"""Integers in as few bytes as they need. Each has seven bits, lowest first, and a top bit if more follow."""

from kernelkit.language import Array, inline, u8
from mapper.formats.sam.sink import Sink, put

LONGEST_VARINT = 9  # bytes


@inline
def folded(value: int) -> int:
    """Return 0, -1, 1, -2 and so on as 0, 1, 2, 3, so that small differences stay small."""
    return value << 1 ^ value >> 63


@inline
def unfolded(value: int) -> int:
    return value >> 1 ^ -(value & 1)


@inline
def put_varint(sink: Sink, value: int) -> None:
    """Write a number that is not negative."""
    while value >> 7:
        put(sink, value | 0x80)
        value >>= 7
    put(sink, value)


@inline
def varint_at(data: Array[u8], at: int) -> tuple[int, int]:
    """Return the number at an offset, and the offset after it."""
    value = shift = 0
    while data[at] & 0x80:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1
