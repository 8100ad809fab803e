"""Finding where mates overlap and correcting them there, as fastp's OverlapAnalysis and BaseCorrector do."""

from typing import NamedTuple

from align.kernels.sequence import PLAIN, N, Sequence, letter, other_strand
from kernelkit.language import Array, inline, popcount, u8
from mapper.formats.reads import PHRED_OFFSET, Read

SHORTEST_OVERLAP = 31  # unless a whole mate is shorter
COMPARED_BASES, MOST_MISMATCHES, BASES_PER_MISMATCH = 50, 5, 5  # only an overlap's first bases count
TRUSTED_QUALITY, DOUBTED_QUALITY = 30, 14
NO_OVERLAP = -1


class Overlap(NamedTuple):
    length: int  # or NO_OVERLAP
    shift: int  # where the second mate's reverse complement starts on the first; below 0 with adapters


class Planes(NamedTuple):
    """COMPARED_BASES bases, as a word for each bit of their codes. The first base has the lowest bits."""

    low: int
    middle: int
    high: int


@inline
def moved_on(planes: Planes, bases: Sequence, at: int) -> Planes:
    """Drop the first base, and add the one at a place. Past the end, any will do."""
    code, top = letter(bases, at) if at < bases.length else 0, COMPARED_BASES - 1
    return Planes(
        planes.low >> 1 | (code & 1) << top,
        planes.middle >> 1 | (code >> 1 & 1) << top,
        planes.high >> 1 | code >> 2 << top,
    )


@inline
def planes_of(bases: Sequence) -> Planes:
    planes = Planes(0, 0, 0)
    for at in range(COMPARED_BASES):
        planes = moved_on(planes, bases, at)
    return planes


@inline
def first_overlap(outer: Sequence, window: Planes, inner_length: int, inner: Planes) -> Overlap:
    """Return the first place in one sequence at which the other seems to start."""
    for shift in range(outer.length - SHORTEST_OVERLAP + 1):
        length = min(outer.length - shift, inner_length)
        differing = window.low ^ inner.low | window.middle ^ inner.middle | window.high ^ inner.high
        mismatches = popcount(differing & (1 << min(length, COMPARED_BASES)) - 1)
        if mismatches <= MOST_MISMATCHES and mismatches * BASES_PER_MISMATCH <= length:
            return Overlap(length, shift)
        window = moved_on(window, outer, shift + COMPARED_BASES)
    return Overlap(NO_OVERLAP, 0)


@inline
def overlap_of(text: Array[u8], first: Read, second: Read) -> Overlap:
    one = Sequence(text, first.bases, 1, first.length, PLAIN)
    other = other_strand(Sequence(text, second.bases, 1, second.length, PLAIN))
    one_start, other_start = planes_of(one), planes_of(other)
    overlap = first_overlap(one, one_start, other.length, other_start)
    if overlap.length != NO_OVERLAP:
        return overlap
    overlap = first_overlap(other, other_start, one.length, one_start)
    return Overlap(overlap.length, -overlap.shift)


@inline
def complement(code: int) -> int:
    return code if code == N else 3 - code


@inline
def corrects(text: Array[u8], giver: Read, given_at: int, taker: Read, at: int) -> bool:
    """Replace a doubted base and its quality by the mate's, if that is trusted and differs."""
    base, quality = complement(text[giver.bases + given_at]), text[giver.qualities + given_at]
    if base == text[taker.bases + at] or quality < PHRED_OFFSET + TRUSTED_QUALITY:
        return False
    if text[taker.qualities + at] > PHRED_OFFSET + DOUBTED_QUALITY:
        return False
    text[taker.bases + at], text[taker.qualities + at] = base, quality
    return True


@inline
def correct_overlap(text: Array[u8], first: Read, second: Read, overlap: Overlap) -> tuple[int, int]:
    """Return how many bases of each mate were corrected."""
    in_first = in_second = 0
    for step in range(overlap.length if first.has_qualities and second.has_qualities else 0):
        at, mate_at = max(overlap.shift, 0) + step, second.length - 1 - max(-overlap.shift, 0) - step
        in_first += corrects(text, second, mate_at, first, at)
        in_second += corrects(text, first, at, second, mate_at)
    return in_first, in_second
