"""How much work a device takes at once, and how work that does not fit is cut down."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from kernelkit.devices.device import Device, scratch_for
from kernelkit.host.errors import OutOfDeviceMemoryError
from mapper.formats.reads import SECOND_MATE
from mapper.input.batch import uploaded_bytes
from mapper.input.mates import PairedChunk

T = TypeVar("T")
W = TypeVar("W")
# A batch takes some milliseconds of Python, one thread at a time, so more threads need larger batches.
CPU_BYTES_PER_THREAD, LEAST_CPU_BATCH, MOST_CPU_BATCH = 1 << 19, 4 << 20, 32 << 20
CPU_BYTES_PER_SEED, CPU_ROOM_PER_BYTE = 3, 128  # of a batch's text
CPU_HELD_BYTES, CPU_QUEUE_BYTES, CPU_JOBS_PER_THREAD = 2 << 30, 64 << 20, 2
GPU_BATCH_BYTES, GPU_UPLOADS = 256 << 20, 2
PAUSES = 0.1, 0.3, 1, 3  # seconds
# What a batch takes at its peak on a human genome, less a third, since batches seldom peak together.
BYTES_PER_TEXT_BYTE, BYTES_PER_SEED = 18, 130
HELD_SHARE = 0.5  # the most that waits is a window and the next one's first batches, while little else runs
ROOM_PER_SCRATCH_BYTE = 48  # every worker may take scratch at once


class Limits(NamedTuple):
    """The sizes of batches and queues. None of them changes a record."""

    batch_bytes: int  # of read text
    seeds: int  # of a batch
    queue_bytes: int  # for the searches of one batch of aln
    held_bytes: int  # for all batches that wait for their window
    uploads: int  # how many may be queued; until it is uploaded, a batch takes the host's memory
    jobs: int  # how many starts may be queued, and how many finishes


def cpu_limits(workers: int, room: int) -> Limits:
    batch_bytes = min(max(workers * CPU_BYTES_PER_THREAD, LEAST_CPU_BATCH), MOST_CPU_BATCH)
    while batch_bytes > CPU_BYTES_PER_THREAD and batch_bytes * workers * CPU_ROOM_PER_BYTE > room:
        batch_bytes //= 2
    jobs = CPU_JOBS_PER_THREAD * workers
    return Limits(
        batch_bytes, batch_bytes // CPU_BYTES_PER_SEED, CPU_QUEUE_BYTES, CPU_HELD_BYTES, workers, jobs
    )


def gpu_limits(workers: int, room: int) -> Limits:
    batch_bytes = min(room // workers // BYTES_PER_TEXT_BYTE, GPU_BATCH_BYTES)
    share, held_bytes = room // workers, int(room * HELD_SHARE)
    return Limits(batch_bytes, share // BYTES_PER_SEED, share // 2, held_bytes, GPU_UPLOADS, workers)


class MemoryBudget:
    """The current limits of one lane. They follow the memory beside the index, which other programs share.

    `fixed` replaces some of the limits, and `batch_divisor` makes the batches smaller. While other lanes are
    mapped too, `share` is this one's part of the memory for batches that wait.
    """

    def __init__(
        self,
        device: Device,
        resident: int,
        fixed: Mapping[str, int],
        batch_divisor: int = 1,
        share: float = 1,
    ) -> None:
        self.device, self._resident = device, resident
        self._fixed, self._batch_divisor, self._share = fixed, batch_divisor, share
        self._held, self._lock = 0, threading.Lock()
        self.refresh()

    def refresh(self) -> None:
        """Set the limits from the memory that the device has now."""
        device = self.device
        room = max(device.capacity_bytes() - self._resident, 0)
        limits = (gpu_limits if device.is_gpu else cpu_limits)(device.workers, room)
        limits = limits._replace(
            batch_bytes=limits.batch_bytes // self._batch_divisor,
            held_bytes=int(limits.held_bytes * self._share),
        )
        self.limits = limits._replace(**self._fixed)
        device.scratch_bytes = min(scratch_for(room + self._resident), room // ROOM_PER_SCRATCH_BYTE)

    def batch_bytes(self) -> int:
        return self.limits.batch_bytes

    def seeds(self) -> int:
        return self.limits.seeds

    def hold(self, size: int) -> bool:
        """Reserve memory for a batch that waits on the device, and return whether there was room."""
        with self._lock:
            fits = self._held + size <= self.limits.held_bytes
            self._held += size * fits
        return fits

    def release(self, size: int) -> None:
        with self._lock:
            self._held -= size


def in_parts(work: Callable[[W], T], whole: W, halve: Callable[[W], Sequence[W]]) -> Iterator[T]:
    """Yield the result of `work` on the whole, or on ever smaller halves if memory runs out.

    What cannot be halved is tried again after some pauses, in which other programs may free memory.
    """
    for pause in (*PAUSES, None):
        try:
            result = work(whole)
        except OutOfDeviceMemoryError as error:
            if not (parts := halve(whole)) and pause is None:
                raise
            for _ in range(error.halvings - 1):
                parts = [half for part in parts for half in halve(part) or [part]]
        else:
            yield result
            return
        if parts:
            break
        time.sleep(pause or 0)
    for part in parts:
        yield from in_parts(work, part, halve)


def halves_of_chunks(paired_chunks: list[PairedChunk]) -> list[list[PairedChunk]]:
    """Return the reads in two halves, or no halves if there is only one template."""
    if len(paired_chunks) > 1:
        return [paired_chunks[: len(paired_chunks) // 2], paired_chunks[len(paired_chunks) // 2 :]]
    (paired,), roles = paired_chunks, paired_chunks[0][0].reads["role"]
    middle = len(roles) // 2 + int(roles[len(roles) // 2] == SECOND_MATE)
    if not 0 < middle < len(roles):
        return []
    return [
        [tuple(chunk.part(0, middle) for chunk in paired)],
        [tuple(chunk.part(middle) for chunk in paired)],
    ]


def no_larger_than(size: Callable[[], int], paired_chunks: list[PairedChunk]) -> Iterator[list[PairedChunk]]:
    """Yield parts of at most `size()` bytes, or of one template. The size is asked anew for each part."""
    if not paired_chunks:
        return
    if uploaded_bytes(paired_chunks) > size() and (parts := halves_of_chunks(paired_chunks)):
        for part in parts:
            yield from no_larger_than(size, part)
    else:
        yield paired_chunks
