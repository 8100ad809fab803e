"""The step that takes a job's records and gives them back to all steps in coordinate order."""

from typing import Any

from kernelkit.collectives import SCAN_KERNELS
from kernelkit.language import Kernels, kernels_in
from mapper.formats.sam import placements
from mapper.formats.sam.encoder import ONLY_FINDINGS, EncodedBatch, OutputFormat, Records
from mapper.output.sort.packing import patterns, records
from mapper.output.sort.packing.records import PackedBatch
from mapper.output.sort.slabs import SortedSlab
from mapper.output.sort.sorter import SORTER_KERNELS
from mapper.output.step import Step


class SortRecords(Step[PackedBatch]):
    inspects = True

    def is_wanted(self) -> bool:
        return self.options.sort

    def kernels(self) -> Kernels:
        return (*kernels_in(placements, patterns, records), *SORTER_KERNELS, *SCAN_KERNELS)

    def batch_format(self) -> OutputFormat:
        return ONLY_FINDINGS

    def inspect(self, records: Records) -> PackedBatch:
        return self.sorting.pack(records)

    def take(self, batch: EncodedBatch, found: PackedBatch) -> None:
        self.sorting.add(found, self.context.summary.reads)

    def end_input(self) -> None:
        steps = self.context.steps

        def inspected(slab: SortedSlab) -> list[Any]:
            return [step.inspect_sorted(slab) for step in steps]

        for findings in self.each_sorted("sorting", inspected):
            for step, found in zip(steps, findings, strict=True):
                step.take_sorted(found)

    def finish(self) -> None:
        self.context.stopwatch.end_phase("sort and write")
