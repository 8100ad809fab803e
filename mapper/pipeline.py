"""The stages in order, and the schedule that keeps a device's workers busy with them."""

import logging
from collections.abc import Iterator
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelkit.errors import OutOfDeviceMemoryError
from mapper.background import in_background
from mapper.reads.batch import Reads, halves, upload_reads
from mapper.reads.windows import HostBatch
from mapper.records.encode import Encoded, encode
from mapper.records.source import Labels, Source
from mapper.stages.chain_filter import filter_chains
from mapper.stages.chaining import draft_chains
from mapper.stages.chains import lay_out_chains
from mapper.stages.cigars import find_cigars
from mapper.stages.context import Context
from mapper.stages.extension import extend_seeds
from mapper.stages.hits import Hits
from mapper.stages.insert_sizes import ORIENTATIONS, Inserts, estimate, place_inserts, tally_inserts
from mapper.stages.locating import locate_matches
from mapper.stages.merging import merge
from mapper.stages.pairing import pair_mates
from mapper.stages.ranking import Ordinals, rank
from mapper.stages.rescue import rescue_mates
from mapper.stages.seed_filter import mark_weak_seeds
from mapper.stages.seeding import find_matches
from mapper.stages.selection import select

log = logging.getLogger("sphyra")


class Placed(NamedTuple):
    """A batch with its hits, waiting for the rest of its window."""

    reads: Reads
    hits: Hits
    tally: NDArray[np.int32]


class Pipeline(NamedTuple):
    context: Context
    labels: Labels
    binary: bool  # whether to encode BAM
    most_seeds: int  # in one batch

    def find_hits(self, reads: Reads) -> Hits:
        context = self.context
        matches = find_matches(context, reads)
        occurrences = locate_matches(context, matches, self.most_seeds if reads.size > 2 else None)
        drafts = draft_chains(context, reads, matches, occurrences)
        kept = filter_chains(context, reads, drafts)
        chains, order = lay_out_chains(context, reads, drafts, kept), drafts.order
        del matches, occurrences, drafts, kept  # the largest arrays of a batch
        mark_weak_seeds(context, reads, chains)
        hits = extend_seeds(context, reads, chains)
        return merge(context, reads, order, chains, hits)

    def make_records(self, reads: Reads, hits: Hits, inserts: Inserts, ordinals: Ordinals) -> Encoded:
        context = self.context
        hits = rescue_mates(context, reads, hits, inserts)
        ranked = rank(context, reads, hits, ordinals)
        verdicts = pair_mates(context, reads, ranked, inserts, ordinals)
        alignments = select(context, reads, ranked, verdicts)
        operations = find_cigars(context, reads, hits.items, alignments)
        source = Source(reads, hits.items, verdicts, alignments, operations, context.reference, self.labels)
        return encode(context, source, self.binary)

    def place(self, reads: Reads) -> list[Placed]:
        """A batch that needs too much memory is taken in halves."""
        try:
            hits = self.find_hits(reads)
            return [Placed(reads, hits, tally_inserts(self.context, reads, hits))]
        except OutOfDeviceMemoryError:
            if not (parts := halves(self.context.device, reads)):
                raise
        return [placed for part in parts for placed in self.place(part)]

    def start_batch(self, batch: HostBatch) -> list[Placed]:
        return self.place(upload_reads(self.context.device, batch.pieces)) if batch.pieces else []

    def fit_inserts(self, window: list[Future[list[Placed]]], pairs: int) -> Inserts:
        tally = np.sum([placed.tally for batch in window for placed in batch.result()], axis=0)
        distributions = estimate(tally, self.context.options)
        fitted = [
            f"{name} {fit.mean:.1f} ± {fit.deviation:.1f}, proper from {fit.low} to {fit.high}"
            for name, fit in zip(ORIENTATIONS, distributions, strict=True)
            if fit
        ]
        if pairs:
            log.debug("insert sizes of %d pairs: %s", pairs, "; ".join(fitted) or "too few are unique")
        return place_inserts(self.context.device, distributions, self.context.options)

    def finish_batch(
        self, batch: Future[list[Placed]], inserts: Future[Inserts], ordinals: Ordinals
    ) -> list[Encoded]:
        return [
            self.make_records(reads, hits, inserts.result(), ordinals) for reads, hits, _ in batch.result()
        ]

    def schedule(self, batches: Iterator[HostBatch]) -> Iterator[tuple[Future[list[Encoded]], int]]:
        device, reads_before = self.context.device, 0
        window: list[Future[list[Placed]]] = []
        positions: list[int] = []
        for batch in batches:
            window.append(device.submit(self.start_batch, batch))
            positions.append(batch.bytes_read)
            if batch.closes_window:
                inserts = device.submit(self.fit_inserts, window.copy(), batch.pairs)
                ordinals = Ordinals(reads_before, (reads_before + batch.singles) // 2)
                reads_before += batch.singles + 2 * batch.pairs
                while window:
                    yield device.submit(self.finish_batch, window.pop(0), inserts, ordinals), positions.pop(0)

    def run(self, batches: Iterator[HostBatch]) -> Iterator[tuple[Encoded, int]]:
        """Records in input order, each batch's with how many bytes of input it brings the run to."""
        for job, position in in_background(self.schedule(batches), 2 * self.context.device.workers):
            for encoded in job.result():
                yield encoded, position
