"""Keeping a device's workers busy with batches, in bounded memory.

A batch is uploaded and started, waits for the insert sizes of its window, and is finished. Short memory
costs only time: work that does not fit is done in halves, and what cannot be held meanwhile is made again.
"""

from collections import deque
from collections.abc import Callable, Iterator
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


class Started(NamedTuple):
    """The batch in parts on the device, as far as there was room to hold them; else as the host has it."""

    parts: list[tuple[Reads, Any]]  # with their hits, or None
    held_bytes: int
    paired_chunks: list[PairedChunk]


class Scheduler(Generic[H, S, W]):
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
        return reads, hits, self.pipeline.survey(reads, hits)

    def upload(self, paired_chunks: list[PairedChunk]) -> Started:
        self.budget.refresh()
        if paired_chunks and self.budget.hold(size := uploaded_bytes(paired_chunks)):
            try:
                return Started([(upload_reads(self.device, paired_chunks), None)], size, [])
            except OutOfDeviceMemoryError:
                self.budget.let_go(size)
        return Started([], 0, paired_chunks)

    def start(self, uploaded: Started) -> tuple[Started, list[S]]:
        surveys, held = [], uploaded.held_bytes
        parts: list[tuple[Reads, H | None]] = []
        for whole in [reads for reads, _ in uploaded.parts] or self.uploaded(uploaded.paired_chunks):
            for reads, hits, survey in self.mapped(self.place, whole):
                surveys.append(survey)
                if not uploaded.paired_chunks:
                    fits = self.budget.hold(size := self.pipeline.bytes_of(hits))
                    parts.append((reads, hits if fits else None))
                    held += size * fits
        return Started(parts, held, uploaded.paired_chunks), surveys

    def finish(self, started: Started, shared: W) -> list[EncodedBatch]:
        """The later stages may reorder the hits, so a part that fails in them starts again from its reads."""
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
        self.budget.let_go(started.held_bytes)
        return encoded

    def upload_all(self, batches: Iterator[HostBatch]) -> Iterator[tuple[Future[Started], HostBatch]]:
        for batch in batches:
            yield self.device.submit(self.upload, batch.paired_chunks), batch._replace(paired_chunks=[])

    def start_all(
        self, uploading: Iterator[tuple[Future[Started], HostBatch]]
    ) -> Iterator[tuple[Future[tuple[Started, list[S]]], HostBatch]]:
        for job, batch in uploading:
            yield self.device.submit(self.start, job.result()), batch

    def finish_all(
        self, starting: Iterator[tuple[Future[tuple[Started, list[S]]], HostBatch]]
    ) -> Iterator[tuple[Future[list[EncodedBatch]], int]]:
        """This thread does the waiting for a window, so that no worker has to."""
        window: deque[tuple[Started, int]] = deque()
        for job, batch in starting:
            started, surveys = job.result()
            window.append((started, batch.bytes_read))
            for survey in surveys:
                self.pipeline.note(survey)
            if batch.closes_window:
                shared = self.pipeline.close_window(batch.singles, batch.pairs)
                while window:
                    started, position = window.popleft()
                    yield self.device.submit(self.finish, started, shared), position

    def run(self, batches: Iterator[HostBatch]) -> Iterator[tuple[EncodedBatch, int]]:
        """Records in input order, each batch's with how many bytes of input it brings the run to."""
        limits = self.budget.limits
        with (
            Background(self.upload_all(batches), limits.uploads) as uploading,
            Background(self.start_all(uploading), limits.jobs) as starting,
            Background(self.finish_all(starting), limits.jobs) as finishing,
        ):
            for job, position in finishing:
                for encoded in job.result():
                    yield encoded, position
