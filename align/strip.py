"""Gotoh's recurrence over one row of a strip of columns, which lives in registers.

Rows follow the target and columns the query, both counted from 1. Each lane has its own strip, so a schedule
may give the lanes different pairs (`align.batch`) or neighbouring strips of one pair (`align.wavefront`).

A query ends where its last strip does. The columns before its first letter repeat the matrix's left border.
E and F are kept without the cost of opening, which is paid on returning to H: that takes a cell five
fused instructions on a GPU, and a row's only chain of dependence is one instruction a cell.
"""

from typing import NamedTuple

from align.cigar import DELETION, DELETION_GOES_ON, INSERTION, INSERTION_GOES_ON, TRACE_BITS
from align.sequence import PLAIN, N, Scoring, Sequence, letter
from kernelkit.language import (
    TINY,
    Array,
    Lanes,
    Record,
    any_lane,
    bit_length,
    i16,
    i32,
    inline,
    lane_bits,
    lane_count,
    lane_of,
    larger,
    splat,
    stack,
    where,
)

QUERY_HEAD, QUERY_TAIL, TARGET_HEAD, TARGET_TAIL = 1, 2, 4, 8  # ends that may be left out for free
LOCAL = 31  # all of those, and an alignment may start and end anywhere
UNBANDED = -1
WIDEST = 32  # columns of a strip
HEADROOM = 2  # bits of a lane that no score reaches
FILLER, NOTHING = -1, -2  # in place of a letter: one that scores 0, and one that nothing can be aligned to


class Rules(NamedTuple):
    """How alignments are scored, and which are allowed."""

    scoring: Scoring
    n_score: int  # from -mismatch to 0
    free: int
    band: int  # how many diagonals an alignment may stray beyond those of the matrix's corners
    letters: int  # if there are any, their table replaces match, mismatch and n_score
    table: Array[
        i16
    ]  # a row for each letter of a query, then one of zeros; after its letters a row has a zero


class Task(Record):
    """Of equal scores, the one that ends first on the target wins, and then the first on the query."""

    query: Sequence
    target: Sequence
    padding: i32  # columns that score 0 after the query; they carry scores into later rows' maxima

    score: i32
    query_end: i32
    target_end: i32


class Strip(NamedTuple):
    """`width` and `general` must be constants, so that the compiler keeps only what they ask for."""

    width: int
    general: bool  # whether there may be a table or a band
    shift: int  # local scores are shifted, so that a column of the strip fits below them
    codes: Array[Lanes]
    misses: Array[Lanes]  # a column's score against an unlike base; with a table, what is added to that
    gains: Array[Lanes]  # of the row in hand, if `general`
    h: Array[Lanes]
    e: Array[Lanes]


class Peak(NamedTuple):
    """The best local score in a strip, and how far inside the right edge it is."""

    height: Lanes  # the score, with the inset in the bits below it
    inset: Lanes  # in TINY lanes, which have no such bits
    row: Lanes


def is_general(rules: Rules) -> bool:
    return rules.letters > 0 or rules.band != UNBANDED


def score_limit(bits: int, width: int, is_local: bool) -> int:
    """In lanes of so many bits, every score and penalty must be smaller, whatever its sign."""
    return 1 << bits - HEADROOM - (width.bit_length() - 1 if is_local else 1)


def holds_codes(bits: int, width: int, is_local: bool, scoring: Scoring) -> bool:
    """Whether they can tell a match from a mismatch without a table."""
    scale = width if is_local and bits != TINY else 1
    return (scoring.match + scoring.mismatch + 1) * scale <= 1 << first_base_bit(bits)


@inline
def first_base_bit(bits: int) -> int:
    """Without a table, a code has a bit for each base, above all scores, and then one for no base if it fits.

    A column's code has its own bit and a row's has all others, so the bits common to unlike ones weigh much.
    Codes are kept inverted: one OR gives minus those common bits, less 1.
    """
    return bits - 1 - N - (bits != TINY)


@inline
def lowest() -> int:
    return -1 << lane_bits() - HEADROOM


@inline
def zero() -> int:
    """TINY lanes are only for local scores. They count from their least value, where sums saturate."""
    return -1 << TINY - 1 if lane_bits() == TINY else 0


@inline
def shift_for(rules: Rules, width: int) -> int:
    return bit_length(width - 1) if rules.free == LOCAL and lane_bits() != TINY else 0


@inline
def table_shift(letters: int) -> int:
    """The rows of a table are a power of two apart."""
    return bit_length(letters)


@inline
def cells_per_word() -> int:
    return lane_bits() // TRACE_BITS


@inline
def top_border(rules: Rules, column: int) -> int:
    if rules.free & QUERY_HEAD or column <= 0:
        return 0
    return -rules.scoring.insertion_open - rules.scoring.insertion_extend * column


@inline
def left_border(rules: Rules, row: int) -> int:
    if rules.free & TARGET_HEAD or row <= 0:
        return 0
    return -rules.scoring.deletion_open - rules.scoring.deletion_extend * row


@inline
def diagonals(rules: Rules, columns: int, rows: int) -> tuple[int, int]:
    """The least and the greatest column less row of a cell in the band."""
    band = columns + rows if rules.band == UNBANDED else min(rules.band, columns + rows)
    return min(columns - rows, 0) - band, max(columns - rows, 0) + band


@inline
def rows_in_band(rules: Rules, task: Task, before: int, width: int) -> tuple[int, int]:
    """The rows to sweep for the columns after `before`, counted from 0. The first only brings the corner."""
    low, high = diagonals(rules, task.query.length, task.target.length)
    return max(before - high - 1, 0), min(before + width - low, task.target.length)


@inline
def fetch_letters(
    letters: Array[Lanes], count: int, lane: int, sequence: Sequence, first: int, blank: int
) -> None:
    """Plain letters are all loaded before any is used, so that a GPU waits for them only once."""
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
    """What the columns before the query have."""
    return FILLER if rules.free & TARGET_HEAD else NOTHING


@inline
def gap_before(rules: Rules, column: int) -> int:
    """What `lay_column` takes for the column after this one."""
    return top_border(rules, column) if column > 0 else -rules.scoring.insertion_open


@inline
def lay_column(strip: Strip, rules: Rules, at: int, letters: Lanes, gap: Lanes) -> Lanes:
    """Set a column to the top border. Returns the next one's `gap`."""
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
def all_bases() -> int:
    """Their bits, and the one for no base."""
    return (1 << lane_bits() - 1) - (1 << first_base_bit(lane_bits()))


@inline
def row_codes(strip: Strip, rules: Rules, letters: Lanes) -> Lanes:
    """Past its end a target has FILLER, where no cell gains. N is like every base, but for its low bits."""
    if strip.general and rules.letters:
        return where(letters < 0, rules.letters, letters)
    first_bit = first_base_bit(lane_bits())
    unlike = where(letters < 0, 0, splat(1 << first_bit) << (letters & N - 1)) ^ all_bases()
    shortfall = (rules.scoring.match - rules.n_score) << strip.shift
    return where(letters == N, all_bases() & 1 << first_bit + N | shortfall, unlike) ^ -1


@inline
def base_gain(strip: Strip, rules: Rules, at: int, code: Lanes) -> Lanes:
    return larger((strip.codes[at] | code) + ((rules.scoring.match << strip.shift) + 1), strip.misses[at])


@inline
def prepare_row(strip: Strip, rules: Rules, code: Lanes, offset: Lanes, span: Lanes, f: Lanes) -> Lanes:
    """Fill in a general strip's gains, and cut every way into the band from outside, F's included.

    The band has `span` + 1 diagonals, and the row's first cell is `offset` past the first of them.
    """
    if rules.letters:
        for lane in range(lane_count()):
            scores = rules.table + lane_of(code, lane)
            for at in range(strip.width):
                strip.gains[at, lane] = scores[strip.codes[at, lane]]
        for at in range(strip.width):
            strip.gains[at] = (strip.gains[at] << strip.shift) + strip.misses[at]
    else:
        for at in range(strip.width):
            strip.gains[at] = base_gain(strip, rules, at, code)
    if rules.band == UNBANDED or not any_lane((offset < 1) | (offset + strip.width > span)):
        return f
    f = where((offset < 1) | (offset > span), lowest(), f)
    for at in range(strip.width):
        strip.gains[at] = where((offset < 0) | (offset > span), lowest(), strip.gains[at])
        strip.e[at] = where((offset > -1) & (offset < span), strip.e[at], lowest())
        offset = offset + 1
    return f


@inline
def sweep_row(
    strip: Strip, rules: Rules, code: Lanes, diagonal: Lanes, f: Lanes, traced: bool, trace: Array[Lanes]
) -> tuple[Lanes, Peak]:
    """Returns F at the right edge, and the row's peak."""
    scoring, h, e = rules.scoring, strip.h, strip.e
    deletion_extend = splat(-scoring.deletion_extend << strip.shift)
    insertion_extend = splat(-scoring.insertion_extend << strip.shift)
    deletion = splat(-scoring.deletion_open - scoring.deletion_extend << strip.shift)
    insertion = splat(-scoring.insertion_open - scoring.insertion_extend << strip.shift)
    floor = splat(zero() if rules.free == LOCAL or lane_bits() == TINY else lowest())
    height, inset = floor, splat(0)
    for word in range(strip.width // cells_per_word()):
        bits = splat(0)
        for cell in range(cells_per_word()):
            at = word * cells_per_word() + cell
            gain = strip.gains[at] if strip.general else base_gain(strip, rules, at, code)
            matched = larger(diagonal + gain, floor)
            downwards = larger(e[at] + deletion, matched)
            here = larger(f + insertion, downwards)
            diagonal, h[at] = h[at], here
            e[at] = larger(e[at] + deletion_extend, here)
            f = larger(f + insertion_extend, downwards)
            if lane_bits() == TINY:
                height, inset = larger(height, here), where(here > height, strip.width - 1 - at, inset)
            else:
                height = larger(height + 1, here) if at else here
            if traced:
                bits = bits | where(here == downwards, 0, INSERTION << TRACE_BITS * cell)
                bits = bits | where(downwards == matched, 0, DELETION << TRACE_BITS * cell)
                bits = bits | where(e[at] == here, 0, DELETION_GOES_ON << TRACE_BITS * cell)
                bits = bits | where(f == here, 0, INSERTION_GOES_ON << TRACE_BITS * cell)
        if traced:
            trace[word] = bits
    return f, Peak(height, inset, inset)


@inline
def no_peak() -> Peak:
    return Peak(splat(zero()), splat(0), splat(0))


@inline
def higher_peak(strip: Strip, top: Peak, peak: Peak, row: Lanes) -> Peak:
    """The first of the best."""
    better = peak.height > (top.height | (1 << strip.shift) - 1)
    inset = where(better, peak.inset, top.inset) if lane_bits() == TINY else top.inset
    return Peak(where(better, peak.height, top.height), inset, where(better, row, top.row))


@inline
def consider(task: Task, score: int, query_end: int, target_end: int) -> None:
    is_earlier = target_end < task.target_end or (
        target_end == task.target_end and query_end < task.query_end
    )
    if score > task.score or (score == task.score and is_earlier):
        task.score, task.query_end, task.target_end = score, query_end, target_end


@inline
def consider_peak(task: Task, strip: Strip, top: Peak, lane: int, before: int, rows_before: int) -> None:
    height = lane_of(top.height, lane) - zero()
    inset = lane_of(top.inset, lane) if lane_bits() == TINY else height & strip.width - 1
    if height >> strip.shift:
        consider(
            task, height >> strip.shift, before + strip.width - inset, rows_before + lane_of(top.row, lane)
        )


@inline
def may_end_along_last_row(rules: Rules) -> bool:
    return rules.free & QUERY_TAIL != 0 and rules.free != LOCAL


@inline
def keep_row(strip: Strip, kept: Array[Lanes]) -> None:
    """A copy of H that may be indexed freely, while the strip stays in registers."""
    for at in range(strip.width):
        kept[at] = strip.h[at]


@inline
def consider_row(task: Task, strip: Strip, kept: Array[Lanes], lane: int, before: int, row: int) -> None:
    """If it is the last."""
    for column in range(max(before, 0), min(before + strip.width, task.query.length)):
        if row == task.target.length:
            consider(task, lane_of(kept[column - before], lane), column + 1, row)


@inline
def begin(task: Task, rules: Rules) -> None:
    task.score = 0 if rules.free == LOCAL else lowest()
    task.query_end = task.target_end = 0


@inline
def first_ending_row(task: Task, rules: Rules) -> int:
    """From this row on, an alignment that is not local may end in the query's last column."""
    if not rules.free & TARGET_TAIL:
        return task.target.length
    return max(task.query.length - diagonals(rules, task.query.length, task.target.length)[1], 1)
