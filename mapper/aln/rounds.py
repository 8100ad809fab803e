"""Run one read's best-first search with a team of threads, with the results of bwa's `bwt_match_gap`.

A round walks the next branches of the lowest score side by side, as if none could affect another. Then it
keeps the walks up to the first that does: one that arrives at a hit, or that queues a fork of the same score.
So the hits, their order and the length of the queue are those of a search that takes one branch at a time.
"""

from align.kernels.sequence import N
from index.fm import FmIndex
from kernelkit.language import (
    Array,
    Record,
    bit_length,
    converge,
    first_member,
    from_thread,
    inline,
    popcount,
    stack,
    team_threads,
    threads_where,
    trailing_zeros,
    walks_at_once,
)
from kernelkit.teamwork import first_given, sum_before, team_sum, whole_team
from mapper.aln.bounds import Bound, subtract_hit
from mapper.aln.hits import opens_in
from mapper.aln.options import LARGEST_PENALTY, AlnOptions
from mapper.aln.queue import (
    HITS,
    MISMATCHING,
    NO_BASE,
    Fork,
    Queue,
    lowest_score,
    place_in,
    resize,
    stack_for,
)
from mapper.aln.walk import (
    ARRIVED,
    DEAD,
    TALLY_BITS,
    TALLY_MASK,
    WALKING,
    BranchWalk,
    RoundLimits,
    begin_walk,
    differences_in,
    penalty_of,
    round_size,
    step_walk,
    tally_place,
)

SEARCHING, FINISHED, QUEUE_FULL = range(3)
KINDS = 3


class SearchState(Record):
    """The state of one read's search. Every thread of the team holds the same copy."""

    state: int
    score: int
    allowed: int  # how many differences a hit may have
    entries: int  # how many bwa's queue would hold, for -m
    best_score: int  # -1 before the first hit
    best_places: int


class WalkOrigin(Record):
    """The height of a walk's fork on its stack, and the branches left once the walk has taken its own."""

    height: int
    branches: int


@inline
def start_walks(
    walks: Array[BranchWalk],
    origins: Array[WalkOrigin],
    search: SearchState,
    queue: Queue,
    limits: RoundLimits,
    index: FmIndex,
    options: AlnOptions,
) -> int:
    """Deal out the branches of the top forks, and return how many walks they make."""
    number, first = stack_for(queue, search.score), first_member() * walks_at_once()
    top, own, leaders = queue.heights[number] - 1, 0, 0
    for depth in range(first, min(first + walks_at_once(), top + 1)):
        if own < round_size():
            leaders |= 1 << own
            own += popcount(queue.forks[place_in(queue, number, top - depth)].branches)
    before = sum_before(whole_team(), own)
    leaders = team_sum(
        whole_team(), leaders << before if before < round_size() else 0
    )  # a bit for each fork's first walk
    count = min(from_thread(before + own, team_threads() - 1), round_size())
    for at in range(walks_at_once()):
        walk, origin, up_to = walks[at], origins[at], leaders & (2 << first + at) - 1
        walk.outcome = DEAD
        walk.branches = walk.branches_at_last_step = walk.forks = walk.tally = 0
        if first + at < count:
            origin.height = top + 1 - popcount(up_to)
            fork = queue.forks[place_in(queue, number, origin.height)]
            left, branch = fork.branches, 0
            for _ in range(bit_length(up_to) - 1, first + at + 1):
                branch = bit_length(left) - 1
                left ^= 1 << branch
            origin.branches = left
            begin_walk(walk, fork, branch, limits, index, options)
    return count


@inline
def finish_walks(
    walks: Array[BranchWalk], trails: Array[Fork], limits: RoundLimits, index: FmIndex, options: AlnOptions
) -> None:
    """Step a thread's walks until all have ended. They take turns, so that each fetch has time to arrive."""
    going = 0
    for at in range(walks_at_once()):
        going |= (walks[at].outcome == WALKING) << at
    turns = going
    while going:
        at = trailing_zeros(turns) if walks_at_once() > 1 else 0
        step_walk(walks[at], trails + at, limits, index, options)
        going ^= (walks[at].outcome != WALKING) << at
        turns = turns & turns - 1 or going
    converge()


@inline
def last_to_count(walks: Array[BranchWalk], count: int, search: SearchState, options: AlnOptions) -> int:
    """Return the number of the last walk of the round that is kept.

    This also brings `entries` up to that walk, and ends the search if they pass -m on the way.
    """
    first, growth, free = first_member() * walks_at_once(), 0, 0
    for kind in range(KINDS):
        free |= 0 if penalty_of(kind, options) else TALLY_MASK << TALLY_BITS * kind
    for at in range(walks_at_once()):
        growth += walks[at].branches - 1
    entries, last, is_over = search.entries + sum_before(whole_team(), growth), -1, False
    for at in range(walks_at_once()):
        walk = walks[at]
        is_over = entries + walk.branches_at_last_step > options.max_entries
        entries += walk.branches - 1
        if is_over or walk.outcome == ARRIVED or walk.tally & free or first + at >= count - 1:
            last = first + at
            break
    last = first_given(whole_team(), last, last >= 0, 0)
    search.entries = from_thread(entries, last // walks_at_once())
    if from_thread(int(is_over), last // walks_at_once()):
        search.state = FINISHED
    return last


@inline
def take_branches(origin: WalkOrigin, thread: int, search: SearchState, queue: Queue) -> None:
    """Remove from the stack the branches of the kept walks. `thread` holds the last one's origin."""
    number = stack_for(queue, search.score)
    height, left = from_thread(origin.height, thread), from_thread(origin.branches, thread)
    queue.forks[place_in(queue, number, height)].branches = left
    resize(queue, number, height + (left != 0))


@inline
def queue_trails(
    walks: Array[BranchWalk],
    trails: Array[Fork],
    last: int,
    search: SearchState,
    queue: Queue,
    options: AlnOptions,
) -> None:
    """Push the forks that the walks up to `last` left in their trails, in the order of the walks."""
    counted, own = last + 1 - first_member() * walks_at_once(), 0
    for at in range(walks_at_once()):
        own += walks[at].tally if at < counted else 0
    if not threads_where(own != 0):
        return
    before = sum_before(whole_team(), own)
    total = from_thread(before + own, team_threads() - 1)
    for kind in range(KINDS):
        number = stack_for(queue, search.score + penalty_of(kind, options))
        added = total >> TALLY_BITS * kind & TALLY_MASK
        if added and not resize(queue, number, queue.heights[number] + added):
            search.state = QUEUE_FULL
            return
    missing = total - before  # how far below the tops of the stacks this thread's next forks go
    for at in range(walks_at_once()):
        for taken in range(walks[at].forks if at < counted else 0):
            fork = trails[taken * round_size() + at]
            number = stack_for(queue, search.score + penalty_of(fork.kind, options))
            place = tally_place(fork.kind, options)
            height = queue.heights[number] - (missing >> place & TALLY_MASK)
            queue.forks[place_in(queue, number, height)] = fork
            missing -= 1 << place
    converge()


@inline
def is_known(queue: Queue, first: int, size: int) -> bool:
    """Return whether a hit has these rows already. A gap in a tandem repeat reaches them in several ways."""
    found = False
    for height in range(first_member(), queue.heights[HITS], team_threads()):
        hit = queue.forks[place_in(queue, HITS, height)]
        found |= hit.first == first and hit.size == size
    return threads_where(found) != 0


@inline
def keep_hit(
    walk: BranchWalk,
    thread: int,
    search: SearchState,
    queue: Queue,
    limits: RoundLimits,
    rows: int,
    options: AlnOptions,
) -> None:
    """Record the hit that a walk arrived at, and tighten the search.

    The first hit limits later ones to one more difference. If the best hits have more than -R places, the
    first worse hit ends the search.
    """
    first, size = from_thread(walk.first, thread), from_thread(walk.size, thread)
    edits, exact_from = from_thread(walk.edits, thread), from_thread(walk.exact_from, thread)
    if search.best_score < 0:
        search.best_score = search.score
        if not options.exhaustive:
            search.allowed = min(differences_in(edits, options) + 1, search.allowed)
    if search.score == search.best_score:
        search.best_places += size
    elif search.best_places > options.max_best_hits:
        search.state = FINISHED
        return
    if opens_in(edits) and is_known(queue, first, size):
        return
    subtract_hit(limits.bounds, limits.length, exact_from, size, rows)
    put_fork(queue, HITS, first, size, edits, 0, search)


@inline
def put_fork(
    queue: Queue, number: int, first: int, size: int, edits: int, position: int, search: SearchState
) -> None:
    """Push a fork whose only branch takes no base. It stands for the search's start, or for a hit."""
    height = queue.heights[number]
    if not resize(queue, number, height + 1):
        search.state = QUEUE_FULL
        return
    fork = queue.forks[place_in(queue, number, height)]
    fork.first, fork.size, fork.edits, fork.position = first, size, edits, position
    fork.kind, fork.branches = MISMATCHING, NO_BASE
    converge()


@inline
def search_read(
    bounds: Array[Bound],
    length: int,
    allowed: int,
    queue: Queue,
    trails: Array[Fork],
    index: FmIndex,
    rows: int,
    options: AlnOptions,
) -> bool:
    """Search for one read, leave its hits on their stack, and return whether the queue had room."""
    unknown = 0
    for position in range(first_member(), length, team_threads()):
        unknown += bounds[position].base == N
    if not length or team_sum(whole_team(), unknown) > allowed:
        return True
    walks = stack(BranchWalk, walks_at_once())
    origins = stack(WalkOrigin, walks_at_once())
    search = stack(SearchState, 1)[0]
    search.state, search.score, search.allowed, search.entries = SEARCHING, 0, allowed, 1
    search.best_score, search.best_places = -1, 0
    put_fork(queue, stack_for(queue, 0), 0, rows, 0, length, search)
    while search.state == SEARCHING:
        search.score, affordable = lowest_score(queue, search.score), LARGEST_PENALTY
        if search.best_score >= 0 and not options.exhaustive:
            affordable = search.best_score + options.mismatch - search.score
        if search.score < 0 or affordable < 0:
            break
        limits = RoundLimits(bounds, length, search.allowed, affordable)
        count = start_walks(walks, origins, search, queue, limits, index, options)
        finish_walks(walks, trails, limits, index, options)
        last = last_to_count(walks, count, search, options)
        if search.state == FINISHED:
            break
        thread, at = last // walks_at_once(), last % walks_at_once()
        take_branches(origins[at], thread, search, queue)
        queue_trails(walks, trails, last, search, queue, options)
        if search.state == SEARCHING and from_thread(walks[at].outcome, thread) == ARRIVED:
            keep_hit(walks[at], thread, search, queue, limits, rows, options)
    return search.state != QUEUE_FULL
