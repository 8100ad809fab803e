"""Builds the contents of the .bwt and .sa files from the sorted suffixes.

The results equal those of bwa's `bwt_bwtupdate_core` and `bwt_cal_sa`.
"""

from typing import NamedTuple

from index.files import (
    COUNT_WORDS,
    GROUP_WORDS,
    SAMPLE_INTERVAL,
    SYMBOLS_PER_GROUP,
    SYMBOLS_PER_WORD,
    transform_words,
)
from index.suffixes.order import Suffix, SuffixText, base_before, start_of
from kernelkit.collectives import sizes_to_starts
from kernelkit.devices.device import Device
from kernelkit.language import Array, i64, inline, kernel, popcount, u32

LOW_BITS = 0x55555555


class Transform(NamedTuple):
    """The Burrows-Wheeler transform and the suffix array's samples, while they are built."""

    words: Array[u32]
    samples: Array[i64]
    primary: Array[i64]  # past the last row until it is found


@inline
def word_for(symbol: int) -> int:
    """Return which word of the .bwt layout holds a symbol."""
    group, word = symbol // SYMBOLS_PER_GROUP, symbol % SYMBOLS_PER_GROUP // SYMBOLS_PER_WORD
    return group * GROUP_WORDS + COUNT_WORDS + word


@kernel
def note_empty_suffix(_item: int, text: SuffixText, transform: Transform) -> None:
    """Store the symbol and the sample of row 0."""
    transform.words[word_for(0)] = base_before(text, text.length) << 2 * (SYMBOLS_PER_WORD - 1)
    transform.samples[0], transform.primary[0] = text.length, text.length + 1


@kernel
def note_positions(item: int, suffixes: Array[Suffix], first_row: int, transform: Transform) -> None:
    """Store one suffix's position if its row is sampled, and its row if it is the whole text."""
    row, position = first_row + item, start_of(suffixes[item].tail)
    if row % SAMPLE_INTERVAL == 0:
        transform.samples[row // SAMPLE_INTERVAL] = position
    if not position:
        transform.primary[0] = row


@kernel
def note_symbols(
    item: int, suffixes: Array[Suffix], count: int, first_row: int, transform: Transform
) -> None:
    """Store one word of symbols, which the share before may have begun. The primary row has no symbol."""
    first = ((first_row - 1) // SYMBOLS_PER_WORD + item) * SYMBOLS_PER_WORD
    primary, word = transform.primary[0], 0
    for symbol in range(first, first + SYMBOLS_PER_WORD):
        at = symbol + (symbol >= primary) - first_row
        word = word << 2 | (suffixes[at].tail & 3 if 0 <= at < count else 0)
    if word:
        transform.words[word_for(first)] |= word


@kernel
def count_base(group: int, words: Array[u32], symbols: int, base: int, counts: Array[i64]) -> None:
    """Count a base among one group's symbols."""
    count = 0
    for symbol in range(
        group * SYMBOLS_PER_GROUP, min((group + 1) * SYMBOLS_PER_GROUP, symbols), SYMBOLS_PER_WORD
    ):
        unlike = words[word_for(symbol)] ^ base * LOW_BITS
        padding = max(symbol + SYMBOLS_PER_WORD - symbols, 0)
        count += popcount((~(unlike | unlike >> 1) & LOW_BITS) >> 2 * padding)
    counts[group] = count


@kernel
def store_count(group: int, counts: Array[i64], base: int, words: Array[u32], size: int) -> None:
    """Store a base's count before a group. The totals follow the last symbol, wherever its group ends."""
    at = min(group * GROUP_WORDS, size - COUNT_WORDS) + 2 * base
    words[at], words[at + 1] = counts[group], counts[group] >> 32


def begin_transform(device: Device, text: SuffixText) -> Transform:
    words = device.zeros(u32, transform_words(text.length))
    transform = Transform(words, device.empty(i64, text.length // SAMPLE_INTERVAL + 1), device.empty(i64, 1))
    device.launch(note_empty_suffix, 1, text, transform)
    return transform


def add_rows(device: Device, transform: Transform, first_row: int, suffixes: Array[Suffix]) -> None:
    """Add a share of sorted suffixes, the first of which has the row `first_row`."""
    count = len(suffixes)
    device.launch(note_positions, count, suffixes, first_row, transform)
    device.launch(note_symbols, count // SYMBOLS_PER_WORD + 2, suffixes, count, first_row, transform)


def add_counts(device: Device, words: Array[u32], symbols: int) -> list[int]:
    """Fill in the counts that lead each group, and return how often each base occurs."""
    groups, totals = -(-symbols // SYMBOLS_PER_GROUP), []
    counts = device.empty(i64, groups + 1)
    for base in range(4):
        device.launch(count_base, groups, words, symbols, base, counts)
        totals.append(sizes_to_starts(device, counts))
        device.launch(store_count, groups + 1, counts, base, words, len(words))
    return totals
