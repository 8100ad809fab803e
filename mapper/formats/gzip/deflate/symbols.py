"""DEFLATE's three alphabets, the symbols of literals and matches, and how often each block has each."""

from typing import NamedTuple

from kernelkit.devices.device import Device
from kernelkit.language import Array, Scratch, atomic_add, bit_length, i32, inline, kernel
from mapper.formats.gzip.bgzf import BLOCK_BYTES
from mapper.formats.gzip.deflate.matches import BackReference, match_at
from mapper.formats.gzip.deflate.text import SEGMENT_BYTES, DeflateInput, bounds, pieces

# A block's three alphabets are numbered as one: literals and lengths, then distances, then code lengths.
END_OF_BLOCK, FIRST_LENGTH, FIRST_DISTANCE, FIRST_CODE_LENGTH, SYMBOLS = 256, 257, 286, 316, 335
LEAST_LENGTH, LEAST_DISTANCE = 3, 1
LENGTH_PRECISION, DISTANCE_PRECISION = 2, 1  # a symbol tells this many bits below a number's highest
TALLY_BYTES = 4 * SEGMENT_BYTES  # a thread counts these on chip before it adds to the block's counts
TALLY_BITS = 16  # two counts share a row
TALLY_ROWS = FIRST_CODE_LENGTH // 2


class Number(NamedTuple):
    """A length or a distance, as a symbol and its extra bits (RFC 1951, section 3.2.5)."""

    symbol: int
    extra: int
    extra_bits: int


@inline
def number_of(value: int, precision: int, first_symbol: int) -> Number:
    extra_bits = max(bit_length(value) - precision - 1, 0)
    symbol = first_symbol + (extra_bits << precision) + (value >> extra_bits)
    return Number(symbol, value & (1 << extra_bits) - 1, extra_bits)


@inline
def numbers_of(match: BackReference) -> tuple[Number, Number]:
    """Return a match's length and its distance, as they are coded."""
    length = number_of(match.length - LEAST_LENGTH, LENGTH_PRECISION, FIRST_LENGTH)
    return length, number_of(match.distance - LEAST_DISTANCE, DISTANCE_PRECISION, FIRST_DISTANCE)


@inline
def tally_symbol(tally: Scratch, symbol: int) -> None:
    tally[symbol >> 1, 0] += 1 << TALLY_BITS * (symbol & 1)


@kernel
def tally_symbols(
    part: int, text: DeflateInput, cells: Array[i32], tally: Scratch, counts: Array[i32]
) -> None:
    """Count the symbols of TALLY_BYTES of text, and add them to their block's counts."""
    at, end = bounds(text, part, TALLY_BYTES)
    counts = counts + at // BLOCK_BYTES * SYMBOLS
    for row in range(TALLY_ROWS):
        tally[row, 0] = 0
    if at % BLOCK_BYTES == 0:
        tally_symbol(tally, END_OF_BLOCK)
    while at < end:
        match = match_at(cells, at)
        if match.length:
            length, distance = numbers_of(match)
            tally_symbol(tally, length.symbol)
            tally_symbol(tally, distance.symbol)
            at += match.length
        else:
            tally_symbol(tally, text.data[at])
            at += 1
    for symbol in range(FIRST_CODE_LENGTH):
        count = tally[symbol >> 1, 0] >> TALLY_BITS * (symbol & 1) & (1 << TALLY_BITS) - 1
        if count:
            atomic_add(counts, symbol, count)


def count_symbols(device: Device, text: DeflateInput, cells: Array[i32]) -> Array[i32]:
    """Return SYMBOLS counts for each block. Those of the code length alphabet are still 0."""
    counts, tally = device.zeros(i32, pieces(text, BLOCK_BYTES) * SYMBOLS), Scratch(TALLY_ROWS, on_chip=True)
    device.launch(tally_symbols, pieces(text, TALLY_BYTES), text, cells, tally, counts)
    return counts
