"""Which of two suffixes comes first, in a bounded number of steps however long a repeat they lie in.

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
    words: Array[i64]  # the first base in the high bits; A past the end
    length: int
    depth: int
    ranks: Array[u32]  # of the cover's suffixes


class Suffix(Record):
    """`key` is its first bases. `tail` is a few more, its position inverted, and the base before it."""

    key: i64
    tail: i64


@inline
def bases_from(words: Array[i64], position: int) -> int:
    word, bits = position >> 5, 2 * (position & 31)
    return words[word] << bits | unsigned_shift(unsigned_shift(words[word + 1], 1), 63 - bits)


@inline
def base_before(text: SuffixText, position: int) -> int:
    return unsigned_shift(bases_from(text.words, max(position - 1, 0)), 62)


@inline
def tail_for(position: int) -> int:
    return (NUMBER_MASK - position) << 2


@inline
def start_of(tail: int) -> int:
    return NUMBER_MASK - (tail >> 2 & NUMBER_MASK)


@inline
def set_suffix(suffix: Suffix, text: SuffixText, position: int) -> None:
    further = unsigned_shift(bases_from(text.words, position + WORD_BASES), 64 - 2 * TAIL_BASES)
    suffix.key = bases_from(text.words, position) ^ SIGN_BIT
    suffix.tail = further << TAIL_SHIFT | tail_for(position) | base_before(text, position)


@inline
def cover_number(position: int) -> int:
    offset = position & (PERIOD - 1)
    return position // PERIOD * COVER_SIZE + (offset if offset < ROOT else ROOT - 1 + offset // ROOT)


@inline
def steps_to_cover(position: int, other: int) -> int:
    """So many that the first lands below ROOT and the other on a multiple of it."""
    return (((position - other) & (ROOT - 1)) - position) & (PERIOD - 1)


@function
def compare_beyond_keys(text: SuffixText, one: int, other: int) -> int:
    """Negative if the first suffix comes first, and 0 if they are equal to the text's depth."""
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
    if key != other.key:
        return -1 if key < other.key else 1
    if (tail ^ other.tail) >> TAIL_SHIFT:
        return tail - other.tail
    if text.depth == BY_KEY or tail == other.tail:
        return 0
    return compare_beyond_keys(text, start_of(tail), start_of(other.tail))


@inline
def comes_first(text: SuffixText, key: int, tail: int, other: Suffix) -> bool:
    """Suffixes that compare equal go by position, so that no two tie."""
    return (compare(text, key, tail, other) or tail - other.tail) < 0
