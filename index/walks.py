"""LF walks from one sampled row to the next, which check an index and fill in a denser suffix array.

A walk must spell the text before its sample, and arrive at the sample that is as many bases earlier. If all
of them do, they visit every row once, and the transform and the samples are exactly those of the text.
"""

from typing import NamedTuple

from index.fm import FmIndex, prefetch_row, step_back
from index.locating import is_sampled, items_for, position_after
from index.reference import WINDOW_BASES, Reference, forward_position, window_at
from kernelkit.devices.device import Device
from kernelkit.language import Array, Record, i64, inline, kernel, prefetch, stack, walks_at_once

SPOT_ROWS = 1 << 21  # about so many are visited where the suffix array stays as it is
LEAST_STRIDE = 5  # an index with fewer times as many rows is visited whole
TEXTS_AHEAD = 2  # a walk needs its text at once, so an earlier walk prefetches it
DUMMY_LINES, LINE_SLOTS = 4099, 16  # many dummy slots, so that threads seldom share a cache line
NO_ROWS = 62  # a shift that leaves only row 0
SAMPLE_FAULT, TEXT_FAULT = range(2)
SPENT = 1  # leads a window's bases, and is all that is left once they are used


class SampleWalk(Record):
    """The state of one walk."""

    row: i64
    position: i64
    window: i64  # the bases before the position, the nearest lowest


class WalkPlan(NamedTuple):
    """Which walks to take and what they record.

    Walks start at every `stride`-th sample, and note the position of every 2**shift-th row in `dense`.
    """

    walks: int
    stride: int
    dense: Array[i64]
    noted: int  # how many rows are noted; the dummy slots follow theirs
    shift: int
    faults: Array[i64]


class Findings(NamedTuple):
    """The index after the walks, and the results of their checks."""

    fm: FmIndex
    samples_agree: bool  # with the transform
    text_agrees: bool


@inline
def slot_of(plan: WalkPlan, row: int, dummy: int) -> int:
    """Return a row's slot in `dense`.

    A row that is not noted gets the slot `dummy`, which spares a CPU a branch that it cannot predict.
    """
    noted = ((row & (1 << plan.shift) - 1) - 1) >> 63
    return dummy ^ (dummy ^ row >> plan.shift) & noted


@inline
def take_step(walk: SampleWalk, index: FmIndex, reference: Reference, plan: WalkPlan, dummy: int) -> bool:
    """Take one LF step, and return whether the walk goes on.

    A wrong base ends the walk, so that none strays far through a damaged index.
    """
    position, window, slot = walk.position, walk.window, slot_of(plan, walk.row, dummy)
    if walks_at_once() > 1 or slot != dummy:
        plan.dense[slot] = position
    row, base = step_back(index, walk.row)
    if window == SPENT:
        window = SPENT << 2 * WINDOW_BASES | window_at(reference, position - WINDOW_BASES)
    if base != window & 3:
        plan.faults[TEXT_FAULT] = 1
        return False
    if is_sampled(index, row):
        if position_after(index, row, 1) != position:
            plan.faults[SAMPLE_FAULT] = 1
        return False
    prefetch_row(index, row)
    prefetch(plan.dense, slot_of(plan, row, dummy))
    walk.row, walk.position, walk.window = row, position - 1, window >> 2
    return True


@kernel
def walk_samples(item: int, index: FmIndex, reference: Reference, plan: WalkPlan, share: int) -> None:
    """Take this item's `share` of the walks, several in turn."""
    walks, dummy = stack(SampleWalk, walks_at_once()), plan.noted + item % DUMMY_LINES * LINE_SLOTS
    waiting, stop, active = item * share, min((item + 1) * share, plan.walks), 0
    while active or waiting < stop:
        while active < walks_at_once() and waiting < stop:
            walk, sample = walks[active], waiting * plan.stride
            walk.row, walk.position, walk.window = sample << index.sample_shift, index.samples[sample], SPENT
            ahead = index.samples[min(waiting + TEXTS_AHEAD, plan.walks - 1) * plan.stride]
            prefetch(reference.packed, forward_position(reference, ahead - WINDOW_BASES // 2) >> 2)
            active, waiting = active + 1, waiting + 1
        for slot in range(active - 1, -1, -1):
            if not take_step(walks[slot], index, reference, plan, dummy):
                active -= 1
                walks[slot] = walks[active]


def follow_samples(device: Device, index: FmIndex, reference: Reference, shift: int) -> Findings:
    """Check the index by walks, and give it a sample at every 2**shift-th row if it has fewer.

    An index that keeps its samples is only spot-checked, in about SPOT_ROWS rows.
    """
    rows, is_denser = 2 * reference.length + 1, shift < index.sample_shift
    shift, stride = (shift, 1) if is_denser else (NO_ROWS, -(-rows // SPOT_ROWS))
    stride = stride if stride >= LEAST_STRIDE else 1
    noted = ((rows - 1) >> shift) + 1
    dense = device.empty(i64, noted + DUMMY_LINES * LINE_SLOTS)
    plan = WalkPlan(-(-len(index.samples) // stride), stride, dense, noted, shift, device.zeros(i64, 2))
    items, share = items_for(device, plan.walks)
    device.launch(walk_samples, items, index, reference, plan, share)
    faults = device.download(plan.faults)
    index = index._replace(samples=dense.part(0, noted), sample_shift=shift) if is_denser else index
    index = index._replace(is_proven=stride == 1 and not faults.any())
    return Findings(index, not faults[SAMPLE_FAULT], not faults[TEXT_FAULT])
