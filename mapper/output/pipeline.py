"""The list of steps that a job's records pass, and the calls that take them through it."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pysam

from kernelkit.devices.cpu import Cpu
from kernelkit.devices.device import Device, load_kernels
from mapper.engine.progress import OnProgress, Summary
from mapper.formats.cram.reference import CramReference
from mapper.formats.sam.contigs import PlacedGenome, header_contigs
from mapper.formats.sam.encoder import EncodedBatch, OutputFormat, Records
from mapper.formats.sam.header import sorted_header
from mapper.formats.sam.read_groups import samples_in, some_of
from mapper.output.cram import WriteCram
from mapper.output.duplicates.step import MarkDuplicates
from mapper.output.files import OutputFiles
from mapper.output.indexing import IndexBam, IndexPysamCram
from mapper.output.methylation.step import CallMethylation
from mapper.output.options import OutputOptions
from mapper.output.qc.depth.step import MeasureDepth
from mapper.output.qc.step import CollectStatistics
from mapper.output.recalibration.step import Recalibrate
from mapper.output.records import WriteRecords, WriteSorted
from mapper.output.sample_names import SAMPLE_MARK
from mapper.output.side_inputs import with_side_inputs
from mapper.output.sort.slabs import SortedRecords
from mapper.output.sort.step import SortRecords
from mapper.output.sort.store import SortStore
from mapper.output.step import Step, StepContext, Stopwatch
from mapper.output.unmapped import WriteUnmapped

log = logging.getLogger("sphyra")

MOST_HOST_WORKERS = 12  # each holds some of the sort's slabs, and more would wait for the device


def all_steps(options: OutputOptions, writer: Step[Any] | None = None) -> list[Step[Any]]:
    """Return every step, in order. A given `writer`, such as a shard's, takes the unsorted records."""
    return [
        writer or WriteRecords(options),
        WriteSorted(options),
        WriteCram(options),
        IndexBam(options),  # after the writer, whose file it points into
        IndexPysamCram(options),
        MarkDuplicates(options),  # before the sort, whose slabs it flags
        Recalibrate(options),  # after that, since duplicates do not count
        SortRecords(options),
        WriteUnmapped(options),
        MeasureDepth(options),
        CallMethylation(options),
        CollectStatistics(options),  # last, since it reports on the others
    ]


def wanted_steps(options: OutputOptions, writer: Step[Any] | None = None) -> list[Step[Any]]:
    return [step for step in all_steps(options, writer) if step.is_wanted()]


def paths_of(
    steps: Sequence[Step[Any]], header: pysam.AlignmentHeader
) -> tuple[dict[str, Path], dict[str, Path]]:
    """Return the steps' files and their reports, each by its kind."""
    paths = {kind: path for step in steps for kind, path in step.paths(header).items()}
    return paths, {kind: path for step in steps for kind, path in step.reports().items()}


def step_host(threads: int) -> Cpu:
    """Return a CPU for the steps' work on the host."""
    return Cpu(min(threads, MOST_HOST_WORKERS))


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
        writer: Step[Any] | None = None,
    ) -> None:
        options = stack.enter_context(with_side_inputs(options, header))
        self.options, self.stack = options, stack
        self.steps = wanted_steps(options, writer)
        self.kernels = [kernel for step in self.steps for kernel in step.kernels()]
        self.files = OutputFiles(*paths_of(self.steps, header), options, inputs, stack)
        for step in self.steps:
            step.prepare(self.files, header)
        self.store = SortStore(options.sort_memory(), self.files.scratch_file()) if options.sort else None
        self.stopwatch = Stopwatch()

    def start(
        self,
        device: Device,
        host: Cpu,
        header: pysam.AlignmentHeader,
        genome: PlacedGenome | None,
        cram_reference: CramReference | None,
        command: Sequence[str],
        threads: int,
        summary: Summary,
        on_progress: OnProgress,
    ) -> OutputFormat:
        """Start the steps, and return the format that the batches must have. `host` is from `step_host`."""
        load_kernels(self.kernels, device, host)
        if len(samples := samples_in(header)) > 1:
            log.warning(
                "%s pools %d samples (%s); to give each its own files, "
                "list them in a sheet and put %s in the output's name",
                self.options.name,
                len(samples),
                some_of(samples),
                SAMPLE_MARK,
            )
        contigs = header_contigs(device, header, genome) if self.store or cram_reference else None
        sorting = (
            SortedRecords(device, host, self.store, contigs, header.lengths, self.options.is_own_cram)
            if self.store and contigs
            else None
        )
        self.context = StepContext(
            device=device,
            host=host,
            header=sorted_header(header) if self.options.sort else header,
            genome=genome,
            contigs=contigs,
            cram_reference=cram_reference,
            sorting=sorting,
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
            step.start(self.context)
        device.synchronize()
        (wanted,) = filter(None, (step.batch_format() for step in self.steps))
        return wanted._replace(inspect=self.inspect if any(step.inspects for step in self.steps) else None)

    def inspect(self, records: Records) -> list[Any]:
        return [step.inspect(records) for step in self.steps]

    def take(self, batch: EncodedBatch, phase: str, share_done: float | None) -> None:
        """Pass the next batch, in input order, through the steps. With it, so much of the input is done."""
        context = self.context
        for step, found in zip(self.steps, batch.findings or [None] * len(self.steps), strict=True):
            step.take(batch, found)
        context.summary.count(batch)
        if self.store:
            self.store.check_room(share_done)
        if context.cram_reference:
            context.cram_reference.is_ready()  # a wrong FASTA ends the job as soon as that is known
        context.on_progress(phase, context.summary.progress(), share_done)

    def finish(self) -> None:
        if self.context.sorting:
            self.context.sorting.end()
        if self.context.cram_reference:
            self.context.cram_reference.wait()
        for step in self.steps:
            step.end_input()
        for step in self.steps:
            step.finish()
