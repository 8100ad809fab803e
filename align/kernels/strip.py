"""A strip of a matrix's columns, which lives in registers, and how its lanes hold letters and scores.

A query ends where its last strip does. The columns before its first letter repeat the matrix's left border.
"""

from typing import NamedTuple

from align.kernels.rules import QUERY_HEAD, TARGET_HEAD, Rules, top_border
from align.kernels.sequence import PLAIN, Sequence, letter
from kernelkit.language import (
    EACH_BYTE,
    TINY,
    WORD_BYTES,
    Array,
    Lanes,
    byte_swap,
    i32,
    i64,
    inline,
    lane_bits,
    load_word,
    splat,
    stack,
    where,
)

WIDEST = 32  # columns of a strip
HEADROOM = 2  # bits of a lane that no score reaches
FILLER, NOTHING = -1, -2  # in place of a letter: one that scores 0, and one that nothing can be aligned to
BY_BITS, GENERAL, BY_LOOKUP, BY_PROFILE = range(4)  # the methods of `align.kernels.gains`


class Strip(NamedTuple):
    """Adjacent columns of a matrix, with their H and E in the current row.

    The first three must be constants, so that the compiler keeps only the code that they ask for.
    """

    width: int
    method: int
    is_local: bool  # whether this code serves only local scores with no band, which stop at 0 for free
    radix: int  # the width if `align.kernels.peaks` uses keys, and otherwise 0
    codes: Array[Lanes]
    misses: Array[Lanes]  # a column's score against an unlike base; with a table, what is added to that
    blocks: Array[i64]  # where each lane's block of a profile starts
    gains: Array[Lanes]  # the substitution scores of the current row, unless they come BY_BITS
    h: Array[Lanes]
    e: Array[Lanes]


def score_limit(bits: int, width: int, is_local: bool) -> int:
    """Return the bound that every score and penalty must stay below, whatever its sign, in such lanes.

    Local scores leave room for the keys of a strip of this width. Give a width of 1 if no keys are used.
    """
    return 1 << bits - HEADROOM - (width.bit_length() - 1 if is_local else 1)


@inline
def lowest() -> int:
    """Return the score that stands for minus infinity."""
    return -1 << lane_bits() - HEADROOM


@inline
def zero() -> int:
    """Return how a lane holds the score 0.

    TINY lanes hold only local scores, and count from their least value, where sums saturate.
    """
    return -1 << TINY - 1 if lane_bits() == TINY else 0


@inline
def fetch_letters(
    letters: Array[Lanes], count: int, lane: int, sequence: Sequence, first: int, blank: int
) -> None:
    """Put `count` letters from `first` on into one lane, with `blank` outside the sequence.

    Plain letters are all loaded before any is used, so that a GPU waits for them only once.
    """
    low, high = min(max(-first, 0), count), min(max(sequence.length - first, 0), count)
    inside, found = (1 << high) - (1 << low) if sequence.coding == PLAIN else 0, stack(i32, WIDEST)
    plain = Sequence(sequence.data, sequence.start, sequence.step, sequence.length, PLAIN)
    for at in range(count):
        found[at] = letter(plain, first + at) if inside >> at & 1 else blank
    for at in range(count):
        letters[at, lane] = found[at]
    for at in range(low, low if sequence.coding == PLAIN else high):
        letters[at, lane] = letter(sequence, first + at)


@inline
def bytes_below(count: int) -> int:
    """Return a mask of a word's lowest bytes. The count may lie outside the word."""
    return -1 if count >= WORD_BYTES else (1 << 8 * max(count, 0)) - 1


@inline
def fetch_words(
    letters: Array[Lanes], count: int, lane: int, sequence: Sequence, first: int, blank: int
) -> None:
    """Do as `fetch_letters` does, a word at a time.

    The letters must be PLAIN, with a spare word on each side.
    """
    for done in range(0, count, WORD_BYTES):
        offset = min(max(first + done, 1 - WORD_BYTES), sequence.length)
        word = load_word(
            sequence.data, sequence.start + (offset if sequence.step > 0 else 1 - WORD_BYTES - offset)
        )
        inside = bytes_below(sequence.length - first - done) & ~bytes_below(-first - done)
        blanks = ~((~blank & 0xFF) * EACH_BYTE)
        word = (word if sequence.step > 0 else byte_swap(word)) & inside | blanks & ~inside
        for at in range(WORD_BYTES):
            letters[done + at, lane] = ((word >> 8 * at & 0xFF) ^ 0x80) - 0x80


@inline
def letter_before(rules: Rules) -> int:
    """Return the letter that fills the columns before the query."""
    return FILLER if rules.free & TARGET_HEAD else NOTHING


@inline
def gap_before(rules: Rules, column: int) -> int:
    """Return the `gap` that `lay_top_border` takes for the strip after this column."""
    return top_border(rules, column) if column > 0 else -rules.scoring.insertion_open


@inline
def lay_top_border(strip: Strip, rules: Rules, letters: Array[Lanes], gap: Lanes) -> None:
    """Give the columns, which have these letters, the top border as their scores."""
    for at in range(strip.width):
        is_blank = letters[at] < 0
        gap = where(is_blank, -rules.scoring.insertion_open, gap + -rules.scoring.insertion_extend)
        strip.h[at] = strip.e[at] = splat(zero()) if rules.free & QUERY_HEAD else where(is_blank, 0, gap)
