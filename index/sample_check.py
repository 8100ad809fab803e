"""Checks that the suffix array's samples are in the order of their suffixes, with no LF steps."""

from index.fm import FmIndex
from index.reference import WINDOW_BASES, Reference, forward_position, window_at
from kernelkit.devices.device import Device
from kernelkit.language import Array, i64, kernel, prefetch, walks_at_once

CPU_SAMPLES_PER_ITEM, GPU_SAMPLES_PER_ITEM = 1024, 8


@kernel
def check_order(
    item: int, samples: Array[i64], count: int, share: int, reference: Reference, faults: Array[i64]
) -> None:
    """Compare the first bases of this item's `share` of the samples, each with those of the next."""
    before, stop = 0, min((item + 1) * share + 1, count)
    for number in range(item * share, stop):
        ahead = samples[min(number + walks_at_once(), count - 1)]
        prefetch(reference.packed, forward_position(reference, ahead + WINDOW_BASES // 2) >> 2)
        bases = window_at(reference, samples[number])
        if bases < before:
            faults[0] = 1
        before = bases


def samples_are_in_order(device: Device, index: FmIndex, reference: Reference) -> bool:
    count, faults = len(index.samples), device.zeros(i64, 1)
    share = GPU_SAMPLES_PER_ITEM if device.is_gpu else CPU_SAMPLES_PER_ITEM
    device.launch(check_order, -(-count // share), index.samples, count, share, reference, faults)
    return not device.item(faults)
