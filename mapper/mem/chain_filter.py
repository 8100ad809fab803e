"""Drop the chains that a much heavier one overlaps on the read, as bwa's `mem_chain_flt` does."""

from typing import NamedTuple

from index.reference import Reference
from kernelkit.introsort import Keyed, set_keys, sort
from kernelkit.language import Array, Record, i32, i64, inline, kernel
from mapper.input.batch import Reads
from mapper.mem.chain_tree import NONE
from mapper.mem.chaining import Draft, Drafts, Link
from mapper.mem.context import Context
from mapper.mem.hits import overlap_on_read
from mapper.mem.options import Options, share_of

DROPPED, OVERLAPPED, CLEAR = range(3)  # an OVERLAPPED chain is kept although a heavier one overlaps it


class WeighedChain(Record):
    """A chain's span on the read and its weight. A read's are kept in order, the heaviest first."""

    start: i32
    end: i32
    weight: i32
    is_alt: bool
    accepted: bool  # it is kept on its own merit, and not only for another chain's MAPQ
    status: i32
    next_waiting: i32  # the next accepted chain that has not yet overlapped a lighter one


class KeptChains(NamedTuple):
    """The chains that pass. Read r's are named by counts[r] entries from its offset on, heaviest first."""

    entries: Array[Keyed]
    counts: Array[i64]


class Workspace(NamedTuple):
    """The filter's working memory, with an item for each seed."""

    entries: Array[Keyed]
    weighed: Array[WeighedChain]


@inline
def weight_of(chain: Draft, links: Array[Link], positions: Array[i64]) -> int:
    """Return how many bases the chain's seeds cover, on the read or on the reference, whichever is less."""
    if chain.seed_count == 1:
        return chain.last_length
    on_read = on_reference = read_end = reference_end = 0
    seed = chain.first_seed
    while seed != NONE:
        link, position = links[seed], positions[seed]
        on_read += max(link.query_start + link.length - max(link.query_start, read_end), 0)
        on_reference += max(position + link.length - max(position, reference_end), 0)
        read_end = max(read_end, link.query_start + link.length)
        reference_end, seed = max(reference_end, position + link.length), link.next
    return min(on_read, on_reference)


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
def dropped_by(weighed: Array[WeighedChain], rank: int, options: Options) -> int:
    """Return the rank of the first accepted chain that outweighs and overlaps this one, or else `rank`."""
    for other in range(rank):
        if not outweighs(weighed[other], weighed[rank], options):
            break
        if weighed[other].accepted and overlaps(weighed[other], weighed[rank], options):
            return other
    return rank


@inline
def mark_kept_chains(weighed: Array[WeighedChain], count: int, options: Options) -> None:
    """Set each chain's status. An accepted chain also saves the first lighter one that it overlaps.

    MAPQ needs that chain's score. Only the chains that still wait for one are kept in a list, so the work
    stays near linear in a repeat.
    """
    waiting = NONE
    for rank in range(count):
        chain, limit = weighed[rank], dropped_by(weighed, rank, options)
        chain.accepted = limit == rank
        chain.status = CLEAR if chain.accepted else DROPPED
        previous, other = NONE, waiting
        while other != NONE:
            following = weighed[other].next_waiting
            if other <= limit and overlaps(weighed[other], chain, options):
                chain.status = OVERLAPPED
                if previous == NONE:
                    waiting = following
                else:
                    weighed[previous].next_waiting = following
            else:
                previous = other
            other = following
        if chain.accepted:
            chain.next_waiting, waiting = waiting, rank


@inline
def limit_overlapped(weighed: Array[WeighedChain], count: int, options: Options) -> None:
    """Drop the overlapped chains from the one that reaches the limit of -N on."""
    seen = 0
    for rank in range(count):
        chain, other = weighed[rank], 0
        while chain.status == CLEAR and other < rank:
            if weighed[other].accepted and overlaps(weighed[other], chain, options):
                chain.status = OVERLAPPED
            other += 1
        seen += chain.status == OVERLAPPED
        if chain.status == OVERLAPPED and seen >= options.max_shadowed_chains:
            chain.status = DROPPED


@kernel
def filter_drafts(
    item: int, drafts: Drafts, reference: Reference, options: Options, workspace: Workspace, kept: Array[i64]
) -> None:
    """Weigh, sort and filter one read's chains. Leave the survivors in its entries, and count them."""
    number = drafts.order.items[item]
    offset = drafts.lists[number].offset
    chains = drafts.items + offset
    entries = workspace.entries + offset
    weighed = workspace.weighed + offset
    count, draft = 0, drafts.lists[number].first
    while draft != NONE:
        weight = weight_of(chains[draft], drafts.links + offset, drafts.positions + offset)
        if weight >= options.min_chain_weight:
            set_keys(entries[count], draft, -weight, 0)
            count += 1
        draft = chains[draft].next
    sort(entries, count)
    for rank in range(count):
        chain, summary = chains[entries[rank].item], weighed[rank]
        summary.start, summary.end = chain.query_start, chain.last_query_start + chain.last_length
        summary.weight, summary.is_alt = -entries[rank].major, reference.is_alt[chain.contig] != 0
    mark_kept_chains(weighed, count, options)
    if count > options.max_shadowed_chains:
        limit_overlapped(weighed, count, options)
    survivors = 0
    for rank in range(count):
        if weighed[rank].status != DROPPED:
            entries[survivors].item = entries[rank].item
            survivors += 1
    kept[number] = survivors


def filter_chains(context: Context, reads: Reads, drafts: Drafts) -> KeptChains:
    """Return which of each read's chains are worth extending."""
    device, room = context.device, len(drafts.positions)
    workspace = Workspace(device.empty(Keyed, room), device.empty(WeighedChain, room))
    counts = device.zeros(i64, reads.size + 1)
    device.launch(
        filter_drafts, drafts.order.size, drafts, context.reference, context.options, workspace, counts
    )
    return KeptChains(workspace.entries, counts)
