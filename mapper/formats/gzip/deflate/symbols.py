"""DEFLATE's three alphabets, the symbols of literals and matches, and how often each block has each."""

from typing import NamedTuple

from kernelkit.devices.device import Device
from kernelkit.language import Array, Scratch, atomic_add, bit_length, i32, inline, kernel
from mapper.formats.gzip.deflate.matches import DISTANCES, LENGTHS, Tokens, token_place
from mapper.formats.gzip.deflate.text import SEGMENTS_PER_BLOCK

# A block's three alphabets are numbered as one: literals and lengths, then distances, then code lengths.
END_OF_BLOCK, FIRST_LENGTH, FIRST_DISTANCE, FIRST_CODE_LENGTH, SYMBOLS = 256, 257, 286, 316, 335
LEAST_LENGTH = 3
LENGTH_PRECISION, DISTANCE_PRECISION = 2, 1  # a symbol tells this many bits below a number's highest
TALLIES_PER_BLOCK = 16  # each is counted on chip, and then added to the block's counts
TALLY_BITS = 16  # two counts share a row
TALLY_ROWS = FIRST_CODE_LENGTH // 2


class Number(NamedTuple):
    """A token, as a symbol and its extra bits (RFC 1951, section 3.2.5)."""

    symbol: int
    extra: int
    extra_bits: int


@inline
def number_of(token: int) -> Number:
    is_distance = token >= DISTANCES
    value = token - (DISTANCES if is_distance else LENGTHS + LEAST_LENGTH)
    precision, first = (
        (DISTANCE_PRECISION, FIRST_DISTANCE) if is_distance else (LENGTH_PRECISION, FIRST_LENGTH)
    )
    extra_bits = 0 if token < LENGTHS else max(bit_length(value) - precision - 1, 0)
    symbol = token if token < LENGTHS else first + (extra_bits << precision) + (value >> extra_bits)
    return Number(symbol, value & (1 << extra_bits) - 1, extra_bits)


@inline
def tally_symbol(tally: Scratch, symbol: int) -> None:
    tally[symbol >> 1, 0] += 1 << TALLY_BITS * (symbol & 1)


@kernel
def tally_symbols(item: int, tokens: Tokens, tally: Scratch, counts: Array[i32]) -> None:
    """Count the symbols of some of a block's segments, and add them to the block's counts."""
    block, part = item // TALLIES_PER_BLOCK, item % TALLIES_PER_BLOCK
    counts = counts + block * SYMBOLS
    for row in range(TALLY_ROWS):
        tally[row, 0] = 0
    if not part:
        tally_symbol(tally, END_OF_BLOCK)
    for segment in range(
        block * SEGMENTS_PER_BLOCK + part, (block + 1) * SEGMENTS_PER_BLOCK, TALLIES_PER_BLOCK
    ):
        for number in range(tokens.counts[segment]):
            tally_symbol(tally, number_of(tokens.items[token_place(segment, number)]).symbol)
    for symbol in range(FIRST_CODE_LENGTH):
        count = tally[symbol >> 1, 0] >> TALLY_BITS * (symbol & 1) & (1 << TALLY_BITS) - 1
        if count:
            atomic_add(counts, symbol, count)


def count_symbols(device: Device, tokens: Tokens) -> Array[i32]:
    """Return SYMBOLS counts for each block. Those of the code length alphabet are still 0."""
    blocks = len(tokens.counts) // SEGMENTS_PER_BLOCK
    counts, tally = device.zeros(i32, blocks * SYMBOLS), Scratch(TALLY_ROWS, on_chip=True)
    device.launch(tally_symbols, blocks * TALLIES_PER_BLOCK, tokens, tally, counts)
    return counts
