"""Drop redundant hits and join colinear ones, as bwa's `mem_sort_dedup_patch` and `mem_patch_reg` do."""

from typing import NamedTuple

from align.kernels.banded import align_globally, band_for_score, score_rows
from align.kernels.sequence import Sequence
from index.reference import Reference
from kernelkit.arithmetic import rounded
from kernelkit.collectives import Order, order_by_cost, sizes_to_starts, work_of
from kernelkit.language import Array, Scratch, function, i32, i64, inline, kernel, single, trailing_zeros
from kernelkit.sorting.entries import Keyed, Listing, append_entry, group_at, listing_at
from kernelkit.teamwork import Team, alone, meet, value_of, votes
from mapper.input.batch import Reads, bases_of
from mapper.mem.chains import Chains
from mapper.mem.context import Context
from mapper.mem.hits import HitPool, MemHit, MemHits, hits_of
from mapper.mem.options import Options, scoring_of, share_of
from mapper.mem.redundancy import DROPPED, drop_worse, group_by_end, is_redundant, rank_survivors
from mapper.mem.seed_choice import lies_within
from mapper.mem.whole_alignment import BAND_MARGIN, WIDEST, on_forward_strand, usable_band

# The slant of two hits is the difference between their gaps on the read and on the reference, each as a share
# of their joint span. Hits that overlap may have twice as much.
LARGEST_SLANT = 0.05
LEAST_JOINED_SHARE = 0.9  # of the score that the parts predict
MANY_HITS, LARGE_GROUP = 12, 8  # a read with so many hits gets a team, and so does a group


class MergeJob(NamedTuple):
    hits: Array[MemHit]  # one for each seed
    reference: Reference
    options: Options


@inline
def could_join(left: MemHit, right: MemHit, reference: Reference, options: Options) -> bool:
    """Return whether two hits are in order and close enough to one diagonal to try aligning them as one."""
    if left.ref_start < reference.length <= right.ref_start or left.query_start >= right.query_start:
        return False
    if (
        left.ref_start >= right.ref_start
        or left.ref_end >= right.ref_end
        or left.query_end >= right.query_end
    ):
        return False
    on_reference, on_read = left.ref_end - right.ref_start, left.query_end - right.query_start
    slant = on_reference / (right.ref_end - left.ref_start) - on_read / (right.query_end - left.query_start)
    lenience = 2 if min(on_reference, on_read) >= 0 else 1
    return abs(on_reference - on_read) <= 2 * lenience * options.band and abs(slant) < share_of(
        lenience, LARGEST_SLANT
    )


@inline
def join(
    left: MemHit, right: MemHit, bases: Sequence, reference: Reference, options: Options, scratch: Scratch
) -> bool:
    """Make `right` span both hits, if one alignment over both scores about what they predict.

    Return whether it did.
    """
    query, target = on_forward_strand(
        bases, reference, left.query_start, right.query_end, left.ref_start, right.ref_end
    )
    if abs(query.length - target.length) > bases.length * options.match:  # no score is left after such a gap
        return False
    shift = abs((left.ref_end - right.ref_start) - (left.query_end - right.query_start))
    wanted = min(shift + left.band + right.band, WIDEST * options.band)
    band, scoring = usable_band(query.length, target.length, wanted, options), scoring_of(options)
    on_read = query.length / (left.query_end - left.query_start + right.query_end - right.query_start)
    on_reference = target.length / (left.ref_end - left.ref_start + right.ref_end - right.ref_start)
    predicted = rounded(max(on_read, on_reference) * (left.score + right.score))
    band = min(
        band, band_for_score(query.length, target.length, int(LEAST_JOINED_SHARE * predicted) - 1, scoring)
    )
    score = align_globally(query, target, band, scoring, scratch, False)
    if score <= 0 or score / predicted < single(LEAST_JOINED_SHARE):
        return False
    right.query_start, right.ref_start, right.band = left.query_start, left.ref_start, wanted
    right.score = right.path_score = score
    right.is_joined = True
    right.seed_cover = max(left.seed_cover, right.seed_cover)
    return True


@inline
def merge_with_earlier(
    team: Team, job: MergeJob, entries: Array[Keyed], at: int, bases: Sequence, reach: int, scratch: Scratch
) -> None:
    """Compare an entry's hit with those before it, nearest first, until it is dropped or they lie too far.

    The members look for the next hit that it may act on, and the one that finds it acts.
    """
    hits, reference, options = job
    later, nearest = hits[entries[at].item], at - 1
    while nearest >= 0 and entries[at].minor != DROPPED:
        entry = entries[max(nearest - team.member, 0)]
        earlier, is_due = hits[entry.item], team.member <= nearest and entry.minor != DROPPED
        is_far = earlier.contig != later.contig or later.ref_start >= earlier.ref_end + reach
        repeats = is_due and is_redundant(earlier, later)
        acts = repeats or (is_due and could_join(earlier, later, reference, options))
        far, stops = votes(team, is_far), votes(team, is_far or acts)
        finder = trailing_zeros(stops) if stops else team.size - 1
        if far >> finder & 1:
            break
        meet(team)
        if acts and team.member == finder:
            if repeats:
                drop_worse(HitPool(hits, 0, hits), entry, entries[at])
            elif join(earlier, later, bases, reference, options, scratch):
                entry.minor = DROPPED
        meet(team)
        nearest -= finder + 1
    meet(team)


@function
def merge_group(
    team: Team,
    job: MergeJob,
    entries: Array[Keyed],
    count: int,
    bases: Sequence,
    reach: int,
    scratch: Scratch,
) -> None:
    for at in range(1, count):
        merge_with_earlier(team, job, entries, at, bases, reach, scratch)


@inline
def deduplicate_and_join(
    team: Team, job: MergeJob, listing: Listing, count: int, bases: Sequence, scratch: Scratch
) -> int:
    """Do as `deduplicate` does, and also join hits that continue each other, which changes the later one.

    Each member takes a small group of its own, and the whole team takes a large one.
    """
    pool, options = HitPool(job.hits, 0, job.hits), job.options
    reach = min(bases.length + 2 * options.band, options.max_chain_gap)  # `could_join` refuses a wider gap
    groups = group_by_end(team, pool, listing, count, reach)
    for first in range(0, groups, team.size):
        start, stop = group_at(listing, count, groups, min(first + team.member, groups - 1))
        size = stop - start if first + team.member < groups else 0
        if 1 < size < LARGE_GROUP:
            merge_group(alone(), job, listing.entries + start, size, bases, reach, scratch)
        large = votes(team, size >= LARGE_GROUP)
        while large:
            member, large = trailing_zeros(large), large & large - 1
            entries = listing.entries + value_of(team, member, start)
            merge_group(team, job, entries, value_of(team, member, size), bases, reach, scratch)
    return rank_survivors(team, pool, listing, count)


@inline
def seed_cover(chains: Chains, chain: int, hit: MemHit) -> int:
    """Return the total length of the chain's seeds that lie within the hit (bwa's `seedcov`)."""
    cover, seeds = 0, chains.seeds + chains.seed_starts[chain]
    for at in range(chains.items[chain].seed_count):
        cover += seeds[at].length if lies_within(seeds[at], hit) else 0
    return cover


@inline
def first_seed(chains: Chains, number: int) -> int:
    return chains.seed_starts[chains.starts[number]]


@kernel
def estimate_merging(number: int, chains: Chains, costs: Array[i32]) -> None:
    """Guess a read's hits. A chain mostly gives one, but in a tandem repeat it gives one for each seed."""
    seeds = first_seed(chains, number + 1) - first_seed(chains, number)
    costs[number] = max(chains.starts[number + 1] - chains.starts[number], seeds >> 2)


@kernel
def merge_hits(
    thread: int,
    order: Order,
    reads: Reads,
    chains: Chains,
    job: MergeJob,
    workspace: Listing,
    counts: Array[i64],
    scratch: Scratch,
) -> None:
    """List the hits of one read's accepted seeds in its entries, then deduplicate and join them."""
    number, team = work_of(order, thread)
    start, stop, count = first_seed(chains, number), first_seed(chains, number + 1), 0
    listing = listing_at(workspace, start)
    for first in range(start, stop, team.size):
        seed = first + team.member
        is_accepted = seed < stop and chains.seeds[seed].accepted
        if is_accepted and job.options.mapq_length <= 0:
            job.hits[seed].seed_cover = seed_cover(chains, chains.seeds[seed].chain, job.hits[seed])
        count = append_entry(team, listing.entries, count, is_accepted, seed, 0, 0)
    if count > 1:
        count = deduplicate_and_join(team, job, listing, count, bases_of(reads, number), scratch)
    counts[number] = count


@kernel
def copy_hits(
    thread: int, order: Order, chains: Chains, hits: Array[MemHit], entries: Array[Keyed], merged: MemHits
) -> None:
    """Copy the hits that one read's entries name, in the entries' order."""
    number, team = work_of(order, thread)
    own, count = hits_of(merged, number)
    for rank in range(team.member, count, team.size):
        own[rank] = hits[entries[first_seed(chains, number) + rank].item]


def merge(context: Context, reads: Reads, chains: Chains, hits: Array[MemHit]) -> MemHits:
    """Return each read's distinct hits, the best first."""
    device, _, reference, options = context
    costs, counts = device.empty(i32, reads.size), device.zeros(i64, reads.size + 1)
    device.launch(estimate_merging, reads.size, chains, costs)
    order = order_by_cost(device, costs, team_cost=MANY_HITS)
    listing = Listing(device.empty(Keyed, len(hits)), device.empty(Keyed, len(hits)))
    scratch = Scratch(score_rows(reads.longest * options.match + BAND_MARGIN))
    arguments = order, reads, chains, MergeJob(hits, reference, options), listing, counts, scratch
    device.launch(merge_hits, order.threads, *arguments)
    merged = MemHits(device.empty(MemHit, sizes_to_starts(device, counts)), counts)
    device.launch(copy_hits, order.threads, order, chains, hits, listing.entries, merged)
    return merged
