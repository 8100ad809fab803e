"""A device with an index on it, which runs many jobs. The command and the Python API both use it."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence, Set
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pysam

from index.alt import read_alt_names
from index.files import SUFFIXES, IndexFiles, file_of, read_index
from index.loading import LOADING_KERNELS, DeviceIndex, load_index
from index.reference import with_alt_contigs
from kernelkit.devices.choice import open_device
from kernelkit.devices.cpu import Cpu
from kernelkit.devices.device import Device, load_kernels
from kernelkit.language import Kernels
from mapper import __version__
from mapper.engine.algorithm import Algorithm, LaneSetup
from mapper.engine.budget import MemoryBudget, resident_bytes
from mapper.engine.lane import LaneReader, with_inherited_lines
from mapper.engine.progress import OnProgress, Summary
from mapper.engine.resources import Resources
from mapper.engine.scheduler import Scheduler
from mapper.formats.sam.encoder import EncodedBatch, OutputFormat
from mapper.formats.sam.header import HeaderLine, make_header, parse_additions
from mapper.formats.sam.labels import place_labels
from mapper.input.kernels import READING_KERNELS
from mapper.input.sheet import Lane
from mapper.input.windows import HostBatch
from mapper.output.options import OutputOptions
from mapper.output.pipeline import OutputPipeline
from mapper.shards.manifest import Shard
from mapper.shards.writing import WriteShard

SelectBatches = Callable[[Iterator[HostBatch]], Iterator[HostBatch]]


@dataclass(frozen=True)
class Job:
    """Reads to map, and the outputs to make of them. Each lane is mapped as if it were alone."""

    algorithm: Algorithm
    lanes: Sequence[Lane]
    output: OutputOptions = field(default_factory=OutputOptions)
    header_lines: Sequence[str] = ()  # as -H takes them: lines, or the names of files of lines
    sheet: Path | None = None  # that the lanes are from
    shard: Shard | None = None
    command: Sequence[str] = ("sphyra",)  # for the @PG line

    def inputs(self) -> list[Path]:
        reads = (path for lane in self.lanes for path in lane.reads)
        return [
            *reads,
            *map(Path, self.header_lines),
            *filter(None, [self.sheet]),
            *self.algorithm.other_inputs,
        ]


class Session:
    """Opens its device and loads its index when a job first needs them, and keeps them until it is closed.

    A job that fails leaves it ready for the next. Once `load` has returned for an algorithm, several threads
    may map with that algorithm at once.
    """

    def __init__(self, prefix: Path, resources: Resources) -> None:
        self.prefix, self.resources = prefix, resources
        self._closing = ExitStack()
        self._host = self._closing.enter_context(Cpu(1))
        self._index: DeviceIndex | None = None
        self._index_with_alt: DeviceIndex | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Give up the device and its memory."""
        self._index = self._index_with_alt = None
        self._closing.close()

    @cached_property
    def index_files(self) -> IndexFiles:
        return read_index(self.prefix)

    @cached_property
    def device(self) -> Device:
        wanted = self.resources
        return self._closing.enter_context(open_device(wanted.device, wanted.threads, wanted.gpu_bytes))

    @cached_property
    def _alt_names(self) -> Set[str]:
        return read_alt_names(self.prefix, self.index_files.contigs)

    def alt_names(self, algorithm: Algorithm) -> Set[str]:
        return frozenset() if algorithm.ignores_alt else self._alt_names

    def header(
        self, algorithm: Algorithm, lines: Sequence[HeaderLine], command: Sequence[str]
    ) -> pysam.AlignmentHeader:
        return make_header(self.index_files.contigs, self.alt_names(algorithm), lines, command)

    def load_kernels(self, algorithm: Algorithm, others: Kernels = ()) -> None:
        """Open the device, and load the kernels together, so that those not in the cache compile at once."""
        kernels = [*LOADING_KERNELS, *READING_KERNELS, *algorithm.kernels, *others]
        load_kernels(kernels, self.device, self._host)

    def load(self, algorithm: Algorithm) -> DeviceIndex:
        """Return the index on the device. The first algorithm decides the size of its optional tables."""
        device, files = self.device, self.index_files
        if not self._index:
            self._index = load_index(device, self.prefix, files, is_lean=not algorithm.gains_from_tables)
            self._resident_bytes = resident_bytes(device)
        if not (names := self.alt_names(algorithm)):
            return self._index
        if not self._index_with_alt:
            reference = with_alt_contigs(device, self._index.reference, files.contigs, names)
            self._index_with_alt = self._index._replace(reference=reference)
            device.synchronize()
        return self._index_with_alt

    def open_lane(self, lane: Lane, algorithm: Algorithm) -> LaneReader:
        return LaneReader(lane, algorithm, self._host, self.resources.block_bytes)

    def start_reading(self, lane: LaneReader) -> None:
        """Without a GPU the cores are better spent on mapping, so one thread inflates each file."""
        lane.start(self.resources.threads if self.device.is_gpu else 1)

    def scheduler(
        self, lane: LaneReader, header: pysam.AlignmentHeader, output_format: OutputFormat
    ) -> Scheduler[Any, Any, Any]:
        """Return a scheduler for the lane's batches, with a new pipeline and a memory budget of its own."""
        device, files, algorithm = self.device, self.index_files, lane.algorithm
        index, group = self.load(algorithm), lane.read_group.fields["ID"] if lane.read_group else ""
        budget = MemoryBudget(device, self._resident_bytes, self.resources.limits, algorithm.batch_divisor)
        labels = place_labels(device, group, files.contigs, header.references)
        pipeline = algorithm.pipeline(
            LaneSetup(index, files.gaps, labels, budget, output_format, lane.has_tags)
        )
        device.synchronize()
        return Scheduler(pipeline, budget)

    def map_lane(
        self,
        lane: LaneReader,
        header: pysam.AlignmentHeader,
        output_format: OutputFormat,
        select: SelectBatches = iter,
    ) -> Generator[tuple[EncodedBatch, int]]:
        """Return the lane's records in input order, each batch with how many bytes of input are then done."""
        self.start_reading(lane)
        scheduler = self.scheduler(lane, header, output_format)
        return scheduler.run(select(lane.batches(scheduler.budget.batch_bytes)))

    def _shard_writer(self, job: Job, shard: Shard) -> WriteShard:
        files, alt_names = self.index_files, sorted(self.alt_names(job.algorithm))
        setup = __version__, job.algorithm.options, files.contigs, files.primary, files.cumulative, alt_names
        return WriteShard(job.output, shard, setup)

    def run(self, job: Job, on_progress: OnProgress = lambda *_: None) -> Summary:
        """Run a job to its end. Its files and options are checked before anything is compiled or loaded."""
        algorithm, groups = job.algorithm, filter(None, (lane.read_group for lane in job.lanes))
        lines = [*parse_additions(job.header_lines), *groups]
        inputs = [
            *job.inputs(),
            self.prefix,
            *(file_of(self.prefix, suffix) for suffix in (*SUFFIXES, "alt")),
        ]
        with ExitStack() as stack:
            lanes = [stack.enter_context(self.open_lane(lane, algorithm)) for lane in job.lanes]
            header = self.header(algorithm, lines, job.command)
            shard = self._shard_writer(job, job.shard) if job.shard else None
            options = replace(job.output, preamble=algorithm.preamble)
            output = OutputPipeline(options, header, inputs, stack, self.index_files, shard)
            self.load_kernels(algorithm, output.kernels)
            output.stopwatch.end_phase("start")

            summary = Summary(self.device.name, time.perf_counter(), algorithm.interleaved)
            self.start_reading(lanes[0])  # it goes on while the index loads
            if (all_lines := with_inherited_lines(lanes, lines)) != lines:
                header = self.header(algorithm, all_lines, job.command)
            self.load(algorithm)
            threads = self.resources.threads
            output_format = output.start(self.device, header, job.command, threads, summary, on_progress)
            output.stopwatch.end_phase("load the index")

            sizes = [file.size for lane in lanes for file in lane.files]
            total, before = sum(sizes) if all(sizes) else 0, 0  # a pipe has no size
            for lane in lanes:
                summary.is_paired |= len(lane.files) == 2
                select = shard.own_batches if shard else iter
                with closing(self.map_lane(lane, header, output_format, select)) as batches:
                    for batch, position in batches:
                        output.take(batch)
                        on_progress(summary.progress(), (before + position) / total if total else None)
                before += sum(file.size for file in lane.files)
            output.stopwatch.end_phase("map")
            output.finish()
        return summary.ended()
