"""The step that marks duplicates. It sorts the reads' ends, and then flags the sorted records."""

import logging
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np

from kernelkit.language import Array, Kernels, i64, kernel, kernels_in
from mapper.formats.sam.bam_record import FLAG_AT, flag_of
from mapper.formats.sam.encoder import EncodedBatch, Records
from mapper.formats.sam.flags import DUPLICATE, NOT_PRIMARY
from mapper.formats.sam.header import read_group_fields
from mapper.formats.sam.placements import RecordList
from mapper.formats.sam.sink import letters
from mapper.formats.umis import FROM_NAME
from mapper.output.duplicates import finding, marking, packing, read_ends
from mapper.output.duplicates.finding import DuplicateFinder
from mapper.output.duplicates.libraries import UNKNOWN_LIBRARY, place_libraries
from mapper.output.duplicates.marking import is_marked
from mapper.output.duplicates.metrics import library_metrics, metrics_text
from mapper.output.duplicates.names import IN_NAME
from mapper.output.duplicates.packing import packed_ends
from mapper.output.duplicates.read_ends import COUNTS, ODDITIES, Rules, describe_ends
from mapper.output.options import OutputOptions
from mapper.output.sort.slabs import SortedSlab
from mapper.output.sort.sorter import SORTER_KERNELS, Sorter
from mapper.output.sort.strings import Numbers, SortEntry, Strings
from mapper.output.step import Step, StepContext

log = logging.getLogger("sphyra")

METRICS_SUFFIX = ".duplicate_metrics.txt"
USUAL_OPTICAL_DISTANCE = 100  # Picard's default


@kernel
def flag_duplicate(
    number: int, records: RecordList, entries: Array[SortEntry], marks: Array[i64], spared: int
) -> None:
    """Flag a record if its read is marked, unless it has a `spared` flag."""
    record = records.data + records.starts[number]
    if is_marked(marks, entries[number].read) and not flag_of(record) & spared:
        record[FLAG_AT + 1] |= DUPLICATE >> 8


def rules_of(options: OutputOptions) -> Rules:
    distance = USUAL_OPTICAL_DISTANCE if options.optical_distance is None else options.optical_distance
    return Rules(
        IN_NAME if options.umi == FROM_NAME else letters(options.umi), distance, options.mark_templates
    )


class MarkDuplicates(Step[tuple[Strings, Numbers]]):
    inspects = True

    def is_wanted(self) -> bool:
        return self.options.mark_duplicates

    def kernels(self) -> Kernels:
        return (
            *kernels_in(read_ends, packing, marking, finding),
            *SORTER_KERNELS,
            flag_duplicate,
        )

    def reports(self) -> Mapping[str, Path]:
        records = self.options.plain_file
        path = self.options.metrics or (records and records.with_suffix(METRICS_SUFFIX))
        return {"metrics": path} if path else {}

    def start(self, context: StepContext) -> None:
        super().start(context)
        self.ends, self.rules = Sorter(context.host, self.sorting.store), rules_of(self.options)
        self.groups, self.libraries = place_libraries(context.device, read_group_fields(context.header))
        self.tallies = np.zeros(ODDITIES + COUNTS * len(self.libraries), np.int64)

    def inspect(self, records: Records) -> tuple[Strings, Numbers]:
        device, origins = self.context.device, self.sorting.axis.origins
        ends, entries, tallies = describe_ends(
            device, records, origins, self.groups, len(self.libraries), self.rules
        )
        return packed_ends(device, ends, entries), device.download(tallies)

    def take(self, batch: EncodedBatch, found: tuple[Strings, Numbers]) -> None:
        self.ends.add(found[0], self.context.summary.reads)
        self.tallies += found[1]

    def warn_of_oddities(self) -> None:
        without_place, without_umi, with_unused_umi = (
            f"{count:,}" if count else "" for count in self.tallies[:ODDITIES]
        )
        options = self.options
        if without_place:
            log.warning(
                "%s: the names of %s mapped reads give no tile, x and y, so optical duplicates are missed",
                options.path or options.name,
                without_place,
            )
        if without_umi:
            log.warning(
                "%s: %s mapped reads have no UMI in their %s, and are compared as if they shared one",
                options.path or options.name,
                without_umi,
                "names" if options.umi == FROM_NAME else f"{options.umi} tags",
            )
        if with_unused_umi:
            log.warning(
                "%s: %s mapped reads carry a UMI, which duplicates ignore without --umi name or --umi RX",
                options.path or options.name,
                with_unused_umi,
            )

    def end_input(self) -> None:
        """Find the duplicates, and report on the libraries that the header or a record names."""
        context = self.context
        self.warn_of_oddities()
        libraries = context.device.download(self.groups.numbers)
        finder = DuplicateFinder(
            context.host, self.sorting.store, context.summary.reads, libraries, self.rules
        )
        finder.mark_all(self.ends, partial(context.on_progress, "marking duplicates", ""))
        self.marks = context.device.share(finder.marks)
        context.device.synchronize()
        examined = self.tallies[ODDITIES:].reshape(-1, COUNTS)
        rows = zip(self.libraries, examined.tolist(), finder.counts.tolist(), strict=True)
        metrics = [
            library_metrics(name, examined, found)
            for name, examined, found in rows
            if any(examined) or name != UNKNOWN_LIBRARY
        ]
        if path := self.reports().get("metrics"):
            shown = self.options.sample_name or self.options.name
            context.files.report("metrics", lambda: metrics_text(metrics, shown, path.name))
        context.summary.duplicates = sum(library.duplicate_reads for library in metrics)
        context.summary.examined = sum(library.examined_reads for library in metrics)
        context.statistics["duplicate_rate"] = context.summary.duplicate_rate()
        context.statistics["libraries"] = [library._asdict() for library in metrics]
        context.stopwatch.end_phase("mark duplicates")

    def edit_sorted(self, slab: SortedSlab) -> None:
        records, spared = slab.records, 0 if self.rules.marks_templates else NOT_PRIMARY
        self.context.device.launch(flag_duplicate, records.length, records, slab.entries, self.marks, spared)
