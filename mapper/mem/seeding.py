"""Find the exact matches between each read and the reference, in the rounds of bwa's `mem_collect_intv`.

1. The super-maximal exact matches (SMEMs).
2. Within each long, rare one: the maximal matches over its middle that occur more often than it does.
3. From left to right, the shortest matches that are long enough and rare enough.
"""

from typing import NamedTuple

from index.locating import items_for
from kernelkit.arithmetic import rounded
from kernelkit.collectives import sizes_to_starts
from kernelkit.language import Array, converge, i64, inline, kernel, stack, walks_at_once
from mapper.input.batch import Reads
from mapper.mem.context import Context
from mapper.mem.options import share_of
from mapper.mem.search import (
    DONE,
    Match,
    MatchBuffer,
    MatchSearch,
    SeedingJob,
    advance,
    start_forward,
    start_leftward,
)

SMEMS, RESEEDING, FORWARD_SEEDS = range(3)
BASES_PER_MATCH = 8  # sizes the first attempt's buffer


class Matches(NamedTuple):
    """A batch's matches. Read r has items[starts[r]:starts[r + 1]], sorted by start and then by end."""

    items: Array[Match]
    starts: Array[i64]


@inline
def start_search(search: MatchSearch, job: SeedingJob, reads: Reads, round_number: int, task: int) -> None:
    """Start the search for one task, which is a read or, in the reseeding round, an SMEM."""
    options, shortest = job.options, job.options.min_seed_length
    search.read = job.found.items[task].read if round_number == RESEEDING else task
    read = reads.items[search.read]
    search.bases, search.length, search.waits_for = reads.text + read.bases, read.length, DONE
    if round_number == SMEMS:
        search.min_count, search.last_start = 1, read.length - 1
        start_leftward(search, job.fm, shortest)
    elif round_number == RESEEDING:
        smem = job.found.items[task]
        is_long = smem.end - smem.start >= rounded(share_of(shortest, options.reseed_factor))
        if is_long and smem.occurrences <= options.reseed_occurrences:
            search.min_count, search.last_start = smem.occurrences + 1, (smem.start + smem.end) >> 1
            start_leftward(search, job.fm, max(search.last_start + 1, shortest))
    else:
        start_forward(search, job.fm, options, 0)


@kernel
def search_reads(item: int, job: SeedingJob, reads: Reads, round_number: int, count: int, share: int) -> None:
    """Run one round's searches for `share` of the `count` tasks, several of them at a time."""
    searches, task, stop = stack(MatchSearch, walks_at_once()), item * share, min((item + 1) * share, count)
    for slot in range(walks_at_once()):
        searches[slot].waits_for = DONE
    busy = True
    while busy:
        converge()
        busy = False
        for slot in range(walks_at_once()):
            if searches[slot].waits_for != DONE:
                advance(searches[slot], job)
                busy = True
            elif task < stop:
                start_search(searches[slot], job, reads, round_number, task)
                task, busy = task + 1, True


@kernel
def group_match(item: int, found: Array[Match], matches: Matches) -> None:
    """Move one match to its read's part of the array."""
    match = found[item]
    matches.items[matches.starts[match.read] + match.rank] = match


@kernel
def sort_matches(number: int, matches: Matches) -> None:
    """Sort one read's matches by start and then by end."""
    items, first, held = matches.items, matches.starts[number], stack(Match, 1)
    for unsorted in range(first + 1, matches.starts[number + 1]):
        held[0] = items[unsorted]
        at = unsorted
        while (
            at > first and items[at - 1].start << 32 | items[at - 1].end > held[0].start << 32 | held[0].end
        ):
            items[at] = items[at - 1]
            at -= 1
        items[at] = held[0]


def find_matches(context: Context, reads: Reads) -> Matches:
    """Return the exact matches of each read. If they overflow the buffer, search again with a larger one."""
    device, index, reference, options = context
    capacity, total = 0, reads.size * (min(reads.longest, 250) // BASES_PER_MATCH + 1) // 2 + 1
    while total > capacity:
        capacity = 2 * total
        found = MatchBuffer(
            device.empty(Match, capacity), capacity, device.zeros(i64, 1), device.zeros(i64, reads.size + 1)
        )
        job = SeedingJob(index, reference, options, found)
        for round_number in range(FORWARD_SEEDS + bool(options.forward_occurrences)):
            count = min(device.item(found.total), capacity) if round_number == RESEEDING else reads.size
            items, share = items_for(device, count)
            device.launch(search_reads, items, job, reads, round_number, count, share)
        total = sizes_to_starts(device, found.per_read)
    matches = Matches(device.empty(Match, total), found.per_read)
    device.launch(group_match, total, found.items, matches)
    device.launch(sort_matches, reads.size, matches)
    return matches
