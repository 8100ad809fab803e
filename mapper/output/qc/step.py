"""The step that writes --stats and --report."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path

from kernelkit.language import Kernels
from mapper import __version__
from mapper.formats.sam.encoder import EncodedBatch, Records
from mapper.formats.sam.header import printable
from mapper.output.qc.report import report_page
from mapper.output.qc.statistics import Counts, Statistics, count_read
from mapper.output.step import Step, StepContext

FORMAT = 1


class CollectStatistics(Step[Counts]):
    inspects = True

    def is_wanted(self) -> bool:
        return bool(self.options.stats or self.options.report)

    def kernels(self) -> Kernels:
        return [count_read]

    def reports(self) -> Mapping[str, Path]:
        wanted = {"stats": self.options.stats, "report": self.options.report}
        return {kind: path for kind, path in wanted.items() if path}

    def start(self, context: StepContext) -> None:
        super().start(context)
        self.statistics = Statistics(context.device, context.header)

    def inspect(self, records: Records) -> Counts:
        return self.statistics.count(records)

    def take(self, batch: EncodedBatch, found: Counts) -> None:
        self.statistics.totals += found

    def finish(self) -> None:
        context = self.context
        stats = {
            "format": FORMAT,
            "version": __version__,
            "name": printable(self.options.name),
            "command": shlex.join(map(printable, context.command)),
            "device": context.device.name,
            "seconds": context.stopwatch.seconds,
            "libraries": None,
            "duplicate_rate": None,
            **context.statistics,
            **self.statistics.results(context.summary),
        }
        if self.options.stats:
            context.files.report("stats", lambda: f"{json.dumps(stats)}\n")
        if self.options.report:
            context.files.report("report", lambda: report_page(stats))
