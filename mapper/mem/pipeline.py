"""The stages of BWA-MEM in order: those of mem_align1_core, and then those of mem_sam_pe."""

import logging
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from align.kernels.cells import MAX_SCORE
from kernelkit.host.errors import OutOfDeviceMemoryError
from mapper.engine.algorithm import Algorithm, LaneSetup, Pipeline
from mapper.engine.budget import in_parts
from mapper.formats.sam.encoder import EncodedBatch
from mapper.input.batch import Reads
from mapper.input.conversion import Conversion
from mapper.input.windows import Window
from mapper.mem.bisulfite import converted
from mapper.mem.chain_filter import filter_chains
from mapper.mem.chaining import draft_chains
from mapper.mem.chains import lay_out_chains
from mapper.mem.cigars import find_cigars
from mapper.mem.context import Context
from mapper.mem.extension import extend_seeds
from mapper.mem.hits import MemHits
from mapper.mem.insert_sizes import (
    ORIENTATIONS,
    TALLY_SHAPE,
    InsertRanges,
    estimate,
    place_inserts,
    tally_inserts,
)
from mapper.mem.kernels import BISULFITE_KERNELS, MEM_KERNELS
from mapper.mem.locating import count_seeds, locate_matches
from mapper.mem.merging import merge
from mapper.mem.options import Options
from mapper.mem.pairing import pair_mates
from mapper.mem.ranking import Ordinals, rank
from mapper.mem.record_source import RecordSource
from mapper.mem.records import encode
from mapper.mem.rescue import rescue_mates
from mapper.mem.seed_filter import mark_weak_seeds
from mapper.mem.seeding import find_matches
from mapper.mem.selection import select

log = logging.getLogger("sphyra")

Tally = NDArray[np.int32]  # of insert sizes


class Found(NamedTuple):
    """A batch's hits, and the number of seeds that led to them."""

    hits: MemHits
    seeds: int


class MemWindow(NamedTuple):
    """What the batches of a window share."""

    inserts: InsertRanges
    ordinals: Ordinals


class MemPipeline(Pipeline[Found, Tally, MemWindow]):
    def __init__(self, options: Options, conversion: Conversion, setup: LaneSetup) -> None:
        device, self.conversion = setup.budget.device, conversion
        options = replace(options, copy_comment=setup.copies_comments)
        self.context = Context(device, *setup.tables, device.constant(options))
        self.labels, self.output_format, self.most_seeds = (
            setup.labels,
            setup.output_format,
            setup.budget.seeds,
        )
        self.tables = setup.growth
        self.reads_before, self.tally = 0, np.zeros(TALLY_SHAPE, np.int32)
        self.matches_per_read = 0.0  # in the latest batch; it only sizes a buffer

    def find_hits(self, reads: Reads) -> Found:
        context = self.context._replace(fm=self.tables.fm)
        reads = converted(context.device, reads, self.conversion)
        matches = find_matches(context, reads, self.matches_per_read)
        self.matches_per_read = len(matches.items) / reads.size
        starts, seeds = count_seeds(context, matches)
        if reads.size > 2 and seeds > (most := self.most_seeds()):  # the next stages' memory follows them
            halvings = (seeds // max(most, 1)).bit_length()
            raise OutOfDeviceMemoryError(f"{seeds:,} seeds are too many for one batch", halvings)
        walks = seeds - len(matches.items) // 2  # about half of the matches lie within a longer one
        self.tables.count(reads.size * reads.longest, walks)
        context = context._replace(fm=self.tables.fm)
        occurrences = locate_matches(context, reads, matches, starts, seeds, self.tables.notes)
        drafts = draft_chains(context, reads, matches, occurrences)
        kept = filter_chains(context, drafts)
        chains = lay_out_chains(context, reads, drafts, kept)
        del matches, starts, occurrences, drafts  # the largest arrays of a batch
        mark_weak_seeds(context, reads, chains)
        hits = extend_seeds(context, reads, chains)
        return Found(merge(context, reads, chains, hits), seeds)

    def make_records(self, reads: Reads, found: Found, window: MemWindow) -> list[EncodedBatch]:
        context, (inserts, ordinals) = self.context, window
        originals, reads = reads, converted(context.device, reads, self.conversion)
        lists = rescue_mates(context, reads, found.hits, inserts)
        ranked = rank(context, reads, lists, ordinals)
        hits = ranked.hits
        del lists
        pairings = pair_mates(context, reads, ranked, inserts, ordinals)
        alignments = select(context, reads, ranked, pairings, inserts)
        del ranked
        operations = find_cigars(context, reads, hits.items, alignments)
        source = RecordSource(
            reads,
            originals,
            self.conversion,
            hits.items,
            pairings,
            alignments,
            operations,
            context.reference,
            self.labels,
        )
        return [encode(context, source, self.output_format)]

    def bytes_of(self, found: Found) -> int:
        return found.hits.items.nbytes

    def load_of(self, found: Found) -> float:
        return found.seeds / max(self.most_seeds(), 1)

    def summarize(self, reads: Reads, found: Found) -> Tally:
        return tally_inserts(self.context, reads, found.hits)

    def add_to_window(self, summary: Tally) -> None:
        self.tally += summary

    def fit_inserts(self, pairs: int) -> InsertRanges:
        distributions = estimate(self.tally, self.context.options)
        fitted = [
            f"{name} {fit.mean:.1f} ± {fit.deviation:.1f}, proper from {fit.low} to {fit.high}"
            for name, fit in zip(ORIENTATIONS, distributions, strict=True)
            if fit
        ]
        if pairs:
            log.debug("insert sizes of %d pairs: %s", pairs, "; ".join(fitted) or "too few are unique")
        place = partial(place_inserts, self.context.device, options=self.context.options)
        inserts = next(in_parts(place, distributions, lambda _: ()))
        self.context.device.synchronize()
        return inserts

    def close_window(self, singles: int, pairs: int) -> MemWindow:
        shared = MemWindow(
            self.fit_inserts(pairs), Ordinals(self.reads_before, (self.reads_before + singles) // 2)
        )
        self.reads_before += singles + 2 * pairs
        self.tally.fill(0)
        return shared


class Mem(Algorithm):
    """The algorithm of bwa mem, and with a conversion that of bwa-meth."""

    options: Options

    def __init__(self, options: Options, conversion: Conversion = Conversion()) -> None:
        self.conversion, self.kernels = conversion, (*MEM_KERNELS, *BISULFITE_KERNELS * conversion.bisulfite)
        self.options, self.longest_read = options, MAX_SCORE // options.match
        self.interleaved, self.ignores_alt = options.interleaved, options.ignore_alt
        self.phred64, self.copies_comments = [options.phred64] * 2, options.copy_comment

    def window(self, may_have_pairs: bool) -> Window:
        return Window(self.options.window_bases)

    def pipeline(self, setup: LaneSetup) -> MemPipeline:
        return MemPipeline(self.options, self.conversion, setup)
