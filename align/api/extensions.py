"""The mode "extend": pairs are extended from their starts, one to a lane."""

from typing import NamedTuple

from align.api.errors import RefusedError
from align.api.pairs import Pairs, cigar_slot, sequence_of
from align.api.recipe import ExtensionOptions
from align.kernels.banded import trace_back, trace_words
from align.kernels.cells import MAX_SCORE, PACKED_LETTERS, UNPACKED_WORDS, Cells
from align.kernels.extend import Extension, extend, finish, start
from align.kernels.rules import Rules
from align.kernels.sequence import part
from kernelkit.devices.device import Device
from kernelkit.language import Array, Scratch, i32, inline, kernel, lane_count, stack

FAR_ABOVE_ZERO = 1 << 29  # past the reach of any path that could still be the best


class ExtensionLaunch(NamedTuple):
    """The pairs of one launch, by number, and the settings that they share."""

    numbers: Array[i32]
    size: int
    extension: ExtensionOptions
    first_score: int  # the start score; if the caller gave none, one from which no path falls to 0
    trace_at: int  # the row of scratch where the trace starts


@inline
def extend_group(
    item: int, launch: ExtensionLaunch, pairs: Pairs, rules: Rules, scratch: Scratch, unpacked: bool
) -> None:
    """Extend `lane_count()` pairs, and store their outcomes and CIGARs."""
    tasks, first = stack(Extension, lane_count()), item * lane_count()
    for lane in range(lane_count()):
        task, number = tasks[lane], launch.numbers[min(first + lane, launch.size - 1)]
        query = sequence_of(pairs.queries, number)
        task.query = query if first + lane < launch.size else part(query, 0, 0)
        task.target = sequence_of(pairs.targets, number)
        task.start_score, task.band = launch.first_score, rules.band
        task.clip_penalty, task.assured = launch.extension.end_bonus, 0
        start(task)
        finish(task, 0, 0)  # the result for an empty query, which `extend` skips
    trace = scratch + launch.trace_at
    cells = Cells(scratch, unpacked, True, rules.letters, rules.table, pairs.traced, rules.band, trace)
    extend(tasks, rules.scoring, launch.extension.z_drop, cells)
    for lane in range(min(lane_count(), launch.size - first)):
        task, number = tasks[lane], launch.numbers[first + lane]
        outcome, columns, rows = pairs.outcomes[number], task.query_used, task.target_used
        outcome.score = task.path_score - launch.first_score + launch.extension.start_score
        outcome.query_end, outcome.target_end, outcome.query_start, outcome.target_start = columns, rows, 0, 0
        if pairs.traced:
            cigar_start = trace_back(columns, rows, rules.band, trace, lane, cigar_slot(pairs, number))
            pairs.operation_counts[number] = columns + rows - cigar_start


@kernel
def extend_packed(item: int, launch: ExtensionLaunch, pairs: Pairs, rules: Rules, scratch: Scratch) -> None:
    extend_group(item, launch, pairs, rules, scratch, False)


@kernel
def extend_unpacked(item: int, launch: ExtensionLaunch, pairs: Pairs, rules: Rules, scratch: Scratch) -> None:
    extend_group(item, launch, pairs, rules, scratch, True)


def extend_all(
    device: Device,
    numbers: Array[i32],
    longest: tuple[int, int],
    pairs: Pairs,
    rules: Rules,
    extension: ExtensionOptions,
) -> None:
    """Extend the numbered pairs, in packed cells if their scores fit.

    `longest` has the lengths of their longest query and their longest target.
    """
    columns, scoring, band = longest[0], rules.scoring, min(rules.band, max(longest))
    fall = scoring.deletion_open + (band + 1) * scoring.deletion_extend + columns * scoring.mismatch
    first_score = extension.start_score or min(fall + 1, FAR_ABOVE_ZERO)
    is_packed = first_score + columns * scoring.match <= MAX_SCORE and rules.letters <= PACKED_LETTERS
    launch = ExtensionLaunch(
        numbers, len(numbers), extension, first_score, (columns + 1) * (1 if is_packed else UNPACKED_WORDS)
    )
    trace_rows = min(longest[1], columns + band) * trace_words(band) if pairs.traced else 0
    scratch = Scratch(launch.trace_at + trace_rows, on_chip=is_packed and not pairs.traced)
    if (size := device.least_scratch_bytes(scratch)) > device.capacity_bytes() // 2:
        raise RefusedError(
            f"these extensions would take {size / 1e9:,.0f} GB; narrow the band, or ask for no CIGAR"
        )
    chosen = extend_packed if is_packed else extend_unpacked
    device.launch(
        chosen, device.lane_groups(chosen, launch.size), launch, pairs, rules._replace(band=band), scratch
    )
