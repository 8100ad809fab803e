"""Pairs that are extended from their starts, a lane each."""

from align.banded import trace_back, trace_words
from align.cells import ROOMY_WORDS, Cells
from align.extend import Extension, extend, finish, start
from align.library.errors import RefusedError
from align.library.pairs import Pairs, room_of, sequence_of
from align.library.recipe import Extending
from align.rules import Rules
from align.sequence import part
from kernelkit.device import Device
from kernelkit.language import Array, Scratch, i32, kernel, lane_count, stack

FAR_ABOVE_ZERO = 1 << 29  # the start score if the caller gives none


@kernel
def extend_pairs(
    item: int,
    numbers: Array[i32],
    count: int,
    pairs: Pairs,
    rules: Rules,
    extending: Extending,
    trace_at: int,
    scratch: Scratch,
) -> None:
    tasks, first = stack(Extension, lane_count()), item * lane_count()
    for lane in range(lane_count()):
        task, number = tasks[lane], numbers[min(first + lane, count - 1)]
        query = sequence_of(pairs.queries, number)
        task.query = query if first + lane < count else part(query, 0, 0)
        task.target = sequence_of(pairs.targets, number)
        task.band = rules.band
        task.clip_penalty = extending.end_bonus
        task.start_score = extending.start_score if extending.start_score else FAR_ABOVE_ZERO
        start(task)
        finish(task, 0, 0)  # an empty query stays so
    cells = Cells(scratch, True, rules.letters, rules.table, pairs.traced, rules.band, scratch + trace_at)
    extend(tasks, rules.scoring, extending.z_drop, cells)
    for lane in range(min(lane_count(), count - first)):
        task, number = tasks[lane], numbers[first + lane]
        outcome, columns, rows = pairs.outcomes[number], task.query_used, task.target_used
        outcome.score = task.path_score - task.start_score + extending.start_score
        outcome.query_end, outcome.target_end, outcome.query_start, outcome.target_start = columns, rows, 0, 0
        if pairs.traced:
            cigar_start = trace_back(columns, rows, rules.band, cells.trace, lane, room_of(pairs, number))
            pairs.operation_counts[number] = columns + rows - cigar_start


def extend_all(
    device: Device,
    numbers: Array[i32],
    longest: tuple[int, int],
    pairs: Pairs,
    rules: Rules,
    extending: Extending,
) -> None:
    """`longest` is of their queries and of their targets."""
    rules = rules._replace(band=min(rules.band, max(longest)))
    trace_at, rows = (longest[0] + 1) * ROOMY_WORDS, min(longest[1], longest[0] + rules.band)
    scratch = Scratch(
        trace_at + (rows * trace_words(rules.band) if pairs.traced else 0), on_chip=not pairs.traced
    )
    if (size := device.least_scratch_bytes(scratch)) > device.capacity_bytes() // 2:
        raise RefusedError(
            f"these extensions would take {size / 1e9:,.0f} GB; narrow the band, or ask for no CIGAR"
        )
    groups = device.lane_groups(extend_pairs, len(numbers))
    device.launch(extend_pairs, groups, numbers, len(numbers), pairs, rules, extending, trace_at, scratch)
