"""Copy the kept chains and their seeds into flat arrays, and group the chains into clusters.

A cluster is a set of one read's chains that lie close enough for an alignment from one to cover the seeds of
another. bwa has no such step; it lets `mapper.mem.seed_choice` work on the clusters in parallel.
"""

from typing import NamedTuple

from kernelkit.collectives import sizes_to_starts, work_of
from kernelkit.language import Array, Record, f32, i32, i64, kernel
from kernelkit.sorting.entries import group_at, listing_at, set_keys, split_at_gaps
from kernelkit.sorting.introsort import sort, sort_freely
from mapper.input.batch import Reads
from mapper.mem.chain_tree import NONE
from mapper.mem.chaining import Drafts
from mapper.mem.context import Context
from mapper.mem.options import Options


class Seed(Record):
    """One occurrence of an exact match, in a kept chain (bwa's `mem_seed_t`)."""

    ref_start: i64
    query_start: i32
    length: i32
    score: i32
    chain: i32
    # Set by the extension stage:
    earlier_accepted: i32  # the seed that its cluster accepted before this one
    extended: bool  # its extension has been requested
    accepted: bool  # bwa would extend it too, so its hit counts


class Chain(Record):
    """A chain that passed the filter (bwa's `mem_chain_t`)."""

    window_start: i64  # the reference that an extension may use
    window_end: i64
    read: i32
    contig: i32
    draft: i32
    seed_count: i32
    repeat_fraction: f32
    next_in_cluster: i32
    opens_cluster: bool


class Chains(NamedTuple):
    """A batch's kept chains and their seeds.

    Read r has items[starts[r]:starts[r + 1]], heaviest first. Chain c's seeds begin at seed_starts[c].
    """

    items: Array[Chain]
    starts: Array[i64]
    seeds: Array[Seed]
    seed_starts: Array[i64]


@kernel
def gather_chains(
    thread: int,
    reads: Reads,
    drafts: Drafts,
    options: Options,
    starts: Array[i64],
    chains: Array[Chain],
    seed_counts: Array[i64],
) -> None:
    """Copy one read's kept chains, and link each cluster's chains from the heaviest to the lightest."""
    number, team = work_of(drafts.order, thread)
    own, first, count = drafts.lists[number], starts[number], starts[number + 1] - starts[number]
    listing = listing_at(drafts.listing, own.offset)
    entries = listing.entries
    for rank in range(team.member, count, team.size):
        chain, draft = chains[first + rank], drafts.items[own.offset + entries[rank].item]
        chain.read, chain.contig, chain.draft = number, draft.contig, entries[rank].item
        chain.repeat_fraction, chain.seed_count = own.repeat_fraction, draft.seed_count
        chain.opens_cluster, chain.next_in_cluster = True, NONE
        seed_counts[first + rank] = draft.seed_count
        set_keys(entries[rank], first + rank, draft.ref_start, draft.last_ref_start)
    if count <= 1:
        return
    sort_freely(team, listing, count)
    clusters = split_at_gaps(team, listing, count, reads.items[number].length + 2 * options.band)
    for cluster in range(team.member, clusters, team.size):
        start, stop = group_at(listing, count, clusters, cluster)
        if stop - start > 1:
            for at in range(start, stop):
                entries[at].major = entries[at].item
            sort(entries + start, stop - start)
        for at in range(start + 1, stop):
            chains[entries[at - 1].item].next_in_cluster = entries[at].item
            chains[entries[at].item].opens_cluster = False


@kernel
def gather_seeds(number: int, drafts: Drafts, options: Options, chains: Chains) -> None:
    """Copy one chain's seeds from its linked list into the flat array, the last first."""
    chain = chains.items[number]
    offset = drafts.lists[chain.read].offset
    at = drafts.items[offset + chain.draft].first_seed
    for place in range(chains.seed_starts[number + 1] - 1, chains.seed_starts[number] - 1, -1):
        seed, link = chains.seeds[place], drafts.links[offset + at]
        seed.ref_start = drafts.positions[offset + at]
        seed.query_start = link.query_start
        seed.length = link.length
        seed.score, seed.chain = link.length * options.match, number
        seed.extended = seed.accepted = False
        at = link.next


def lay_out_chains(context: Context, reads: Reads, drafts: Drafts, kept: Array[i64]) -> Chains:
    """Return the kept chains and their seeds in flat arrays. The counts in `kept` become their `starts`."""
    device, options, count = context.device, context.options, sizes_to_starts(context.device, kept)
    items, seed_starts = device.empty(Chain, count), device.empty(i64, count + 1)
    device.launch(gather_chains, drafts.order.threads, reads, drafts, options, kept, items, seed_starts)
    chains = Chains(items, kept, device.empty(Seed, sizes_to_starts(device, seed_starts)), seed_starts)
    device.launch(gather_seeds, count, drafts, options, chains)
    return chains
