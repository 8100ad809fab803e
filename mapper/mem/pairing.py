"""Choose the best pair of two mates' hits and find its MAPQ, as bwa's `mem_pair` and `mem_sam_pe` do."""

from typing import NamedTuple

from index.reference import Reference, forward_position
from kernelkit.arithmetic import rounded, scramble
from kernelkit.collectives import work_of
from kernelkit.language import Array, Record, i32, inline, kernel, stack
from kernelkit.sorting.entries import Keyed, listing_at, set_keys
from kernelkit.sorting.introsort import sort_freely
from kernelkit.teamwork import Team, meet, team_max, team_sum, votes
from mapper.formats.reads import FIRST_MATE
from mapper.input.batch import Reads
from mapper.mem.context import Context
from mapper.mem.hits import NOT_SECONDARY, MemHit, hits_of
from mapper.mem.insert_sizes import InsertRanges, infer_orientation, is_proper
from mapper.mem.mapq import penalize_suboptimal, phred_of
from mapper.mem.options import Options, one_edit
from mapper.mem.ranking import Ordinals, Ranked

LOW_WORD = 0xFFFFFFFF
UNPLACED = -1


class PairingResult(Record):
    """What pairing decided for one read.

    It is all zero for a read that is reported as if it were single, and is not in a proper pair.
    """

    chosen: i32  # the primary hit's number within the read, if `paired`
    mapq: i32  # of the pair
    paired: bool  # whether pairing chose the hit
    proper: bool


class BestPair(Record):
    """The best of the proper combinations of two mates' hits, and how close the others come."""

    score: int
    tie_break: int
    places: int  # the numbers of its two entries: earlier << 32 | later
    second_score: int
    combinations: int
    near_second: int  # how many, the best included, score within one edit of the second best


class PairHits(NamedTuple):
    """Both mates' hits on the primary assembly, sorted along the forward strand.

    major key: contig << 32 | offset
    minor key: score << 32 | hit << 2 | strand << 1 | mate
    """

    entries: Array[Keyed]
    size: int


@inline
def position_key(entry: Keyed) -> int:
    """Return a key whose differences are distances within a contig, and huge between contigs."""
    return entry.major


@inline
def score_in(entry: Keyed) -> int:
    return entry.minor >> 32


@inline
def strand_in(entry: Keyed) -> int:
    return entry.minor >> 1 & 1


@inline
def mate_in(entry: Keyed) -> int:
    return entry.minor & 1


@inline
def sort_pair_hits(team: Team, ranked: Ranked, number: int, reference: Reference) -> PairHits:
    """Sort the hits of the first mate `number` and of its mate together, in the entries of both."""
    listing, size = listing_at(ranked.listing, ranked.offsets[number]), 0
    for mate in range(2):
        hits = hits_of(ranked.hits, number + mate)[0]
        for at in range(team.member, ranked.primary_counts[number + mate], team.size):
            hit = hits[at]
            offset = forward_position(reference, hit.ref_start) - reference.contig_starts[hit.contig]
            reverse = hit.ref_start >= reference.length
            minor = hit.score << 32 | at << 2 | reverse << 1 | mate
            set_keys(listing.entries[size + at], at, hit.contig << 32 | offset, minor)
        size += ranked.primary_counts[number + mate]
    sort_freely(team, listing, size)
    return PairHits(listing.entries, size)


@inline
def pool_findings(team: Team, best: BestPair) -> None:
    """Give every member the result of the whole team."""
    own_key = best.score << 32 | best.tie_break
    key = team_max(team, own_key)
    places = team_max(team, best.places if own_key == key else -1)
    is_winner = own_key == key and best.places == places
    best.second_score = team_max(team, best.second_score if is_winner else max(best.second_score, best.score))
    best.score, best.places = key >> 32, places
    best.combinations, best.near_second = team_sum(team, best.combinations), team_sum(team, best.near_second)


@inline
def score_pairs(
    team: Team, both: PairHits, inserts: InsertRanges, salt: int, near: int, best: BestPair
) -> None:
    """Score every proper combination into `best`, and count those whose score reaches `near`."""
    best.score = best.places = best.tie_break = -1
    best.second_score = best.combinations = best.near_second = 0
    for later in range(team.member, both.size, team.size):
        right = both.entries[later]
        for earlier in range(later - 1, -1, -1):
            left = both.entries[earlier]
            distance = position_key(right) - position_key(left)
            orientation = strand_in(left) << 1 | strand_in(right)
            if distance > inserts.farthest:
                break
            if mate_in(left) == mate_in(right) or not is_proper(inserts, orientation, distance):
                continue
            distance_score = inserts.scores[inserts.ranges[orientation].scores_at + distance]
            score = max(rounded(score_in(left) + score_in(right) + distance_score), 0)
            places = earlier << 32 | later
            tie_break = scramble(places ^ salt) & LOW_WORD
            best.combinations += 1
            best.near_second += score >= near
            best.second_score = max(best.second_score, min(score, best.score))
            key, best_key = score << 32 | tie_break, best.score << 32 | best.tie_break
            if key > best_key or (key == best_key and places > best.places):
                best.score, best.tie_break, best.places = score, tie_break, places
    pool_findings(team, best)


@inline
def is_split(team: Team, ranked: Ranked, number: int, options: Options) -> bool:
    """Return whether the read has a second part that would be reported as supplementary."""
    hits, found = hits_of(ranked.hits, number)[0], False
    for at in range(1 + team.member, ranked.primary_counts[number], team.size):
        found |= hits[at].secondary_to == NOT_SECONDARY and hits[at].score >= options.min_score
    return votes(team, found) != 0


@inline
def leading_hit(ranked: Ranked, number: int, options: Options) -> int:
    """Return the hit that the read's first record shows if pairing fails, or UNPLACED."""
    hits, count = hits_of(ranked.hits, number)
    for at in (0, ranked.primary_counts[number]):
        if at < count and hits[at].score >= options.min_score:
            return at
    return UNPLACED


@inline
def happens_to_be_proper(
    ranked: Ranked, number: int, reference: Reference, inserts: InsertRanges, options: Options
) -> bool:
    """Return whether mates that are reported independently still lie as a proper pair would."""
    one, other = hits_of(ranked.hits, number)[0], hits_of(ranked.hits, number + 1)[0]
    at, other_at = leading_hit(ranked, number, options), leading_hit(ranked, number + 1, options)
    if min(at, other_at) == UNPLACED or one[at].contig != other[other_at].contig:
        return False
    orientation, distance = infer_orientation(reference, one[0].ref_start, other[0].ref_start)
    return is_proper(inserts, orientation, distance)


@inline
def make_primary(team: Team, hits: Array[MemHit], count: int, primary_count: int, chosen: int) -> None:
    """Make the chosen hit primary. It takes over the XA list that it was on, unless an ALT hit heads it."""
    hit, head = hits[chosen], hits[chosen].listed_under
    meet(team)
    if team.member == 0 and hit.secondary_to != NOT_SECONDARY:
        hit.suboptimal_score, hit.secondary_to = hits[hit.secondary_to].score, NOT_SECONDARY
    if 0 <= head < primary_count:
        for at in range(team.member, count, team.size):
            if at == head or hits[at].listed_under == head:
                hits[at].listed_under = NOT_SECONDARY if at == chosen else chosen


@kernel
def pair_hits(
    thread: int,
    reads: Reads,
    ranked: Ranked,
    reference: Reference,
    inserts: InsertRanges,
    ordinals: Ordinals,
    options: Options,
    pairings: Array[PairingResult],
) -> None:
    """Pair the hits of one first mate and its mate, and write the results of both."""
    number, team = work_of(ranked.order, thread)
    if reads.items[number].role != FIRST_MATE:
        return
    both, best = sort_pair_hits(team, ranked, number, reference), stack(BestPair, 1)[0]
    salt = (ordinals.pair + reads.items[number].rank) << 40 >> 32  # bwa shifts it by 8 within a C int
    score_pairs(team, both, inserts, salt, 0, best)
    if (
        best.score <= 0
        or is_split(team, ranked, number, options)
        or is_split(team, ranked, number + 1, options)
    ):
        proper = happens_to_be_proper(ranked, number, reference, inserts, options)
        pairings[number].proper = pairings[number + 1].proper = proper
        return
    if best.combinations > 2:
        score_pairs(team, both, inserts, salt, best.second_score - one_edit(options), best)

    top, other_top = hits_of(ranked.hits, number)[0][0], hits_of(ranked.hits, number + 1)[0][0]
    apart = top.score + other_top.score - options.unpaired_penalty
    pair_mapq = penalize_suboptimal(
        rounded(phred_of(best.score - max(best.second_score, apart), options)), best.near_second - 1
    )
    pair_mapq = rounded(pair_mapq * (1 - 0.5 * (top.repeat_fraction + other_top.repeat_fraction)))
    for place in (best.places >> 32, best.places & LOW_WORD):
        mate = number + mate_in(both.entries[place])
        pairing, (hits, count) = pairings[mate], hits_of(ranked.hits, mate)
        chosen = both.entries[place].item if best.score > apart else 0
        pairing.paired, pairing.proper, pairing.chosen, pairing.mapq = (
            True,
            best.score > apart,
            chosen,
            pair_mapq,
        )
        make_primary(team, hits, count, ranked.primary_counts[mate], chosen)


def pair_mates(
    context: Context, reads: Reads, ranked: Ranked, inserts: InsertRanges, ordinals: Ordinals
) -> Array[PairingResult]:
    """Return the pairing result of each read."""
    device, _, reference, options = context
    pairings = device.zeros(PairingResult, reads.size)
    if inserts.used and not options.skip_pairing:
        device.launch(
            pair_hits, ranked.order.threads, reads, ranked, reference, inserts, ordinals, options, pairings
        )
    return pairings
