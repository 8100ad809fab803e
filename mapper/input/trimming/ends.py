"""Cutting one read's ends, and judging what is left, as fastp's Filter, PolyX and AdapterTrimmer do.

A read is cut by changing its entry in the table. Every rule on qualities passes a read that has none.
"""

from typing import NamedTuple

from align.kernels.sequence import N
from kernelkit.language import Array, inline, u8
from mapper.formats.reads import PHRED_OFFSET, Read

G = 2
BASES_PER_MISMATCH = 8  # in a tail of G, or in an adapter
SHORTEST_G_TAIL, MOST_OTHERS_IN_TAIL = 10, 5
SHORTEST_ADAPTER_SEEN = 5
GOOD_QUALITY, MOST_PERCENT_POOR, MOST_N = 15, 40, 5
PASSED, TOO_MANY_N, TOO_SHORT, LOW_QUALITY, VERDICTS = range(5)  # a pair has the higher of its mates'


class AdapterCodes(NamedTuple):
    codes: Array[u8]
    length: int


class MateRules(NamedTuple):
    adapter: AdapterCodes
    front: int
    tail: int
    umi_length: int


class Rules(NamedTuple):
    """The options of trimming, as kernels take them. A single read has the rules of a first mate."""

    first: MateRules
    second: MateRules
    single_adapter: AdapterCodes
    window_size: int
    window_quality: int
    umi_skip: int
    min_length: int
    cuts_poly_g: bool
    longest_merged: int  # 0 if mates are not merged


@inline
def drop_front(read: Read, count: int) -> None:
    read.bases, read.qualities, read.length = read.bases + count, read.qualities + count, read.length - count


@inline
def end_before_poor_window(qualities: Array[u8], length: int, first: int, stop: int, rules: Rules) -> int:
    """Return where the first poor window's good bases end, or `stop`. The last window is not looked at."""
    size, least, total = rules.window_size, PHRED_OFFSET + rules.window_quality, 0
    for at in range(first, stop - 1):
        total += qualities[at] - (qualities[at - size] if at - size >= first else 0)
        if at - first >= size - 1 and total < least * size:
            end = at - size + 1
            while end < length - 1 and qualities[end] >= least:
                end += 1
            return end
    return stop


@inline
def cut_ends(text: Array[u8], read: Read, own: MateRules, rules: Rules) -> bool:
    """Make the fixed cuts and that of the sliding window. Return False if they use up the read."""
    stop, is_left = read.length - own.tail, read.length >= own.front + own.tail
    if rules.window_size and read.has_qualities:
        is_left = stop - own.front > rules.window_size
        if is_left:
            stop = end_before_poor_window(text + read.qualities, read.length, own.front, stop, rules)
            is_left = stop > own.front
    read.length = stop if is_left else 0
    drop_front(read, own.front * is_left)
    return is_left


@inline
def cut_poly_g(text: Array[u8], read: Read) -> None:
    """Follow the bases back from the end while they are mostly G. If that goes far, cut at the last G."""
    seen, others, last_g = 0, 0, read.length - 1
    while seen < read.length:
        at = read.length - 1 - seen
        others, last_g = (others, at) if text[read.bases + at] == G else (others + 1, last_g)
        is_judged = seen + 1 >= SHORTEST_G_TAIL
        if others > MOST_OTHERS_IN_TAIL or (is_judged and others > (seen + 1) // BASES_PER_MISMATCH):
            break
        seen += 1
    if seen >= SHORTEST_G_TAIL:
        read.length = last_g


@inline
def cut_adapter(text: Array[u8], read: Read, adapter: AdapterCodes) -> int:
    """Cut the read at the adapter's first match, and return how many adapter bases that counts as.

    A long adapter may lack its first bases at the read's start, as in a dimer.
    """
    lacking = min(adapter.length // 4, 4) if adapter.length >= 8 else 0
    for start in range(-lacking, read.length - SHORTEST_ADAPTER_SEEN + 1 if adapter.length else 0):
        compared, at = min(read.length - start, adapter.length), max(-start, 0)
        spare = compared // BASES_PER_MISMATCH
        while at < compared and spare >= 0:
            spare, at = spare - (adapter.codes[at] != text[read.bases + start + at]), at + 1
        if spare >= 0:
            removed, read.length = (
                read.length - start if start >= 0 else adapter.length + start,
                max(start, 0),
            )
            return removed
    return 0


@inline
def flaws_of(text: Array[u8], read: Read) -> tuple[int, int]:
    """Return how many of a read's bases are poor, and how many are N."""
    poor = unknown = 0
    for at in range(read.length):
        poor += text[read.qualities + at] < PHRED_OFFSET + GOOD_QUALITY
        unknown += text[read.bases + at] == N
    return poor * read.has_qualities, unknown


@inline
def verdict_on(length: int, poor: int, unknown: int, rules: Rules) -> int:
    if 100 * poor > MOST_PERCENT_POOR * length:
        return LOW_QUALITY
    return TOO_MANY_N if unknown > MOST_N else TOO_SHORT if length < max(rules.min_length, 1) else PASSED
