"""A strip of a matrix's columns, which lives in registers, and how its lanes hold letters and scores.

A query ends where its last strip does. The columns before its first letter repeat the matrix's left border.
"""

from typing import NamedTuple

from align.kernels.rules import (
    LOCAL,
    QUERY_HEAD,
    TARGET_HEAD,
    Rules,
    table_shift,
    top_border,
)
from align.kernels.sequence import PLAIN, N, Scoring, Sequence, letter
from kernelkit.language import (
    TINY,
    Array,
    Lanes,
    bit_length,
    i32,
    inline,
    lane_bits,
    larger,
    splat,
    stack,
    where,
)

WIDEST = 32  # columns of a strip
HEADROOM = 2  # bits of a lane that no score reaches
FILLER, NOTHING = -1, -2  # in place of a letter: one that scores 0, and one that nothing can be aligned to


class Strip(NamedTuple):
    """Adjacent columns of a matrix, with their H and E in the current row.

    `width` and `general` must be constants, so that the compiler keeps only the code that they ask for.
    """

    width: int
    general: bool  # whether there may be a table or a band
    shift: int  # local scores are shifted, so that a column of the strip fits below them
    codes: Array[Lanes]
    misses: Array[Lanes]  # a column's score against an unlike base; with a table, what is added to that
    gains: Array[Lanes]  # the substitution scores of the current row, if `general`
    h: Array[Lanes]
    e: Array[Lanes]


def score_limit(bits: int, width: int, is_local: bool) -> int:
    """Return the bound that every score and penalty must stay below, whatever its sign, in such lanes."""
    return 1 << bits - HEADROOM - (width.bit_length() - 1 if is_local else 1)


def holds_codes(bits: int, width: int, is_local: bool, scoring: Scoring) -> bool:
    """Return whether such lanes have room for the base codes that score DNA without a table."""
    scale = width if is_local and bits != TINY else 1
    return (scoring.match + scoring.mismatch + 1) * scale <= 1 << first_base_bit(bits)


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
def shift_for(rules: Rules, width: int) -> int:
    """Return how many low bits of a lane are kept for a column of the strip."""
    return bit_length(width - 1) if rules.free == LOCAL and lane_bits() != TINY else 0


@inline
def first_base_bit(bits: int) -> int:
    """Return the lowest of the bits that stand for bases in a code.

    Without a table, a code has a bit for each base, above all scores, and then one for no base if it fits. A
    column's code has its own base's bit and a row's has all the others, so two codes share a high bit exactly
    if their bases differ. Codes are kept inverted: one OR then gives minus the shared bits, less 1.
    """
    return bits - 1 - N - (bits != TINY)


@inline
def all_bases() -> int:
    """Return the bits of all four bases, and the bit for no base."""
    return (1 << lane_bits() - 1) - (1 << first_base_bit(lane_bits()))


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
def letter_before(rules: Rules) -> int:
    """Return the letter that fills the columns before the query."""
    return FILLER if rules.free & TARGET_HEAD else NOTHING


@inline
def gap_before(rules: Rules, column: int) -> int:
    """Return the `gap` that `lay_column` takes for the column after this one."""
    return top_border(rules, column) if column > 0 else -rules.scoring.insertion_open


@inline
def lay_column(strip: Strip, rules: Rules, at: int, letters: Lanes, gap: Lanes) -> Lanes:
    """Give a column its letters, and the top border as its scores. Return the next column's `gap`."""
    is_blank, blank = letters < 0, where(letters == NOTHING, lowest(), 0)
    if strip.general and rules.letters:
        strip.codes[at] = where(is_blank, rules.letters, letters) << table_shift(rules.letters)
        strip.misses[at] = blank
    else:
        first = splat(1 << first_base_bit(lane_bits()))
        own = where(is_blank | (letters == N), all_bases(), first << (letters & N - 1))
        strip.codes[at] = (own | first - 1) ^ -1
        miss = where(letters == N, rules.n_score << strip.shift, -rules.scoring.mismatch << strip.shift)
        strip.misses[at] = where(is_blank, blank, miss)
    gap = where(is_blank, -rules.scoring.insertion_open, gap + -rules.scoring.insertion_extend)
    strip.h[at] = strip.e[at] = splat(zero()) if rules.free & QUERY_HEAD else where(is_blank, 0, gap)
    return gap


@inline
def row_codes(strip: Strip, rules: Rules, letters: Lanes) -> Lanes:
    """Return the codes of a row's target letters.

    Past its end a target has FILLER, against which no cell gains. N matches every base, and its low bits take
    the score down to `n_score`.
    """
    if strip.general and rules.letters:
        return where(letters < 0, rules.letters, letters)
    first_bit = first_base_bit(lane_bits())
    unlike = where(letters < 0, 0, splat(1 << first_bit) << (letters & N - 1)) ^ all_bases()
    shortfall = (rules.scoring.match - rules.n_score) << strip.shift
    return where(letters == N, all_bases() & 1 << first_bit + N | shortfall, unlike) ^ -1


@inline
def base_gain(strip: Strip, rules: Rules, at: int, code: Lanes) -> Lanes:
    """Return a cell's substitution score without a table, from the codes that `first_base_bit` describes."""
    return larger((strip.codes[at] | code) + ((rules.scoring.match << strip.shift) + 1), strip.misses[at])
