"""Pairs on a device: their letters as codes, and the arrays that take their results."""

from typing import NamedTuple

from align.api.alphabet import UNKNOWN
from align.kernels.rules import (
    LOCAL,
    QUERY_TAIL,
    TARGET_TAIL,
    Rules,
    Task,
    first_ending_row,
    left_border,
    top_border,
)
from align.kernels.runner_up import SecondBest, add_row, local_radius, second_best_score, start_second_best
from align.kernels.sequence import PLAIN, Sequence, backwards
from align.kernels.walk import Traceback, finish_walk, start_walk
from kernelkit.language import Array, Record, i32, i64, inline, kernel, load_word, stack, store_word, u8

REVERSED, COMPLEMENTED = 1, 2  # bits of an orientation
WORD = 8  # bytes


class DeviceSequences(NamedTuple):
    """The queries or the targets, as codes on the device."""

    codes: Array[u8]
    offsets: Array[i64]
    orientations: Array[u8]
    complements_at: int  # where the complemented copy starts in `codes`


class Outcome(Record):
    """One pair's result. Its fields are named as those of `Alignments`."""

    score: i32
    query_end: i32
    target_end: i32
    query_start: i32
    target_start: i32
    second_best: i32


class Pairs(NamedTuple):
    """A slice's pairs, and the arrays for their results.

    Each pair has a slot for its CIGAR, with as many items as its sequences have letters. The CIGAR is written
    backwards, and ends at item query_end + target_end.
    """

    queries: DeviceSequences
    targets: DeviceSequences
    outcomes: Array[Outcome]
    wants_second_best: bool
    traced: bool
    cigar_slots: Array[i32]
    operation_counts: Array[i64]
    cancelled: Array[i64]  # set while kernels run, once the caller no longer waits


@kernel
def encode_words(
    item: int, letters: Array[u8], table: Array[u8], codes: Array[u8], has_unknown: Array[i32]
) -> None:
    """Turn eight letters into codes, and set `has_unknown` if one of them is not in the alphabet."""
    word, encoded, seen = load_word(letters, item * WORD), 0, 0
    for at in range(WORD):
        code = table[word >> 8 * at & 0xFF]
        encoded, seen = encoded | (code & UNKNOWN - 1) << 8 * at, seen | code
    store_word(codes, item * WORD, encoded)
    if seen & UNKNOWN:
        has_unknown[0] = 1


@inline
def sequence_of(sequences: DeviceSequences, number: int) -> Sequence:
    """Return a view of one sequence, in the orientation in which it is aligned."""
    start, orientation = sequences.offsets[number], sequences.orientations[number]
    first = start + (sequences.complements_at if orientation & COMPLEMENTED else 0)
    sequence = Sequence(sequences.codes, first, 1, sequences.offsets[number + 1] - start, PLAIN)
    return backwards(sequence) if orientation & REVERSED else sequence


@inline
def load_task(task: Task, pairs: Pairs, number: int) -> None:
    task.query = sequence_of(pairs.queries, number)
    task.target = sequence_of(pairs.targets, number)
    task.padding = 0


@inline
def cigar_slot(pairs: Pairs, number: int) -> Array[i32]:
    return pairs.cigar_slots + (pairs.queries.offsets[number] + pairs.targets.offsets[number])


@inline
def report_ends(pairs: Pairs, number: int, task: Task) -> None:
    outcome = pairs.outcomes[number]
    outcome.score, outcome.query_end, outcome.target_end = task.score, task.query_end, task.target_end


@inline
def report_starts(pairs: Pairs, number: int, rules: Rules, walk: Traceback) -> None:
    """Finish a traceback, and store the pair's starts and the length of its CIGAR."""
    finish_walk(walk, rules, cigar_slot(pairs, number))
    outcome = pairs.outcomes[number]
    outcome.query_start, outcome.target_start = walk.column, walk.row
    pairs.operation_counts[number] = walk.stop - walk.first


@inline
def begin_second_best(second: SecondBest, task: Task, rules: Rules) -> int:
    """Start the search for a solved task's second-best score, and return the first row to offer."""
    radius = local_radius(task.score, rules.scoring.match) if rules.free == LOCAL else task.query.length
    start_second_best(second, task.target_end, radius)
    return 1 if rules.free == LOCAL else first_ending_row(task, rules)


@inline
def offer_row(second: SecondBest, rules: Rules, row: int, score: int) -> None:
    """Add a row's best score to the search, unless no local alignment ends in that row."""
    if score > 0 or rules.free != LOCAL:
        add_row(second, row, score)


@inline
def report_second_best(pairs: Pairs, number: int, rules: Rules, second: SecondBest) -> None:
    score = second_best_score(second)
    pairs.outcomes[number].second_best = max(score, 0) if rules.free == LOCAL else score


@kernel
def align_empty_pairs(item: int, numbers: Array[i32], pairs: Pairs, rules: Rules) -> None:
    """Align a pair with an empty sequence, whose matrix is only a border."""
    number, task = numbers[item], stack(Task, 1)[0]
    walk, second = stack(Traceback, 1)[0], stack(SecondBest, 1)[0]
    load_task(task, pairs, number)
    task.query_end = 0 if rules.free & QUERY_TAIL else task.query.length
    task.target_end = 0 if rules.free & TARGET_TAIL else task.target.length
    task.score = top_border(rules, task.query_end) + left_border(rules, task.target_end)
    report_ends(pairs, number, task)
    begin_second_best(second, task, rules)
    report_second_best(pairs, number, rules, second)
    if pairs.traced:
        start_walk(walk, task)
        report_starts(pairs, number, rules, walk)


@kernel
def gather_cigars(number: int, pairs: Pairs, operations: Array[i32]) -> None:
    """Copy a pair's CIGAR from its slot to `operations`. The counts must have been summed into starts."""
    outcome, starts = pairs.outcomes[number], pairs.operation_counts
    count = starts[number + 1] - starts[number]
    own = cigar_slot(pairs, number) + (outcome.query_end + outcome.target_end - count)
    for at in range(count):
        operations[starts[number] + at] = own[at]
