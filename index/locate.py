"""From rows to text positions, and a denser suffix array to make that quick.

Both walk by LF steps to a sampled row. A work item takes several walks in turn, so that on a CPU each
one's next block arrives while the others step.
"""

from index.fm import FmIndex, preceding_row, prefetch_row
from kernelkit.device import Device
from kernelkit.language import Array, i64, inline, kernel, prefetch, stack, walks_at_once

ROWS_PER_ITEM = 1024


@inline
def is_sampled(index: FmIndex, row: int) -> bool:
    return row & ((1 << index.sample_shift) - 1) == 0


@inline
def position_after(index: FmIndex, sampled_row: int, steps: int) -> int:
    """The position from which `steps` LF steps led to a sampled row. Row 0 is one step before position 0."""
    return (index.samples[sampled_row >> index.sample_shift] if sampled_row or not steps else -1) + steps


def items_for(device: Device, rows: int) -> tuple[int, int]:
    """How many work items share the rows, and how many rows each takes."""
    share = 1 if device.is_gpu else ROWS_PER_ITEM
    return -(-rows // share), share


@inline
def prefetch_walk(index: FmIndex, row: int) -> None:
    if is_sampled(index, row):
        prefetch(index.samples, row >> index.sample_shift)
    else:
        prefetch_row(index, row)


@kernel
def locate_rows(item: int, index: FmIndex, rows: Array[i64], count: int, share: int) -> None:
    owners, steps = stack(int, walks_at_once()), stack(int, walks_at_once())
    waiting, stop, active = item * share, min((item + 1) * share, count), 0
    while active or waiting < stop:
        while active < walks_at_once() and waiting < stop:
            prefetch_walk(index, rows[waiting])
            owners[active], steps[active] = waiting, 0
            active, waiting = active + 1, waiting + 1
        for walk in range(active - 1, -1, -1):
            row = rows[owners[walk]]
            if is_sampled(index, row):
                rows[owners[walk]] = position_after(index, row, steps[walk])
                active -= 1
                owners[walk], steps[walk] = owners[active], steps[active]
            else:
                row = preceding_row(index, row)
                prefetch_walk(index, row)
                rows[owners[walk]], steps[walk] = row, steps[walk] + 1


def locate(device: Device, index: FmIndex, rows: Array[i64]) -> None:
    """Replace each row by the text position of its suffix."""
    items, share = items_for(device, len(rows))
    device.launch(locate_rows, items, index, rows, len(rows), share)


@kernel
def fill_samples(
    item: int, index: FmIndex, count: int, share: int, dense: Array[i64], shift: int, faults: Array[i64]
) -> None:
    """Walk from each sample to the next, which visits every row once. Arriving elsewhere is a fault."""
    rows, positions = stack(int, walks_at_once()), stack(int, walks_at_once())
    waiting, stop, active = item * share, min((item + 1) * share, count), 0
    while active or waiting < stop:
        while active < walks_at_once() and waiting < stop:
            rows[active], positions[active] = waiting << index.sample_shift, index.samples[waiting]
            active, waiting = active + 1, waiting + 1
        for walk in range(active - 1, -1, -1):
            row, position = rows[walk], positions[walk]
            if row & ((1 << shift) - 1) == 0:
                dense[row >> shift] = position
            row = preceding_row(index, row)
            if is_sampled(index, row):
                if position_after(index, row, 1) != position:
                    faults[0] = 1
                active -= 1
                rows[walk], positions[walk] = rows[active], positions[active]
            else:
                prefetch_row(index, row)
                prefetch(dense, 0 if row & ((1 << shift) - 1) else row >> shift)
                rows[walk], positions[walk] = row, position - 1


def densify(device: Device, index: FmIndex, rows: int, shift: int, faults: Array[i64]) -> FmIndex:
    """The index with a sample at every 2**shift-th row."""
    dense = device.empty(i64, ((rows - 1) >> shift) + 1)
    items, share = items_for(device, len(index.samples))
    device.launch(fill_samples, items, index, len(index.samples), share, dense, shift, faults)
    return index._replace(samples=dense, sample_shift=shift)
