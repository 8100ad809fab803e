"""The devices that the library keeps open, and how work is spread over their workers."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from align.api.errors import whole_number
from kernelkit.devices.choice import open_named
from kernelkit.devices.device import Device
from kernelkit.host.resources import usable_cores

T = TypeVar("T")
W = TypeVar("W")
MOST_THREADS = 4096
CALLS_AT_ONCE = 2  # in the background; the second fills the gaps that the first leaves
CPU_WORK_BYTES = 256 << 20
GPU_WORK_BYTES, GPU_WORK_SHARE = 9 << 28, 32  # a worker takes at most so much, and at most 1/32 of the card
KEPT_BYTES = 1 << 30  # of a card's memory, between calls

opened: dict[tuple[str, int], Device] = {}
opening = threading.Lock()


@cache
def background() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(CALLS_AT_ONCE, "align")


os.register_at_fork(after_in_child=opened.clear)  # a child has none of their threads
os.register_at_fork(after_in_child=background.cache_clear)


def device_for(name: str, threads: int | None) -> Device:
    """Return the device of this name and thread count, opening it on first use."""
    key = name, usable_cores() if threads is None else whole_number("threads", threads, 1, MOST_THREADS)
    with opening:
        if key not in opened:
            opened[key] = open_named(*key)
        return opened[key]


def work_bytes(device: Device) -> int:
    """Return how much memory each worker may take for scratch or traces, as the device stands now."""
    return min(GPU_WORK_BYTES, device.capacity_bytes() // GPU_WORK_SHARE) if device.is_gpu else CPU_WORK_BYTES


def run_parts(device: Device, work: Callable[[W], T], parts: Iterable[W]) -> list[T]:
    """Return the result of `work` for each part, and then let other programs have the freed memory."""
    results = device.on_workers(work, parts)
    device.give_back(KEPT_BYTES)
    return results
