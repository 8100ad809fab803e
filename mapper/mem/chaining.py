"""Group seeds into chains, by the rules of bwa's `mem_chain` and `test_and_merge`.

Seeds are taken along the read. Each joins the nearest chain before it on the reference, or starts a new one.
"""

from typing import NamedTuple

from index.reference import Reference, clamp_to_contig, contig_at
from kernelkit.collectives import Order, order_by_cost
from kernelkit.language import Array, Record, converge, f32, i32, i64, inline, kernel, single, stack
from mapper.input.batch import Reads
from mapper.mem.chain_tree import NONE, Slot, Tree, find_nearest, init_tree, insert_chain, tree_offset
from mapper.mem.context import Context
from mapper.mem.locating import Occurrences
from mapper.mem.options import Options
from mapper.mem.seeding import Matches


class Link(Record):
    """A seed in a chain's linked list. Seeds and chains are numbered within their read."""

    query_start: i32
    length: i32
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
    """The head of one read's linked list of chains."""

    offset: i64  # where the read's part starts in each array that has an item for each seed
    first: i32  # the first chain along the reference
    repeat_fraction: f32  # the share of the read in matches too common to locate in full (`frac_rep`)


class Drafts(NamedTuple):
    """A batch's chains before filtering. `items`, `links` and `positions` have an item for each seed."""

    lists: Array[DraftList]
    items: Array[Draft]
    links: Array[Link]
    positions: Array[i64]
    order: Order  # the reads that have seeds


@kernel
def count_seeds(number: int, matches: Matches, occurrences: Occurrences, counts: Array[i32]) -> None:
    counts[number] = (
        occurrences.starts[matches.starts[number + 1]] - occurrences.starts[matches.starts[number]]
    )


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


@kernel
def chain_seeds(
    item: int,
    reads: Reads,
    matches: Matches,
    starts: Array[i64],
    reference: Reference,
    options: Options,
    slots: Array[Slot],
    drafts: Drafts,
) -> None:
    """Chain the seeds of one read. A seed that crosses the end of a contig is left out."""
    number = drafts.order.items[item]
    own, offset = drafts.lists[number], starts[matches.starts[number]]
    own.offset, own.first = offset, NONE
    own.repeat_fraction = single(repeated_bases(matches, number, options)) / single(
        reads.items[number].length
    )
    chains, links, tree, count = drafts.items + offset, drafts.links + offset, stack(Tree, 1)[0], 0
    init_tree(tree, slots + tree_offset(offset, number))
    match = matches.starts[number] - 1
    match_end = start = length = 0
    for seed in range(starts[matches.starts[number + 1]] - offset):  # one loop, so that a warp keeps in step
        converge()
        if seed == match_end:
            match += 1
            start, match_end = matches.items[match].start, starts[match + 1] - offset
            length = matches.items[match].end - start
        position = drafts.positions[offset + seed]
        contig = contig_at(reference, position)
        if clamp_to_contig(reference, contig, position, position, position + length)[1] < position + length:
            continue
        nearest = find_nearest(tree, position)
        chain = chains[max(nearest.chain, 0)]
        on_contig = nearest.chain != NONE and chain.contig == contig
        if on_contig and contains_seed(chain, position, start, length):
            continue
        if on_contig and can_append(chain, position, start, reference, options):
            links[chain.last_seed].next = seed
            chain.seed_count += 1
        else:
            chain, previous = chains[count], insert_chain(tree, position, count, nearest)
            chain.ref_start, chain.query_start, chain.contig = position, start, contig
            chain.first_seed, chain.seed_count = seed, 1
            if previous == NONE:
                chain.next, own.first = own.first, count
            else:
                chain.next, chains[previous].next = chains[previous].next, count
            count += 1
        chain.last_seed, chain.last_ref_start = seed, position
        chain.last_query_start, chain.last_length = start, length
        links[seed].query_start, links[seed].length, links[seed].next = start, length, NONE


def draft_chains(context: Context, reads: Reads, matches: Matches, occurrences: Occurrences) -> Drafts:
    """Return each read's chains, before filtering."""
    device, seeds = context.device, len(occurrences.positions)
    counts = device.empty(i32, reads.size)
    device.launch(count_seeds, reads.size, matches, occurrences, counts)
    order = order_by_cost(device, counts, isolate=True)
    lists, slots = device.empty(DraftList, reads.size), device.empty(Slot, tree_offset(seeds, reads.size))
    drafts = Drafts(
        lists, device.empty(Draft, seeds), device.empty(Link, seeds), occurrences.positions, order
    )
    arguments = reads, matches, occurrences.starts, context.reference, context.options, slots, drafts
    device.launch(chain_seeds, order.size, *arguments)
    return drafts
