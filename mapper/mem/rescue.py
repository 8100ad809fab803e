"""Rescue mates by local alignment beside each good hit with no proper partner, as bwa's `mem_matesw` does.

The mate's hit that a search starts from is its anchor. A rescued hit can make a later search needless, so a
read's searches are replayed in order, in rounds. A replay asks for the alignments that it lacks, and its
result stands once it lacks none.
"""

from typing import NamedTuple

from index.reference import Reference, clamp_to_contig, contig_at
from kernelkit.collectives import Order, order_by_cost, sizes_to_starts, work_of
from kernelkit.language import Array, i32, i64, inline, kernel, stack, u8
from kernelkit.sorting.entries import Keyed, Listing, listing_at
from kernelkit.teamwork import Team, meet, votes
from mapper.formats.reads import SINGLE
from mapper.input.batch import Reads, mate_of
from mapper.mem.context import Context
from mapper.mem.hit_list import HitList, add_result, put_in_order, set_far_hits_aside, start_list
from mapper.mem.hits import HitPool, MemHit, MemHits, hit_in, hits_of
from mapper.mem.insert_sizes import FF, FR, RF, InsertRanges, infer_orientation, is_in_use, is_proper
from mapper.mem.options import Options
from mapper.mem.window_search import FOUND, UNASKED, WindowSearch, WindowSearches, add_search, run_searches

MANY_HITS = 16  # the reads of a pair with so many get a team each


class HitLists(NamedTuple):
    """Each read's own and rescued hits, the best first. Read r has counts[r] entries from offsets[r] on.

    A read has room for an entry for each of its own hits and for each of its slots among the rescued ones. It
    has a slot for each anchor and each orientation in use.
    """

    pool: HitPool
    listing: Listing
    offsets: Array[i64]
    counts: Array[i64]
    order: Order  # all reads


@inline
def anchors_for(reads: Reads, hits: MemHits, number: int, options: Options) -> tuple[Array[MemHit], int]:
    """Return the hits of the read's mate that are good enough to search beside, and their count."""
    if reads.items[number].role == SINGLE:
        return hits.items, 0
    anchors, available = hits_of(hits, mate_of(reads, number))
    count = 0
    while (
        count < min(available, 0 if options.skip_rescue else options.max_rescues)
        and anchors[count].score >= anchors[0].score - options.unpaired_penalty
    ):
        count += 1
    return anchors, count


@kernel
def size_lists(
    number: int, reads: Reads, hits: MemHits, used: int, options: Options, sizes: Array[i64], work: Array[i32]
) -> None:
    """Count the entries that one read needs, and the hits of its whole template."""
    own, is_single = hits_of(hits, number)[1], reads.items[number].role == SINGLE
    sizes[number] = own + anchors_for(reads, hits, number, options)[1] * used
    work[number] = 1 + own + (0 if is_single else hits_of(hits, mate_of(reads, number))[1])


@inline
def has_partner(
    team: Team,
    hits: HitList,
    pool: HitPool,
    listing: Listing,
    anchor: MemHit,
    orientation: int,
    reference: Reference,
    inserts: InsertRanges,
) -> bool:
    """Return whether a listed hit makes a proper pair with the anchor in this orientation."""
    for first in range(hits.far, hits.count, team.size):
        hit = hit_in(pool, listing.entries[min(first + team.member, hits.count - 1)].item)
        found, distance = infer_orientation(reference, anchor.ref_start, hit.ref_start)
        if votes(team, found == orientation and is_proper(inserts, orientation, distance)):
            return True
    return False


@inline
def rescue_window(
    anchor: MemHit, orientation: int, read_length: int, reference: Reference, inserts: InsertRanges
) -> tuple[int, int]:
    """Return where on the anchor's strand the mate would lie, or (0, 0) if that is mostly off its contig."""
    low, high = inserts.ranges[orientation].low, inserts.ranges[orientation].high
    start = anchor.ref_start + low if orientation in (FF, FR) else anchor.ref_start - high
    if orientation in (FR, RF):
        start -= read_length
    start, end = max(start, 0), min(start + high - low + read_length, 2 * reference.length)
    middle = (start + end) >> 1
    if start >= end or contig_at(reference, middle) != anchor.contig:
        return 0, 0
    return clamp_to_contig(reference, anchor.contig, middle, start, end)


@kernel
def replay_searches(
    thread: int,
    reads: Reads,
    own: MemHits,
    reference: Reference,
    inserts: InsertRanges,
    options: Options,
    lists: HitLists,
    settled: Array[u8],
    searches: WindowSearches,
) -> None:
    """Rebuild one read's list of hits from the searches done so far, and request those that it lacks."""
    number, team = work_of(lists.order, thread)
    if settled[number]:
        return
    pool, listing, hits = lists.pool, listing_at(lists.listing, lists.offsets[number]), stack(HitList, 1)[0]
    start_list(team, hits, pool, listing, own.starts[number], hits_of(own, number)[1])
    anchors, anchor_count = anchors_for(reads, own, number, options)
    anchor_count, length = anchor_count if inserts.used else 0, reads.items[number].length
    if anchor_count:
        reach = inserts.farthest + length
        set_far_hits_aside(team, hits, pool, listing, anchors, anchor_count, reach, reference)
    slot, lacking = lists.offsets[number] - own.starts[number] - 1, False
    for rank in range(anchor_count):
        anchor, wanted = anchors[rank], 0
        for orientation in range(4):
            if is_in_use(inserts, orientation):
                is_needless = has_partner(team, hits, pool, listing, anchor, orientation, reference, inserts)
                wanted |= (not is_needless) << orientation
        for orientation in range(4):
            slot += is_in_use(inserts, orientation)
            if not wanted >> orientation & 1:
                continue
            if searches.outcomes[slot] != UNASKED:
                add_result(team, hits, pool, listing, pool.size + slot, searches.outcomes[slot] == FOUND)
                continue
            start, end = rescue_window(anchor, orientation, length, reference, inserts)
            if end - start >= options.min_seed_length:
                lacking = True
                if team.member == 0:
                    pool.rescued[slot].contig, pool.rescued[slot].is_alt = anchor.contig, anchor.is_alt
                    add_search(searches, number, slot, start, end - start, orientation in (FR, RF))
    if not lacking:
        put_in_order(team, hits, listing)
        meet(team)
        lists.counts[number], settled[number] = hits.count, True


def rescue_mates(context: Context, reads: Reads, hits: MemHits, inserts: InsertRanges) -> HitLists:
    """Return the reads' hits with the rescued ones added."""
    device, _, reference, options = context
    offsets, work = device.empty(i64, reads.size + 1), device.empty(i32, reads.size)
    device.launch(size_lists, reads.size, reads, hits, inserts.used, options, offsets, work)
    size, order = sizes_to_starts(device, offsets), order_by_cost(device, work, team_cost=MANY_HITS)
    slots, settled = size - len(hits.items), device.zeros(u8, reads.size)
    pool = HitPool(hits.items, len(hits.items), device.empty(MemHit, slots))
    listing = Listing(device.empty(Keyed, size), device.empty(Keyed, size))
    lists = HitLists(pool, listing, offsets, device.empty(i64, reads.size + 1), order)
    items, costs, outcomes = (
        device.empty(WindowSearch, slots),
        device.empty(i32, slots),
        device.zeros(u8, slots),
    )
    while True:
        searches = WindowSearches(items, costs, device.zeros(i64, 1), pool.rescued, outcomes)
        device.launch(
            replay_searches, order.threads, reads, hits, reference, inserts, options, lists, settled, searches
        )
        if not (asked := device.item(searches.total)):
            return lists
        run_searches(context, reads, searches, asked, inserts.widest)
