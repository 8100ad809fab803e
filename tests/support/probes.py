"""Kernels that let a test call one kernel function on its own."""

from align.kernels.banded import align_globally, score_rows, trace_back
from align.kernels.cells import mappers_cells
from align.kernels.extend import Extension, extend
from align.kernels.gapless import extend_without_gaps
from align.kernels.local import align_locally, runner_up, turn_back
from align.kernels.rules import Task
from align.kernels.sequence import PLAIN, Scoring, Sequence
from index.fm import FmIndex, append, kmer_interval, load_three, prepend, store_three
from kernelkit.arithmetic import log
from kernelkit.language import (
    Array,
    Record,
    Scratch,
    atomic_or,
    byte_swap,
    f64,
    i32,
    i64,
    inline,
    kernel,
    lane_count,
    load_word,
    narrowed,
    stack,
    store_word,
    trailing_zeros,
    u8,
)
from kernelkit.sorting.entries import Keyed
from kernelkit.sorting.introsort import sort
from mapper.mem.tags import printed_thousandths


class Case(Record):
    query: i32
    query_length: i32
    target: i32
    target_length: i32
    start_score: i32
    band: i32
    clip_penalty: i32
    padding: i32


RESULT_WORDS = 6


@inline
def sequences(text: Array[u8], case: Case) -> tuple[Sequence, Sequence]:
    return Sequence(text, case.query, 1, case.query_length, PLAIN), Sequence(
        text, case.target, 1, case.target_length, PLAIN
    )


@kernel
def run_extensions(
    group: int,
    text: Array[u8],
    cases: Array[Case],
    scoring: Scoring,
    z_drop: int,
    shortcut: bool,
    results: Array[i64],
    cells: Scratch,
) -> None:
    tasks = stack(Extension, lane_count())
    for lane in range(lane_count()):
        task, case = tasks[lane], cases[group * lane_count() + lane]
        task.query, task.target = sequences(text, case)
        task.start_score, task.band, task.clip_penalty = case.start_score, case.band, case.clip_penalty
    if not shortcut:
        extend(tasks, scoring, z_drop, mappers_cells(cells))
    for lane in range(lane_count()):
        task, result = tasks[lane], results + (group * lane_count() + lane) * RESULT_WORDS
        result[5] = not shortcut or extend_without_gaps(task, scoring, z_drop)
        result[0], result[1], result[2] = task.score, task.path_score, task.query_used
        result[3], result[4] = task.target_used, task.drift


@kernel
def run_local(
    group: int,
    text: Array[u8],
    cases: Array[Case],
    scoring: Scoring,
    least: int,
    results: Array[i64],
    scratch: Scratch,
) -> None:
    tasks = stack(Task, lane_count())
    for lane in range(lane_count()):
        case = cases[group * lane_count() + lane]
        tasks[lane].query, tasks[lane].target = sequences(text, case)
        tasks[lane].padding = case.padding
    for backward in range(2):
        align_locally(tasks, scoring, scratch)
        for lane in range(lane_count()):
            task, result = tasks[lane], results + (group * lane_count() + lane) * RESULT_WORDS
            result[1 + 2 * backward], result[2 + 2 * backward] = task.query_end, task.target_end
            if not backward:
                result[0], result[5] = task.score, runner_up(task, scoring, least, scratch, lane)
                turn_back(task, scoring)


narrow_run_local = narrowed(run_local)


@kernel
def run_global(
    item: int,
    text: Array[u8],
    cases: Array[Case],
    scoring: Scoring,
    results: Array[i64],
    operations: Array[i32],
    scratch: Scratch,
) -> None:
    """A case's operations take the place that its two sequences have in the text."""
    case, result = cases[item], results + item * RESULT_WORDS
    query, target = sequences(text, case)
    result[0] = align_globally(query, target, case.band, scoring, scratch, True)
    result[1] = case.query + trace_back(
        query.length, target.length, case.band, scratch + score_rows(case.band), 0, operations + case.query
    )


@kernel
def search_outwards(item: int, index: FmIndex, patterns: Array[u8], length: int, results: Array[i64]) -> None:
    """The second half of a pattern forwards, then the first half backwards."""
    pattern, interval = patterns + item * length, kmer_interval(index, 0)
    for at in range(length // 2, length):
        interval = append(index, interval, pattern[at])
    for at in range(length // 2 - 1, -1, -1):
        interval = prepend(index, interval, pattern[at])
    results[3 * item], results[3 * item + 1], results[3 * item + 2] = interval


@kernel
def pack_numbers(item: int, numbers: Array[i64], words: Array[i64]) -> None:
    store_three(words, 2 * item, numbers[3 * item], numbers[3 * item + 1], numbers[3 * item + 2])


@kernel
def unpack_numbers(item: int, words: Array[i64], numbers: Array[i64]) -> None:
    numbers[3 * item], numbers[3 * item + 1], numbers[3 * item + 2] = load_three(words, 2 * item)


@kernel
def run_sort(item: int, entries: Array[Keyed], starts: Array[i64]) -> None:
    sort(entries + starts[item], starts[item + 1] - starts[item])


@kernel
def run_log(item: int, numbers: Array[i64], results: Array[f64]) -> None:
    results[item] = log(numbers[item])


@kernel
def run_thousandths(item: int, width: int, results: Array[i64]) -> None:
    results[item] = printed_thousandths(item % width + 1, item // width + 1)


@kernel
def number_items(item: int, numbers: Array[i64]) -> None:
    numbers[item] = item


@kernel
def inspect_word(at: int, text: Array[u8], swapped: Array[i64], zeros: Array[i32], seen: Array[i64]) -> None:
    word = load_word(text, at)
    store_word(swapped, at, byte_swap(word))
    zeros[at] = trailing_zeros(word)
    atomic_or(seen, 0, 1 << at)


@kernel
def list_range(_item: int, start: int, stop: int, step: int, numbers: Array[i64]) -> None:
    for number in range(start, stop, step):
        numbers[0] = number
        numbers = numbers + 1
