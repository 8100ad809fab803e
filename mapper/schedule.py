"""Keeping a device's workers busy with batches, in bounded memory.

A batch is started, waits for the insert sizes of its window, and is finished. Short memory costs only time:
work that does not fit is done in halves, and hits that cannot be held meanwhile are found again.
"""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from kernelkit.device import Device
from kernelkit.errors import OutOfDeviceMemoryError
from mapper.background import in_background
from mapper.pipeline import Pipeline
from mapper.reads.batch import Reads, halves, upload_reads
from mapper.reads.mates import Piece
from mapper.reads.windows import HostBatch
from mapper.records.encode import Encoded
from mapper.stages.hits import Hits
from mapper.stages.insert_sizes import (
    ORIENTATIONS,
    TALLY_SHAPE,
    Inserts,
    estimate,
    place_inserts,
    tally_inserts,
)
from mapper.stages.ranking import Ordinals

log = logging.getLogger("sphyra")

T = TypeVar("T")
Tally = NDArray[np.int32]  # of insert sizes
GPU_BATCH_BYTES = 128 << 20
BYTES_PER_TEXT_BYTE = 24  # that a batch takes at its peak, with room to spare on a human genome
BYTES_PER_SEED = 200  # likewise


class Limits(NamedTuple):
    """None of them changes a record."""

    batch_bytes: int  # of read text
    seeds: int  # of a batch
    held_bytes: int  # for all batches that wait for their window


CPU_LIMITS = Limits(batch_bytes=1 << 20, seeds=1 << 19, held_bytes=2 << 30)


def limits_for(device: Device) -> Limits:
    if not device.is_gpu:
        return CPU_LIMITS
    free = device.free_bytes()
    each = free // device.workers
    return Limits(min(each // BYTES_PER_TEXT_BYTE, GPU_BATCH_BYTES), each // BYTES_PER_SEED, free // 4)


class Started(NamedTuple):
    parts: list[tuple[Reads, Hits]]
    held_bytes: int
    pieces: list[Piece]  # instead of the parts, where those could not be held


class Schedule:
    def __init__(self, pipeline: Pipeline, limits: Limits) -> None:
        self.pipeline, self.context, self.device = pipeline, pipeline.context, pipeline.context.device
        self.limits, self._room, self._lock = limits, limits.held_bytes, threading.Lock()

    def hold(self, size: int) -> bool:
        """Whether there was room. A negative size gives room back."""
        with self._lock:
            fits = size <= self._room
            self._room -= size * fits
        return fits

    def in_parts(self, work: Callable[[Reads], T], reads: Reads) -> Iterator[T]:
        try:
            result = work(reads)
        except OutOfDeviceMemoryError:
            if not (parts := halves(self.device, reads)):
                raise
        else:
            yield result
            return
        for part in parts:
            yield from self.in_parts(work, part)

    def place(self, reads: Reads) -> tuple[Reads, Hits, Tally]:
        hits = self.pipeline.find_hits(reads)
        return reads, hits, tally_inserts(self.context, reads, hits)

    def start(self, pieces: list[Piece]) -> tuple[Started, Tally]:
        tally, parts, held = np.zeros(TALLY_SHAPE, np.int32), [], 0
        if not pieces:
            return Started([], 0, []), tally
        whole = upload_reads(self.device, pieces)
        size, holding = whole.text.nbytes + whole.items.nbytes, True
        for reads, hits, own_tally in self.in_parts(self.place, whole):
            tally, size = tally + own_tally, size + hits.items.nbytes
            if holding := holding and self.hold(size - held):
                parts.append((reads, hits))
                held = size
            else:
                self.hold(-held)
                parts, held = [], 0
        return Started(parts, held, [] if holding else pieces), tally

    def fit_inserts(self, tally: Tally, pairs: int) -> Inserts:
        distributions = estimate(tally, self.context.options)
        fitted = [
            f"{name} {fit.mean:.1f} ± {fit.deviation:.1f}, proper from {fit.low} to {fit.high}"
            for name, fit in zip(ORIENTATIONS, distributions, strict=True)
            if fit
        ]
        if pairs:
            log.debug("insert sizes of %d pairs: %s", pairs, "; ".join(fitted) or "too few are unique")
        inserts = place_inserts(self.device, distributions, self.context.options)
        self.device.synchronize()
        return inserts

    def finish(self, started: Started, inserts: Inserts, ordinals: Ordinals) -> list[Encoded]:
        """The later stages reorder the hits, so a part that fails in them starts again from its reads."""
        pipeline = self.pipeline

        def map_again(reads: Reads) -> Encoded:
            return pipeline.make_records(reads, pipeline.find_hits(reads), inserts, ordinals)

        def complete(reads: Reads, hits: Hits) -> list[Encoded]:
            with suppress(OutOfDeviceMemoryError):
                return [pipeline.make_records(reads, hits, inserts, ordinals)]
            return list(self.in_parts(map_again, reads))

        if started.pieces:
            return list(self.in_parts(map_again, upload_reads(self.device, started.pieces)))
        encoded = []
        while started.parts:
            encoded += complete(*started.parts.pop(0))
        self.hold(-started.held_bytes)
        return encoded

    def start_all(
        self, batches: Iterator[HostBatch]
    ) -> Iterator[tuple[Future[tuple[Started, Tally]], HostBatch]]:
        for batch in batches:
            yield self.device.submit(self.start, batch.pieces), batch._replace(pieces=[])

    def finish_all(
        self, starting: Iterator[tuple[Future[tuple[Started, Tally]], HostBatch]]
    ) -> Iterator[tuple[Future[list[Encoded]], int]]:
        """This thread does the waiting for a window, so that no worker has to."""
        window: deque[tuple[Started, int]] = deque()
        reads_before, tally = 0, np.zeros(TALLY_SHAPE, np.int32)
        for job, batch in starting:
            started, own_tally = job.result()
            window.append((started, batch.bytes_read))
            tally += own_tally
            if batch.closes_window:
                inserts = self.fit_inserts(tally, batch.pairs)
                ordinals = Ordinals(reads_before, (reads_before + batch.singles) // 2)
                reads_before += batch.singles + 2 * batch.pairs
                tally.fill(0)
                while window:
                    started, position = window.popleft()
                    yield self.device.submit(self.finish, started, inserts, ordinals), position

    def run(self, batches: Iterator[HostBatch]) -> Iterator[tuple[Encoded, int]]:
        """Records in input order, each batch's with how many bytes of input it brings the run to."""
        ahead = self.device.workers * (1 if self.device.is_gpu else 4)  # a CPU's batches are small and uneven
        for job, position in in_background(
            self.finish_all(in_background(self.start_all(batches), ahead)), ahead
        ):
            for encoded in job.result():
                yield encoded, position
