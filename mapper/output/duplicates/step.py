"""The step that marks duplicates. It sorts the reads' ends, and then flags the sorted records."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pysam

from index.files import IndexFiles
from kernelkit.devices.cpu import borrow
from kernelkit.language import Array, Kernels, host_kernel, i64, kernels_in, u8
from mapper.formats.sam.bam_record import FLAG_AT
from mapper.formats.sam.encoder import EncodedBatch, Records
from mapper.formats.sam.flags import DUPLICATE
from mapper.formats.sam.header import read_group_fields
from mapper.output.duplicates import marking, read_ends
from mapper.output.duplicates.marking import find_duplicates, is_marked
from mapper.output.duplicates.metrics import library_metrics, metrics_text
from mapper.output.duplicates.read_ends import COUNTS, UNKNOWN_LIBRARY, Ends, describe_ends, place_groups
from mapper.output.files import OutputFiles
from mapper.output.sort.keys import NO_READ, contig_origins, largest_key
from mapper.output.sort.pool import SortEntry
from mapper.output.sort.sorter import Sorter
from mapper.output.sort.step import SORTER_KERNELS, read_end_bytes
from mapper.output.step import SortedSlab, Step, StepContext

METRICS_SUFFIX = ".duplicate_metrics.txt"


@host_kernel
def flag_duplicates(
    _item: int, text: Array[u8], entries: Array[SortEntry], count: int, marks: Array[i64]
) -> None:
    at = 0
    for number in range(count):
        if entries[number].read != NO_READ and is_marked(marks, entries[number].read):
            text[at + FLAG_AT + 1] |= DUPLICATE >> 8
        at += entries[number].size


class MarkDuplicates(Step[Ends]):
    inspects = True

    def is_wanted(self) -> bool:
        return self.options.mark_duplicates

    def kernels(self) -> Kernels:
        return (*kernels_in(read_ends, marking), *SORTER_KERNELS, flag_duplicates)

    def paths(self, header: pysam.AlignmentHeader) -> Mapping[str, Path]:
        records = self.options.plain_file
        path = self.options.metrics or (records and records.with_suffix(METRICS_SUFFIX))
        return {"metrics": path} if path else {}

    def prepare(self, files: OutputFiles, header: pysam.AlignmentHeader, index: IndexFiles | None) -> None:
        self.spill = files.scratch_file()

    def start(self, context: StepContext) -> None:
        super().start(context)
        device, origins = context.device, contig_origins(context.header.lengths)
        self.origins = device.upload(origins)
        self.ends = Sorter(
            device, context.host, largest_key(origins), read_end_bytes(self.options), self.spill
        )
        self.groups, self.libraries = place_groups(device, read_group_fields(context.header))
        self.examined = np.zeros((len(self.libraries), COUNTS), np.int64)

    def inspect(self, records: Records) -> Ends:
        return describe_ends(self.context.device, records, self.origins, self.groups, len(self.libraries))

    def take(self, batch: EncodedBatch, found: Ends) -> None:
        self.ends.add(found.text, found.entries, self.context.summary.reads)
        self.examined += found.counts

    def end_input(self) -> None:
        """Find the duplicates, and report on the libraries that the header or a record names."""
        context = self.context
        context.on_progress("marking duplicates", None)
        self.marks, counts = find_duplicates(
            context.host, self.ends.slabs(), context.summary.reads, len(self.libraries)
        )
        rows = zip(self.libraries, self.examined.tolist(), counts.tolist(), strict=True)
        metrics = [
            library_metrics(name, examined, found)
            for name, examined, found in rows
            if any(examined) or name != UNKNOWN_LIBRARY
        ]
        if "metrics" in context.files:
            context.files["metrics"].write(metrics_text(metrics, self.options.name).encode())
        context.summary.duplicates = sum(library.duplicate_reads for library in metrics)
        context.statistics["libraries"] = [library._asdict() for library in metrics]
        context.stopwatch.end_phase("mark duplicates")

    def edit_sorted(self, slab: SortedSlab) -> None:
        data, entries = slab
        self.context.host.launch(
            flag_duplicates, 1, borrow(data), borrow(entries), len(entries), borrow(self.marks)
        )
