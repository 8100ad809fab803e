"""Drop the chains that a much heavier one overlaps on the read, as bwa's `mem_chain_flt` does."""

from index.reference import Reference
from kernelkit.collectives import work_of
from kernelkit.language import Array, Record, i16, i32, i64, inline, kernel, popcount, trailing_zeros, u8
from kernelkit.sorting.entries import Keyed, append_entry, listing_at
from kernelkit.sorting.introsort import sort_tied
from kernelkit.teamwork import Team, append_place, meet, value_of, votes
from mapper.mem.chaining import Drafts
from mapper.mem.context import Context
from mapper.mem.hits import overlap_on_read
from mapper.mem.options import Options, share_of

DROPPED, OVERLAPPED, CLEAR = range(3)  # an OVERLAPPED chain is kept although a heavier one overlaps it


class WeighedChain(Record):
    """A chain's span on the read and its weight. A read's are kept in order, the heaviest first."""

    start: i16
    end: i16
    weight: i16
    is_alt: bool
    status: u8
    dropped_by: i32  # the rank of the chain that drops it, or its own if it is accepted on its own merit


@inline
def overlaps(heavier: WeighedChain, lighter: WeighedChain, options: Options) -> bool:
    """Return whether two chains overlap on the read. An ALT chain never counts against a primary one."""
    return (
        (lighter.is_alt or not heavier.is_alt)
        and min(heavier.end - heavier.start, lighter.end - lighter.start) < options.max_chain_gap
        and overlap_on_read(heavier.start, heavier.end, lighter.start, lighter.end, options)
    )


@inline
def outweighs(heavier: WeighedChain, lighter: WeighedChain, options: Options) -> bool:
    """Return whether one chain is so much heavier that it drops the other if they overlap."""
    lead = heavier.weight - lighter.weight
    return (
        lighter.weight < share_of(heavier.weight, options.drop_ratio) and lead >= 2 * options.min_seed_length
    )


@inline
def is_accepted(weighed: Array[WeighedChain], rank: int) -> bool:
    return weighed[rank].dropped_by == rank


@inline
def first_to_drop(
    weighed: Array[WeighedChain], rank: int, rivals: Array[Keyed], count: int, options: Options
) -> int:
    """Return the rank of the first of the rivals that outweighs and overlaps this chain, or else `rank`."""
    for at in range(count):
        rival = weighed[rivals[at].item]
        if not outweighs(rival, weighed[rank], options):
            break
        if overlaps(rival, weighed[rank], options):
            return rivals[at].item
    return rank


@inline
def repeats_span(weighed: Array[WeighedChain], rank: int) -> bool:
    """Return whether the chain before this one is accepted too, and would drop all that this one could."""
    chain, before = weighed[rank], weighed[max(rank - 1, 0)]
    is_alike = chain.start == before.start and chain.end == before.end and chain.is_alt == before.is_alt
    return rank > 0 and is_alike and is_accepted(weighed, rank - 1)


@inline
def accept_chains(
    team: Team, weighed: Array[WeighedChain], count: int, rivals: Array[Keyed], options: Options
) -> None:
    """Drop each chain that an accepted one outweighs and overlaps, and accept the others.

    The team takes as many chains at once as cannot outweigh each other. `rivals` is working room, for the
    accepted chains that may be the first to drop another.
    """
    first = rival_count = 0
    while first < count:
        rank = min(first + team.member, count - 1)
        is_due = rank == first + team.member and not outweighs(weighed[first], weighed[rank], options)
        if is_due:
            weighed[rank].dropped_by = first_to_drop(weighed, rank, rivals, rival_count, options)
            weighed[rank].status = CLEAR if is_accepted(weighed, rank) else DROPPED
        meet(team)
        is_rival = is_due and is_accepted(weighed, rank) and not repeats_span(weighed, rank)
        place, rival_count = append_place(team, rival_count, is_rival)
        if is_rival:
            rivals[place].item = rank
        first += popcount(votes(team, is_due))
        meet(team)


@inline
def meets(weighed: Array[WeighedChain], rank: int, lighter: int, count: int, options: Options) -> bool:
    """Return whether a chain overlaps a lighter one that no earlier chain has dropped."""
    return (
        lighter < count
        and weighed[lighter].dropped_by >= rank
        and overlaps(weighed[rank], weighed[lighter], options)
    )


@inline
def save_first_overlapped(team: Team, weighed: Array[WeighedChain], count: int, options: Options) -> None:
    """Keep the first lighter chain that each accepted one overlaps, since MAPQ needs its score.

    In a repeat that is mostly the very next chain. The whole team seeks any other.
    """
    for first in range(0, count, team.size):
        rank = first + team.member
        is_seeking = rank < count and is_accepted(weighed, rank)
        if is_seeking and meets(weighed, rank, rank + 1, count, options):
            weighed[rank + 1].status, is_seeking = OVERLAPPED, False
        seekers = votes(team, is_seeking)
        while seekers:
            seeker, seekers = value_of(team, trailing_zeros(seekers), rank), seekers & seekers - 1
            for start in range(seeker + 2, count, team.size):
                found = votes(team, meets(weighed, seeker, start + team.member, count, options))
                if found:
                    weighed[start + trailing_zeros(found)].status = OVERLAPPED
                    break
    meet(team)


@inline
def limit_overlapped(weighed: Array[WeighedChain], count: int, options: Options) -> None:
    """Drop the overlapped chains from the one that reaches the limit of -N on."""
    seen = 0
    for rank in range(count):
        chain, other = weighed[rank], 0
        while chain.status == CLEAR and other < rank:
            if is_accepted(weighed, other) and overlaps(weighed[other], chain, options):
                chain.status = OVERLAPPED
            other += 1
        seen += chain.status == OVERLAPPED
        if chain.status == OVERLAPPED and seen >= options.max_shadowed_chains:
            chain.status = DROPPED


@kernel
def filter_drafts(
    thread: int,
    drafts: Drafts,
    reference: Reference,
    options: Options,
    workspace: Array[WeighedChain],
    kept: Array[i64],
) -> None:
    """Sort and filter one read's chains. Leave the survivors in its entries, and count them."""
    number, team = work_of(drafts.order, thread)
    offset, count = drafts.lists[number].offset, drafts.lists[number].count
    listing, weighed, survivors = listing_at(drafts.listing, offset), workspace + offset, 0
    if count <= 1:
        kept[number] = count
        return
    sort_tied(team, listing, count)
    for rank in range(team.member, count, team.size):
        chain, summary = drafts.items[offset + listing.entries[rank].item], weighed[rank]
        summary.start, summary.end = chain.query_start, chain.last_query_start + chain.last_length
        summary.weight, summary.is_alt = -listing.entries[rank].major, reference.is_alt[chain.contig] != 0
    meet(team)
    accept_chains(team, weighed, count, listing.spare, options)
    save_first_overlapped(team, weighed, count, options)
    if count > options.max_shadowed_chains and team.member == 0:
        limit_overlapped(weighed, count, options)
    meet(team)
    for first in range(0, count, team.size):
        rank = min(first + team.member, count - 1)
        survives = rank == first + team.member and weighed[rank].status != DROPPED
        survivors = append_entry(team, listing.entries, survivors, survives, listing.entries[rank].item, 0, 0)
    kept[number] = survivors


def filter_chains(context: Context, drafts: Drafts) -> Array[i64]:
    """Return how many of each read's chains are worth extending. Its entries name them, heaviest first."""
    device, _, reference, options = context
    workspace, kept = device.empty(WeighedChain, len(drafts.items)), device.zeros(i64, len(drafts.lists) + 1)
    device.launch(filter_drafts, drafts.order.threads, drafts, reference, options, workspace, kept)
    return kept
