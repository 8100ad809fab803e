"""The list of steps that a job's records pass, and the calls that take them through it."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pysam

from index.files import IndexFiles
from kernelkit.devices.cpu import Cpu
from kernelkit.devices.device import Device, load_kernels
from mapper.engine.progress import OnProgress, Summary
from mapper.formats.sam.encoder import EncodedBatch, OutputFormat, Records
from mapper.formats.sam.header import sorted_header
from mapper.output.duplicates.step import MarkDuplicates
from mapper.output.files import OutputFiles
from mapper.output.indexing import IndexBam, IndexCram
from mapper.output.options import OutputOptions
from mapper.output.qc.step import CollectStatistics
from mapper.output.records import WriteRecords, WriteSorted
from mapper.output.sort.step import SortRecords
from mapper.output.step import Step, StepContext, Stopwatch
from mapper.output.unmapped import WriteUnmapped

MOST_HOST_WORKERS = 12  # each holds some of the sort's slabs, and more would wait for the device


def all_steps(options: OutputOptions, writer: Step[Any] | None = None) -> list[Step[Any]]:
    """Return every step, in order. A given `writer`, such as a shard's, takes the unsorted records."""
    return [
        writer or WriteRecords(options),
        WriteSorted(options),
        IndexBam(options),  # after the writer, whose file it points into
        IndexCram(options),
        MarkDuplicates(options),  # before the sort, whose slabs it flags
        SortRecords(options),
        WriteUnmapped(options),
        CollectStatistics(options),  # last, since it reports on the others
    ]


class OutputPipeline:
    """Passes each batch of records through the steps. Call `start`, `take` for each batch, and `finish`.

    Make it before the device is opened, as it opens and checks the files. They get their names when `stack`
    closes without an error. `inputs` are the files that no output may overwrite.
    """

    def __init__(
        self,
        options: OutputOptions,
        header: pysam.AlignmentHeader,
        inputs: Sequence[Path],
        stack: ExitStack,
        index: IndexFiles | None = None,
        writer: Step[Any] | None = None,
    ) -> None:
        self.options, self.stack = options, stack
        self.steps = [step for step in all_steps(options, writer) if step.is_wanted()]
        self.kernels = [kernel for step in self.steps for kernel in step.kernels()]
        paths = {kind: path for step in self.steps for kind, path in step.paths(header).items()}
        self.files = OutputFiles(paths, options, inputs, stack)
        for step in self.steps:
            step.prepare(self.files, header, index)
        self.stopwatch = Stopwatch()

    def start(
        self,
        device: Device,
        header: pysam.AlignmentHeader,
        command: Sequence[str],
        threads: int,
        summary: Summary,
        on_progress: OnProgress,
    ) -> OutputFormat:
        """Start the steps, and return the format that the batches must have."""
        host = self.stack.enter_context(Cpu(min(threads, MOST_HOST_WORKERS)))
        load_kernels(self.kernels, device, host)
        self.summary = summary
        context = StepContext(
            device=device,
            host=host,
            header=sorted_header(header) if self.options.sort else header,
            command=command,
            threads=threads,
            files=self.files,
            stack=self.stack,
            steps=self.steps,
            summary=summary,
            statistics={},
            stopwatch=self.stopwatch,
            on_progress=on_progress,
        )
        for step in self.steps:
            step.start(context)
        device.synchronize()
        (wanted,) = filter(None, (step.batch_format() for step in self.steps))
        return wanted._replace(inspect=self.inspect if any(step.inspects for step in self.steps) else None)

    def inspect(self, records: Records) -> list[Any]:
        return [step.inspect(records) for step in self.steps]

    def take(self, batch: EncodedBatch) -> None:
        """Pass the next batch, in input order, through the steps."""
        for step, found in zip(self.steps, batch.findings or [None] * len(self.steps), strict=True):
            step.take(batch, found)
        self.summary.count(batch)

    def finish(self) -> None:
        for step in self.steps:
            step.end_input()
        for step in self.steps:
            step.finish()
