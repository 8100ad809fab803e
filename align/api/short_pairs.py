"""The kernels for short pairs, each of which takes one lane."""

from align.api.pairs import (
    Pairs,
    begin_second_best,
    cigar_slot,
    load_task,
    offer_row,
    report_ends,
    report_second_best,
    report_starts,
)
from align.kernels.batch import FillOutputs, LaneGroup, fill, group_of, line_rows, row_score, trace_bits
from align.kernels.cigar import TRACE_BITS
from align.kernels.rules import LOCAL, Rules, Task, is_general
from align.kernels.runner_up import SecondBest
from align.kernels.strip import WIDEST
from align.kernels.walk import Traceback, is_walking, start_walk, step_back
from kernelkit.compiler.processes import lane_bits_on
from kernelkit.devices.device import Device
from kernelkit.language import Array, Scratch, bytewise, i32, inline, kernel, lane_count, narrowed, stack


@inline
def find_second_best(group: LaneGroup, lane: int, pairs: Pairs, number: int, rules: Rules) -> None:
    task, second = group.tasks[lane], stack(SecondBest, 1)[0]
    for row in range(begin_second_best(second, task, rules), task.target.length + 1):
        offer_row(second, rules, row, row_score(group, rules, lane, row))
    report_second_best(pairs, number, rules, second)


@inline
def find_starts(group: LaneGroup, lane: int, pairs: Pairs, number: int, rules: Rules) -> None:
    """Walk back through one lane's trace, and store the pair's starts and CIGAR."""
    task, walk, operations = group.tasks[lane], stack(Traceback, 1)[0], cigar_slot(pairs, number)
    start_walk(walk, task)
    while is_walking(walk, rules):
        step_back(walk, task, rules, trace_bits(group, lane, walk.row, walk.column), operations)
    report_starts(pairs, number, rules, walk)


@inline
def align_group(
    item: int,
    numbers: Array[i32],
    count: int,
    pairs: Pairs,
    rules: Rules,
    scratch: Scratch,
    general: bool,
    traced: bool,
) -> None:
    """Align `lane_count()` pairs. Each kernel below fixes `general` and `traced` as constants."""
    tasks, first = stack(Task, lane_count()), item * lane_count()
    for lane in range(lane_count()):
        load_task(tasks[lane], pairs, numbers[min(first + lane, count - 1)])
    group = group_of(tasks, WIDEST, scratch, False)
    fill(group, rules, general, FillOutputs(pairs.wants_second_best and rules.free == LOCAL, traced))
    for lane in range(min(lane_count(), count - first)):
        number = numbers[first + lane]
        report_ends(pairs, number, tasks[lane])
        if pairs.wants_second_best:
            find_second_best(group, lane, pairs, number, rules)
        if traced:
            find_starts(group, lane, pairs, number, rules)


@kernel
def score_plain(
    item: int, numbers: Array[i32], count: int, pairs: Pairs, rules: Rules, scratch: Scratch
) -> None:
    align_group(item, numbers, count, pairs, rules, scratch, False, False)


@kernel
def trace_plain(
    item: int, numbers: Array[i32], count: int, pairs: Pairs, rules: Rules, scratch: Scratch
) -> None:
    align_group(item, numbers, count, pairs, rules, scratch, False, True)


@kernel
def score_general(
    item: int, numbers: Array[i32], count: int, pairs: Pairs, rules: Rules, scratch: Scratch
) -> None:
    align_group(item, numbers, count, pairs, rules, scratch, True, False)


@kernel
def trace_general(
    item: int, numbers: Array[i32], count: int, pairs: Pairs, rules: Rules, scratch: Scratch
) -> None:
    align_group(item, numbers, count, pairs, rules, scratch, True, True)


tiny_score_plain = bytewise(score_plain)
narrow_score_plain, narrow_trace_plain = narrowed(score_plain), narrowed(trace_plain)
narrow_score_general, narrow_trace_general = narrowed(score_general), narrowed(trace_general)
IN_TINY_LANES, IN_NARROW_LANES, IN_WIDE_LANES = range(3)
KERNELS = {  # by route, and by whether they are general and traced
    (IN_TINY_LANES, False, False): tiny_score_plain,
    (IN_NARROW_LANES, False, False): narrow_score_plain,
    (IN_NARROW_LANES, False, True): narrow_trace_plain,
    (IN_NARROW_LANES, True, False): narrow_score_general,
    (IN_NARROW_LANES, True, True): narrow_trace_general,
    (IN_WIDE_LANES, False, False): score_plain,
    (IN_WIDE_LANES, False, True): trace_plain,
    (IN_WIDE_LANES, True, False): score_general,
    (IN_WIDE_LANES, True, True): trace_general,
}


def align_short_pairs(
    device: Device, route: int, numbers: Array[i32], longest: tuple[int, int], pairs: Pairs, rules: Rules
) -> None:
    """Align the numbered pairs with the kernel for their route.

    `longest` has the lengths of their longest query and their longest target.
    """
    chosen, columns = KERNELS[route, is_general(rules), pairs.traced], longest[0] + -longest[0] % WIDEST
    trace_words = columns * TRACE_BITS // lane_bits_on(device.target, chosen) if pairs.traced else 0
    scratch = Scratch(line_rows(longest[1]) + longest[1] * trace_words)
    device.launch(
        chosen, device.lane_groups(chosen, len(numbers)), numbers, len(numbers), pairs, rules, scratch
    )
