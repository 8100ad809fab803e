"""Alignments that keep to one diagonal, and a proof that no path with a gap scores as well.

A path's loss is what it scores less than a match for each query base. A gap costs more than a mismatch. So a
path that leaves the diagonal can only catch up by avoiding two mismatches or more, and then it must cross the
stretch between them on another diagonal. If no diagonal within its reach matches that stretch, it loses a
mismatch for each one that it avoids after the first, and ends up behind.
"""

from typing import NamedTuple

from align.kernels.sequence import Scoring, Sequence
from align.kernels.words import HOLDS_N, WORD_BASES, bases_at, differences, first_base, mask_of
from kernelkit.language import inline

LONGEST_PROBE = 10  # of a stretch, only so many bases are sought on the other diagonals


class Reach(NamedTuple):
    """How many diagonals a path may stray towards the target's start, and towards its end."""

    behind: int
    ahead: int


@inline
def mismatch_loss(scoring: Scoring) -> int:
    return scoring.match + scoring.mismatch


@inline
def gap_penalty(scoring: Scoring) -> int:
    """Return the least penalty for a gap."""
    return min(
        scoring.deletion_open + scoring.deletion_extend, scoring.insertion_open + scoring.insertion_extend
    )


@inline
def reach_of(scoring: Scoring, loss: int) -> Reach:
    """Return how far insertions and deletions can take a path that loses no more than this."""
    insertions = max(loss - scoring.insertion_open, 0) // (scoring.insertion_extend + scoring.match)
    return Reach(insertions, max(loss - scoring.deletion_open, 0) // scoring.deletion_extend)


@inline
def probe_margin(scoring: Scoring) -> int:
    """Return how many bases at each end of a stretch are not probed.

    One insertion could both take a path off the diagonal and break a probe. With these bases it is so long
    that it pays for both.
    """
    margin, base, mismatch = 0, scoring.insertion_extend + scoring.match, mismatch_loss(scoring)
    while scoring.insertion_open + base * (margin + 2) <= 2 * mismatch or base * (2 * margin + 2) < mismatch:
        margin += 1
    return margin


@inline
def occurs_nearby(probe: int, size: int, target: Sequence, own_offset: int, reach: Reach) -> bool:
    """Return whether the target has the probe's bases at another offset within reach of their own."""
    stop, shifts = min(own_offset + reach.ahead, target.length - size) + 1, WORD_BASES - size + 1
    found = False
    for first in range(max(own_offset - reach.behind, 0), stop, shifts):
        count = min(shifts, stop - first)
        word = bases_at(target, first, count + size - 1)
        for offset in range(first, first + count):
            found |= word & mask_of(size) == probe and offset != own_offset
            word >>= 2
    return found


@inline
def mismatches_at(query: Sequence, target: Sequence, diagonal: int, offset: int, stop: int) -> int:
    """Return the `differences` of a word of the query from `offset` on, before `stop`, or HOLDS_N.

    The query's first base lies at `diagonal` on the target, which must hold no N.
    """
    count = min(WORD_BASES, stop - offset)
    word = bases_at(query, offset, count)
    return HOLDS_N if word == HOLDS_N else differences(word, bases_at(target, diagonal + offset, count))


@inline
def outscores_gaps(query: Sequence, target: Sequence, diagonal: int, scoring: Scoring, reach: Reach) -> bool:
    """Return whether every detour within reach provably loses more than the diagonal over the same bases.

    The whole query must lie on the target, and hold no N.
    """
    if gap_penalty(scoring) <= mismatch_loss(scoring):
        return False
    margin, stretch = probe_margin(scoring), 0
    for offset in range(0, query.length, WORD_BASES):
        mismatches = mismatches_at(query, target, diagonal, offset, query.length)
        while mismatches:
            at, mismatches = offset + first_base(mismatches), mismatches & mismatches - 1
            if stretch:
                start, size = stretch + margin, min(at - stretch - 2 * margin, LONGEST_PROBE)
                if size <= 0:
                    return False
                if occurs_nearby(bases_at(query, start, size), size, target, diagonal + start, reach):
                    return False
            stretch = at + 1
    return True
