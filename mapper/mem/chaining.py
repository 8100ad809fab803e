"""Group seeds into chains, by the rules of bwa's `mem_chain` and `test_and_merge`.

Seeds are taken along the read. Each joins the nearest chain before it on the reference, or starts a new one.

A seed can only join a chain close by. So the many seeds of a read in a repeat are cut into islands along the
reference, which are chained side by side. That fails only if two chains start at one position, since the
shape of the whole read's tree then matters. Such a read is chained again as one island.
"""

from typing import NamedTuple

from index.reference import Reference, clamp_to_contig, contig_at
from kernelkit.collectives import Order, order_by_cost, work_of
from kernelkit.language import Array, Record, f32, function, i16, i32, i64, inline, kernel, single, stack
from kernelkit.sorting.entries import (
    Keyed,
    Listing,
    append_entry,
    group_at,
    listing_at,
    set_keys,
    split_at_gaps,
)
from kernelkit.sorting.introsort import sort, sort_freely
from kernelkit.teamwork import Team, meet, votes
from mapper.input.batch import Reads
from mapper.mem.chain_tree import (
    NONE,
    SLOTS_PER_KEY,
    SMALL_TREE_KEYS,
    SMALL_TREE_SLOTS,
    Nearest,
    Slot,
    Tree,
    find_nearest,
    insert_chain,
    plant_tree,
)
from mapper.mem.context import Context
from mapper.mem.locating import Occurrences
from mapper.mem.options import Options
from mapper.mem.seeding import Matches

# A read gets a team and is cut into islands if it has so many seeds, and so many for each match. With fewer
# for each match, it lies in a short tandem repeat, whose seeds would be one island.
MANY_SEEDS, SEEDS_PER_MATCH = 32, 2
MANY_SEEDS_ALONE = 400  # below this, one thread is quicker with one tree
TEAM_COST = 128


class Link(Record):
    """A seed in a chain's linked list. Seeds and chains are numbered within their read."""

    query_start: i16
    length: i16
    next: i32


class Draft(Record):
    """A chain before filtering."""

    ref_start: i64
    last_ref_start: i64
    query_start: i32
    last_query_start: i32
    last_length: i32
    first_seed: i32
    last_seed: i32
    seed_count: i32
    contig: i32
    next: i32  # the next chain along the reference


class DraftList(Record):
    """Where one read's chains are."""

    offset: i64  # where the read's part starts in each array that has an item for each seed
    count: i32
    repeat_fraction: f32  # the share of the read in matches too common to locate in full (`frac_rep`)


class Drafts(NamedTuple):
    """A batch's chains before filtering. All arrays but `lists` have an item for each seed.

    A read's part of `listing` names its chains along the reference, with minus their weights as major keys.
    """

    lists: Array[DraftList]
    listing: Listing
    items: Array[Draft]
    links: Array[Link]
    positions: Array[i64]
    order: Order  # the reads that have seeds


class ReadSeeds(NamedTuple):
    """One read's parts of the arrays."""

    positions: Array[i64]
    links: Array[Link]
    chains: Array[Draft]
    entries: Array[Keyed]
    slots: Array[Slot]


@inline
def is_scattered(matches: Matches, number: int, seeds: int) -> bool:
    return seeds >= max(MANY_SEEDS, SEEDS_PER_MATCH * (matches.starts[number + 1] - matches.starts[number]))


@kernel
def estimate_chaining(number: int, matches: Matches, occurrences: Occurrences, costs: Array[i32]) -> None:
    seeds = occurrences.starts[matches.starts[number + 1]] - occurrences.starts[matches.starts[number]]
    costs[number] = TEAM_COST + seeds if is_scattered(matches, number, seeds) else min(seeds, TEAM_COST - 1)


@inline
def repeated_bases(matches: Matches, number: int, options: Options) -> int:
    """Return how many of the read's bases lie in matches that occur more than -c times."""
    covered = end = 0
    for item in range(matches.starts[number], matches.starts[number + 1]):
        match = matches.items[item]
        if match.occurrences > options.max_occurrences and match.end > end:
            covered, end = covered + match.end - max(match.start, end), match.end
    return covered


@inline
def contains_seed(chain: Draft, position: int, start: int, length: int) -> bool:
    """Return whether the chain already spans the seed, on both the read and the reference."""
    on_read = chain.query_start <= start and start + length <= chain.last_query_start + chain.last_length
    return (
        on_read
        and chain.ref_start <= position
        and position + length <= chain.last_ref_start + chain.last_length
    )


@inline
def can_append(chain: Draft, position: int, start: int, reference: Reference, options: Options) -> bool:
    """Return whether a seed follows the chain's last one on its strand, within the band and within -G."""
    along_read, along_reference = start - chain.last_query_start, position - chain.last_ref_start
    return (
        not chain.ref_start < reference.length <= position
        and along_reference >= 0
        and abs(along_read - along_reference) <= options.band
        and max(along_read, along_reference) - chain.last_length < options.max_chain_gap
    )


@inline
def weight_of(chain: Draft, seeds: ReadSeeds) -> int:
    """Return how many bases the chain's seeds cover, on the read or on the reference, whichever is less."""
    if chain.seed_count == 1:
        return chain.last_length
    on_read = on_reference = read_end = reference_end = 0
    seed = chain.first_seed
    while seed != NONE:
        link, position = seeds.links[seed], seeds.positions[seed]
        on_read += max(link.query_start + link.length - max(link.query_start, read_end), 0)
        on_reference += max(position + link.length - max(position, reference_end), 0)
        read_end = max(read_end, link.query_start + link.length)
        reference_end, seed = max(reference_end, position + link.length), link.next
    return min(on_read, on_reference)


@inline
def start_chain(chain: Draft, seeds: ReadSeeds, seed: int, contig: int) -> None:
    position, start, length = seeds.positions[seed], seeds.links[seed].query_start, seeds.links[seed].length
    chain.ref_start = chain.last_ref_start = position
    chain.query_start = chain.last_query_start = start
    chain.last_length, chain.first_seed, chain.last_seed = length, seed, seed
    chain.seed_count, chain.contig, chain.next = 1, contig, NONE


@inline
def take_in(chain: Draft, seeds: ReadSeeds, seed: int, reference: Reference, options: Options) -> bool:
    """Return whether a chain on the seed's contig spans the seed or can take it, which it then does."""
    position, start, length = seeds.positions[seed], seeds.links[seed].query_start, seeds.links[seed].length
    if contains_seed(chain, position, start, length):
        return True
    if not can_append(chain, position, start, reference, options):
        return False
    seeds.links[chain.last_seed].next = seed
    chain.last_ref_start, chain.last_query_start, chain.last_length = position, start, length
    chain.last_seed, chain.seed_count = seed, chain.seed_count + 1
    return True


@function
def chain_island(seeds: ReadSeeds, first: int, stop: int, reference: Reference, options: Options) -> bool:
    """Chain the seeds that entries[first:stop] name in order, and return whether two chains start together.

    The entries then name the chains along the reference, followed by NONE. A seed that crosses the end of a
    contig is left out. Most islands have one chain, so the tree is only planted for a second.
    """
    chains, tree, small = seeds.chains, stack(Tree, 1)[0], stack(Slot, SMALL_TREE_SLOTS)
    head, unused, contig, contig_start, contig_end, is_tied = NONE, first, 0, 0, 0, False
    for at in range(first, stop):
        seed = seeds.entries[at].item
        position = seeds.positions[seed]
        if not contig_start <= position < contig_end:
            contig = contig_at(reference, position)
            contig_start, contig_end = clamp_to_contig(reference, contig, position, 0, 2 * reference.length)
        if position + seeds.links[seed].length > contig_end:
            continue
        if head == NONE:
            start_chain(chains[first], seeds, seed, contig)
            head, unused = first, first + 1
            continue
        is_behind = position < chains[first].ref_start
        nearest = Nearest(NONE if is_behind else first, 0, int(not is_behind))
        if unused > first + 1:
            nearest = find_nearest(tree, position)
        chain = chains[max(nearest.chain, first)]
        on_contig = nearest.chain != NONE and chain.contig == contig
        if on_contig and take_in(chain, seeds, seed, reference, options):
            continue
        is_tied |= on_contig and chain.ref_start == position
        if unused == first + 1:
            slots = small if stop - first <= SMALL_TREE_KEYS else seeds.slots + first * SLOTS_PER_KEY
            plant_tree(tree, slots, chains[first].ref_start, first)
        start_chain(chains[unused], seeds, seed, contig)
        previous = insert_chain(tree, position, unused, nearest)
        if previous == NONE:
            chains[unused].next, head = head, unused
        else:
            chains[unused].next, chains[previous].next = chains[previous].next, unused
        unused += 1
    for at in range(first, stop):
        seeds.entries[at].item = head
        if head != NONE:
            seeds.entries[at].major, head = -weight_of(chains[head], seeds), chains[head].next
    return is_tied


@inline
def list_seeds(team: Team, seeds: ReadSeeds, matches: Matches, number: int, starts: Array[i64]) -> int:
    """Give each of a read's seeds its link and an entry with its position, and return their count."""
    offset, stop = starts[matches.starts[number]], 0
    for item in range(matches.starts[number], matches.starts[number + 1]):
        match, first, stop = matches.items[item], stop, starts[item + 1] - offset
        for seed in range(first + team.member, stop, team.size):
            link = seeds.links[seed]
            link.query_start, link.length, link.next = match.start, match.end - match.start, NONE
            set_keys(seeds.entries[seed], seed, seeds.positions[seed], 0)
    return stop


@inline
def chain_islands(
    team: Team,
    seeds: ReadSeeds,
    listing: Listing,
    count: int,
    reach: int,
    reference: Reference,
    options: Options,
) -> bool:
    """Chain each island on its own, and return whether that gives the chains of the whole read."""
    sort_freely(team, listing, count)
    islands, is_tied = split_at_gaps(team, listing, count, reach), False
    for island in range(team.member, islands, team.size):
        first, stop = group_at(listing, count, islands, island)
        if stop - first > 1:
            for at in range(first, stop):
                seeds.entries[at].major = seeds.entries[at].item
            sort(seeds.entries + first, stop - first)
        is_tied |= chain_island(seeds, first, stop, reference, options)
    meet(team)
    return islands == 1 or not votes(team, is_tied)


@kernel
def chain_seeds(
    thread: int,
    reads: Reads,
    matches: Matches,
    starts: Array[i64],
    reference: Reference,
    options: Options,
    slots: Array[Slot],
    drafts: Drafts,
) -> None:
    """Chain the seeds of one read, and list the chains that weigh at least -W."""
    number, team = work_of(drafts.order, thread)
    offset, length = starts[matches.starts[number]], reads.items[number].length
    listing, slots = listing_at(drafts.listing, offset), slots + offset * SLOTS_PER_KEY
    entries = listing.entries
    seeds = ReadSeeds(drafts.positions + offset, drafts.links + offset, drafts.items + offset, entries, slots)
    count = list_seeds(team, seeds, matches, number, starts)
    is_cut = is_scattered(matches, number, count) and (team.size > 1 or count >= MANY_SEEDS_ALONE)
    if not (is_cut and chain_islands(team, seeds, listing, count, length + options.band, reference, options)):
        if is_cut:
            list_seeds(team, seeds, matches, number, starts)
        meet(team)
        if team.member == 0:
            chain_island(seeds, 0, count, reference, options)
        meet(team)
    listed = 0
    for first in range(0, count, team.size):
        entry = entries[min(first + team.member, count - 1)]
        is_chain = first + team.member < count and entry.item != NONE
        is_wanted = is_chain and -entry.major >= options.min_chain_weight
        listed = append_entry(team, entries, listed, is_wanted, entry.item, entry.major, 0)
    if team.member == 0:
        own = drafts.lists[number]
        own.offset, own.count = offset, listed
        own.repeat_fraction = single(repeated_bases(matches, number, options)) / single(length)


def draft_chains(context: Context, reads: Reads, matches: Matches, occurrences: Occurrences) -> Drafts:
    """Return each read's chains, before filtering."""
    device, seeds = context.device, len(occurrences.positions)
    costs = device.empty(i32, reads.size)
    device.launch(estimate_chaining, reads.size, matches, occurrences, costs)
    order = order_by_cost(device, costs, team_cost=TEAM_COST)
    drafts = Drafts(
        device.empty(DraftList, reads.size),
        Listing(device.empty(Keyed, seeds), device.empty(Keyed, seeds)),
        device.empty(Draft, seeds),
        device.empty(Link, seeds),
        occurrences.positions,
        order,
    )
    slots = device.empty(Slot, seeds * SLOTS_PER_KEY)
    arguments = reads, matches, occurrences.starts, context.reference, context.options, slots, drafts
    device.launch(chain_seeds, order.threads, *arguments)
    return drafts
