"""Finds the text positions of rows by LF steps to a sampled row, as bwa's `bwt_sa` does.

A work item takes several walks in turn, so that on a CPU each one's next block arrives while the others step.

Seeds in repeats take the same walks again and again. On a CPU, a walk may leave notes of the positions of
rows that it has passed, at which later walks can end.
"""

from typing import NamedTuple

from index.fm import FmIndex, preceding_row, prefetch_row
from kernelkit.devices.device import NO_MEMORY, Device
from kernelkit.language import (
    CPU_WALKS,
    Array,
    Record,
    i64,
    inline,
    kernel,
    prefetch,
    stack,
    u32,
    walks_at_once,
)

ROWS_PER_ITEM = 1024
MOST_ROWS_PER_THREAD, FEWEST_THREADS = 16, 1 << 17
LOST = -1  # the position of a row whose walk comes back to it, which only a damaged index allows
MOST_NOTES = 32  # of one walk
ALL_NOTES, STEP_BITS = CPU_WALKS * MOST_NOTES, 24


class Notes(NamedTuple):
    """For every 2**shift-th row, its position plus one, or 0. With the samples' shift there are no notes."""

    items: Array[u32]
    shift: int


class RowWalk(Record):
    owner: i64  # its place among the rows to locate
    origin: i64
    row: i64
    steps: i64
    first_note: i64  # its rows to note lie from here on, each as its slot and, below that, its steps
    notes: i64


@inline
def is_sampled(index: FmIndex, row: int) -> bool:
    return row & ((1 << index.sample_shift) - 1) == 0


@inline
def position_after(index: FmIndex, sampled_row: int, steps: int) -> int:
    """Return the position from which `steps` LF steps led to a sampled row.

    Row 0 counts as one step before position 0.
    """
    return (index.samples[sampled_row >> index.sample_shift] if sampled_row or not steps else -1) + steps


def items_for(device: Device, rows: int, steps: int = 1) -> tuple[int, int]:
    """Return how many work items share the rows, and how many rows each takes.

    Walks of about so many steps vary widely. A GPU thread takes several, which evens out a warp's threads.
    """
    share = min(steps, MOST_ROWS_PER_THREAD, rows // FEWEST_THREADS + 1) if device.is_gpu else ROWS_PER_ITEM
    return -(-rows // share), share


@inline
def prefetch_walk(index: FmIndex, row: int) -> None:
    """Prefetch what a walk reads next at this row: its sample or its block."""
    if is_sampled(index, row):
        prefetch(index.samples, row >> index.sample_shift)
    else:
        prefetch_row(index, row)


@inline
def may_have_note(notes: Notes, row: int) -> bool:
    return walks_at_once() > 1 and row & ((1 << notes.shift) - 1) == 0


@inline
def expect_walk(index: FmIndex, notes: Notes, row: int) -> None:
    prefetch_walk(index, row)
    prefetch(notes.items, row >> notes.shift if may_have_note(notes, row) else 0)


@inline
def step_on(walk: RowWalk, index: FmIndex, notes: Notes, passed: Array[int]) -> tuple[bool, int]:
    """Take a step. Return whether the walk has ended instead, and then the position of its origin."""
    row = walk.row
    if is_sampled(index, row):
        return True, position_after(index, row, walk.steps)
    if may_have_note(notes, row):
        if notes.items[row >> notes.shift]:
            return True, notes.items[row >> notes.shift] - 1 + walk.steps
        if walk.notes < MOST_NOTES and walk.steps < 1 << STEP_BITS:
            passed[walk.first_note + walk.notes] = row >> notes.shift << STEP_BITS | walk.steps
            walk.notes += 1
    walk.row, walk.steps = preceding_row(index, row), walk.steps + 1
    expect_walk(index, notes, walk.row)
    return walk.row == walk.origin, LOST


@inline
def leave_notes(walk: RowWalk, position: int, notes: Notes, passed: Array[int]) -> None:
    for at in range(walk.first_note, walk.first_note + walk.notes * (position != LOST)):
        notes.items[passed[at] >> STEP_BITS] = position - (passed[at] & (1 << STEP_BITS) - 1) + 1


@kernel
def locate_rows(item: int, index: FmIndex, notes: Notes, rows: Array[i64], count: int, share: int) -> None:
    """Replace this item's `share` of the rows by their text positions."""
    walks, passed = stack(RowWalk, walks_at_once()), stack(int, ALL_NOTES)
    waiting, stop, active = item * share, min((item + 1) * share, count), 0
    for slot in range(walks_at_once()):
        walks[slot].first_note = slot * MOST_NOTES
    while active or waiting < stop:
        while active < walks_at_once() and waiting < stop:
            if rows[waiting] < 0:
                rows[waiting], waiting = ~rows[waiting], waiting + 1
                continue
            walk = walks[active if walks_at_once() > 1 else 0]
            walk.owner, walk.origin, walk.row = waiting, rows[waiting], rows[waiting]
            walk.steps = walk.notes = 0
            expect_walk(index, notes, walk.row)
            active, waiting = active + 1, waiting + 1
        for slot in range(active - 1, -1, -1):
            walk = walks[slot if walks_at_once() > 1 else 0]
            has_ended, position = step_on(walk, index, notes, passed)
            if has_ended:
                rows[walk.owner], active = position, active - 1
                if walks_at_once() > 1:
                    leave_notes(walk, position, notes, passed)
                    freed, walks[slot] = walk.first_note, walks[active]
                    walks[active].first_note = freed


def locate(device: Device, index: FmIndex, rows: Array[i64], notes: Notes | None = None) -> None:
    """Replace each row by the text position of its suffix. A position that is known stands as ~position."""
    items, share = items_for(device, len(rows), 1 << index.sample_shift)
    notes = notes if notes and notes.shift < index.sample_shift else Notes(NO_MEMORY, index.sample_shift)
    device.launch(locate_rows, items, index, notes, rows, len(rows), share)
