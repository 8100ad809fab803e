"""Views of the sequences that kernels align, and the scoring scheme."""

from typing import NamedTuple

from kernelkit.language import Array, inline, u8

N = 4  # A, C, G and T are 0 to 3. Of the mapper's sequences, only a query may hold N.
N_SCORE = -1
PLAIN, PACKED, COMPLEMENTED = 0, 1, 2  # bits of a coding


class Sequence(NamedTuple):
    """A view of bases: one a byte or, if PACKED, four a byte with the first in the high bits."""

    data: Array[u8]
    start: int
    step: int
    length: int
    coding: int


class Scoring(NamedTuple):
    """The score of a match, and the penalties.

    A gap of k bases costs open + k * extend. A deletion skips target bases.
    """

    match: int
    mismatch: int
    deletion_open: int
    deletion_extend: int
    insertion_open: int
    insertion_extend: int


@inline
def letter(sequence: Sequence, offset: int) -> int:
    """Return the code of the base at an offset."""
    at = sequence.start + offset * sequence.step
    base = sequence.data[at >> 2] >> (6 - 2 * (at & 3)) & 3 if sequence.coding & PACKED else sequence.data[at]
    return 3 - base if sequence.coding & COMPLEMENTED and base != N else base


@inline
def part(sequence: Sequence, start: int, end: int) -> Sequence:
    return Sequence(
        sequence.data, sequence.start + start * sequence.step, sequence.step, end - start, sequence.coding
    )


@inline
def backwards(sequence: Sequence) -> Sequence:
    last = sequence.start + (sequence.length - 1) * sequence.step
    return Sequence(sequence.data, last, -sequence.step, sequence.length, sequence.coding)


@inline
def other_strand(sequence: Sequence) -> Sequence:
    """Return a view of the reverse complement."""
    turned = backwards(sequence)
    return Sequence(turned.data, turned.start, turned.step, turned.length, turned.coding ^ COMPLEMENTED)


@inline
def substitution(scoring: Scoring, query_base: int, target_base: int) -> int:
    if query_base == target_base:
        return scoring.match
    return N_SCORE if query_base == N else -scoring.mismatch


@inline
def affordable_gap(score: int, opening: int, extension: int) -> int:
    """Return one more than the longest gap that the score pays for, as bwa's `cal_max_gap` does."""
    return max(score - opening, 0) // extension + 1


@inline
def affordable_gaps(scoring: Scoring, score: int) -> tuple[int, int]:
    """Return `affordable_gap` for a deletion and for an insertion."""
    deletion = affordable_gap(score, scoring.deletion_open, scoring.deletion_extend)
    return deletion, affordable_gap(score, scoring.insertion_open, scoring.insertion_extend)
