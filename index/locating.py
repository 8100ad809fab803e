"""Finds the text positions of rows by LF steps to a sampled row, as bwa's `bwt_sa` does.

A work item takes several walks in turn, so that on a CPU each one's next block arrives while the others step.
"""

from index.fm import FmIndex, preceding_row, prefetch_row
from kernelkit.devices.device import Device
from kernelkit.language import Array, i64, inline, kernel, prefetch, stack, walks_at_once

ROWS_PER_ITEM = 1024
MOST_ROWS_PER_THREAD, FEWEST_THREADS = 16, 1 << 17
LOST = -1  # the position of a row whose walk comes back to it, which only a damaged index allows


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


@kernel
def locate_rows(item: int, index: FmIndex, rows: Array[i64], count: int, share: int) -> None:
    """Replace this item's `share` of the rows by their text positions."""
    owners, steps = stack(int, walks_at_once()), stack(int, walks_at_once())
    origins, reached = stack(int, walks_at_once()), stack(int, walks_at_once())
    waiting, stop, active = item * share, min((item + 1) * share, count), 0
    while active or waiting < stop:
        while active < walks_at_once() and waiting < stop:
            prefetch_walk(index, rows[waiting])
            owners[active], steps[active] = waiting, 0
            origins[active] = reached[active] = rows[waiting]
            active, waiting = active + 1, waiting + 1
        for walk in range(active - 1, -1, -1):
            row, position = reached[walk], LOST
            if is_sampled(index, row):
                position = position_after(index, row, steps[walk])
            else:
                row = preceding_row(index, row)
                if row != origins[walk]:
                    prefetch_walk(index, row)
                    reached[walk], steps[walk] = row, steps[walk] + 1
                    continue
            rows[owners[walk]] = position
            active -= 1
            owners[walk], steps[walk] = owners[active], steps[active]
            origins[walk], reached[walk] = origins[active], reached[active]


def locate(device: Device, index: FmIndex, rows: Array[i64]) -> None:
    """Replace each row by the text position of its suffix."""
    items, share = items_for(device, len(rows), 1 << index.sample_shift)
    device.launch(locate_rows, items, index, rows, len(rows), share)
