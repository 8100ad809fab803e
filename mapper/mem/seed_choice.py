"""Choose which seeds to extend, by the rules of bwa's `mem_chain2aln`.

A read's chains are taken heaviest first, and a chain's seeds best first. A seed is skipped if the hit of
an earlier one already covers it, so each choice depends on earlier results. Only chains of one cluster can
affect each other, so clusters are walked in parallel, in rounds. A walk makes the extensions that need no
matrix, and asks for the others. The cluster is settled by the first walk that lacks none.
"""

from typing import NamedTuple

from align.kernels.sequence import affordable_gaps
from index.reference import Reference, clamp_to_contig
from kernelkit.language import Array, i32, i64, inline, kernel, stack, take_number, team_threads
from kernelkit.teamwork import meet, whole_team
from mapper.input.batch import Reads
from mapper.mem.chain_tree import NONE
from mapper.mem.chains import Chains, Seed
from mapper.mem.hits import MemHit
from mapper.mem.options import Options, scoring_of
from mapper.mem.seed_filter import WEAK
from mapper.mem.sides import LEFT, ExtensionJob, grow_without_gaps, hit_from_seed

MUCH_LONGER = 0.1  # a seed longer than a hit's own by this share of the read gets its own extension
NEARLY_AS_LONG = 0.95
SEED_TOTAL, CLUSTER_TOTAL = range(2)


class Walks(NamedTuple):
    """The clusters that a round walks, each named by its first chain."""

    clusters: Array[i32]
    are_all: bool  # in the first round, which has an item for each chain and needs no list


class Requests(NamedTuple):
    """The seeds that a round asks to extend, with the costs of their sides, and the unsettled clusters."""

    seeds: Array[i32]
    left_costs: Array[i32]
    right_costs: Array[i32]
    clusters: Array[i32]
    totals: Array[i64]


@inline
def longest_gap(bases: int, options: Options) -> int:
    """Return the longest gap that so many matching bases can pay for, up to twice the band."""
    deletion, insertion = affordable_gaps(scoring_of(options), bases * options.match)
    return min(max(deletion, insertion), 2 * options.band)


@kernel
def order_seeds(number: int, reads: Reads, chains: Chains, reference: Reference, options: Options) -> None:
    """Drop a chain's weak seeds, sort the rest by falling score, and set the chain's reference window.

    The sort is stable, so of two seeds with equal scores, the later in the chain comes first.
    """
    chain, seeds = chains.items[number], chains.seeds + chains.seed_starts[number]
    read_length, held, count = reads.items[chain.read].length, stack(Seed, 1), 0
    start, end = 2 * reference.length, 0
    for unsorted in range(chain.seed_count):
        held[0] = seeds[unsorted]
        seed = held[0]
        if seed.score == WEAK:
            continue
        before, after = seed.query_start, read_length - seed.query_start - seed.length
        start = min(start, seed.ref_start - before - longest_gap(before, options))
        end = max(end, seed.ref_start + seed.length + after + longest_gap(after, options))
        at = count
        while at and seeds[at - 1].score < seed.score:
            seeds[at] = seeds[at - 1]
            at -= 1
        seeds[at] = seed
        count += 1
    chain.seed_count = count
    chain.window_start, chain.window_end = clamp_to_contig(
        reference, chain.contig, seeds[0].ref_start, start, end
    )


@inline
def lies_within(seed: Seed, hit: MemHit) -> bool:
    on_reference = hit.ref_start <= seed.ref_start and seed.ref_start + seed.length <= hit.ref_end
    return (
        on_reference
        and hit.query_start <= seed.query_start
        and seed.query_start + seed.length <= hit.query_end
    )


@inline
def within_band(along_read: int, along_reference: int, hit: MemHit, options: Options) -> bool:
    return abs(along_read - along_reference) < min(
        longest_gap(min(along_read, along_reference), options), hit.band
    )


@inline
def is_covered(
    seed: Seed, newest: int, seeds: Array[Seed], hits: Array[MemHit], read_length: int, options: Options
) -> bool:
    """Return whether the seed lies in an accepted hit, near the diagonal of either of the hit's ends.

    `newest` heads the linked list of the cluster's accepted seeds.
    """
    while newest != NONE:
        hit = hits[newest]
        if lies_within(seed, hit) and seed.length - seeds[newest].length <= MUCH_LONGER * read_length:
            if within_band(seed.query_start - hit.query_start, seed.ref_start - hit.ref_start, hit, options):
                return True
            read_left = hit.query_end - seed.query_start - seed.length
            if within_band(read_left, hit.ref_end - seed.ref_start - seed.length, hit, options):
                return True
        newest = seeds[newest].earlier_accepted
    return False


@inline
def suggests_another_path(seed: Seed, newest: int, seeds: Array[Seed]) -> bool:
    """Return whether an accepted seed of the chain puts a quarter of this one on another diagonal."""
    while newest != NONE and seeds[newest].chain == seed.chain:
        other, newest = seeds[newest], seeds[newest].earlier_accepted
        if other.length >= seed.length * NEARLY_AS_LONG:
            offset = other.query_start - seed.query_start
            ahead = offset >= 0 and seed.length - offset >= seed.length >> 2
            behind = offset <= 0 and other.length + offset >= seed.length >> 2
            if (ahead or behind) and offset != other.ref_start - seed.ref_start:
                return True
    return False


@inline
def is_wanted(seed: Seed, newest: int, job: ExtensionJob, read_length: int, options: Options) -> bool:
    """Return whether bwa would extend the seed, if it had accepted just the list from `newest` on."""
    seeds = job.chains.seeds
    return suggests_another_path(seed, newest, seeds) or not is_covered(
        seed, newest, seeds, job.hits, read_length, options
    )


@inline
def extend_or_request(job: ExtensionJob, number: int, options: Options, requests: Requests) -> bool:
    """Make a seed's hit and return True, or else ask for the side that needs a matrix."""
    job.chains.seeds[number].extended = True
    hit_from_seed(job, number, options)
    side, cost = grow_without_gaps(job, number, LEFT, options)
    if cost:
        at = take_number(requests.totals, SEED_TOTAL)
        requests.seeds[at] = number
        requests.left_costs[at], requests.right_costs[at] = (cost, 0) if side == LEFT else (0, cost)
    return not cost


@kernel
def walk_cluster(item: int, job: ExtensionJob, walks: Walks, options: Options, requests: Requests) -> None:
    """Walk one cluster's seeds in bwa's order, and accept some. Request each chain's first missing one."""
    chains, seeds = job.chains, job.chains.seeds
    number = leader = item if walks.are_all else walks.clusters[item]
    if not chains.items[leader].opens_cluster:
        return
    read_length, newest, lacking = job.reads.items[chains.items[leader].read].length, NONE, False
    while number != NONE:
        first = chains.seed_starts[number]
        for at in range(first, first + chains.items[number].seed_count):
            seed = seeds[at]
            seed.accepted, seed.earlier_accepted = False, newest
            if not is_wanted(seed, newest, job, read_length, options):
                continue
            if not (seed.extended or extend_or_request(job, at, options, requests)):
                lacking = True
                break
            seed.accepted, newest = True, at
        number = chains.items[number].next_in_cluster
    if lacking:
        requests.clusters[take_number(requests.totals, CLUSTER_TOTAL)] = leader


@kernel
def request_ahead(thread: int, job: ExtensionJob, options: Options, requests: Requests) -> None:
    """For one of a walk's requests, also extend or request the chain's later seeds that may be wanted."""
    team, number, chains = whole_team(), requests.seeds[thread // team_threads()], job.chains
    newest, chain = chains.seeds[number].earlier_accepted, chains.seeds[number].chain
    read_length = job.reads.items[chains.items[chain].read].length
    stop = chains.seed_starts[chain] + chains.items[chain].seed_count
    for first in range(number + 1, stop, team.size):
        seed = chains.seeds[min(first + team.member, stop - 1)]
        is_due = (
            first + team.member < stop
            and not seed.extended
            and is_wanted(seed, newest, job, read_length, options)
        )
        meet(team)
        if is_due:
            extend_or_request(job, first + team.member, options, requests)
        meet(team)
