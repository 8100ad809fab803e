"""How much work a device takes at once, and how work that does not fit is cut down."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from kernelkit.device import Device
from kernelkit.errors import OutOfDeviceMemoryError
from mapper.reads.batch import SECOND_MATE, uploaded_bytes
from mapper.reads.mates import Piece

T = TypeVar("T")
W = TypeVar("W")
CPU_BATCH_BYTES, CPU_SEEDS, CPU_HELD_BYTES, CPU_JOBS_PER_THREAD = 1 << 20, 1 << 19, 2 << 30, 4
GPU_BATCH_BYTES, GPU_UPLOADS = 256 << 20, 1
PAUSES = 0.1, 0.3, 1, 3  # seconds
BYTES_PER_TEXT_BYTE = 24  # that a batch takes at its peak, with room to spare on a human genome
BYTES_PER_SEED = 200  # likewise


class Limits(NamedTuple):
    """None of them changes a record."""

    batch_bytes: int  # of read text
    seeds: int  # of a batch
    held_bytes: int  # for all batches that wait for their window
    uploads: int  # how many may be queued; until it is uploaded, a batch takes the host's memory
    jobs: int  # how many starts may be queued, and how many finishes


def limits_for(device: Device) -> Limits:
    if not device.is_gpu:
        jobs = CPU_JOBS_PER_THREAD * device.workers
        return Limits(CPU_BATCH_BYTES, CPU_SEEDS, CPU_HELD_BYTES, jobs, jobs)
    free = device.free_bytes()
    each = free // device.workers
    batch_bytes = min(each // BYTES_PER_TEXT_BYTE, GPU_BATCH_BYTES)
    return Limits(batch_bytes, each // BYTES_PER_SEED, free // 4, GPU_UPLOADS, device.workers)


class Allowance:
    """The limits as they stand. They shrink in proportion while other jobs take memory that was free."""

    def __init__(self, device: Device, limits: Limits) -> None:
        self.device, self.limits, self._scratch_bytes = device, limits, device.scratch_bytes
        self._free, self._capacity = device.free_bytes(), device.capacity_bytes()
        self._share, self._held, self._lock = 1.0, 0, threading.Lock()

    def refresh(self) -> None:
        taken = self._capacity - self.device.capacity_bytes()
        self._share = min(max(1 - taken / max(self._free, 1), 0), 1)
        self.device.scratch_bytes = int(self._scratch_bytes * self._share)

    def batch_bytes(self) -> int:
        return int(self.limits.batch_bytes * self._share)

    def hold(self, size: int) -> bool:
        """Whether there was room for so much more to wait on the device."""
        with self._lock:
            fits = self._held + size <= self.limits.held_bytes * self._share
            self._held += size * fits
        return fits

    def let_go(self, size: int) -> None:
        with self._lock:
            self._held -= size


def in_parts(work: Callable[[W], T], whole: W, halve: Callable[[W], Sequence[W]]) -> Iterator[T]:
    """What cannot be halved waits a while for others to free memory."""
    for pause in (*PAUSES, None):
        try:
            result = work(whole)
        except OutOfDeviceMemoryError:
            if not (parts := halve(whole)) and pause is None:
                raise
        else:
            yield result
            return
        if parts:
            break
        time.sleep(pause or 0)
    for part in parts:
        yield from in_parts(work, part, halve)


def halves_of_pieces(pieces: list[Piece]) -> list[list[Piece]]:
    """Nothing if they hold only one template."""
    if len(pieces) > 1:
        return [pieces[: len(pieces) // 2], pieces[len(pieces) // 2 :]]
    (piece,), roles = pieces, pieces[0][0].reads["role"]
    middle = len(roles) // 2 + int(roles[len(roles) // 2] == SECOND_MATE)
    if not 0 < middle < len(roles):
        return []
    return [[tuple(run.part(0, middle) for run in piece)], [tuple(run.part(middle) for run in piece)]]


def no_larger_than(size: int, pieces: list[Piece]) -> Iterator[list[Piece]]:
    """Parts of at most `size` bytes, or of one template."""
    if not pieces:
        return
    if uploaded_bytes(pieces) > size and (parts := halves_of_pieces(pieces)):
        for part in parts:
            yield from no_larger_than(size, part)
    else:
        yield pieces
