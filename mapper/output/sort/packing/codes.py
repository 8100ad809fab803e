"""The codes that a packed record consists of: numbers and text, as bits that start at the lowest.

A number has an exponential Golomb code. With order k, the numbers below 2^k take k + 1 bits, and each further
doubling takes two more.
"""

from typing import NamedTuple

from kernelkit.language import (
    Array,
    Record,
    bit_length,
    inline,
    load_word,
    trailing_zeros,
    u8,
    unsigned_shift,
)
from mapper.formats.gzip.deflate.bits import Bits, BitSink, put_bits
from mapper.formats.varints import folded, unfolded

WIDE_NUMBER, WIDE_BITS = 1 << 24, 40  # a difference that reaches the first follows it in so many bits
TEXT_ORDER = 3
COMMON_LETTERS = b"0123456789:ACGT"  # in names and MD; each takes a nibble
ESCAPE = len(COMMON_LETTERS)  # the nibble before any other byte
LATER_LETTERS = int.from_bytes(COMMON_LETTERS[11:], "little")
ZERO, LETTER_A, LETTER_C, LETTER_G, LETTER_T = b"0ACGT"


class Packer(NamedTuple):
    """A record is put twice: to count its bits, and then to write them."""

    sink: BitSink
    writing: bool


class BitSource(Record):
    """A place in packed bits. Eight bytes must follow the last."""

    data: Array[u8]
    at: int


@inline
def put_field(packer: Packer, value: int, size: int) -> None:
    if packer.writing:
        put_bits(packer.sink, Bits(value, size))
    else:
        packer.sink.at += size


@inline
def next_bits(source: BitSource) -> int:
    """Return at least the next 57 bits."""
    return unsigned_shift(load_word(source.data, source.at >> 3), source.at & 7)


@inline
def take_field(source: BitSource, size: int) -> int:
    value = next_bits(source) & (1 << size) - 1
    source.at += size
    return value


@inline
def put_number(packer: Packer, value: int, order: int) -> None:
    """Write a number from 0 up, whose code has at most 57 bits."""
    value += 1 << order
    width = bit_length(value) - 1
    put_field(packer, (value << 1 & (2 << width) - 1 | 1) << width - order, 2 * width - order + 1)


@inline
def take_number(source: BitSource, order: int) -> int:
    bits = next_bits(source)
    zeros = trailing_zeros(bits)
    width = zeros + order
    source.at += zeros + 1 + width
    return (bits >> zeros + 1 & (1 << width) - 1) + (1 << width) - (1 << order)


@inline
def put_difference(packer: Packer, value: int, order: int) -> None:
    """Write the difference of any two 32-bit numbers."""
    put_number(packer, min(folded(value), WIDE_NUMBER), order)
    if folded(value) >= WIDE_NUMBER:
        put_field(packer, folded(value), WIDE_BITS)


@inline
def take_difference(source: BitSource, order: int) -> int:
    value = take_number(source, order)
    return unfolded(take_field(source, WIDE_BITS) if value == WIDE_NUMBER else value)


@inline
def nibble_of(byte: int) -> int:
    if 0 <= byte - ZERO <= 10:
        return byte - ZERO
    return (
        ESCAPE - 4 * (byte == LETTER_A) - 3 * (byte == LETTER_C) - 2 * (byte == LETTER_G) - (byte == LETTER_T)
    )


@inline
def put_text(packer: Packer, text: Array[u8], size: int, model: Array[u8], model_size: int) -> None:
    """Write how much the text has in common with the model's start, and then its rest as nibbles or bytes."""
    common = escapes = 0
    while common < min(size, model_size) and text[common] == model[common]:
        common += 1
    for at in range(common, size):
        escapes += nibble_of(text[at]) == ESCAPE
    as_nibbles = 2 * escapes <= size - common
    put_number(packer, common, TEXT_ORDER)
    put_number(packer, 2 * (size - common) + as_nibbles, TEXT_ORDER + 1)
    if not packer.writing:
        packer.sink.at += 4 * (size - common) + 8 * escapes if as_nibbles else 8 * (size - common)
        return
    for at in range(common, size):
        nibble = nibble_of(text[at])
        code, bits = (nibble | text[at] << 4, 12) if nibble == ESCAPE else (nibble, 4)
        put_field(packer, code if as_nibbles else text[at], bits if as_nibbles else 8)


@inline
def text_size(source: BitSource) -> int:
    """Return the size of the text that comes next, and stay before it."""
    at, size = source.at, take_number(source, TEXT_ORDER)
    size += take_number(source, TEXT_ORDER + 1) >> 1
    source.at = at
    return size


@inline
def unpack_text(source: BitSource, sink: BitSink, model: Array[u8]) -> None:
    for at in range(take_number(source, TEXT_ORDER)):
        put_bits(sink, Bits(model[at], 8))
    rest = take_number(source, TEXT_ORDER + 1)
    for _ in range(rest >> 1):
        nibble = take_field(source, 4) if rest & 1 else ESCAPE
        byte = ZERO + nibble if nibble <= 10 else LATER_LETTERS >> 8 * (nibble - 11) & 0xFF
        put_bits(sink, Bits(take_field(source, 8) if nibble == ESCAPE else byte, 8))
