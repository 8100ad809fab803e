"""Choose the best inward pair among two mates' places and adjust their MAPQs, as bwa's `pairing` does.

A repeat has up to a hundred thousand places, of which few lie near one of its mate's. So each place first
marks its region of the genome in a hashed set, and only places with a mate's mark close by are sorted. A
region is one base longer than the largest proper insert.
"""

from typing import NamedTuple

from index.reference import Reference
from kernelkit.arithmetic import scramble
from kernelkit.collectives import Order, order_by_cost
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
from kernelkit.sorting.entries import Keyed, set_keys
from kernelkit.sorting.introsort import sort
from mapper.aln.hits import AlnHit, AlnHits
from mapper.aln.inserts import InsertPenalties
from mapper.aln.options import AlnContext, AlnOptions
from mapper.aln.places import Places, are_placed
from mapper.aln.placing import ACROSS_STRANDS, Placement, forward_place, suboptimal_penalty, take_edits
from mapper.input.batch import Reads, mate_of

# A sort entry stands for a place. Its item is the hit's number in the batch, and its keys are:
#     major: position
#     minor: the hit's number within its read << HIT_SHIFT | ON_REVERSE | SECOND
SECOND, ON_REVERSE, HIT_SHIFT = 1, 2, 2
NONE = -1
UNRANKED = 1 << 40  # a penalty above that of any pair
PENALTY_SCALE = 10  # the weight of the hits' scores, against 1 for the insert size's penalty
SOLE_MAPQ, CLEAR_MAPQ, HELPED_BONUS, BOTH_MOVED_LOSS, TOP_MAPQ = 29, 23, 7, 20, 60


class PairingJob(NamedTuple):
    """The arrays that the kernels of this stage share."""

    reads: Reads
    hits: AlnHits
    places: Places
    placements: Array[Placement]
    reference: Reference
    inserts: InsertPenalties
    marks: Array[u32]  # a word for each place; a read's words together are its set
    entries: Array[Keyed]  # a pair's near places, from where its first mate's places start
    counts: Array[i32]  # how many entries each pair has, by its first mate


class PairRanking(Record):
    """The best pair so far, and how close others come. Pairs rank by penalty, then by a hash of positions."""

    best: int  # the lowest penalty
    best_hash: int
    forward: int  # the entries of the best pair
    reverse: int
    second: int  # the second lowest penalty
    ties: int  # how many pairs have the lowest
    suboptimal: int  # how many have a higher one


@inline
def place_at(job: PairingJob, place: int) -> tuple[int, bool]:
    """Return a place's position on the forward strand, and whether the read is reversed there."""
    number = job.places.owners[place]
    span = job.hits.lengths[number] + job.placements[number].shift
    return forward_place(job.reference, job.places.texts[place], span)


@inline
def mark_for(job: PairingJob, number: int, region: int, reverse: bool) -> tuple[int, int]:
    """Return the word and the bit that stand for a region and a strand in the read's set."""
    first, key = job.places.starts[number], unsigned_shift(scramble(2 * region + reverse), 32)
    return first + ((key >> 5) * (job.places.starts[number + 1] - first) >> 27), 1 << (key & 31)


@kernel
def mark_place(place: int, job: PairingJob) -> None:
    """Add one place's region and strand to its read's set."""
    position, reverse = place_at(job, place)
    word, bit = mark_for(job, job.places.owners[place], position // (job.inserts.model.farthest + 1), reverse)
    atomic_or(job.marks, word, bit)


@kernel
def keep_if_near(place: int, job: PairingJob) -> None:
    """Give a place an entry if the mate marked the other strand of its region, or of the next one inward."""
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
    """Rank the pair of a forward and a reverse entry, if its size is proper. `number` is the first mate."""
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
    """Return the MAPQ of the best pair as a whole."""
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
    """Put a read at its place in the best pair and mark it as proper. Return whether it had to move."""
    reverse = entry.minor & ON_REVERSE != 0
    moves = placement.position != entry.major or placement.reverse != reverse
    if moves:
        placement.position, placement.reverse, placement.own_mapq = entry.major, reverse, 0
        take_edits(placement, hits[entry.item].edits)
    placement.proper = True
    return moves


@inline
def share_mapq(one: Placement, two: Placement, one_moved: bool, two_moved: bool, of_pair: int) -> None:
    """Set the MAPQs of two paired mates from their own, the pair's, and which of them moved."""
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
    """Find the best pair for one first mate and its mate, and move both there.

    A place on the reverse strand is tried with the mate's two nearest before it on the forward strand.
    """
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
    """Update the placements of the mates that have a proper pair of places."""
    device, total = context.device, len(places.texts)
    marks = device.zeros(u32, total)
    entries = device.empty(Keyed, total)
    counts = device.zeros(i32, reads.size)
    job = PairingJob(reads, hits, places, placements, context.reference, inserts, marks, entries, counts)
    device.launch(mark_place, total, job)
    device.launch(keep_if_near, total, job)
    order = order_by_cost(device, counts, isolate=True)
    device.launch(pair_places, order.size, order, job, context.options)
