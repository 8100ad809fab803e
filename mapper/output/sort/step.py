"""The step that takes a job's records and gives them back to all steps in coordinate order."""

import logging
from typing import Any

import pysam

from kernelkit.language import Kernels, kernels_in
from mapper.formats.gzip.deflate.kernels import DEFLATE_KERNELS
from mapper.formats.sam.encoder import PLAIN_BAM, EncodedBatch, OutputFormat, Records
from mapper.output.files import OutputFiles
from mapper.output.options import OutputOptions
from mapper.output.sort import keys, pool
from mapper.output.sort.keys import contig_origins, largest_key, sort_entries
from mapper.output.sort.pool import Bytes, Slab, SortEntries, gathered
from mapper.output.sort.sorter import Sorter, compressed
from mapper.output.step import SortedSlab, Step, StepContext

log = logging.getLogger("sphyra")

SORTER_KERNELS = (*kernels_in(pool), *DEFLATE_KERNELS)
READ_ENDS_SHARE = 4  # the read ends of duplicate marking get --sort-memory divided by this


def read_end_bytes(options: OutputOptions) -> int:
    """Return the part of --sort-memory that is for sorting read ends and not records."""
    return options.sort_memory() // READ_ENDS_SHARE if options.mark_duplicates else 0


class SortRecords(Step[SortEntries]):
    inspects = True

    def is_wanted(self) -> bool:
        return self.options.sort

    def kernels(self) -> Kernels:
        return (*kernels_in(keys), *SORTER_KERNELS)

    def prepare(self, files: OutputFiles, header: pysam.AlignmentHeader) -> None:
        self.spill = files.scratch_file()

    def start(self, context: StepContext) -> None:
        super().start(context)
        origins = contig_origins(context.header.lengths)
        memory = self.options.sort_memory() - read_end_bytes(self.options)
        self.origins = context.device.upload(origins)
        self.sorter = Sorter(context.device, context.host, largest_key(origins), memory, self.spill)

    def batch_format(self) -> OutputFormat:
        return PLAIN_BAM

    def inspect(self, records: Records) -> SortEntries:
        return sort_entries(self.context.device, records, self.origins)

    def take(self, batch: EncodedBatch, found: SortEntries) -> None:
        self.sorter.add(batch.data, found, self.context.summary.reads)

    def edited(self, unjoined: Slab) -> SortedSlab:
        slab = SortedSlab(gathered(self.context.host, unjoined.entries), unjoined.entries)
        for step in self.context.steps:
            step.edit_sorted(slab)
        return slab

    def inspected(self, slab: SortedSlab) -> tuple[Bytes, list[Any], int]:
        blocks = compressed(self.context.device, slab.data)
        return blocks, [step.inspect_sorted(slab, blocks) for step in self.context.steps], len(slab.entries)

    def end_input(self) -> None:
        """Pass the sorted slabs through all steps. The host joins each one, and the device compresses it."""
        context, slabs, done = self.context, self.sorter.slabs(), 0
        if self.sorter.runs:
            log.info("merging %d sorted runs; more --sort-memory would make fewer", self.sorter.runs)
        edited = context.host.in_order(self.edited, slabs)
        for blocks, findings, records in context.device.in_order(self.inspected, edited):
            for step, found in zip(context.steps, findings, strict=True):
                step.take_sorted(blocks, found)
            done += records
            context.on_progress("sorting", done / self.sorter.size)

    def finish(self) -> None:
        self.context.stopwatch.end_phase("sort and write")
