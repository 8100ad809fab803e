"""Edit distances by Myers's bit-vector algorithm, in blocks of 32 rows.

A column of the matrix is stored as its steps up and down. Rows follow the pattern, and each lane reads its
own stretch of text. Only the leading blocks that can hold a distance within the bound are computed, which for
most of a text is the first alone.
"""

from typing import NamedTuple

from kernelkit.language import (
    WIDE,
    Array,
    Lanes,
    Scratch,
    any_lane,
    i32,
    inline,
    lane_count,
    lane_of,
    splat,
    with_lane,
)

BLOCK_ROWS = WIDE
LETTERS = 256
UPS, DOWNS, BOTTOM = range(3)
BLOCK_WORDS = 3  # the rows of scratch that a block takes


class Pattern(NamedTuple):
    masks: Array[i32]  # for each block and letter, the rows that it matches
    length: int


class BitBlock(NamedTuple):
    """Up to 32 rows of a column.

    `ups` and `downs` mark the rows whose distance is one more, and one less, than that of the row before.
    `bottom` is the distance in the last row.
    """

    ups: Lanes
    downs: Lanes
    bottom: Lanes


class BitColumn(NamedTuple):
    """One column of the matrix, down to the last block that can be within the bound."""

    first: BitBlock
    live: int  # how many blocks it has; those after the first are in scratch
    bottom: Lanes  # the distance in the last row of the last of them


@inline
def block_count(pattern: Pattern) -> int:
    return (pattern.length + BLOCK_ROWS - 1) // BLOCK_ROWS


@inline
def rows_in(pattern: Pattern, block: int) -> int:
    return min(pattern.length - block * BLOCK_ROWS, BLOCK_ROWS)


@inline
def load_block(scratch: Scratch, block: int) -> BitBlock:
    words = scratch + block * BLOCK_WORDS
    return BitBlock(words[UPS], words[DOWNS], words[BOTTOM])


@inline
def store_block(scratch: Scratch, block: int, state: BitBlock) -> None:
    words = scratch + block * BLOCK_WORDS
    words[UPS], words[DOWNS], words[BOTTOM] = state


@inline
def first_column(pattern: Pattern) -> BitColumn:
    bottom = splat(rows_in(pattern, 0))
    return BitColumn(BitBlock(splat(-1), splat(0), bottom), 1, bottom)


@inline
def step(
    pattern: Pattern, block: int, state: BitBlock, letters: Array[int], rise: Lanes, fall: Lanes
) -> tuple[BitBlock, Lanes, Lanes]:
    """Advance a block by one letter of text. Return it, and whether its last row rose or fell.

    `rise` and `fall` are 1 in the lanes where the row above the block did so.
    """
    matches, ups, downs, last = splat(0), state.ups, state.downs, rows_in(pattern, block) - 1
    for lane in range(lane_count()):
        matches = with_lane(matches, lane, pattern.masks[block * LETTERS + (letters[lane] & LETTERS - 1)])
    level, entries = matches | downs, matches | fall
    carried = ((entries & ups) + ups ^ ups) | entries
    rises, falls = downs | (carried | ups) ^ -1, ups & carried
    last_rise, last_fall = rises >> last & 1, falls >> last & 1
    rises, falls = rises << 1 | rise, falls << 1 | fall
    return (
        BitBlock(falls | (level | rises) ^ -1, rises & level, state.bottom + last_rise - last_fall),
        last_rise,
        last_fall,
    )


@inline
def next_column(
    pattern: Pattern, column: BitColumn, letters: Array[int], bound: int, anchored: bool, scratch: Scratch
) -> BitColumn:
    """Return the column after one more letter, which is the low byte of each lane's `letters`.

    Unless it is `anchored`, a match may start anywhere.
    """
    live, bottom = column.live, column.bottom
    while any_lane(bottom <= bound) and live < block_count(pattern):
        bottom = bottom + rows_in(pattern, live)  # too high, but only where it is past the bound anyway
        store_block(scratch, live, BitBlock(splat(-1), splat(0), bottom))
        live += 1
    first, rise, fall = step(pattern, 0, column.first, letters, splat(1 if anchored else 0), splat(0))
    bottom = first.bottom
    for block in range(1, live):
        state, rise, fall = step(pattern, block, load_block(scratch, block), letters, rise, fall)
        store_block(scratch, block, state)
        bottom = state.bottom
    return BitColumn(first, live, bottom)


@inline
def is_within(state: BitBlock, rows: int, bound: int) -> bool:
    """Return whether any row of the block is within the bound, in any lane."""
    distance, within = state.bottom, splat(0)
    for row in range(rows - 1, -1, -1):
        within = within | (distance <= bound)
        distance = distance - (state.ups >> row & 1) + (state.downs >> row & 1)
    return any_lane(within)


@inline
def pruned(pattern: Pattern, column: BitColumn, bound: int, scratch: Scratch) -> BitColumn:
    """Return the column without the trailing blocks that are past the bound in all lanes."""
    live = column.live
    while live > 1 and not is_within(load_block(scratch, live - 1), rows_in(pattern, live - 1), bound):
        live -= 1
    return BitColumn(
        column.first, live, load_block(scratch, live - 1).bottom if live > 1 else column.first.bottom
    )


@inline
def has_match(pattern: Pattern, column: BitColumn, bound: int) -> bool:
    """Return whether the whole pattern ends here within the bound, in any lane."""
    return column.live == block_count(pattern) and any_lane(column.bottom <= bound)


@inline
def distance_in(column: BitColumn, lane: int) -> int:
    """Return one lane's distance to the whole pattern. It is valid only if `has_match`."""
    return lane_of(column.bottom, lane)
