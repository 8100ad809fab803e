"""Keeping a device's workers busy with batches, in bounded memory.

A batch is uploaded, has its hits found, waits for its window to close, and is made into records. A shortage
of memory costs only time: work that does not fit is done in halves, and hits that cannot be held while they
wait are found again. Reads in repeats need more memory than their text suggests, so batches are cut in
advance if an earlier one was that heavy.
"""

import sys
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from kernelkit.host.background import Background
from kernelkit.host.errors import OutOfDeviceMemoryError
from mapper.engine.algorithm import H, Pipeline, S, W
from mapper.engine.budget import MemoryBudget, halves_of_chunks, in_parts, no_larger_than
from mapper.formats.sam.encoder import EncodedBatch
from mapper.input.batch import Reads, halves, upload_reads, uploaded_bytes
from mapper.input.mates import PairedChunk
from mapper.input.windows import HostBatch

T = TypeVar("T")
LEEWAY = 2  # how far a batch may pass its limit, which counts only text, before it is cut
LOAD_MARGIN = 1.05  # for the differences between the batches of a sample
UNQUEUED = 3  # the batches that the scheduler's threads have in hand


class WaitingBatch(NamedTuple):
    """A batch between two stages: in parts on the device if there was room, and otherwise on the host."""

    parts: list[tuple[Reads, Any]]  # with their hits, or None
    held_bytes: int
    paired_chunks: list[PairedChunk]


class StartedBatch(NamedTuple, Generic[S]):
    waiting: WaitingBatch
    summaries: list[S]
    fitting_bytes: int  # how large a batch of such reads may be


class Scheduler(Generic[H, S, W]):
    """Runs a pipeline over a lane's batches. Its three threads only hand work to the device's workers."""

    def __init__(self, pipeline: Pipeline[H, S, W], budget: MemoryBudget) -> None:
        self.pipeline, self.budget, self.device = pipeline, budget, budget.device

    def mapped(self, work: Callable[[Reads], T], reads: Reads) -> Iterator[T]:
        return in_parts(work, reads, partial(halves, self.device))

    def largest_part(self) -> int:
        self.budget.refresh()
        return LEEWAY * self.budget.batch_bytes()

    def uploaded(self, paired_chunks: list[PairedChunk]) -> Iterator[Reads]:
        for part in no_larger_than(self.largest_part, paired_chunks):
            yield from in_parts(partial(upload_reads, self.device), part, halves_of_chunks)

    def place(self, reads: Reads) -> tuple[Reads, H, S]:
        hits = self.pipeline.find_hits(reads)
        return reads, hits, self.pipeline.summarize(reads, hits)

    def upload(self, paired_chunks: list[PairedChunk]) -> WaitingBatch:
        self.budget.refresh()
        if paired_chunks and self.budget.hold(size := uploaded_bytes(paired_chunks)):
            try:
                return WaitingBatch([(upload_reads(self.device, paired_chunks), None)], size, [])
            except OutOfDeviceMemoryError:
                self.budget.release(size)
        return WaitingBatch([], 0, paired_chunks)

    def start(self, uploaded: WaitingBatch) -> StartedBatch[S]:
        summaries, held, load = [], uploaded.held_bytes, 0.0
        parts: list[tuple[Reads, H | None]] = []
        for whole in [reads for reads, _ in uploaded.parts] or self.uploaded(uploaded.paired_chunks):
            for reads, hits, summary in self.mapped(self.place, whole):
                summaries.append(summary)
                load += self.pipeline.load_of(hits)
                if not uploaded.paired_chunks:
                    fits = self.budget.hold(size := self.pipeline.bytes_of(hits))
                    parts.append((reads, hits if fits else None))
                    held += size * fits
        size = uploaded.held_bytes or uploaded_bytes(uploaded.paired_chunks)
        fitting_bytes = int(size / load / LOAD_MARGIN) if load else sys.maxsize
        return StartedBatch(WaitingBatch(parts, held, uploaded.paired_chunks), summaries, fitting_bytes)

    def finish(self, started: WaitingBatch, shared: W) -> list[EncodedBatch]:
        """Return a batch's records. A part that runs out of memory has its changed hits found again."""
        pipeline = self.pipeline

        def map_again(reads: Reads) -> list[EncodedBatch]:
            return pipeline.make_records(reads, pipeline.find_hits(reads), shared)

        def complete(reads: Reads, hits: H | None) -> list[EncodedBatch]:
            if hits is not None:
                with suppress(OutOfDeviceMemoryError):
                    return pipeline.make_records(reads, hits, shared)
            return [records for part in self.mapped(map_again, reads) for records in part]

        encoded = [
            records for reads in self.uploaded(started.paired_chunks) for records in complete(reads, None)
        ]
        while started.parts:
            encoded += complete(*started.parts.pop(0))
        self.budget.release(started.held_bytes)
        return encoded

    def upload_all(
        self, batches: Iterator[HostBatch], sizes: deque[int]
    ) -> Iterator[tuple[Future[WaitingBatch], HostBatch]]:
        """Submit the batches, in parts no larger than the first of `sizes`. Each part uses one up."""
        for batch in batches:
            parts = list(no_larger_than(lambda: sizes[0], batch.paired_chunks)) or [[]]
            for part in parts:
                sizes.popleft()
                rest = batch._replace(
                    paired_chunks=[], closes_window=batch.closes_window and part is parts[-1]
                )
                yield self.device.submit(self.upload, part), rest

    def start_all(
        self, uploading: Iterator[tuple[Future[WaitingBatch], HostBatch]]
    ) -> Iterator[tuple[Future[StartedBatch[S]], HostBatch]]:
        for job, batch in uploading:
            yield self.device.submit(self.start, job.result()), batch

    def finish_all(
        self, starting: Iterator[tuple[Future[StartedBatch[S]], HostBatch]], sizes: deque[int]
    ) -> Iterator[tuple[Future[list[EncodedBatch]], int]]:
        """Submit each window's batches once it has closed. This thread waits, so that no worker has to."""
        window: deque[tuple[WaitingBatch, int]] = deque()
        for job, batch in starting:
            started, summaries, fitting_bytes = job.result()
            sizes.append(fitting_bytes)
            window.append((started, batch.bytes_read))
            for summary in summaries:
                self.pipeline.add_to_window(summary)
            if batch.closes_window:
                shared = self.pipeline.close_window(batch.singles, batch.pairs)
                while window:
                    started, position = window.popleft()
                    yield self.device.submit(self.finish, started, shared), position

    def run(self, batches: Iterator[HostBatch]) -> Generator[tuple[EncodedBatch, int]]:
        """Yield the records in input order, each batch with how many bytes of input are then done.

        A batch is sized by the one that left the queues just before it could enter them. One that happened to
        finish sooner would do as well, but then the output's blocks would differ from run to run.
        """
        limits = self.budget.limits
        sizes = deque([sys.maxsize] * (limits.uploads + limits.jobs + UNQUEUED))
        with (
            Background(self.upload_all(batches, sizes), limits.uploads) as uploading,
            Background(self.start_all(uploading), limits.jobs) as starting,
            Background(self.finish_all(starting, sizes), limits.jobs) as finishing,
        ):
            for job, position in finishing:
                for encoded in job.result():
                    yield encoded, position
