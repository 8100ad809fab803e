"""From a FASTA file's sequence lines to base codes, with ambiguous bases filled in as BWA fills them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from index.files import FILLING_SEED
from kernelkit.language import (
    Array,
    Record,
    host_kernel,
    i64,
    inline,
    load_word,
    store_word,
    trailing_zeros,
    u8,
)

WORD_LETTERS = 8  # both buffers need so many bytes to spare
EACH_BYTE = 0x0101010101010101
TAB, NEWLINE, RETURN, SPACE, POINT, STAR, DASH, LOWER_A, LOWER_C, LOWER_G, LOWER_T, LOWER_Z = (
    b"\t\n\r .*-acgtz"
)
LOWER_CASE = 0x20
# POSIX lrand48 steps x to x * MULTIPLIER + INCREMENT and yields x >> 17. Two bits of that make a base,
# so only the low 19 bits of x matter, and the filling repeats after 2**19 bases.
MULTIPLIER, INCREMENT, SEED_SUFFIX = 0x5DEECE66D, 0xB, 0x330E
FILLING_PERIOD = 1 << 19
FIRST_STATE = (FILLING_SEED << 16 | SEED_SUFFIX) % FILLING_PERIOD
GATHER_BASES = np.uint32(0x40100401)  # a product with it has a word's four codes in its top byte


class Cursor(Record):
    at: i64  # in the text
    line: i64
    codes: i64  # how many are in the buffer
    runs: i64
    random_state: i64


class Run(Record):
    """Codes that stand in for one ambiguous letter."""

    start: i64
    length: i64
    letter: i64


class Buffers(NamedTuple):
    cursor: Array[Cursor]
    codes: Array[u8]
    runs: Array[Run]


@inline
def plain_bases(word: int) -> tuple[int, int]:
    """The codes of eight letters, and how many of the first are A, C, G or T in either case."""
    codes = (word >> 1 ^ word >> 2) & 3 * EACH_BYTE
    low, high = codes & EACH_BYTE, codes >> 1 & EACH_BYTE
    letters = LOWER_A * EACH_BYTE + low * (LOWER_C - LOWER_A) + high * (LOWER_G - LOWER_A)
    letters += (low & high) * (LOWER_T - LOWER_G - LOWER_C + LOWER_A)
    return codes, trailing_zeros((word | LOWER_CASE * EACH_BYTE) ^ letters) >> 3


@inline
def fill_in(buffers: Buffers, place: int, letter: int) -> None:
    """A run ends wherever its letter changes, even in case."""
    cursor = buffers.cursor[0]
    cursor.random_state = (cursor.random_state * MULTIPLIER + INCREMENT) & (FILLING_PERIOD - 1)
    buffers.codes[place] = cursor.random_state >> 17
    run = buffers.runs[max(cursor.runs - 1, 0)]
    if not cursor.runs or run.letter != letter or run.start + run.length != place:
        run = buffers.runs[cursor.runs]
        run.start, run.length, run.letter = place, 0, letter
        cursor.runs += 1
    run.length += 1


@host_kernel
def encode_letters(_item: int, text: Array[u8], buffers: Buffers) -> None:
    """Stops at the first character that is neither a base nor blank; the text ends in zeros."""
    cursor = buffers.cursor[0]
    at, filled = cursor.at, cursor.codes
    while True:
        codes, count = plain_bases(load_word(text, at))
        store_word(buffers.codes, filled, codes)
        if count == WORD_LETTERS:
            at, filled = at + WORD_LETTERS, filled + WORD_LETTERS
            continue
        at, filled = at + count, filled + count
        letter = text[at]
        if letter == SPACE or TAB <= letter <= RETURN:
            cursor.line += letter == NEWLINE
        elif LOWER_A <= letter | LOWER_CASE <= LOWER_Z or letter in (POINT, STAR, DASH):
            fill_in(buffers, filled, letter)
            filled += 1
        else:
            break
        at += 1
    cursor.at, cursor.codes = at, filled


def pack(codes: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Four bases a byte, the first in the high bits."""
    words = np.pad(codes, (0, -len(codes) % 4)).view("<u4")
    return np.array(words * GATHER_BASES >> 24, np.uint8)


def unpack(packed: NDArray[np.uint8], length: int) -> NDArray[np.uint8]:
    each_byte = np.arange(256, dtype=np.uint8)[:, None] >> np.array([6, 4, 2, 0], np.uint8) & 3
    return np.asarray(each_byte.view(np.uint32)[packed].view(np.uint8).reshape(-1)[:length])
