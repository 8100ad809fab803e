"""Keeping a device's workers busy with batches, in bounded memory.

A batch is uploaded and started, waits for the insert sizes of its window, and is finished. Short memory
costs only time: work that does not fit is done in halves, and what cannot be held meanwhile is made again.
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
CPU_BATCH_BYTES, CPU_SEEDS, CPU_HELD_BYTES, CPU_JOBS_PER_THREAD = 1 << 20, 1 << 19, 2 << 30, 4
GPU_BATCH_BYTES, GPU_UPLOADS = 256 << 20, 1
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


class Started(NamedTuple):
    """The batch in parts on the device, as far as there was room to hold them; else as the host has it."""

    parts: list[tuple[Reads, Hits | None]]
    held_bytes: int
    pieces: list[Piece]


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

    def upload(self, pieces: list[Piece]) -> Started:
        if not pieces:
            return Started([], 0, [])
        reads = upload_reads(self.device, pieces)
        size = reads.text.nbytes + reads.items.nbytes
        return Started([(reads, None)], size, []) if self.hold(size) else Started([(reads, None)], 0, pieces)

    def start(self, uploaded: Started) -> tuple[Started, Tally]:
        tally, held = np.zeros(TALLY_SHAPE, np.int32), uploaded.held_bytes
        parts: list[tuple[Reads, Hits | None]] = []
        for whole, _ in uploaded.parts:
            for reads, hits, own_tally in self.in_parts(self.place, whole):
                tally += own_tally
                if not uploaded.pieces:
                    fits = self.hold(hits.items.nbytes)
                    parts.append((reads, hits if fits else None))
                    held += hits.items.nbytes * fits
        return Started(parts, held, uploaded.pieces), tally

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

        def complete(reads: Reads, hits: Hits | None) -> list[Encoded]:
            if hits is not None:
                with suppress(OutOfDeviceMemoryError):
                    return [pipeline.make_records(reads, hits, inserts, ordinals)]
            return list(self.in_parts(map_again, reads))

        encoded = complete(upload_reads(self.device, started.pieces), None) if started.pieces else []
        while started.parts:
            encoded += complete(*started.parts.pop(0))
        self.hold(-started.held_bytes)
        return encoded

    def upload_all(self, batches: Iterator[HostBatch]) -> Iterator[tuple[Future[Started], HostBatch]]:
        for batch in batches:
            yield self.device.submit(self.upload, batch.pieces), batch._replace(pieces=[])

    def start_all(
        self, uploading: Iterator[tuple[Future[Started], HostBatch]]
    ) -> Iterator[tuple[Future[tuple[Started, Tally]], HostBatch]]:
        for job, batch in uploading:
            yield self.device.submit(self.start, job.result()), batch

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
        uploading = in_background(self.upload_all(batches), self.limits.uploads)
        starting = in_background(self.start_all(uploading), self.limits.jobs)
        for job, position in in_background(self.finish_all(starting), self.limits.jobs):
            for encoded in job.result():
                yield encoded, position
