"""Checks that the gaps of .amb lie where .pac has their pseudo-random filling."""

import numpy as np

from index.filling import filled_base, next_state, state_after
from index.gaps import Gaps
from index.reference import Reference, base_at
from kernelkit.devices.device import Device
from kernelkit.language import Array, i64, kernel

CHECKED_BASES = 32  # at each end of a gap


@kernel
def check_gap(
    item: int, starts: Array[i64], filled: Array[i64], reference: Reference, faults: Array[i64]
) -> None:
    """Compare both ends of a gap with its filling. `filled` counts the ambiguous bases before each gap."""
    length = filled[item + 1] - filled[item]
    for first in (0, max(length - CHECKED_BASES, CHECKED_BASES)):
        if first < length:
            state = state_after(filled[item] + first)
            for offset in range(first, min(first + CHECKED_BASES, length)):
                state = next_state(state)
                if base_at(reference, starts[item] + offset) != filled_base(state):
                    faults[0] = 1


def gaps_are_filled(device: Device, gaps: Gaps, reference: Reference) -> bool:
    if not len(gaps):
        return True
    starts, filled = device.upload(gaps.start), device.upload(np.zeros(1, np.int64), gaps.length.cumsum())
    faults = device.zeros(i64, 1)
    device.launch(check_gap, len(gaps), starts, filled, reference, faults)
    return not device.item(faults)
