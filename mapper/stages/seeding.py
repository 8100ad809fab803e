"""Exact matches between each read and the reference, in BWA-MEM's three rounds.

1. The super-maximal exact matches (SMEMs).
2. Within each long, rare one: the maximal matches over its middle that occur more often than it does.
3. From left to right, the shortest matches that are long enough and rare enough.

Rounds 1 and 2 skip ahead as in Gagie's search for long matches, which needs no stack of intervals.
"""

from typing import NamedTuple

from align.sequence import N
from index.fm import FmIndex, Interval, append, kmer_interval, longer_kmer, prepend, reverse_complement
from index.locate import position_of
from index.reference import Reference, base_at
from kernelkit.collectives import sizes_to_starts
from kernelkit.language import Array, Record, atomic_add, i32, i64, inline, kernel, stack, u8
from mapper.options import Options, rounded, share_of
from mapper.reads.batch import Reads
from mapper.stages.context import Context

BASES_PER_MATCH = 8  # sizes the first attempt's buffer


class Match(Record):
    first_row: i64
    occurrences: i64
    start: i32  # on the read
    end: i32
    read: i32
    rank: i32  # how many of the read's were found before it


class Matches(NamedTuple):
    """Those of read r are items[starts[r]:starts[r + 1]], by start and then end."""

    items: Array[Match]
    starts: Array[i64]


class Found(NamedTuple):
    """Matches in the order that threads find them. Those beyond the capacity are only counted."""

    items: Array[Match]
    capacity: int
    total: Array[i64]
    per_read: Array[i64]


class Query(NamedTuple):
    number: int
    bases: Array[u8]
    length: int


class Span(NamedTuple):
    start: int
    end: int


@inline
def query_of(reads: Reads, number: int) -> Query:
    read = reads.items[number]
    return Query(number, reads.text + read.bases, read.length)


@inline
def keep(found: Found, query: Query, start: int, end: int, interval: Interval) -> None:
    at, rank = atomic_add(found.total, 0, 1), atomic_add(found.per_read, query.number, 1)
    if at < found.capacity:
        match = found.items[at]
        match.first_row, match.occurrences = interval.first, interval.size
        match.start, match.end, match.read, match.rank = start, end, query.number, rank


@inline
def grow_left(index: FmIndex, query: Query, end: int, least: int) -> tuple[int, Interval]:
    """The longest match that ends here and occurs at least `least` times."""
    start, kmer = end, 0
    while start > max(end - index.kmer_length, 0) and query.bases[start - 1] != N:
        start, kmer = start - 1, longer_kmer(kmer, query.bases[start - 1])
    interval = kmer_interval(index, kmer)
    while interval.size < least and kmer:
        start, kmer = start + 1, (kmer - 1) >> 2
        interval = kmer_interval(index, kmer)
    while start > 0 and query.bases[start - 1] != N:
        longer = prepend(index, interval, query.bases[start - 1])
        if longer.size < least:
            break
        start, interval = start - 1, longer
    return start, interval


@inline
def grow_right(
    index: FmIndex, reference: Reference, query: Query, start: int, end: int, interval: Interval, least: int
) -> tuple[int, Interval]:
    """Lengthen a match as far as it occurs `least` times. A unique one keeps its row, and reads the text."""
    while end < query.length and query.bases[end] != N:
        if interval.size == 1 and query.length - end > 1 << index.sample_shift:
            diagonal = position_of(index, interval.first) - start
            stop = min(query.length, 2 * reference.length - diagonal)
            while end < stop and query.bases[end] == base_at(reference, diagonal + end):
                end += 1
            break
        longer = append(index, interval, query.bases[end])
        if longer.size < least:
            break
        end, interval = end + 1, longer
    return end, interval


@inline
def keep_maximal_matches(
    found: Found, index: FmIndex, reference: Reference, query: Query, span: Span, least: int, shortest: int
) -> None:
    """Those that overlap the span, occur at least `least` times and have at least `shortest` bases."""
    end = max(span.start + 1, shortest)
    while end <= query.length:
        start, interval = grow_left(index, query, end, least)
        if start >= span.end:
            break
        if end - start >= shortest:
            end, interval = grow_right(index, reference, query, start, end, interval, least)
            keep(found, query, start, end, interval)
        end = max(end + 1, start + shortest)  # no match that starts earlier reaches this far


@kernel
def find_maximal_matches(
    number: int, reads: Reads, index: FmIndex, reference: Reference, options: Options, found: Found
) -> None:
    query = query_of(reads, number)
    keep_maximal_matches(found, index, reference, query, Span(0, query.length), 1, options.min_seed_length)


@kernel
def reseed(
    item: int, reads: Reads, index: FmIndex, reference: Reference, options: Options, found: Found
) -> None:
    smem, shortest = found.items[item], options.min_seed_length
    if smem.end - smem.start < rounded(share_of(shortest, options.reseed_factor)):
        return
    if smem.occurrences > options.reseed_occurrences:
        return
    query, middle = query_of(reads, smem.read), (smem.start + smem.end) >> 1
    keep_maximal_matches(
        found, index, reference, query, Span(middle, middle + 1), smem.occurrences + 1, shortest
    )


@kernel
def find_forward_matches(number: int, reads: Reads, index: FmIndex, options: Options, found: Found) -> None:
    query, shortest = query_of(reads, number), options.min_seed_length + 1
    start = 0
    while start + shortest <= query.length:
        end, kmer = start, 0
        while end < start + min(index.kmer_length, shortest) and query.bases[end] != N:
            end, kmer = end + 1, longer_kmer(kmer, 3 - query.bases[end])
        interval = reverse_complement(kmer_interval(index, kmer))
        while end < query.length and query.bases[end] != N:
            if end - start >= shortest and interval.size < options.forward_occurrences:
                break
            end, interval = end + 1, append(index, interval, query.bases[end]) if interval.size else interval
        if end - start < shortest or interval.size >= options.forward_occurrences:
            end += 1  # past the N
        elif interval.size:
            keep(found, query, start, end, interval)
        start = end


@kernel
def group_match(item: int, found: Array[Match], matches: Matches) -> None:
    match = found[item]
    matches.items[matches.starts[match.read] + match.rank] = match


@kernel
def sort_matches(number: int, matches: Matches) -> None:
    items, first, held = matches.items, matches.starts[number], stack(Match, 1)
    for unsorted in range(first + 1, matches.starts[number + 1]):
        held[0] = items[unsorted]
        at = unsorted
        while (
            at > first and items[at - 1].start << 32 | items[at - 1].end > held[0].start << 32 | held[0].end
        ):
            items[at] = items[at - 1]
            at -= 1
        items[at] = held[0]


def find_matches(context: Context, reads: Reads) -> Matches:
    device, index, reference, options = context
    capacity, total = 0, reads.size * (min(reads.longest, 250) // BASES_PER_MATCH + 1) // 2 + 1
    while total > capacity:
        capacity = 2 * total
        found = Found(
            device.empty(Match, capacity), capacity, device.zeros(i64, 1), device.zeros(i64, reads.size + 1)
        )
        device.launch(find_maximal_matches, reads.size, reads, index, reference, options, found)
        device.launch(
            reseed, min(device.item(found.total), capacity), reads, index, reference, options, found
        )
        if options.forward_occurrences:
            device.launch(find_forward_matches, reads.size, reads, index, options, found)
        total = sizes_to_starts(device, found.per_read)
    matches = Matches(device.empty(Match, total), found.per_read)
    device.launch(group_match, total, found.items, matches)
    device.launch(sort_matches, reads.size, matches)
    return matches
