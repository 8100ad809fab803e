"""Gotoh's recurrence over one row of a strip, for every mode but extension.

Each lane has its own strip, so a schedule may give the lanes different pairs (`align.kernels.batch`) or
neighbouring strips of one pair (`align.kernels.wavefront`).

E and F are kept without the cost of opening, which is paid on returning to H: that takes a cell five
fused instructions on a GPU, and a row's only chain of dependence is one instruction a cell.
"""

from typing import NamedTuple

from align.kernels.cigar import DELETION, DELETION_GOES_ON, INSERTION, INSERTION_GOES_ON, TRACE_BITS
from align.kernels.rules import (
    LOCAL,
    UNBANDED,
    Rules,
    Task,
    consider,
)
from align.kernels.strip import (
    Strip,
    base_gain,
    lowest,
    zero,
)
from kernelkit.language import (
    TINY,
    Array,
    Lanes,
    any_lane,
    inline,
    lane_bits,
    lane_count,
    lane_of,
    larger,
    splat,
    where,
)


class RowPeak(NamedTuple):
    """The best local score in one row of a strip, and its inset: how far it is from the right edge."""

    height: Lanes  # the score, with the inset in the bits below it
    inset: Lanes  # only in TINY lanes, which have no such bits


class Peak(NamedTuple):
    """The best `RowPeak` of a strip so far, and its row."""

    height: Lanes
    inset: Lanes
    row: Lanes


@inline
def cells_per_word() -> int:
    """Return how many cells' trace bits fit one lane."""
    return lane_bits() // TRACE_BITS


@inline
def prepare_row(strip: Strip, rules: Rules, code: Lanes, offset: Lanes, span: Lanes, f: Lanes) -> Lanes:
    """Compute a general strip's gains for a row, and block the paths from outside the band. Return F.

    The band has `span` + 1 diagonals, and the row's first cell is `offset` past the first of them.
    """
    if rules.letters:
        for lane in range(lane_count()):
            scores = rules.table + lane_of(code, lane)
            for at in range(strip.width):
                strip.gains[at, lane] = scores[strip.codes[at, lane]]
        for at in range(strip.width):
            strip.gains[at] = (strip.gains[at] << strip.shift) + strip.misses[at]
    else:
        for at in range(strip.width):
            strip.gains[at] = base_gain(strip, rules, at, code)
    if rules.band == UNBANDED or not any_lane((offset < 1) | (offset + strip.width > span)):
        return f
    f = where((offset < 1) | (offset > span), lowest(), f)
    for at in range(strip.width):
        strip.gains[at] = where((offset < 0) | (offset > span), lowest(), strip.gains[at])
        strip.e[at] = where((offset > -1) & (offset < span), strip.e[at], lowest())
        offset = offset + 1
    return f


@inline
def sweep_row(
    strip: Strip, rules: Rules, code: Lanes, diagonal: Lanes, f: Lanes, traced: bool, trace: Array[Lanes]
) -> tuple[Lanes, RowPeak]:
    """Advance the strip's H and E by one row. Return F at the right edge, and the row's peak.

    `diagonal` is H of the row above, just before the strip, and `f` is F at the left edge.
    """
    scoring, h, e = rules.scoring, strip.h, strip.e
    deletion_extend = splat(-scoring.deletion_extend << strip.shift)
    insertion_extend = splat(-scoring.insertion_extend << strip.shift)
    deletion = splat(-scoring.deletion_open - scoring.deletion_extend << strip.shift)
    insertion = splat(-scoring.insertion_open - scoring.insertion_extend << strip.shift)
    floor = splat(zero() if rules.free == LOCAL or lane_bits() == TINY else lowest())
    height, inset = floor, splat(0)
    for word in range(strip.width // cells_per_word()):
        bits = splat(0)
        for cell in range(cells_per_word()):
            at = word * cells_per_word() + cell
            gain = strip.gains[at] if strip.general else base_gain(strip, rules, at, code)
            matched = larger(diagonal + gain, floor)
            downwards = larger(e[at] + deletion, matched)
            here = larger(f + insertion, downwards)
            diagonal, h[at] = h[at], here
            e[at] = larger(e[at] + deletion_extend, here)
            f = larger(f + insertion_extend, downwards)
            if lane_bits() == TINY:
                height, inset = larger(height, here), where(here > height, strip.width - 1 - at, inset)
            else:
                height = larger(height + 1, here) if at else here
            if traced:
                bits = bits | where(here == downwards, 0, INSERTION << TRACE_BITS * cell)
                bits = bits | where(downwards == matched, 0, DELETION << TRACE_BITS * cell)
                bits = bits | where(e[at] == here, 0, DELETION_GOES_ON << TRACE_BITS * cell)
                bits = bits | where(f == here, 0, INSERTION_GOES_ON << TRACE_BITS * cell)
        if traced:
            trace[word] = bits
    return f, RowPeak(height, inset)


@inline
def begin(task: Task, rules: Rules) -> None:
    """Reset the task's best score and its ends."""
    task.score = 0 if rules.free == LOCAL else lowest()
    task.query_end = task.target_end = 0


@inline
def no_peak() -> Peak:
    return Peak(splat(zero()), splat(0), splat(0))


@inline
def higher_peak(strip: Strip, top: Peak, peak: RowPeak, row: Lanes) -> Peak:
    """Return the better of the peak so far and this row's. Of equal scores the earlier row wins."""
    better = peak.height > (top.height | (1 << strip.shift) - 1)
    inset = where(better, peak.inset, top.inset) if lane_bits() == TINY else top.inset
    return Peak(where(better, peak.height, top.height), inset, where(better, row, top.row))


@inline
def consider_peak(task: Task, strip: Strip, top: Peak, lane: int, before: int, rows_before: int) -> None:
    """Offer one lane's peak as the task's end. `before` and `rows_before` place it in the matrix."""
    height = lane_of(top.height, lane) - zero()
    inset = lane_of(top.inset, lane) if lane_bits() == TINY else height & strip.width - 1
    score = height >> strip.shift
    if score:
        consider(task, score, before + strip.width - inset, rows_before + lane_of(top.row, lane))


@inline
def keep_row(strip: Strip, kept: Array[Lanes]) -> None:
    """Copy H to an array that may be indexed freely, so that the strip itself can stay in registers."""
    for at in range(strip.width):
        kept[at] = strip.h[at]


@inline
def consider_row(task: Task, strip: Strip, kept: Array[Lanes], lane: int, before: int, row: int) -> None:
    """Offer each kept cell as the task's end, if `row` is the target's last."""
    for column in range(max(before, 0), min(before + strip.width, task.query.length)):
        if row == task.target.length:
            consider(task, lane_of(kept[column - before], lane), column + 1, row)
