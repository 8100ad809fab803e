"""The step that marks duplicates. It sorts the reads' ends, and then flags the sorted records."""

import logging
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pysam

from kernelkit.devices.cpu import borrow
from kernelkit.language import Array, Kernels, atomic_add, host_kernel, i64, kernels_in, u8
from mapper.formats.sam.bam_record import FLAG_AT, flag_of
from mapper.formats.sam.encoder import EncodedBatch, Records
from mapper.formats.sam.flags import DUPLICATE, NOT_PRIMARY
from mapper.formats.sam.header import read_group_fields
from mapper.formats.sam.sink import letters
from mapper.formats.umis import FROM_NAME
from mapper.output.duplicates import marking, read_ends
from mapper.output.duplicates.libraries import UNKNOWN_LIBRARY, place_groups
from mapper.output.duplicates.marking import find_duplicates, is_marked
from mapper.output.duplicates.metrics import library_metrics, metrics_text
from mapper.output.duplicates.names import IN_NAME
from mapper.output.duplicates.read_ends import COUNTS, ODDITIES, Ends, Rules, describe_ends
from mapper.output.files import OutputFiles
from mapper.output.options import OutputOptions
from mapper.output.sort.keys import contig_origins, largest_key
from mapper.output.sort.pool import SortEntry
from mapper.output.sort.sorter import Sorter
from mapper.output.sort.step import SORTER_KERNELS, read_end_bytes
from mapper.output.step import SortedSlab, Step, StepContext

log = logging.getLogger("sphyra")

METRICS_SUFFIX = ".duplicate_metrics.txt"
USUAL_OPTICAL_DISTANCE = 100  # Picard's default


@host_kernel
def flag_duplicates(
    _item: int,
    text: Array[u8],
    entries: Array[SortEntry],
    count: int,
    marks: Array[i64],
    spared: int,
    flagged: Array[i64],
) -> None:
    """Flag the marked reads' records that have no `spared` flag. Count the primary ones, and the others."""
    at = 0
    for number in range(count):
        if is_marked(marks, entries[number].read) and not flag_of(text + at) & spared:
            text[at + FLAG_AT + 1] |= DUPLICATE >> 8
            atomic_add(flagged, int(flag_of(text + at) & NOT_PRIMARY != 0), 1)
        at += entries[number].size


def rules_of(options: OutputOptions) -> Rules:
    distance = USUAL_OPTICAL_DISTANCE if options.optical_distance is None else options.optical_distance
    return Rules(
        IN_NAME if options.umi == FROM_NAME else letters(options.umi), distance, options.mark_templates
    )


class MarkDuplicates(Step[Ends]):
    inspects = True

    def is_wanted(self) -> bool:
        return self.options.mark_duplicates

    def kernels(self) -> Kernels:
        return (*kernels_in(read_ends, marking), *SORTER_KERNELS, flag_duplicates)

    def reports(self) -> Mapping[str, Path]:
        records = self.options.plain_file
        path = self.options.metrics or (records and records.with_suffix(METRICS_SUFFIX))
        return {"metrics": path} if path else {}

    def prepare(self, files: OutputFiles, header: pysam.AlignmentHeader) -> None:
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
        self.rules, self.oddities = rules_of(self.options), np.zeros(ODDITIES, np.int64)
        self.flagged = np.zeros(2, np.int64)

    def inspect(self, records: Records) -> Ends:
        return describe_ends(
            self.context.device, records, self.origins, self.groups, len(self.libraries), self.rules
        )

    def take(self, batch: EncodedBatch, found: Ends) -> None:
        self.ends.add(found.text, found.entries, self.context.summary.reads)
        self.examined += found.counts
        self.oddities += found.oddities

    def warn_of_oddities(self) -> None:
        without_place, without_umi, with_unused_umi = (
            f"{count:,}" if count else "" for count in self.oddities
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
        context.on_progress("marking duplicates", None)
        self.warn_of_oddities()
        libraries = context.device.download(self.groups.libraries)
        self.marks, counts = find_duplicates(
            context.host, self.ends.slabs(), context.summary.reads, libraries, self.rules
        )
        rows = zip(self.libraries, self.examined.tolist(), counts.tolist(), strict=True)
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
        (data, entries), spared = slab, 0 if self.rules.marks_templates else NOT_PRIMARY
        self.context.host.launch(
            flag_duplicates,
            1,
            borrow(data),
            borrow(entries),
            len(entries),
            borrow(self.marks),
            spared,
            borrow(self.flagged),
        )

    def finish(self) -> None:
        self.context.summary.flagged_primary, self.context.summary.flagged_others = self.flagged.tolist()
