"""The stages of `aln` in order."""

import logging
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from index.reference import place_gaps
from kernelkit.language import Kernels, i64
from mapper.aln.alignments import gather_alignments, trace_paths
from mapper.aln.draws import Draws
from mapper.aln.hits import AlnHits
from mapper.aln.inserts import NO_PAIR_FITS, Fit, InsertPenalties, fit, insert_sizes, place_inserts
from mapper.aln.kernels import RECORD_KERNELS, SEARCH_KERNELS
from mapper.aln.options import LONGEST_READ, AlnContext, AlnOptions, allowed_differences
from mapper.aln.pairing import pair_mates
from mapper.aln.places import locate_places
from mapper.aln.placing import Drawn, place_reads
from mapper.aln.records import AlnRecordSource, encode
from mapper.aln.rescue import rescue_mates
from mapper.aln.search import Searcher
from mapper.engine.algorithm import Algorithm, LaneSetup, Pipeline
from mapper.engine.budget import in_parts
from mapper.formats.reads import SINGLE
from mapper.formats.sam.encoder import EncodedBatch
from mapper.input.batch import Reads, halves
from mapper.input.windows import Window

log = logging.getLogger("sphyra")

WINDOW_PAIRS = 1 << 18  # as sampe reads at a time
BATCH_DIVISOR = 4
PLACES_PER_SEED = 4  # in the same memory


class BatchSummary(NamedTuple):
    """A batch's hits and insert sizes on the host, where the random draws are made."""

    hits: NDArray[np.void]
    starts: NDArray[np.int64]
    is_single: NDArray[np.bool_]
    insert_sizes: NDArray[np.int32]
    longest_mate: int


class AlnWindow(NamedTuple):
    """What the batches of a window share."""

    drawn: Drawn
    inserts: InsertPenalties
    has_pairs: bool


def make_context(options: AlnOptions, setup: LaneSetup) -> AlnContext:
    device, allowed = setup.budget.device, allowed_differences(options)
    return AlnContext(device, *setup.tables, device.constant(options), device.upload(allowed))


class AlnPipeline(Pipeline[AlnHits, BatchSummary, AlnWindow]):
    def __init__(self, options: AlnOptions, setup: LaneSetup) -> None:
        self.context, self.setup = make_context(options, setup), setup
        self.ambiguous = place_gaps(self.context.device, setup.gaps)
        self.draws = Draws()
        self.last_fit: Fit | None = None
        self.open_window()

    def open_window(self) -> None:
        self.single_draws, self.mate_draws = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        self.sizes, self.longest_mate = [np.empty(0, np.int32)], 0

    def find_hits(self, reads: Reads) -> AlnHits:
        return Searcher(self.context, reads, self.setup.budget.limits.queue_bytes).find_hits()

    def records_of(self, window: AlnWindow, batch: tuple[Reads, AlnHits]) -> EncodedBatch:
        context, setup, (reads, hits) = self.context, self.setup, batch
        placements = place_reads(context, reads, hits, window.drawn)
        places = locate_places(context, reads, hits, placements, PLACES_PER_SEED * setup.budget.seeds())
        if window.has_pairs:
            pair_mates(context, reads, hits, places, placements, window.inserts)
        alignments = gather_alignments(context, reads, hits, places, placements)
        del places  # the largest arrays of a batch
        if window.has_pairs:
            rescue_mates(context, reads, hits.lengths, placements, window.inserts.model, alignments)
        operations = trace_paths(context, reads, alignments.items)
        source = AlnRecordSource(
            reads, placements, alignments, operations, context.reference, self.ambiguous, setup.labels
        )
        return encode(context, source, setup.output_format)

    def halves_of(self, batch: tuple[Reads, AlnHits]) -> list[tuple[Reads, AlnHits]]:
        (whole, hits), parts = batch, halves(self.context.device, batch[0])
        firsts = [0, whole.size - parts[1].size] if parts else []
        return [
            (reads, AlnHits(hits.items, hits.starts + first, hits.lengths + first))
            for reads, first in zip(parts, firsts, strict=True)
        ]

    def make_records(self, reads: Reads, hits: AlnHits, window: AlnWindow) -> list[EncodedBatch]:
        """Return the records. Short memory splits only this half, since the hits cost far more to find."""
        return list(in_parts(partial(self.records_of, window), (reads, hits), self.halves_of))

    def bytes_of(self, hits: AlnHits) -> int:
        return hits.items.nbytes + hits.starts.nbytes + hits.lengths.nbytes

    def summarize(self, reads: Reads, hits: AlnHits) -> BatchSummary:
        """Return the insert sizes. They need not wait for the draws, as a confident read has one place."""
        device = self.context.device
        is_single, sizes, longest = device.download(reads.items)["role"] == SINGLE, np.empty(0, np.int32), 0
        if not is_single.all():
            placements = place_reads(self.context, reads, hits, Drawn(device.empty(i64, 0), 0, 0))
            sizes = insert_sizes(device, reads, hits.lengths, placements)
            longest = int(device.download(hits.lengths)[~is_single].max())
        return BatchSummary(
            device.download(hits.items), device.download(hits.starts), is_single, sizes, longest
        )

    def add_to_window(self, summary: BatchSummary) -> None:
        drawn = self.draws.take(summary.hits, summary.starts)
        self.single_draws.append(drawn[summary.is_single])
        self.mate_draws.append(drawn[~summary.is_single])
        self.sizes.append(summary.insert_sizes)
        self.longest_mate = max(self.longest_mate, summary.longest_mate)

    def fit_inserts(self, pairs: int) -> Fit | None:
        """Return the window's insert sizes, or the last window's if this one gives no estimate."""
        options = self.context.options
        if not pairs or options.skip_insert_estimate:
            return None
        fitted = fit(np.concatenate(self.sizes), self.longest_mate, self.context.reference.length, options)
        if fitted and fitted is not NO_PAIR_FITS:
            self.last_fit = fitted
            log.debug("insert sizes of %d pairs: %.1f ± %.1f, proper up to %d", pairs, *fitted[:3])
        else:
            log.debug("insert sizes of %d pairs: no estimate", pairs)
        return self.last_fit or fitted

    def close_window(self, singles: int, pairs: int) -> AlnWindow:
        device, _, reference, options, _ = self.context
        drawn, fitted = np.concatenate([*self.single_draws, *self.mate_draws]), self.fit_inserts(pairs)
        self.open_window()

        def place(_: None) -> AlnWindow:
            inserts = place_inserts(device, fitted, reference.length, options)
            return AlnWindow(Drawn(device.upload(drawn), len(drawn), singles), inserts, pairs > 0)

        shared = next(in_parts(place, None, lambda _: ()))
        device.synchronize()
        return shared


class Aln(Algorithm):
    """The algorithm of bwa aln followed by samse or sampe."""

    options: AlnOptions
    kernels: Kernels = (*SEARCH_KERNELS, *RECORD_KERNELS)
    longest_read, batch_divisor, gains_from_tables = LONGEST_READ, BATCH_DIVISOR, False
    counts_damage = True
    converts_bam = False  # as in bwa

    def __init__(self, options: AlnOptions) -> None:
        self.options, self.interleaved = options, options.interleaved
        self.phred64, self.copies_comments = [options.phred64] * 2, options.copy_comment

    def window(self, may_have_pairs: bool) -> Window:
        return Window(templates=WINDOW_PAIRS if may_have_pairs else 0)

    def pipeline(self, setup: LaneSetup) -> Pipeline[AlnHits, BatchSummary, AlnWindow]:
        return AlnPipeline(replace(self.options, copy_comment=setup.copies_comments), setup)
