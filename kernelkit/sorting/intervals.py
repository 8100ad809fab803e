"""Half-open intervals that are in order and do not overlap, and finding those that a range touches."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelkit.devices.device import Device
from kernelkit.language import Array, i64, inline
from kernelkit.sorting.search import count_up_to

Numbers = NDArray[np.int64]


class Intervals(NamedTuple):
    starts: Array[i64]
    ends: Array[i64]
    size: int


def place_intervals(device: Device, starts: Numbers, ends: Numbers) -> Intervals:
    return Intervals(device.upload(starts), device.upload(ends), len(starts))


def united(starts: Numbers, ends: Numbers) -> tuple[Numbers, Numbers]:
    """Return the starts and ends of the intervals that any ranges cover together."""
    order = np.flatnonzero(ends > starts)
    order = order[starts[order].argsort()]
    starts, reach = starts[order], np.maximum.accumulate(ends[order])
    opens = np.append(True, starts[1:] > reach[:-1])[: len(starts)]
    return starts[opens], reach[np.roll(opens, -1)]


@inline
def touches(intervals: Intervals, start: int, end: int) -> bool:
    first = count_up_to(intervals.ends, intervals.size, start)
    return first < intervals.size and intervals.starts[first] < end
