"""The priority queue of a search, which takes the place of bwa's `gap_push` and `gap_pop`.

It has a stack of forks for each score, in pages from the team's own store. Only scores within one penalty of
the current one wait at a time, so their stacks form a ring. The hits are kept as a stack too, and so are the
free pages. All threads of a team must resize a stack together.
"""

from typing import NamedTuple

from kernelkit.devices.device import Device
from kernelkit.language import (
    Array,
    Record,
    converge,
    dtype_of,
    first_member,
    i32,
    i64,
    inline,
    team_threads,
    u8,
    u16,
    u32,
)
from mapper.aln.options import AlnOptions

PAGE_SHIFT, PAGE_MASK = 8, 255
FREE, HITS, RING = range(3)  # numbers of stacks; those of the ring start at RING
MISMATCHING, OPENING, EXTENDING = range(3)  # kinds of fork
NO_BASE = 1  # the branch of an insertion, or of the search's start


class Fork(Record):
    """All the branches of one kind that leave a path at one position. bwa would queue each of them."""

    first: i64  # the path's rows so far
    size: i64
    edits: u32  # with the branches' own, except INSERTED
    position: u16
    kind: u8
    branches: u8  # a bit each, the highest to be taken first: NO_BASE, and four for the next base


class Queue(NamedTuple):
    """One team's stacks, or those of all teams one after the other."""

    forks: Array[Fork]
    tables: Array[i32]  # for each stack, the numbers of its pages, with room for `pages` of them
    heights: Array[i32]  # of each stack, in forks; that of FREE is in pages
    pages: int
    ring: int  # a power of two


def ring_size(options: AlnOptions) -> int:
    """Return how many stacks the ring has: the least power of two above the largest penalty."""
    return 1 << max(options.mismatch, options.gap_open, options.gap_extend).bit_length()


def page_bytes(options: AlnOptions) -> int:
    """Return the memory that one page takes, with its entries in the stacks' tables."""
    return (dtype_of(Fork).itemsize << PAGE_SHIFT) + dtype_of(i32).itemsize * (RING + ring_size(options))


def make_queues(device: Device, options: AlnOptions, teams: int, pages: int) -> Queue:
    """Allocate the queues of all teams, one after the other. `own_queue` picks one out."""
    stacks = teams * (RING + ring_size(options))
    forks, tables = device.empty(Fork, teams * pages << PAGE_SHIFT), device.empty(i32, stacks * pages)
    return Queue(forks, tables, device.zeros(i32, stacks), pages, ring_size(options))


@inline
def own_queue(queues: Queue, team: int) -> Queue:
    """Return a team's queue, with all its pages marked as free."""
    pages, stacks = queues.pages, team * (RING + queues.ring)
    tables, heights = queues.tables + stacks * pages, queues.heights + stacks
    for page in range(first_member(), pages, team_threads()):
        tables[FREE * pages + page] = pages - 1 - page
    heights[FREE] = pages
    converge()
    return Queue(queues.forks + (team * pages << PAGE_SHIFT), tables, heights, pages, queues.ring)


@inline
def stack_for(queue: Queue, score: int) -> int:
    """Return the number of the stack that holds the forks of a score."""
    return RING + (score & queue.ring - 1)


@inline
def place_in(queue: Queue, number: int, height: int) -> int:
    """Return where in `forks` a stack has its item at that height."""
    return queue.tables[number * queue.pages + (height >> PAGE_SHIFT)] << PAGE_SHIFT | height & PAGE_MASK


@inline
def resize(queue: Queue, number: int, height: int) -> bool:
    """Set a stack's height, taking or freeing pages. Return whether there were enough pages."""
    held, needed = (queue.heights[number] + PAGE_MASK) >> PAGE_SHIFT, (height + PAGE_MASK) >> PAGE_SHIFT
    spare, own = queue.heights[FREE], queue.tables + number * queue.pages
    free = queue.tables + FREE * queue.pages
    if needed - held > spare:
        return False
    converge()
    for page in range(held + first_member(), needed, team_threads()):
        own[page] = free[spare - 1 - page + held]
    for page in range(needed + first_member(), held, team_threads()):
        free[spare + page - needed] = own[page]
    queue.heights[number], queue.heights[FREE] = height, spare + held - needed
    converge()
    return True


@inline
def clear(queue: Queue) -> None:
    for number in range(HITS, RING + queue.ring):
        if queue.heights[number]:
            resize(queue, number, 0)


@inline
def lowest_score(queue: Queue, score: int) -> int:
    """Return the first score from this one on that has a fork, or -1."""
    for higher in range(score, score + queue.ring):
        if queue.heights[stack_for(queue, higher)]:
            return higher
    return -1
