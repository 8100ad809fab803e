"""Find the exact matches between each read and the reference, in the rounds of bwa's `mem_collect_intv`.

1. The super-maximal exact matches (SMEMs).
2. Within each long, rare one: the maximal matches over its middle that occur more often than it does.
3. From left to right, the shortest matches that are long enough and rare enough.
"""

from typing import NamedTuple

from kernelkit.arithmetic import rounded
from kernelkit.collectives import sizes_to_starts
from kernelkit.devices.device import Device
from kernelkit.language import (
    WARP,
    Array,
    converge,
    i32,
    i64,
    inline,
    kernel,
    stack,
    take_number,
    walks_at_once,
)
from mapper.input.batch import Reads
from mapper.mem.context import Context
from mapper.mem.options import share_of
from mapper.mem.search import (
    DONE,
    SPAN_BITS,
    Match,
    MatchBuffer,
    MatchSearch,
    SeedingJob,
    advance,
    start_forward,
    start_leftward,
)

GPU_TEAM_TASKS, CPU_TEAM_TASKS = 8 * WARP, 2000  # at least
BASES_PER_MATCH = 12  # sizes the first attempt's buffer


class Matches(NamedTuple):
    """A batch's matches. Read r has items[starts[r]:starts[r + 1]], sorted by start and then by end."""

    items: Array[Match]
    starts: Array[i64]


class SearchQueue(NamedTuple):
    """The searches of one launch: one for each SMEM to reseed, and then one for each read."""

    taken: Array[i64]
    smems: int
    size: int
    is_first: bool  # a read is searched for SMEMs in the first launch, and for forward seeds in the second


@inline
def start_search(search: MatchSearch, job: SeedingJob, reads: Reads, queue: SearchQueue, task: int) -> None:
    options, shortest = job.options, job.options.min_seed_length
    search.read = job.found.items[task].read if task < queue.smems else task - queue.smems
    read = reads.items[search.read]
    search.bases, search.length, search.waits_for = reads.text + read.bases, read.length, DONE
    if queue.is_first:
        search.min_count, search.last_start = 1, read.length - 1
        start_leftward(search, job.fm, shortest)
    elif task < queue.smems:
        smem = job.found.items[task]
        is_long = smem.end - smem.start >= rounded(share_of(shortest, options.reseed_factor))
        if is_long and smem.occurrences <= options.reseed_occurrences:
            search.min_count, search.last_start = smem.occurrences + 1, (smem.start + smem.end) >> 1
            start_leftward(search, job.fm, max(search.last_start + 1, shortest))
    else:
        search.known = job.found.longest[search.read]
        start_forward(search, job.fm, options, 0)


@kernel
def search_reads(_item: int, job: SeedingJob, reads: Reads, queue: SearchQueue) -> None:
    """Take searches from the queue until it is empty, several of them at a time.

    A read in a repeat takes many times as long as another, so a fixed share would leave most threads idle.
    """
    searches, task, busy = stack(MatchSearch, walks_at_once()), -1, True
    for slot in range(walks_at_once()):
        searches[slot].waits_for = DONE
    while busy:
        converge()
        busy = False
        for slot in range(walks_at_once()):
            if searches[slot].waits_for != DONE:
                advance(searches[slot], job)
                busy = True
            if searches[slot].waits_for == DONE and task < queue.size:
                task, busy = take_number(queue.taken, 0), True
                if task < queue.size:
                    start_search(searches[slot], job, reads, queue, task)


def run_searches(
    device: Device, job: SeedingJob, reads: Reads, smems: int, size: int, is_first: bool
) -> None:
    teams = min(
        device.teams_at_once(search_reads), -(-size // (GPU_TEAM_TASKS if device.is_gpu else CPU_TEAM_TASKS))
    )
    device.launch_teams(
        search_reads, teams, job, reads, SearchQueue(device.zeros(i64, 1), smems, size, is_first)
    )


@inline
def span_key(match: Match) -> int:
    return match.start << SPAN_BITS | match.end


@kernel
def group_match(item: int, found: Array[Match], starts: Array[i64], keys: Array[i32]) -> None:
    """Put one match's key in its read's part of the array."""
    keys[starts[found[item].read] + found[item].rank] = span_key(found[item])


@kernel
def place_match(item: int, found: Array[Match], keys: Array[i32], matches: Matches) -> None:
    """Move one match to its place among its read's, by counting those that come before it."""
    match = found[item]
    place = first = matches.starts[match.read]
    for rank in range(matches.starts[match.read + 1] - first):
        place += keys[first + rank] < span_key(match) + (rank < match.rank)
    matches.items[place] = match


def find_matches(context: Context, reads: Reads, expected: float = 0) -> Matches:
    """Return the exact matches of each read, of which it has about `expected`.

    If they overflow the buffer, the search is repeated with a larger one.
    """
    device, index, reference, options = context
    usual = min(reads.longest, 250) // BASES_PER_MATCH + 1
    capacity, total = 0, int(reads.size * max(usual, expected)) + 1
    while total > capacity:
        capacity = total + total // 2
        counters = device.zeros(i64, 1), device.zeros(i64, reads.size + 1), device.zeros(i32, reads.size)
        found = MatchBuffer(device.empty(Match, capacity), capacity, *counters)
        job = SeedingJob(index, reference, options, found)
        run_searches(device, job, reads, 0, reads.size, is_first=True)
        smems = min(device.item(found.total), capacity)
        run_searches(device, job, reads, smems, smems + reads.size * bool(options.forward_occurrences), False)
        total = sizes_to_starts(device, found.per_read)
    matches = Matches(device.empty(Match, total), found.per_read)
    keys = device.empty(i32, total)
    device.launch(group_match, total, found.items, matches.starts, keys)
    device.launch(place_match, total, found.items, keys, matches)
    return matches
