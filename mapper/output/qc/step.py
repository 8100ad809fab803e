"""The step that counts the records, and writes --stats, --report and the files of --qc that need no depth."""

import json
import logging
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pysam

from kernelkit.collectives import SCAN_KERNELS
from kernelkit.language import Kernels, kernels_in
from mapper import __version__
from mapper.formats.sam import placements
from mapper.formats.sam.encoder import EncodedBatch, Records
from mapper.formats.sam.header import printable
from mapper.formats.sam.name_lookup import place_names
from mapper.formats.sam.placements import listed
from mapper.input.trimming.totals import TrimTotals
from mapper.output.files import OutputFiles
from mapper.output.qc import counting, cycles
from mapper.output.qc.counting import Counted, counted
from mapper.output.qc.files.fastp import fastp_json
from mapper.output.qc.files.picard import insert_size_text
from mapper.output.qc.files.samtools import flagstat_text, idxstats_text
from mapper.output.qc.release import release_of
from mapper.output.qc.report.sample import sample_page
from mapper.output.qc.statistics import Statistics
from mapper.output.sort.slabs import SortedSlab
from mapper.output.step import Step, StepContext

log = logging.getLogger("sphyra")

FORMAT = 1
FLAGSTAT, IDXSTATS, INSERT_SIZES, FASTP = "flagstat", "idxstats", "insert_size_metrics.txt", "fastp.json"


class CollectStatistics(Step[Counted]):
    """Counts the sorted records if there are any, since only those have their duplicates flagged."""

    inspects = True

    def is_wanted(self) -> bool:
        return self.options.has_statistics

    def kernels(self) -> Kernels:
        return (*kernels_in(placements, counting, cycles), *SCAN_KERNELS)

    def reports(self) -> Mapping[str, Path]:
        options = self.options
        own = {kind: path for kind, path in (("stats", options.stats), ("report", options.report)) if path}
        return own | options.qc_files(FLAGSTAT, IDXSTATS, INSERT_SIZES, *[FASTP] * options.is_trimmed)

    def prepare(self, files: OutputFiles, header: pysam.AlignmentHeader) -> None:
        if self.options.qc and not self.options.sort:
            log.warning("without --sort, --qc writes no files on depth")

    def start(self, context: StepContext) -> None:
        super().start(context)
        self.statistics = statistics = Statistics(context.header, keeps_inserts=bool(self.options.qc))
        numbers = {name: number for number, name in enumerate(statistics.lanes)}
        self.groups = place_names(context.device, numbers, len(numbers))

    def inspect(self, records: Records) -> Counted | None:
        if self.options.sort:
            return None
        device, contigs = self.context.device, range(len(self.statistics.contigs))
        return counted(device, listed(device, records)[0], contigs, self.groups, self.options.counts_damage)

    def take(self, batch: EncodedBatch, found: Counted) -> None:
        if not self.options.sort:
            self.statistics.add(found)

    def inspect_sorted(self, slab: SortedSlab) -> Counted:
        return counted(
            self.context.device, slab.records, slab.contigs, self.groups, self.options.counts_damage
        )

    def take_sorted(self, found: Counted) -> None:
        self.statistics.add(found)

    def _stats(self) -> dict[str, Any]:
        context, trimming = self.context, self.context.summary.trimming
        stats = {
            "format": FORMAT,
            "version": __version__,
            "name": printable(self.options.name),
            "command": shlex.join(map(printable, context.command)),
            "device": context.device.name,
            "seconds": context.stopwatch.seconds,
            **dict.fromkeys(
                ("libraries", "duplicate_rate", "depth", "targets", "recalibration", "methylation")
            ),
            **context.statistics,
            **self.statistics.results(),
            "damage": self.statistics.damage() if self.options.counts_damage else None,
            "trimming": trimming.numbers() | {"lanes": trimming.lanes} if trimming else None,
            "adapter_share": context.summary.adapter_share,
        }
        return stats | {"release": release_of(stats)}

    def finish(self) -> None:
        summary, statistics, stats = self.context.summary, self.statistics, self._stats()
        summary.release = stats["release"]
        texts = {
            "stats": lambda: f"{json.dumps(stats)}\n",
            "report": lambda: sample_page(stats, printable(self.options.sample_name)),
            FLAGSTAT: lambda: flagstat_text(statistics),
            IDXSTATS: lambda: idxstats_text(statistics),
            INSERT_SIZES: lambda: insert_size_text(statistics.inserts(), self.options.qc_name),
            FASTP: lambda: fastp_json(summary.trimming or TrimTotals()),
        }
        for kind in self.reports():
            self.context.files.report(kind, texts[kind])
