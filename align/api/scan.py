"""The kernels of `align.search`. One finds where matches end, and another goes back to their starts."""

from typing import NamedTuple

from align.kernels.myers import (
    BLOCK_ROWS,
    LETTERS,
    Pattern,
    distance_in,
    first_column,
    has_match,
    next_column,
    pruned,
)
from kernelkit.language import (
    WORD_BYTES,
    Array,
    Record,
    Scratch,
    atomic_add,
    i32,
    i64,
    inline,
    kernel,
    lane_count,
    load_word,
    stack,
    u8,
)

PRUNING_STEPS = 32  # letters between attempts to prune, since an attempt costs several steps


class Patterns(NamedTuple):
    """The bit masks of all patterns, forwards and reversed, in the layout of `Pattern.masks`."""

    masks: Array[i32]
    reverse_masks: Array[i32]
    first_blocks: Array[i64]
    offsets: Array[i64]  # of their letters


class TextChunk(Record):
    """A stretch of text for one lane, which reads from `start` on and reports the ends after `own_start`."""

    start: i64
    own_start: i64
    stop: i64


class Scan(NamedTuple):
    """The input of `find_ends`."""

    text: Array[u8]  # with a spare word after it
    chunks: Array[TextChunk]
    chunk_count: int
    patterns: Patterns
    bound: int
    joins_runs: bool


class EndRun(Record):
    """A run of adjacent match ends within one chunk. `end` is the first with the least distance."""

    pattern: i64
    first: i64
    last: i64
    end: i64
    distance: i64


class EndRuns(NamedTuple):
    """The buffer in which `find_ends` collects runs."""

    items: Array[EndRun]
    capacity: int
    total: Array[i64]  # counts also the runs that found no room


class SearchHit(Record):
    """A match of one pattern."""

    pattern: i64
    start: i64  # the earliest that is allowed, until the real one is found
    end: i64
    distance: i64


@kernel
def build_masks(number: int, letters: Array[u8], other_case: Array[u8], patterns: Patterns) -> None:
    """Set one pattern's bits in the masks.

    A letter also matches the letter that `other_case` gives for it.
    """
    start = patterns.offsets[number]
    stop = patterns.offsets[number + 1]
    first_block = patterns.first_blocks[number]
    for row in range(stop - start):
        at, bit = (first_block + row // BLOCK_ROWS) * LETTERS, 1 << row % BLOCK_ROWS
        for masks, letter in (
            (patterns.masks, letters[start + row]),
            (patterns.reverse_masks, letters[stop - 1 - row]),
        ):
            masks[at + letter] |= bit
            masks[at + other_case[letter]] |= bit


@inline
def pattern_of(patterns: Patterns, masks: Array[i32], number: int) -> Pattern:
    length = patterns.offsets[number + 1] - patterns.offsets[number]
    return Pattern(masks + patterns.first_blocks[number] * LETTERS, length)


@inline
def report(run: EndRun, runs: EndRuns) -> None:
    """Add a run to the buffer, unless it is empty."""
    if run.last >= 0:
        at = atomic_add(runs.total, 0, 1)
        if at < runs.capacity:
            runs.items[at] = run


@inline
def note_end(run: EndRun, end: int, distance: int, joins: bool, runs: EndRuns) -> None:
    """Add a match's end to the lane's open run, or report that run and open another."""
    if not joins or end != run.last + 1:
        report(run, runs)
        run.first, run.distance = end, distance + 1
    run.last = end
    if distance < run.distance:
        run.end, run.distance = end, distance


@kernel
def find_ends(item: int, first_item: int, scan: Scan, runs: EndRuns, scratch: Scratch) -> None:
    """Scan `lane_count()` chunks for one pattern, and report the runs of ends within the bound."""
    groups = (scan.chunk_count + lane_count() - 1) // lane_count()
    number, first_chunk = (first_item + item) // groups, (first_item + item) % groups * lane_count()
    pattern, steps = pattern_of(scan.patterns, scan.patterns.masks, number), 0
    chunks = stack(TextChunk, lane_count())
    open_runs = stack(EndRun, lane_count())
    letters = stack(int, lane_count())
    for lane in range(lane_count()):
        chunks[lane] = scan.chunks[min(first_chunk + lane, scan.chunk_count - 1)]
        open_runs[lane].pattern, open_runs[lane].last = number, -1
        steps = max(steps, chunks[lane].stop - chunks[lane].start)
    column = first_column(pattern)
    for done in range(0, steps, WORD_BYTES):
        for lane in range(lane_count()):
            letters[lane] = load_word(scan.text, min(chunks[lane].start + done, chunks[lane].stop))
        for at in range(done + 1, done + WORD_BYTES + 1):
            column = next_column(pattern, column, letters, scan.bound, False, scratch)
            for lane in range(lane_count()):
                letters[lane] >>= 8
            if not has_match(pattern, column, scan.bound):
                continue
            for lane in range(min(lane_count(), scan.chunk_count - first_chunk)):
                end, distance = chunks[lane].start + at, distance_in(column, lane)
                if distance <= scan.bound and chunks[lane].own_start < end <= chunks[lane].stop:
                    note_end(open_runs[lane], end, distance, scan.joins_runs, runs)
        if not done % PRUNING_STEPS:
            column = pruned(pattern, column, scan.bound, scratch)
    for lane in range(lane_count()):
        report(open_runs[lane], runs)


@kernel
def find_starts(
    item: int, text: Array[u8], patterns: Patterns, hits: Array[SearchHit], scratch: Scratch
) -> None:
    """Find a hit's start, by matching the reversed pattern back from its end.

    The earliest of equally good starts wins, so that a match starts with a substitution rather than a gap.
    """
    hit, letters = hits[item], stack(int, lane_count())
    pattern = pattern_of(patterns, patterns.reverse_masks, hit.pattern)
    column, earliest = first_column(pattern), max(hit.start, hit.end - pattern.length - hit.distance)
    hit.start = hit.end
    for at in range(hit.end - 1, earliest - 1, -1):
        for lane in range(lane_count()):
            letters[lane] = text[at]
        column = next_column(pattern, column, letters, hit.distance, True, scratch)
        if has_match(pattern, column, hit.distance):
            hit.start = at
