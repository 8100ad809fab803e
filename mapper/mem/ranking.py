"""Order each read's hits and mark the secondary ones, as bwa's `mem_mark_primary_se` does.

Equal scores are ordered by a hash of the read's ordinal in the input. If a read has ALT hits, secondary hits
are marked twice: first among all hits, for XA, and then among those of the primary assembly, which are moved
to the front.
"""

from typing import NamedTuple

from kernelkit.arithmetic import scramble
from kernelkit.collectives import Order, order_by_cost
from kernelkit.introsort import Keyed, set_keys, sort
from kernelkit.language import Array, i32, inline, kernel, stack
from mapper.formats.reads import SECOND_MATE, SINGLE, Read
from mapper.input.batch import Reads
from mapper.mem.context import Context
from mapper.mem.hits import NOT_SECONDARY, SECONDARY_ALT, MemHit, MemHits, hits_of, hits_overlap
from mapper.mem.options import Options, one_edit

SIGN_BIT = -(1 << 63)


class Ordinals(NamedTuple):
    """The numbers in the whole input of a window's first single read and of its first pair."""

    single: int
    pair: int


class Ranked(NamedTuple):
    """A batch's hits once they are ordered and the secondary ones are marked."""

    hits: MemHits
    primary_counts: Array[i32]  # how many of each read's hits are on the primary assembly
    entries: Array[Keyed]  # working room, one for each hit
    order: Order  # all reads


@inline
def ordinal_of(read: Read, ordinals: Ordinals) -> int:
    """Return the number that bwa hashes to break ties between this read's hits."""
    if read.role == SINGLE:
        return ordinals.single + read.rank
    return 2 * (ordinals.pair + read.rank) + (read.role == SECOND_MATE)


@inline
def sort_hits(hits: Array[MemHit], entries: Array[Keyed], count: int) -> None:
    """Sort the entries, and move the hits to match along the cycles of the permutation."""
    sort(entries, count)
    held = stack(MemHit, 1)
    for start in range(count):
        if entries[start].item != start:
            held[0] = hits[start]
            at = start
            while entries[at].item != start:
                source = entries[at].item
                hits[at] = hits[source]
                entries[at].item, at = at, source
            hits[at] = held[0]
            entries[at].item = at


@inline
def mark_secondary_hits(hits: Array[MemHit], count: int, parents: Array[Keyed], options: Options) -> None:
    """Make each hit secondary to the first better one that overlaps it and is not itself secondary.

    `parents` is working room. Its items list the hits that are not secondary.
    """
    parent_count = 0
    for number in range(count):
        hit = hits[number]
        hit.suboptimal_score, hit.secondary_to = 0, NOT_SECONDARY
        for at in range(parent_count):
            parent = hits[parents[at].item]
            if hits_overlap(parent, hit, options):
                parent.suboptimal_score = parent.suboptimal_score or hit.score
                if parent.score - hit.score <= one_edit(options) and (parent.is_alt or not hit.is_alt):
                    parent.suboptimal_count += 1
                hit.secondary_to = parents[at].item
                break
        if hit.secondary_to == NOT_SECONDARY:
            parents[parent_count].item = number
            parent_count += 1


@inline
def move_alt_hits_last(hits: Array[MemHit], entries: Array[Keyed], count: int, primary_count: int) -> None:
    """Move the ALT hits behind the others, keeping the order within each group.

    Each entry's major key is its hit's new number, which `listed_under` is translated to.
    """
    primaries, alts = 0, primary_count
    for number in range(count):
        is_alt = hits[number].is_alt
        set_keys(entries[number], number, alts if is_alt else primaries, 0)
        primaries, alts = primaries + (not is_alt), alts + is_alt
    for number in range(count):
        hit = hits[number]
        if hit.secondary_to != NOT_SECONDARY:
            if not hit.is_alt and hits[hit.secondary_to].is_alt:
                hit.alt_score = hits[hit.secondary_to].score
            hit.listed_under, hit.secondary_to = entries[hit.secondary_to].major, SECONDARY_ALT
    sort_hits(hits, entries, count)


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
def count_hits(number: int, hits: MemHits, work: Array[i32]) -> None:
    work[number] = 1 + hits_of(hits, number)[1]


@kernel
def rank_hits(item: int, reads: Reads, ordinals: Ordinals, options: Options, ranked: Ranked) -> None:
    """Sort one read's hits and mark the secondary ones."""
    number = ranked.order.items[item]
    hits, count = hits_of(ranked.hits, number)
    entries, ordinal = ranked.entries + ranked.hits.starts[number], ordinal_of(reads.items[number], ordinals)
    primary_count = 0
    for at in range(count):
        hit = hits[at]
        hit.suboptimal_count = hit.alt_score = 0
        primary_count += not hit.is_alt
        set_keys(entries[at], at, hit.is_alt - 2 * hit.score, scramble(ordinal + at) ^ SIGN_BIT)
    sort_hits(hits, entries, count)
    mark_secondary_hits(hits, count, entries, options)
    for at in range(count):
        hits[at].listed_under = hits[at].secondary_to
    if primary_count < count:
        move_alt_hits_last(hits, entries, count, primary_count)
        mark_secondary_hits(hits, primary_count, entries, options)
    if options.five_prime_primary:
        make_five_prime_primary(hits, count, options)
    ranked.primary_counts[number] = primary_count


def rank(context: Context, reads: Reads, hits: MemHits, ordinals: Ordinals) -> Ranked:
    """Order each read's hits in place, and mark the secondary ones."""
    device, work = context.device, context.device.empty(i32, reads.size)
    device.launch(count_hits, reads.size, hits, work)
    ranked = Ranked(
        hits,
        device.empty(i32, reads.size),
        device.empty(Keyed, len(hits.items)),
        order_by_cost(device, work, isolate=True),
    )
    device.launch(rank_hits, reads.size, reads, ordinals, context.options, ranked)
    return ranked
