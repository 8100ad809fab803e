"""The best inward pair among all the places of two mates, and what that does to their MAPQ.

A repeat has up to a hundred thousand places, of which few lie near one of its mate's. So each place first
marks its stretch of the genome in a hashed set, and only those with a mate's mark close by are sorted.
"""

from typing import NamedTuple

from index.reference import Reference
from kernelkit.arithmetic import scramble
from kernelkit.collectives import Order, order_by_cost
from kernelkit.introsort import Keyed, set_keys, sort
from kernelkit.language import (
    Array,
    Record,
    atomic_add,
    atomic_or,
    i32,
    inline,
    kernel,
    stack,
    u32,
    unsigned_shift,
)
from mapper.aln.hits import AlnHit, AlnHits
from mapper.aln.inserts import InsertPenalties
from mapper.aln.options import AlnContext, AlnOptions
from mapper.aln.places import Places, are_placed
from mapper.aln.placing import ACROSS_STRANDS, Placement, forward_place, suboptimal_penalty, take_edits
from mapper.input.batch import Reads, mate_of

SECOND, ON_REVERSE, HIT_SHIFT = 1, 2, 2  # an entry's `minor` is its hit among its read's, then these bits
NONE = -1
UNRANKED = 1 << 40  # as a penalty
PENALTY_SCALE = 10  # of the hits' scores, beside the size's
SOLE_MAPQ, CLEAR_MAPQ, HELPED_BONUS, BOTH_MOVED_LOSS, TOP_MAPQ = 29, 23, 7, 20, 60


class PairingJob(NamedTuple):
    reads: Reads
    hits: AlnHits
    places: Places
    placements: Array[Placement]
    reference: Reference
    inserts: InsertPenalties
    marks: Array[u32]  # a word for each place; together, a read's are its set
    entries: Array[Keyed]  # a pair's near places, from its first mate's first on
    counts: Array[i32]  # of those, by first mate


class PairRanking(Record):
    """Pairs are ranked by penalty, and then by a hash of their positions."""

    best: int
    best_hash: int
    forward: int  # its entries
    reverse: int
    second: int
    ties: int
    suboptimal: int


@inline
def place_at(job: PairingJob, place: int) -> tuple[int, bool]:
    number = job.places.owners[place]
    span = job.hits.lengths[number] + job.placements[number].shift
    return forward_place(job.reference, job.places.texts[place], span)


@inline
def mark_for(job: PairingJob, number: int, region: int, reverse: bool) -> tuple[int, int]:
    """The word and the bit in the read's set. Mates that can pair lie in one stretch or in neighbours."""
    first, key = job.places.starts[number], unsigned_shift(scramble(2 * region + reverse), 32)
    return first + ((key >> 5) * (job.places.starts[number + 1] - first) >> 27), 1 << (key & 31)


@kernel
def mark_place(place: int, job: PairingJob) -> None:
    position, reverse = place_at(job, place)
    word, bit = mark_for(job, job.places.owners[place], position // (job.inserts.model.farthest + 1), reverse)
    atomic_or(job.marks, word, bit)


@kernel
def keep_if_near(place: int, job: PairingJob) -> None:
    number, (position, reverse) = job.places.owners[place], place_at(job, place)
    if position == ACROSS_STRANDS or not are_placed(job.reads, job.placements, number):
        return
    mate, region = mate_of(job.reads, number), position // (job.inserts.model.farthest + 1)
    for other in range(region - reverse, region - reverse + 2):
        word, bit = mark_for(job, mate, other, not reverse)
        if job.marks[word] & bit:
            first, hit = min(number, mate), job.places.hits[place]
            entry = job.entries[job.places.starts[first] + atomic_add(job.counts, first, 1)]
            minor = (
                (hit - job.hits.starts[number]) << HIT_SHIFT | ON_REVERSE * reverse | SECOND * (number > mate)
            )
            set_keys(entry, hit, position, minor)
            return


@inline
def try_pair(
    ranking: PairRanking, job: PairingJob, number: int, entries: Array[Keyed], forward: int, reverse: int
) -> None:
    """`number` is the first mate."""
    left, right, model = entries[forward], entries[reverse], job.inserts.model
    size = right.major + job.hits.lengths[number + (right.minor & SECOND)] - left.major
    longest = max(job.reads.items[number].length, job.reads.items[number + 1].length)
    if right.major == left.major or not longest <= size <= model.farthest:
        return
    penalty = PENALTY_SCALE * (job.hits.items[left.item].score + job.hits.items[right.item].score)
    penalty += job.inserts.penalties[size] if model.is_fitted else 0
    hashed = scramble(left.major << 32 | right.major) & 0xFFFFFFFF
    if penalty < ranking.best:
        ranking.suboptimal, ranking.ties = ranking.suboptimal + ranking.ties, 0
    ranking.ties += penalty <= ranking.best
    ranking.suboptimal += penalty > ranking.best
    ranking.second = min(ranking.second, max(penalty, ranking.best))
    if (penalty, hashed) < (ranking.best, ranking.best_hash):
        ranking.best, ranking.best_hash, ranking.forward, ranking.reverse = penalty, hashed, forward, reverse


@inline
def pair_mapq(ranking: PairRanking, options: AlnOptions) -> int:
    if ranking.ties > 1:
        return 0
    if not ranking.suboptimal:
        return SOLE_MAPQ
    lead = ranking.second - ranking.best
    return (
        CLEAR_MAPQ
        if lead > PENALTY_SCALE * options.mismatch
        else max(lead // 2 - suboptimal_penalty(ranking.suboptimal), 0)
    )


@inline
def move_to(placement: Placement, entry: Keyed, hits: Array[AlnHit]) -> bool:
    """Whether that is elsewhere."""
    reverse = entry.minor & ON_REVERSE != 0
    moves = placement.position != entry.major or placement.reverse != reverse
    if moves:
        placement.position, placement.reverse, placement.own_mapq = entry.major, reverse, 0
        take_edits(placement, hits[entry.item].edits)
    placement.proper = True
    return moves


@inline
def share_mapq(one: Placement, two: Placement, one_moved: bool, two_moved: bool, of_pair: int) -> None:
    if one_moved and two_moved:
        one.mapq = two.mapq = max(of_pair - BOTH_MOVED_LOSS, 0)
    elif one_moved:
        one.mapq = min(two.mapq, of_pair)
    elif two_moved:
        two.mapq = min(one.mapq, of_pair)
    elif one.mapq and two.mapq:
        one.mapq = two.mapq = min(one.mapq + two.mapq, TOP_MAPQ)
    elif two.mapq:
        one.mapq = min(two.mapq, of_pair + HELPED_BONUS)
    else:
        two.mapq = min(one.mapq, of_pair + HELPED_BONUS)


@kernel
def pair_places(item: int, order: Order, job: PairingJob, options: AlnOptions) -> None:
    """A place on the reverse strand is tried with the mate's two nearest before it on the forward strand."""
    number = order.items[item]
    entries = job.entries + job.places.starts[number]
    count = job.counts[number]
    ranking = stack(PairRanking, 1)[0]
    ranking.best = ranking.second = UNRANKED
    ranking.best_hash = ranking.ties = ranking.suboptimal = 0
    sort(entries, count)
    of_first = of_second = (NONE, NONE)
    for at in range(count):
        is_second = entries[at].minor & SECOND != 0
        if entries[at].minor & ON_REVERSE:
            for forward in of_first if is_second else of_second:
                if forward != NONE:
                    try_pair(ranking, job, number, entries, forward, at)
        elif is_second:
            of_second = at, of_second[0]
        else:
            of_first = at, of_first[0]
    if not ranking.ties:
        return
    one = job.placements[number]
    two = job.placements[number + 1]
    left = entries[ranking.forward]
    right = entries[ranking.reverse]
    one_moved = move_to(one, right if left.minor & SECOND else left, job.hits.items)
    two_moved = move_to(two, left if left.minor & SECOND else right, job.hits.items)
    share_mapq(one, two, one_moved, two_moved, pair_mapq(ranking, options))


def pair_mates(
    context: AlnContext,
    reads: Reads,
    hits: AlnHits,
    places: Places,
    placements: Array[Placement],
    inserts: InsertPenalties,
) -> None:
    device, total = context.device, len(places.texts)
    marks = device.zeros(u32, total)
    entries = device.empty(Keyed, total)
    counts = device.zeros(i32, reads.size)
    job = PairingJob(reads, hits, places, placements, context.reference, inserts, marks, entries, counts)
    device.launch(mark_place, total, job)
    device.launch(keep_if_near, total, job)
    order = order_by_cost(device, counts, isolate=True)
    device.launch(pair_places, order.size, order, job, context.options)
