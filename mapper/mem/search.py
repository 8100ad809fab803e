"""Search one read for exact matches, with the results of bwa's `bwt_smem1` and `bwt_seed_strategy1`.

A search is a state machine. Each step waits for one fetch from the index, and ends by prefetching for the
next. A CPU thread takes several searches in turn, so that the memory arrives in time. On a GPU, the threads
of a warp take their steps together, whichever direction each is going in.

Maximal matches are found as in Gagie's search for long matches, which needs no stack of intervals. It goes
leftward from an end as far as the match goes and, if that is long enough, rightward too.
"""

from typing import NamedTuple

from align.kernels.sequence import PLAIN, N, Sequence, other_strand
from align.kernels.words import HOLDS_N, WORD_BASES, bases_at, differences, first_base
from index.fm import (
    FmIndex,
    Interval,
    kmer_interval,
    kmer_number,
    preceding_row,
    prefetch_row,
    prepend,
    reverse_complement,
)
from index.locating import is_sampled, position_after, prefetch_walk
from index.reference import Reference, forward_position
from kernelkit.language import (
    Array,
    Record,
    atomic_add,
    atomic_max,
    i32,
    i64,
    inline,
    prefetch,
    take_number,
    u8,
    walks_at_once,
)
from mapper.mem.hits import text_between
from mapper.mem.options import Options

LEFTWARD, RIGHTWARD, FORWARD = range(3)
DONE, KMER, BLOCKS, ROW, TEXT = range(5)  # what a search waits for
LONGER, STUCK = range(5, 7)  # or how its last step ended, if that calls for a decision
GPU_STEPS = 5  # for each decision, which a warp spends more time on than on a step
SPAN_BITS = 16


class Match(Record):
    """An exact match between part of a read and a range of rows of the index (bwa's `bwtintv_t`)."""

    first_row: i64  # or ~position, for a unique match that its search has located
    occurrences: i64
    start: i32  # on the read
    end: i32
    read: i32
    rank: i32  # how many of the read's matches were found before it


class MatchBuffer(NamedTuple):
    """Matches in the order that threads find them. Those beyond the capacity are only counted."""

    items: Array[Match]
    capacity: int
    total: Array[i64]
    per_read: Array[i64]
    longest: Array[i32]  # of each read's SMEMs: its length << SPAN_BITS | its start


class SeedingJob(NamedTuple):
    """What all the searches of a batch share."""

    fm: FmIndex
    reference: Reference
    options: Options
    found: MatchBuffer


class MatchSearch(Record):
    """The state of one search, in which bases[start:end] matches the reference.

    Unless the search is going leftward, `rows` are those of the match's reverse complement.
    """

    bases: Array[u8]
    rows: Interval
    cursor: i64  # what it waits for: a k-mer, a base to prepend, a row, or the read's place on the text
    min_count: i64  # how often a match must occur
    read: i32
    length: i32
    last_start: i32  # the last position at which a wanted match may start
    start: i32
    end: i32
    known: i32  # the read's entry in `longest`, for a forward search
    steps: i32  # LF steps taken towards a sampled row
    direction: i32
    waits_for: i32


@inline
def keep_match(search: MatchSearch, found: MatchBuffer) -> None:
    at, rank = take_number(found.total, 0), atomic_add(found.per_read, search.read, 1)
    if search.min_count == 1:
        atomic_max(found.longest, search.read, search.end - search.start << SPAN_BITS | search.start)
    if at < found.capacity:
        match = found.items[at]
        match.first_row = ~(search.cursor + search.start) if search.waits_for == TEXT else search.rows.twin
        match.occurrences = search.rows.size
        match.start, match.end, match.read, match.rank = search.start, search.end, search.read, rank


@inline
def ask_for_kmer(search: MatchSearch, index: FmIndex, kmer: int) -> None:
    search.cursor, search.waits_for = kmer, KMER
    prefetch(index.kmers, 2 * kmer)


@inline
def ask_for_blocks(search: MatchSearch, index: FmIndex, base: int) -> None:
    search.cursor, search.waits_for = base, BLOCKS
    prefetch_row(index, search.rows.first)
    prefetch_row(index, search.rows.first + search.rows.size)


@inline
def ask_for_row(search: MatchSearch, index: FmIndex, row: int, steps: int) -> None:
    search.cursor, search.steps, search.waits_for = row, steps, ROW
    prefetch_walk(index, row)


@inline
def last_kmer(bases: Sequence, longest: int) -> tuple[int, int]:
    """Return the number and the length of the longest k-mer without N that ends the sequence."""
    for size in range(longest, 0, -1):
        word = bases_at(bases, bases.length - size, size)
        if word != HOLDS_N:
            return kmer_number(word, size), size
    return 0, 0


@inline
def start_leftward(search: MatchSearch, index: FmIndex, end: int) -> None:
    """Start a maximal match that ends at `end`, by looking up its last bases in the k-mer table."""
    if end > search.length:
        search.waits_for = DONE
        return
    kmer, size = last_kmer(Sequence(search.bases, 0, 1, end, PLAIN), min(index.kmer_length, end))
    search.start, search.end, search.direction = end - size, end, LEFTWARD
    ask_for_kmer(search, index, kmer)


@inline
def start_forward(search: MatchSearch, index: FmIndex, options: Options, start: int) -> None:
    """Start to seek the shortest match from `start` that is longer than -k and rarer than -y."""
    if start + options.min_seed_length >= search.length:
        search.waits_for = DONE
        return
    ahead = Sequence(search.bases, start, 1, search.length - start, PLAIN)
    kmer, size = last_kmer(other_strand(ahead), min(index.kmer_length, options.min_seed_length + 1))
    search.start, search.end, search.direction, search.min_count = start, start + size, FORWARD, 0
    ask_for_kmer(search, index, kmer)


@inline
def has_base_ahead(search: MatchSearch) -> bool:
    return search.end < search.length and search.bases[search.end] != N


@inline
def go_forward(search: MatchSearch, job: SeedingJob) -> None:
    """Take the next step of a forward seed. Once it is long and rare enough, keep it and start the next.

    A unique match that lies within an SMEM keeps its row to the SMEM's end, so it needs no more steps.
    """
    options, common = job.options, search.rows.size >= job.options.forward_occurrences
    known_start, wanted = search.known & (1 << SPAN_BITS) - 1, search.start + options.min_seed_length + 1
    is_known = known_start <= search.start and wanted <= known_start + (search.known >> SPAN_BITS)
    if is_known and search.rows.size == 1:
        search.end = max(search.end, wanted)
    while common or search.end - search.start <= options.min_seed_length:
        if not has_base_ahead(search):
            start_forward(search, job.fm, options, search.end + 1)
            return
        if search.rows.size:
            ask_for_blocks(search, job.fm, 3 - search.bases[search.end])
            return
        search.end += 1
    if search.rows.size:
        keep_match(search, job.found)
    start_forward(search, job.fm, options, search.end)


@inline
def go_outward(search: MatchSearch, job: SeedingJob, stuck: bool) -> None:
    """Take the next step of a maximal match. `stuck` says that the last step could not lengthen it.

    A unique match with far to go keeps its row, and goes on by comparing the read with the text.
    """
    index, shortest = job.fm, job.options.min_seed_length
    if search.direction == LEFTWARD:
        if not stuck and search.start > 0 and search.bases[search.start - 1] != N:
            ask_for_blocks(search, index, search.bases[search.start - 1])
            return
        if search.start > search.last_start:
            search.waits_for = DONE
            return
        if search.end - search.start >= shortest:
            search.rows, search.direction, stuck = reverse_complement(search.rows), RIGHTWARD, False
    if search.direction == RIGHTWARD:
        if stuck or not has_base_ahead(search):
            keep_match(search, job.found)
        elif search.rows.size == 1 and search.length - search.end > 1 << index.sample_shift:
            ask_for_row(search, index, search.rows.twin, 0)
            return
        else:
            ask_for_blocks(search, index, 3 - search.bases[search.end])
            return
    start_leftward(search, index, max(search.end + 1, search.start + shortest))  # no earlier end can succeed


@inline
def walk_to_sample(search: MatchSearch, index: FmIndex, reference: Reference) -> None:
    """Take one LF step towards a sampled row, which gives the position of a unique match.

    In a damaged index a walk may come back to its start. The match then ends, and locating it fails later.
    """
    if is_sampled(index, search.cursor):
        search.cursor = max(position_after(index, search.cursor, search.steps), 0) - search.start
        search.waits_for = TEXT
        prefetch(reference.packed, forward_position(reference, search.cursor + search.end) >> 2)
        return
    row = preceding_row(index, search.cursor)
    ask_for_row(search, index, row, search.steps + 1)
    if row == search.rows.twin:
        search.cursor, search.waits_for = 2 * reference.length, TEXT


@inline
def read_text(search: MatchSearch, reference: Reference) -> bool:
    """Lengthen a unique match by comparing a word of bases with the text. Return whether it may go on."""
    position, read = search.cursor + search.end, Sequence(search.bases, 0, 1, search.length, PLAIN)
    strand_end = reference.length if position < reference.length else 2 * reference.length
    for size in range(min(WORD_BASES, search.length - search.end, strand_end - position), 0, -1):
        word = bases_at(read, search.end, size)
        if word != HOLDS_N:
            unlike = differences(word, bases_at(text_between(reference, position, strand_end), 0, size))
            search.end += first_base(unlike) if unlike else size
            return not unlike and search.end < search.length
    return False


@inline
def go_on(search: MatchSearch, job: SeedingJob) -> None:
    """Ask for the next step's blocks, if the match that has just grown clearly goes on in the same way."""
    options, size, is_leftward = job.options, search.rows.size, search.direction == LEFTWARD
    at, search.waits_for = search.start - 1 if is_leftward else search.end, LONGER
    is_open = (size >= options.forward_occurrences) | (search.end - search.start <= options.min_seed_length)
    goes_on = is_leftward | (size > 1) & (is_open | (search.direction == RIGHTWARD))
    if goes_on & (at >= 0) & (at < search.length) and search.bases[at] != N:
        ask_for_blocks(search, job.fm, search.bases[at] if is_leftward else 3 - search.bases[at])


@inline
def look_up(search: MatchSearch, job: SeedingJob) -> None:
    """Start the match with its k-mer, or ask for a shorter one if that is too rare."""
    search.rows = kmer_interval(job.fm, search.cursor)
    if search.rows.size < search.min_count and search.cursor:
        search.start += 1
        ask_for_kmer(search, job.fm, (search.cursor - 1) >> 2)
    else:
        go_on(search, job)


@inline
def step(search: MatchSearch, job: SeedingJob) -> None:
    """Lengthen the match by a base, unless that makes it too rare."""
    longer, is_leftward = prepend(job.fm, search.rows, search.cursor), search.direction == LEFTWARD
    if longer.size < search.min_count:
        search.waits_for = STUCK
    else:
        search.rows, search.start, search.end = (
            longer,
            search.start - is_leftward,
            search.end + (not is_leftward),
        )
        go_on(search, job)


@inline
def decide(search: MatchSearch, job: SeedingJob) -> None:
    """Do all that a search does besides its lookups and steps, up to its next fetch."""
    index, stuck = job.fm, search.waits_for == STUCK
    if search.waits_for == ROW:
        walk_to_sample(search, index, job.reference)
        return
    if search.waits_for == TEXT:
        if read_text(search, job.reference):
            return
        stuck = True
    if search.direction == FORWARD:
        go_forward(search, job)
    else:
        go_outward(search, job, stuck)


@inline
def advance(search: MatchSearch, job: SeedingJob) -> None:
    """Use the fetch that the search waited for, and ask for its next one.

    Most matches are a lookup, a few steps and a decision. A GPU thread does all three, as its warp will.
    """
    is_new = search.waits_for == KMER
    if is_new:
        look_up(search, job)
    for _ in range(GPU_STEPS if walks_at_once() == 1 else int(not is_new)):
        if search.waits_for == BLOCKS:
            step(search, job)
    if search.waits_for != BLOCKS and search.waits_for != KMER:
        decide(search, job)
