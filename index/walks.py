"""Walks from one sampled row to the next. They check an index, and fill in a denser suffix array.

A walk must spell the text before its sample, and arrive at the sample that is as many bases earlier. If all
of them do, they visit every row once, and the transform and the samples are exactly those of the text.
"""

from typing import NamedTuple

from index.fm import FmIndex, prefetch_row, step_back
from index.locate import is_sampled, items_for, position_after
from index.reference import WINDOW_BASES, Reference, forward_position, window_at
from kernelkit.device import Device
from kernelkit.language import Array, Record, i64, inline, kernel, prefetch, stack, walks_at_once

SPOT_ROWS = 1 << 23  # about so many are visited where the suffix array stays as it is
NO_ROWS = 62  # a shift that leaves only row 0
SAMPLE_FAULT, TEXT_FAULT = range(2)
SPENT = 1  # leads a window's bases, and is all that is left once they are used


class Walk(Record):
    row: i64
    position: i64
    window: i64  # the bases before the position, the nearest lowest


class Survey(NamedTuple):
    """Walks start at every `stride`-th sample, and note the position of every 2**shift-th row in `dense`."""

    walks: int
    stride: int
    dense: Array[i64]
    shift: int
    faults: Array[i64]


class Findings(NamedTuple):
    fm: FmIndex
    samples_agree: bool  # with the transform
    text_agrees: bool


@inline
def take_step(walk: Walk, index: FmIndex, reference: Reference, survey: Survey) -> bool:
    """Whether the walk goes on. A misspelling ends it, so that none strays far through a damaged index."""
    position, window, mask = walk.position, walk.window, (1 << survey.shift) - 1
    if walk.row & mask == 0:
        survey.dense[walk.row >> survey.shift] = position
    row, base = step_back(index, walk.row)
    if window == SPENT:
        window = SPENT << 2 * WINDOW_BASES | window_at(reference, position - WINDOW_BASES)
    if base != window & 3:
        survey.faults[TEXT_FAULT] = 1
        return False
    if is_sampled(index, row):
        if position_after(index, row, 1) != position:
            survey.faults[SAMPLE_FAULT] = 1
        return False
    prefetch_row(index, row)
    prefetch(survey.dense, 0 if row & mask else row >> survey.shift)
    walk.row, walk.position, walk.window = row, position - 1, window >> 2
    return True


@kernel
def walk_samples(item: int, index: FmIndex, reference: Reference, survey: Survey, share: int) -> None:
    walks = stack(Walk, walks_at_once())
    waiting, stop, active = item * share, min((item + 1) * share, survey.walks), 0
    while active or waiting < stop:
        while active < walks_at_once() and waiting < stop:
            walk, sample = walks[active], waiting * survey.stride
            walk.row, walk.position, walk.window = sample << index.sample_shift, index.samples[sample], SPENT
            prefetch(reference.packed, forward_position(reference, walk.position) >> 2)
            active, waiting = active + 1, waiting + 1
        for slot in range(active - 1, -1, -1):
            if not take_step(walks[slot], index, reference, survey):
                active -= 1
                walks[slot] = walks[active]


def follow_samples(device: Device, index: FmIndex, reference: Reference, shift: int) -> Findings:
    """If a sample at every 2**shift-th row is more than the index has, it is given those."""
    rows, is_denser = 2 * reference.length + 1, shift < index.sample_shift
    shift, stride = (shift, 1) if is_denser else (NO_ROWS, -(-rows // SPOT_ROWS))
    dense = device.empty(i64, ((rows - 1) >> shift) + 1)
    survey = Survey(-(-len(index.samples) // stride), stride, dense, shift, device.zeros(i64, 2))
    items, share = items_for(device, survey.walks)
    device.launch(walk_samples, items, index, reference, survey, share)
    faults = device.download(survey.faults)
    index = index._replace(samples=dense, sample_shift=shift) if is_denser else index
    index = index._replace(is_proven=stride == 1 and not faults.any())
    return Findings(index, not faults[SAMPLE_FAULT], not faults[TEXT_FAULT])
