"""Compares two suffixes in a bounded number of steps, however long a repeat they lie in.

The positions whose remainder by PERIOD is below ROOT, or a multiple of it, form a difference cover: any two
positions reach it together within PERIOD bases. Once its suffixes are ranked, no comparison reads further.
"""

from typing import NamedTuple

from index.fm import NUMBER_BITS, NUMBER_MASK
from kernelkit.language import Array, Record, function, i64, inline, u32, unsigned_shift

WORD_BASES, TAIL_BASES = 32, 9
ROOT = 64
PERIOD, COVER_SIZE = ROOT * ROOT, 2 * ROOT - 1
SIGN_BIT = -(1 << 63)  # flipping it makes a signed comparison order words as unsigned
TAIL_SHIFT = NUMBER_BITS + 2
BY_KEY, BY_PERIOD, IN_FULL = range(3)  # how far a comparison goes


class SuffixText(NamedTuple):
    """The text whose suffixes are sorted, and how deeply they are compared."""

    words: Array[i64]  # the first base in the high bits; A past the end
    length: int
    depth: int
    ranks: Array[u32]  # of the cover's suffixes


class Suffix(Record):
    """A suffix with its first bases, which decide most comparisons without a look at the text.

    key:  the first 32 bases, with the sign bit flipped
    tail: 9 more bases | the position, inverted (42 bits) | the base before the suffix
    """

    key: i64
    tail: i64


@inline
def bases_from(words: Array[i64], position: int) -> int:
    """Return the 32 bases from a position on, the first in the high bits."""
    word, bits = position >> 5, 2 * (position & 31)
    return words[word] << bits | unsigned_shift(unsigned_shift(words[word + 1], 1), 63 - bits)


@inline
def base_before(text: SuffixText, position: int) -> int:
    return unsigned_shift(bases_from(text.words, max(position - 1, 0)), 62)


@inline
def tail_for(position: int) -> int:
    """Return a tail that holds only the position."""
    return (NUMBER_MASK - position) << 2


@inline
def start_of(tail: int) -> int:
    """Return the position that a tail holds."""
    return NUMBER_MASK - (tail >> 2 & NUMBER_MASK)


@inline
def set_suffix(suffix: Suffix, text: SuffixText, position: int) -> None:
    further = unsigned_shift(bases_from(text.words, position + WORD_BASES), 64 - 2 * TAIL_BASES)
    suffix.key = bases_from(text.words, position) ^ SIGN_BIT
    suffix.tail = further << TAIL_SHIFT | tail_for(position) | base_before(text, position)


@inline
def cover_number(position: int) -> int:
    """Return the number of a position of the cover, which indexes `ranks`."""
    offset = position & (PERIOD - 1)
    return position // PERIOD * COVER_SIZE + (offset if offset < ROOT else ROOT - 1 + offset // ROOT)


@inline
def steps_to_cover(position: int, other: int) -> int:
    """Return how many steps take `position` to a remainder below ROOT, and `other` to a multiple of ROOT."""
    return (((position - other) & (ROOT - 1)) - position) & (PERIOD - 1)


@function
def compare_beyond_keys(text: SuffixText, one: int, other: int) -> int:
    """Compare the suffixes at two positions, whose keys are equal, in the manner of `compare`."""
    if text.depth == BY_PERIOD:
        steps = PERIOD
    elif (one - other) & (ROOT - 1):
        steps = min(steps_to_cover(one, other), steps_to_cover(other, one))
    else:  # as within a run of N, whose filling has a period of 2**19
        steps = -one & (ROOT - 1)
    remaining = text.length - max(one, other)
    for offset in range(WORD_BASES, min(steps, remaining), WORD_BASES):
        bases, other_bases = bases_from(text.words, one + offset), bases_from(text.words, other + offset)
        if bases != other_bases:
            return -1 if bases ^ SIGN_BIT < other_bases ^ SIGN_BIT else 1
    if remaining <= steps:
        return other - one
    if text.depth == BY_PERIOD:
        return 0
    return text.ranks[cover_number(one + steps)] - text.ranks[cover_number(other + steps)]


@inline
def compare(text: SuffixText, key: int, tail: int, other: Suffix) -> int:
    """Return a negative number if the suffix with this key and tail comes before `other`.

    Return 0 if they are equal to the text's depth, and otherwise a positive number.
    """
    if key != other.key:
        return -1 if key < other.key else 1
    if (tail ^ other.tail) >> TAIL_SHIFT:
        return tail - other.tail
    if text.depth == BY_KEY or tail == other.tail:
        return 0
    return compare_beyond_keys(text, start_of(tail), start_of(other.tail))


@inline
def comes_first(text: SuffixText, key: int, tail: int, other: Suffix) -> bool:
    """Return whether the suffix comes before `other`. Equal ones go by position, so that no two tie."""
    return (compare(text, key, tail, other) or tail - other.tail) < 0
