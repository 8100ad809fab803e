"""Ranks the suffixes of the difference cover: by their first PERIOD bases, and then by prefix doubling.

A suffix's rank is how many are known to come before it, so those that still tie share one.
"""

from typing import NamedTuple

import numpy as np

from index.suffixes.order import (
    BY_KEY,
    BY_PERIOD,
    COVER_SIZE,
    IN_FULL,
    PERIOD,
    SIGN_BIT,
    Suffix,
    SuffixText,
    compare,
    cover_number,
    start_of,
    tail_for,
)
from index.suffixes.shares import sorted_shares
from index.suffixes.sort import sort_buckets
from kernelkit.devices.device import Device
from kernelkit.language import Array, atomic_add, i64, inline, kernel, prefetch, u32, unsigned_shift

RANK_BITS = 32
LONGEST_TEXT = (1 << RANK_BITS) // COVER_SIZE * PERIOD
AHEAD = 16  # suffixes, for prefetching


class Ties(NamedTuple):
    """The positions of the suffixes that still share a rank, and their count."""

    positions: Array[i64]
    total: Array[i64]


@inline
def first_not_before(text: SuffixText, suffixes: Array[Suffix], at: int, key: int, tail: int) -> int:
    """Return the first of the sorted suffixes that is not before the given key and tail.

    It gallops back from `at`, which must be such a suffix, since the answer is mostly near.
    """
    step = 1
    while step <= at and compare(text, key, tail, suffixes[at - step]) <= 0:
        at, step = at - step, 2 * step
    while step > 1:
        step >>= 1
        if step <= at and compare(text, key, tail, suffixes[at - step]) <= 0:
            at -= step
    return at


@kernel
def rank_suffix(
    item: int, text: SuffixText, suffixes: Array[Suffix], count: int, before: int, ties: Ties
) -> None:
    """Store one sorted suffix's rank, and list the suffix in `ties` if a neighbour equals it.

    At depth BY_KEY, a key is the suffix's old rank and then the rank of a suffix further on.
    """
    prefetch(text.ranks, cover_number(start_of(suffixes[min(item + AHEAD, count - 1)].tail)))
    key, tail = suffixes[item].key, suffixes[item].tail
    first = first_not_before(text, suffixes, item, key, tail)
    if text.depth == BY_KEY:
        old_first = first_not_before(text, suffixes, first, key >> RANK_BITS << RANK_BITS, tail)
        before = unsigned_shift(key ^ SIGN_BIT, RANK_BITS) - old_first
    text.ranks[cover_number(start_of(tail))] = before + first
    if first < item or (item + 1 < count and not compare(text, key, tail, suffixes[item + 1])):
        ties.positions[atomic_add(ties.total, 0, 1)] = start_of(tail)


@kernel
def key_by_ranks(item: int, text: SuffixText, ties: Ties, depth: int, suffixes: Array[Suffix]) -> None:
    """Key a tied suffix by its own rank and that of the suffix `depth` bases further on."""
    position = ties.positions[item]
    own, further = text.ranks[cover_number(position)], text.ranks[cover_number(position + depth)]
    suffixes[item].key, suffixes[item].tail = (own << RANK_BITS | further) ^ SIGN_BIT, tail_for(position)


def rank_by_period(device: Device, text: SuffixText, most: int, ties: Ties) -> None:
    """Rank the cover's suffixes by their first PERIOD bases."""
    before = 0
    for suffixes in sorted_shares(device, text, most):
        device.launch(rank_suffix, len(suffixes), text, suffixes, len(suffixes), before, ties)
        before += len(suffixes)


def rank_cover(device: Device, words: Array[i64], length: int, most: int) -> SuffixText:
    """Return the text with its cover ranked, so that any two suffixes can be compared in full.

    At most `most` suffixes are sorted by their bases at once.
    """
    size, depth = (length // PERIOD + 1) * COVER_SIZE, PERIOD
    text = SuffixText(words, length, BY_PERIOD, device.empty(u32, size))
    ties = Ties(device.empty(i64, size), device.zeros(i64, 1))
    rank_by_period(device, text, most, ties)
    text = text._replace(depth=BY_KEY)
    while tied := device.item(ties.total):
        suffixes, ties = device.empty(Suffix, tied), ties._replace(total=device.zeros(i64, 1))
        device.launch(key_by_ranks, tied, text, ties, depth, suffixes)
        sort_buckets(device, text, suffixes, device.upload(np.array([0, tied])), device.empty(Suffix, tied))
        device.launch(rank_suffix, tied, text, suffixes, tied, 0, ties)
        depth *= 2
    return text._replace(depth=IN_FULL)
