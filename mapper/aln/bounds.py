"""Compute a lower bound on the differences that the rest of a read needs, as bwa's `bwt_cal_width` does.

A search spells the read's reverse complement backwards, so its position p is the read's base p from the
3' end, and it counts p down. The bound comes from matching the read exactly from that end: each time that no
place is left, a difference is certain, and the match starts afresh.
"""

from align.kernels.sequence import N, Sequence, backwards, letter, part
from index.fm import FmIndex, Interval, prepend
from kernelkit.language import (
    Array,
    Record,
    converge,
    first_member,
    i16,
    i32,
    i64,
    inline,
    kernel,
    popcount,
    team_threads,
    threads_where,
    u8,
)
from mapper.aln.options import MOST_EDITS, AlnOptions
from mapper.input.batch import Reads, bases_of

NO_LIMIT = -1 << 15  # a need that is always met


class Bound(Record):
    """What prunes the search at one position of a read.

    A need is how many differences must still be unspent for an edit to be tried there.
    """

    width: i64  # the places that the exact match has left
    base: u8
    least: u8  # the fewest differences that this position and those below need
    gap_need: u8
    mismatch_need: u8
    seed_gap_need: i16  # likewise, of the differences that the seed may have
    seed_mismatch_need: i16


@inline
def compute_widths(index: FmIndex, rows: int, bases: Sequence, bounds: Array[Bound]) -> None:
    """Set `width` and `least` at each position, by matching the bases exactly."""
    interval, least = Interval(0, 0, rows), 0
    for position in range(bases.length):
        base = letter(bases, position)
        interval = Interval(0, 0, 0) if base == N else prepend(index, interval, base)
        if not interval.size:
            interval, least = Interval(0, 0, rows), min(least + 1, MOST_EDITS + 1)
        bounds[position].width, bounds[position].least = interval.size, least


@inline
def needs_at(bounds: Array[Bound], position: int) -> tuple[int, int]:
    """Return the needs of a gap and of a mismatch at a position.

    Where the read's base rules out no place, a mismatch there leaves the rest needing one more difference.
    """
    here, below = bounds[position], bounds[position - 1]
    is_forced = here.least == below.least and here.width == below.width
    return below.least + 1, below.least + 1 + is_forced


@kernel
def bound_read(
    item: int,
    numbers: Array[i32],
    reads: Reads,
    lengths: Array[i32],
    index: FmIndex,
    rows: int,
    options: AlnOptions,
    starts: Array[i64],
    all_bounds: Array[Bound],
) -> None:
    """Fill in one read's bounds, first for its seed and then for its whole length."""
    number = numbers[item]
    length, bounds = lengths[number], all_bounds + starts[number]
    bases = backwards(part(bases_of(reads, number), 0, length))
    seed = length - options.seed_length if length > options.seed_length else length
    compute_widths(index, rows, part(bases, seed, length), bounds + seed)
    for position in range(length):
        bound, base = bounds[position], letter(bases, position)
        bound.base = N if base == N else 3 - base
        bound.seed_gap_need, bound.seed_mismatch_need = (
            needs_at(bounds, position) if position > seed else (NO_LIMIT, NO_LIMIT)
        )
    compute_widths(index, rows, bases, bounds)
    for position in range(length):
        bound = bounds[position]
        bound.gap_need, bound.mismatch_need = needs_at(bounds, position) if position else (0, 0)


@inline
def subtract_hit(bounds: Array[Bound], length: int, exact: int, places: int, rows: int) -> None:
    """Subtract a hit's places from the widths below `exact`, where it matched, as bwa's `gap_shadow` does.

    Where no place is left, any new one needs a difference. As in bwa, such widths count down from the top.
    The whole team must call this together.
    """
    emptied, thread = 0, first_member()
    for first in range(0, exact, team_threads()):
        position = first + thread
        width = bounds[position].width if position < exact else 0
        empties = threads_where(width == places)
        if width == places:
            bounds[position].least = 1
            bounds[position].width = rows - 1 - emptied - popcount(empties & (2 << thread) - 1)
        elif width > places:
            bounds[position].width = width - places
        emptied += popcount(empties)
    converge()
    for position in range(1 + thread, min(exact + 1, length), team_threads()):
        bounds[position].gap_need, bounds[position].mismatch_need = needs_at(bounds, position)
    converge()
