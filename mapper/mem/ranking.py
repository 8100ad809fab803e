"""Order each read's hits and mark the secondary ones, as bwa's `mem_mark_primary_se` does.

Equal scores are ordered by a hash of the read's ordinal in the input. If a read has ALT hits, secondary hits
are marked twice: first among all hits, for XA, and then among those of the primary assembly, which are moved
to the front.
"""

from typing import NamedTuple

from kernelkit.arithmetic import scramble
from kernelkit.collectives import Order, sizes_to_starts, work_of
from kernelkit.language import Array, i32, i64, inline, kernel, popcount, stack, trailing_zeros
from kernelkit.sorting.entries import Listing, listing_at, set_keys
from kernelkit.sorting.introsort import sort_freely
from kernelkit.teamwork import Team, append_place, meet, team_sum, votes
from mapper.formats.reads import SECOND_MATE, SINGLE, Read
from mapper.input.batch import Reads
from mapper.mem.context import Context
from mapper.mem.hits import (
    NOT_SECONDARY,
    SECONDARY_ALT,
    HitPool,
    MemHit,
    MemHits,
    hit_in,
    hits_of,
    hits_overlap,
)
from mapper.mem.options import Options, one_edit
from mapper.mem.rescue import HitLists

SIGN_BIT = -(1 << 63)


class Ordinals(NamedTuple):
    """The numbers in the whole input of a window's first single read and of its first pair."""

    single: int
    pair: int


class Ranked(NamedTuple):
    """A batch's hits once they are ordered and the secondary ones are marked."""

    hits: MemHits
    primary_counts: Array[i32]  # how many of each read's hits are on the primary assembly
    listing: Listing  # working room; from offsets[r] on, read r has at least an entry for each hit
    offsets: Array[i64]
    order: Order  # all reads


@inline
def ordinal_of(read: Read, ordinals: Ordinals) -> int:
    """Return the number that bwa hashes to break ties between this read's hits."""
    if read.role == SINGLE:
        return ordinals.single + read.rank
    return 2 * (ordinals.pair + read.rank) + (read.role == SECOND_MATE)


@inline
def sort_by_score(team: Team, pool: HitPool, listing: Listing, count: int, ordinal: int) -> int:
    """Sort a read's entries, and return how many of their hits are on the primary assembly."""
    primary_count = 0
    for at in range(team.member, count, team.size):
        entry = listing.entries[at]
        hit = hit_in(pool, entry.item)
        primary_count += not hit.is_alt
        set_keys(entry, entry.item, hit.is_alt - 2 * hit.score, scramble(ordinal + at) ^ SIGN_BIT)
    sort_freely(team, listing, count)
    return team_sum(team, primary_count)


@inline
def place_hits(
    team: Team, pool: HitPool, listing: Listing, count: int, primary_count: int, hits: Array[MemHit]
) -> None:
    """Copy the hits in the entries' order, but with the ALT hits last. Each entry then names its copy."""
    primaries = 0
    for first in range(0, count, team.size):
        at = first + team.member
        is_primary = at < count and not listing.entries[at].major & 1
        place, primaries = append_place(team, primaries, is_primary)
        if at < count:
            number = place if is_primary else primary_count + at - place
            hits[number] = hit_in(pool, listing.entries[at].item)
            hits[number].suboptimal_count = hits[number].alt_score = 0
            listing.entries[at].item = number
    meet(team)


@inline
def mark_secondary_hits(
    team: Team, hits: Array[MemHit], listing: Listing, count: int, options: Options
) -> None:
    """Make each listed hit secondary to the first better one that overlaps it and is not itself secondary.

    The spare entries list the hits that are not secondary.
    """
    parents, parent_count = listing.spare, 0
    for first in range(0, count, team.size):
        number, is_open = (
            listing.entries[min(first + team.member, count - 1)].item,
            first + team.member < count,
        )
        hit, tried, waiting = hits[number], 0, votes(team, is_open)
        if is_open:
            hit.suboptimal_score, hit.secondary_to = 0, NOT_SECONDARY
        while waiting:
            if tried == parent_count:
                if team.member == trailing_zeros(waiting):
                    parents[tried].item, is_open = number, False
                parent_count += 1
            meet(team)
            parent = hits[parents[tried].item]
            is_child = is_open and hits_overlap(parent, hit, options)
            is_close = parent.score - hit.score <= one_edit(options) and (parent.is_alt or not hit.is_alt)
            children, close = votes(team, is_child), votes(team, is_child and is_close)
            if is_child:
                hit.secondary_to, is_open = parents[tried].item, False
                if team.member == trailing_zeros(children):
                    parent.suboptimal_score = parent.suboptimal_score or hit.score
                    parent.suboptimal_count += popcount(close)
            tried, waiting = tried + 1, votes(team, is_open)
    meet(team)


@inline
def exchanged(number: int, other: int) -> int:
    """Return what a hit's number becomes when hit 0 and hit `other` change places."""
    return other if number == 0 else 0 if number == other else number


@inline
def make_five_prime_primary(hits: Array[MemHit], count: int, options: Options) -> None:
    """Move to the front the part of a split read that starts nearest its 5' end, for -5."""
    first = NOT_SECONDARY
    for number in range(count):
        hit = hits[number]
        reported = hit.secondary_to == NOT_SECONDARY and not hit.is_alt and hit.score >= options.min_score
        if reported and (first == NOT_SECONDARY or hit.query_start < hits[first].query_start):
            first = number
    if first > 0:
        held = stack(MemHit, 1)
        held[0] = hits[0]
        hits[0] = hits[first]
        hits[first] = held[0]
        for number in range(1, count):
            hit = hits[number]
            hit.secondary_to = exchanged(hit.secondary_to, first)
            hit.listed_under = exchanged(hit.listed_under, first)


@kernel
def rank_hits(
    thread: int, reads: Reads, pool: HitPool, ordinals: Ordinals, options: Options, ranked: Ranked
) -> None:
    """Sort one read's hits into their places, and mark the secondary ones."""
    number, team = work_of(ranked.order, thread)
    (hits, count), listing = hits_of(ranked.hits, number), listing_at(ranked.listing, ranked.offsets[number])
    primary_count = sort_by_score(team, pool, listing, count, ordinal_of(reads.items[number], ordinals))
    place_hits(team, pool, listing, count, primary_count, hits)
    mark_secondary_hits(team, hits, listing, count, options)
    for at in range(team.member, count, team.size):
        hit = hits[at]
        hit.listed_under, listing.entries[at].item = hit.secondary_to, at
        if primary_count < count and hit.secondary_to != NOT_SECONDARY:
            if not hit.is_alt and hits[hit.secondary_to].is_alt:
                hit.alt_score = hits[hit.secondary_to].score
            hit.secondary_to = SECONDARY_ALT
    meet(team)
    if primary_count < count:
        mark_secondary_hits(team, hits, listing, primary_count, options)
    if team.member == 0:
        ranked.primary_counts[number] = primary_count
        if options.five_prime_primary:
            make_five_prime_primary(hits, count, options)


def rank(context: Context, reads: Reads, lists: HitLists, ordinals: Ordinals) -> Ranked:
    """Return the listed hits in their final order, with the secondary ones marked."""
    device = context.device
    hits = MemHits(device.empty(MemHit, sizes_to_starts(device, lists.counts)), lists.counts)
    ranked = Ranked(hits, device.empty(i32, reads.size), lists.listing, lists.offsets, lists.order)
    device.launch(rank_hits, lists.order.threads, reads, lists.pool, ordinals, context.options, ranked)
    return ranked
