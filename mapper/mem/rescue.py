"""Rescue mates by local alignment beside each good hit with no proper partner, as bwa's `mem_matesw` does.

The mate's hit that a search starts from is its anchor. A rescued hit can make a later search needless, so a
read's searches are replayed in order, in rounds. A replay asks for the alignments that it lacks, and its
result stands once it lacks none.
"""

from typing import NamedTuple

from align.kernels.batch import line_rows
from align.kernels.local import align_locally, fits_narrow_lanes, is_lost, padding_for, runner_up, turn_back
from align.kernels.rules import Task
from align.kernels.sequence import other_strand
from index.reference import Reference, clamp_to_contig, contig_at
from kernelkit.collectives import Order, order_by_cost, sizes_to_starts
from kernelkit.introsort import Keyed, insert_sorted
from kernelkit.language import (
    Array,
    Record,
    Scratch,
    atomic_add,
    i32,
    i64,
    inline,
    kernel,
    lane_count,
    narrowed,
    stack,
    u8,
)
from mapper.formats.reads import SINGLE
from mapper.input.batch import Reads, bases_of, mate_of
from mapper.mem.context import Context
from mapper.mem.hits import MemHit, MemHits, gather_hits, hits_of, text_between
from mapper.mem.insert_sizes import FF, FR, RF, InsertRanges, infer_orientation, is_proper
from mapper.mem.merging import deduplicate, is_redundant, rank_key
from mapper.mem.options import Options, scoring_of

UNASKED, FAILED, FOUND = range(3)


class RescueSearch(Record):
    """A request to align a read locally within a window of the text."""

    start: i64
    end: i64
    read: i32
    slot: i32  # where in the pool the result goes
    reverse: bool  # whether the read is sought as its reverse complement


class RescuePool(NamedTuple):
    """Room for each read's own hits and for all that could be rescued. Read r's begins at starts[r]:

    | own hits | anchor 0: a slot for each orientation in use | anchor 1: likewise | ...
    """

    hits: Array[MemHit]
    outcomes: Array[u8]
    entries: Array[Keyed]  # the read's list of hits, as a replay leaves it
    starts: Array[i64]
    counts: Array[i64]


class RescueSearches(NamedTuple):
    """The searches that a round asks for."""

    items: Array[RescueSearch]
    costs: Array[i32]
    total: Array[i64]


@inline
def anchors_for(reads: Reads, hits: MemHits, number: int, options: Options) -> tuple[Array[MemHit], int]:
    """Return the hits of the read's mate that are good enough to search beside, and their count."""
    if reads.items[number].role == SINGLE:
        return hits.items, 0
    anchors, available = hits_of(hits, mate_of(reads, number))
    count = 0
    while (
        count < min(available, options.max_rescues)
        and anchors[count].score >= anchors[0].score - options.unpaired_penalty
    ):
        count += 1
    return anchors, count


@kernel
def size_pool(
    number: int, reads: Reads, hits: MemHits, used: int, options: Options, sizes: Array[i64], work: Array[i32]
) -> None:
    """Count the slots that one read needs in the pool, and estimate the work of its replay."""
    own, anchors = hits_of(hits, number)[1], anchors_for(reads, hits, number, options)[1]
    sizes[number] = own + anchors * used
    work[number] = 1 + own + anchors


@inline
def paired_orientations(
    anchor: MemHit,
    pool: RescuePool,
    entries: Array[Keyed],
    count: int,
    reference: Reference,
    inserts: InsertRanges,
) -> int:
    """Return a bit for each orientation in which a listed hit makes a proper pair with the anchor."""
    found = 0
    for at in range(count):
        orientation, distance = infer_orientation(
            reference, anchor.ref_start, pool.hits[entries[at].item].ref_start
        )
        if distance <= inserts.farthest and is_proper(inserts, orientation, distance):
            found |= 1 << orientation
    return found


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


@inline
def repeats_any(hit: MemHit, pool: RescuePool, entries: Array[Keyed], count: int) -> bool:
    """Return whether the hit is redundant with any listed hit."""
    for at in range(count):
        other = pool.hits[entries[at].item]
        if is_redundant(other, hit) if other.ref_end <= hit.ref_end else is_redundant(hit, other):
            return True
    return False


@inline
def insert_by_score(slot: int, pool: RescuePool, entries: Array[Keyed], count: int) -> None:
    while count and pool.hits[entries[count - 1].item].score < pool.hits[slot].score:
        entries[count].item = entries[count - 1].item
        count -= 1
    entries[count].item = slot


@kernel
def replay_searches(
    item: int,
    order: Order,
    reads: Reads,
    hits: MemHits,
    reference: Reference,
    inserts: InsertRanges,
    options: Options,
    pool: RescuePool,
    settled: Array[u8],
    searches: RescueSearches,
) -> None:
    """Rebuild one read's list of hits from the searches done so far, and request those that it lacks."""
    number = order.items[item]
    if settled[number]:
        return
    (own, count), (anchors, anchor_count) = hits_of(hits, number), anchors_for(reads, hits, number, options)
    first, bases = pool.starts[number], bases_of(reads, number)
    entries, slot, lacking = pool.entries + first, first + count - 1, False
    deduplicated = False  # once it is, a hit that repeats no listed one only needs to be inserted
    for at in range(count):
        pool.hits[first + at] = own[at]
        entries[at].item = first + at
    for rank in range(anchor_count):
        anchor = anchors[rank]
        needless = paired_orientations(anchor, pool, entries, count, reference, inserts)
        for orientation in range(4):
            if inserts.ranges[orientation].low > inserts.ranges[orientation].high:
                continue
            slot += 1
            if needless >> orientation & 1:
                continue
            start, end = rescue_window(anchor, orientation, bases.length, reference, inserts)
            if end - start < options.min_seed_length:
                continue
            hit, found = pool.hits[slot], pool.outcomes[slot] == FOUND
            if pool.outcomes[slot] == UNASKED:
                at = atomic_add(searches.total, 0, 1)
                search, searches.costs[at] = searches.items[at], end - start + bases.length
                search.start, search.end, search.read, search.slot = start, end, number, slot
                search.reverse = orientation in (FR, RF)
                hit.contig, hit.is_alt, lacking = anchor.contig, anchor.is_alt, True
            elif found and deduplicated and not repeats_any(hit, pool, entries, count):
                major, minor = rank_key(hit)
                insert_sorted(entries, count, slot, major, minor)
                count += 1
            elif found or not deduplicated:
                if found:
                    insert_by_score(slot, pool, entries, count)
                count = deduplicate(pool.hits, entries, count + found, options)
                deduplicated = True
    pool.counts[number], settled[number] = count, not lacking


@inline
def fill_hit(hit: MemHit, search: RescueSearch, task: Task, reads: Reads, reference: Reference) -> None:
    """Complete a rescued hit after the backward pass.

    On entry, the hit holds the ends from the forward pass, and the task's ends are the alignment's lengths.
    """
    query_start, query_end = hit.query_end - task.query_end, hit.query_end
    ref_start, ref_end = hit.ref_end - task.target_end, hit.ref_end
    if search.reverse:
        length = reads.items[search.read].length
        query_start, query_end = length - query_end, length - query_start
        ref_start, ref_end = 2 * reference.length - ref_end, 2 * reference.length - ref_start
    hit.query_start, hit.query_end, hit.ref_start, hit.ref_end = query_start, query_end, ref_start, ref_end
    hit.seed_cover = min(task.query_end, task.target_end) >> 1
    hit.path_score, hit.band, hit.repeat_fraction = 0, 0, 0.0


@kernel
def search_windows(
    group: int,
    order: Order,
    searches: Array[RescueSearch],
    reads: Reads,
    reference: Reference,
    options: Options,
    pool: RescuePool,
    backward: bool,
    lengths: Array[i32],
    scratch: Scratch,
) -> None:
    """Run one search in each lane. The forward pass finds scores and ends; the backward pass, starts.

    The forward pass leaves in `lengths` how far to go back for each hit that it finds, and 0 for the rest.
    """
    tasks, first, scoring = stack(Task, lane_count()), group * lane_count(), scoring_of(options)
    for lane in range(lane_count()):
        task, search = tasks[lane], searches[order.items[min(first + lane, order.size - 1)]]
        bases, hit = bases_of(reads, search.read), pool.hits[search.slot]
        task.query = other_strand(bases) if search.reverse else bases
        task.target = text_between(reference, search.start, search.end)
        task.padding = padding_for(bases.length, scoring)
        if backward:
            task.score, task.query_end, task.target_end = hit.score, hit.query_end, hit.ref_end - search.start
            turn_back(task, scoring)
    align_locally(tasks, scoring, scratch)
    least = options.min_seed_length * options.match
    for lane in range(min(lane_count(), order.size - first)):
        task, search = tasks[lane], searches[order.items[first + lane]]
        hit = pool.hits[search.slot]
        if backward:
            fill_hit(hit, search, task, reads, reference)
            continue
        found = task.score >= least and not is_lost(task, scoring)
        pool.outcomes[search.slot] = FOUND if found else FAILED
        lengths[order.items[first + lane]] = task.query_end if found else 0
        if found:
            hit.score, hit.query_end, hit.ref_end = task.score, task.query_end, search.start + task.target_end
            hit.tandem_score = runner_up(task, scoring, least, scratch, lane)


narrow_search_windows = narrowed(search_windows)


def rescue_mates(context: Context, reads: Reads, hits: MemHits, inserts: InsertRanges) -> MemHits:
    """Return the reads' hits with the rescued ones added."""
    device, _, reference, options = context
    if options.skip_rescue or not inserts.used:
        return hits
    starts, work = device.empty(i64, reads.size + 1), device.empty(i32, reads.size)
    device.launch(size_pool, reads.size, reads, hits, inserts.used, options, starts, work)
    size, order = sizes_to_starts(device, starts), order_by_cost(device, work, isolate=True)
    counts, settled = device.empty(i64, reads.size + 1), device.zeros(u8, reads.size)
    pool = RescuePool(
        device.empty(MemHit, size), device.zeros(u8, size), device.empty(Keyed, size), starts, counts
    )
    items = device.empty(RescueSearch, size - len(hits.items))
    costs = device.empty(i32, size - len(hits.items))
    scratch = Scratch(line_rows(inserts.widest + reads.longest))
    search = (
        narrow_search_windows if fits_narrow_lanes(scoring_of(options), reads.longest) else search_windows
    )
    while True:
        searches = RescueSearches(items, costs, device.zeros(i64, 1))
        arguments = order, reads, hits, reference, inserts, options, pool, settled, searches
        device.launch(replay_searches, reads.size, *arguments)
        if not (asked := device.item(searches.total)):
            return gather_hits(device, pool.hits, pool.entries, starts, counts)
        for backward in (False, True):
            tasks = order_by_cost(device, costs.part(0, asked))
            groups = device.lane_groups(search, tasks.size)
            device.launch(
                search,
                groups,
                tasks,
                items,
                reads,
                reference,
                options,
                pool,
                backward,
                costs,
                scratch,
            )
