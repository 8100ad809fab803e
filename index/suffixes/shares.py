"""Yields the suffixes in order, a share at a time.

A share is the suffixes that start with one short prefix.
"""

from collections.abc import Iterator
from typing import NamedTuple

from index.suffixes.order import (
    BY_PERIOD,
    PERIOD,
    ROOT,
    SIGN_BIT,
    WORD_BASES,
    Suffix,
    SuffixText,
    bases_from,
    set_suffix,
)
from index.suffixes.sort import sort_buckets
from kernelkit.collectives import scan, sizes_to_starts
from kernelkit.devices.device import Device
from kernelkit.language import (
    Array,
    atomic_add,
    i64,
    inline,
    kernel,
    popcount,
    prefetch,
    stack,
    trailing_zeros,
    u32,
    unsigned_shift,
)

TILE_WORDS = 32
LOW_BITS = 0x5555555555555555
FIRST_BASE = 1 << 62
LONGEST_PREFIX = 12  # a share that is still too large is one repeat, which no prefix would split
BUCKET_SIZE = 4  # on average, at least
AHEAD = 16  # suffixes, for prefetching


class Prefix(NamedTuple):
    """The bases that all suffixes of a share start with."""

    bases: int  # the last in the low bits
    length: int


class Buckets(NamedTuple):
    """A counting sort of a share, by the `bits` bits of each key that follow the `skipped` bits of the
    prefix.
    """

    skipped: int
    bits: int
    starts: Array[i64]
    places: Array[u32]  # of each suffix within its bucket


def padded_words(length: int) -> int:
    """Return how many words a text needs: whole tiles, and one more tile for reading past its end."""
    return (tile_count(length) + 1) * TILE_WORDS


def tile_count(length: int) -> int:
    return -(-length // (TILE_WORDS * WORD_BASES))


@inline
def mark_tile(text: SuffixText, tile: int, prefix: Prefix, marks: Array[int]) -> None:
    """Set a bit at each base of a tile where a suffix with the prefix starts.

    At depth BY_PERIOD, only the cover's suffixes are marked.
    """
    words = text.words + tile * TILE_WORDS
    for word in range(TILE_WORDS):
        first = (tile * TILE_WORDS + word) * WORD_BASES
        past_end = min(max(first + WORD_BASES - text.length, 0), WORD_BASES)
        marks[word] = LOW_BITS & -1 << past_end << past_end
        if text.depth == BY_PERIOD and first & (PERIOD - 1) >= ROOT:
            marks[word] &= 0 if first & (ROOT - 1) else FIRST_BASE
    for at in range(prefix.length):
        repeated = (prefix.bases >> 2 * (prefix.length - 1 - at) & 3) * LOW_BITS
        for word in range(TILE_WORDS):
            unlike = bases_from(words + word, at & (WORD_BASES - 1)) ^ repeated
            marks[word] &= ~(unlike | unsigned_shift(unlike, 1))


@kernel
def count_share(tile: int, text: SuffixText, prefix: Prefix, counts: Array[i64]) -> None:
    """Count the suffixes with the prefix that start in one tile of the text."""
    marks, count = stack(int, TILE_WORDS), 0
    mark_tile(text, tile, prefix, marks)
    for word in range(TILE_WORDS):
        count += popcount(marks[word])
    counts[tile] = count


@kernel
def collect_share(
    tile: int, text: SuffixText, prefix: Prefix, starts: Array[i64], suffixes: Array[Suffix]
) -> None:
    """Write the suffixes with the prefix that start in one tile, from suffixes[starts[tile]] on."""
    marks, at = stack(int, TILE_WORDS), starts[tile]
    mark_tile(text, tile, prefix, marks)
    for pair in range(0, TILE_WORDS, 2):
        both = marks[pair] | marks[pair + 1] << 1  # two words a loop, since a CPU mispredicts its end
        while both:
            bit = trailing_zeros(both)
            word = tile * TILE_WORDS + pair + (bit & 1)
            set_suffix(suffixes[at], text, (word + 1) * WORD_BASES - 1 - (bit >> 1))
            at, both = at + 1, both ^ 1 << bit


@inline
def bucket_of(suffix: Suffix, buckets: Buckets) -> int:
    return unsigned_shift((suffix.key ^ SIGN_BIT) << buckets.skipped, 64 - buckets.bits)


@kernel
def count_buckets(item: int, suffixes: Array[Suffix], last: int, buckets: Buckets) -> None:
    """Count one suffix into its bucket, and note its place there."""
    prefetch(buckets.starts, bucket_of(suffixes[min(item + AHEAD, last)], buckets))
    buckets.places[item] = atomic_add(buckets.starts, bucket_of(suffixes[item], buckets), 1)


@kernel
def fill_buckets(item: int, suffixes: Array[Suffix], last: int, buckets: Buckets, out: Array[Suffix]) -> None:
    """Copy one suffix to its place in its bucket."""
    near, far = min(item + AHEAD, last), min(item + 2 * AHEAD, last)
    prefetch(buckets.starts, bucket_of(suffixes[far], buckets))
    prefetch(out, buckets.starts[bucket_of(suffixes[near], buckets)] + buckets.places[near])
    out[buckets.starts[bucket_of(suffixes[item], buckets)] + buckets.places[item]] = suffixes[item]


def sort_share(
    device: Device, text: SuffixText, prefix: Prefix, collected: Array[Suffix], result: Array[Suffix]
) -> None:
    """Sort the collected suffixes into `result`. `collected` is overwritten."""
    count = len(collected)
    bits = max((count // BUCKET_SIZE).bit_length() - 1, 1)
    buckets = Buckets(2 * prefix.length, bits, device.zeros(i64, (1 << bits) + 1), device.empty(u32, count))
    device.launch(count_buckets, count, collected, count - 1, buckets)
    scan(device, buckets.starts)
    device.launch(fill_buckets, count, collected, count - 1, buckets, result)
    sort_buckets(device, text, result, buckets.starts, collected)


def sorted_shares(device: Device, text: SuffixText, most: int) -> Iterator[Array[Suffix]]:
    """Yield the shares in order, each sorted. The next share overwrites the one before.

    A share has at most `most` suffixes, unless more than that start with the same LONGEST_PREFIX bases.
    """
    tiles = tile_count(text.length)
    starts, room, waiting = device.empty(i64, tiles + 1), device.empty(Suffix, 0), [Prefix(0, 0)]
    while waiting:
        prefix = waiting.pop()
        device.launch(count_share, tiles, text, prefix, starts)
        count = sizes_to_starts(device, starts)
        if count > most and prefix.length < LONGEST_PREFIX:
            waiting += (Prefix(prefix.bases << 2 | base, prefix.length + 1) for base in (3, 2, 1, 0))
        elif count:
            if len(room) < 2 * count:
                room = device.empty(Suffix, 2 * max(count, min(most, text.length)))
            collected, result = room.part(0, count), room.part(len(room) // 2, count)
            device.launch(collect_share, tiles, text, prefix, starts, collected)
            sort_share(device, text, prefix, collected, result)
            yield result
