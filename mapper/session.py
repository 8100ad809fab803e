"""One mapping run, from file names to a summary."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pysam

from index.alt import read_alt_names
from index.files import SUFFIXES, Contig, file_of, read_index
from index.gaps import Gaps
from index.loading import DeviceIndex, load_index
from kernelkit.devices.choice import open_device
from kernelkit.devices.cpu import Cpu
from kernelkit.devices.device import Device
from kernelkit.host.errors import InputError
from kernelkit.language import device_kernels
from mapper import __version__
from mapper.engine.algorithm import Algorithm, LaneSetup
from mapper.engine.budget import MemoryBudget
from mapper.engine.scheduler import Scheduler
from mapper.formats.sam.encoder import OutputFormat
from mapper.formats.sam.header import HeaderLine, inherited_lines, make_header, parse_additions
from mapper.formats.sam.labels import place_labels
from mapper.input.kernels import READING_KERNELS
from mapper.input.mates import PairedChunk, paired_chunks_of
from mapper.input.read_file import ReadFile
from mapper.input.sheet import Lane
from mapper.input.windows import HostBatch, batches
from mapper.job import Job, OnProgress, Summary
from mapper.output.pipeline import OutputPipeline
from mapper.shards.sharding import Shard, Sharding


@dataclass(frozen=True)
class Sources:
    prefix: Path
    lanes: Sequence[Lane]
    header_lines: Sequence[str] = ()  # or files of them
    sheet: Path | None = None  # that the lanes are from
    shard: Shard | None = None

    def files(self) -> list[Path]:
        index = (file_of(self.prefix, suffix) for suffix in (*SUFFIXES, "alt"))
        reads = (path for lane in self.lanes for path in lane.reads)
        return [*reads, *index, self.prefix, *map(Path, self.header_lines), *filter(None, [self.sheet])]


class Loaded(NamedTuple):
    """An index on a device."""

    tables: DeviceIndex
    contigs: Sequence[Contig]
    gaps: Gaps
    budget: MemoryBudget


class Opened(NamedTuple):
    """A lane."""

    files: Sequence[ReadFile]
    read_group: HeaderLine | None


def open_lane(lane: Lane, algorithm: Algorithm, host: Cpu, block_bytes: int) -> Opened:
    if [str(path) for path in lane.reads] == ["-", "-"]:
        raise InputError(
            "standard input cannot be both files; for interleaved mates, give it once, with --interleaved"
        )
    files = [
        ReadFile(path, host, algorithm.longest_read, block_bytes, algorithm.roles_from_bam(at))
        for at, path in enumerate(lane.reads)
    ]
    return Opened(files, lane.read_group)


def start_reading(lane: Opened, algorithm: Algorithm, device: Device, threads: int) -> Iterator[PairedChunk]:
    return paired_chunks_of(lane.files, algorithm.interleaved, threads if device.is_gpu else 1)


def with_inherited(lanes: Sequence[Opened], lines: Sequence[HeaderLine]) -> list[HeaderLine]:
    """After the header lines of those that are BAM or CRAM. This waits for the first bytes of a pipe."""
    inherited: list[HeaderLine] = []
    for (file, *others), group in lanes:
        if not others and file.roles is None and file.unaligned:
            inherited += inherited_lines(
                file.unaligned.header, file.name, [*inherited, *lines], group is not None
            )
    return [*inherited, *lines]


def make_budget(device: Device, algorithm: Algorithm, limits: Mapping[str, int]) -> MemoryBudget:
    """Once the index is loaded."""
    return MemoryBudget(device, limits, algorithm.batch_divisor)


def make_scheduler(
    algorithm: Algorithm,
    loaded: Loaded,
    lane: Opened,
    header: pysam.AlignmentHeader,
    output_format: OutputFormat,
) -> Scheduler[Any, Any, Any]:
    device, group = loaded.budget.device, lane.read_group.fields["ID"] if lane.read_group else ""
    labels = place_labels(device, group, loaded.contigs, header.references)
    pipeline = algorithm.pipeline(
        LaneSetup(
            loaded.tables, loaded.gaps, labels, loaded.budget, output_format, bool(lane.files[0].unaligned)
        )
    )
    device.synchronize()
    return Scheduler(pipeline, loaded.budget)


def lane_batches(
    algorithm: Algorithm, lane: Opened, paired_chunks: Iterator[PairedChunk], budget: MemoryBudget
) -> Iterator[HostBatch]:
    window = algorithm.window(len(lane.files) == 2 or algorithm.interleaved or bool(lane.files[0].unaligned))
    return batches(algorithm.prepared(paired_chunks, lane.files), lane.files, window, budget.batch_bytes)


def map_reads(
    algorithm: Algorithm, sources: Sources, job: Job, on_progress: OnProgress = lambda *_: None
) -> Summary:
    """What can be refused quickly is refused before anything is compiled or loaded.

    Each lane is mapped as if it were alone.
    """
    lines = [
        *parse_additions(sources.header_lines),
        *(lane.read_group for lane in sources.lanes if lane.read_group),
    ]
    with ExitStack() as stack:
        host = stack.enter_context(Cpu(1))
        lanes = [open_lane(lane, algorithm, host, job.block_bytes) for lane in sources.lanes]
        stored = read_index(sources.prefix)
        alt_names = set() if algorithm.ignores_alt else read_alt_names(sources.prefix, stored.contigs)
        header = make_header(stored.contigs, alt_names, lines, job.command)
        output = OutputPipeline(
            job.output,
            job.output_options,
            [*sources.files(), *algorithm.other_inputs],
            header,
            job.threads,
            stack,
            stored,
        )
        device = stack.enter_context(open_device(job.device, job.threads, job.gpu_bytes))
        device.load(device_kernels())
        host.load(READING_KERNELS)
        output.passed("start")

        summary = Summary(device.name, time.perf_counter(), algorithm.interleaved)
        first_chunks = start_reading(lanes[0], algorithm, device, job.threads)
        if (all_lines := with_inherited(lanes, lines)) != lines:
            header = make_header(stored.contigs, alt_names, all_lines, job.command)
        index = load_index(device, sources.prefix, stored, alt_names, is_lean=not algorithm.gains_from_tables)
        output.prepare(device, header)
        loaded = Loaded(index, stored.contigs, stored.gaps, make_budget(device, algorithm, job.limits))
        own: Callable[[Iterator[HostBatch]], Iterator[HostBatch]] = iter
        if sources.shard:
            texts = [line.text for line in all_lines]
            setup = (
                __version__,
                algorithm.options,
                stored.contigs,
                stored.primary,
                stored.cumulative,
                sorted(alt_names),
                texts,
            )
            sharding = Sharding(sources.shard, setup, host)
            own, output_format = (
                sharding.own,
                output.begin(sharding.writer(output.block_writer, header, output.files.temporary())),
            )
        else:
            output_format = output.begin_mapping(job.through_pysam, algorithm.preamble)
        del stored
        output.passed("load the index")

        files = [file for lane in lanes for file in lane.files]
        size, before = sum(file.size for file in files) if all(file.size for file in files) else 0, 0
        for lane in lanes:
            paired_chunks = (
                first_chunks if lane is lanes[0] else start_reading(lane, algorithm, device, job.threads)
            )
            summary.is_paired |= len(lane.files) == 2
            scheduler = make_scheduler(algorithm, loaded, lane, header, output_format)
            for encoded, position in scheduler.run(
                own(lane_batches(algorithm, lane, paired_chunks, loaded.budget))
            ):
                output.take(encoded)
                summary.count(encoded)
                on_progress(summary.progress(), (before + position) / size if size else None)
            before += sum(file.size for file in lane.files)
        output.passed("map")
        summary.duplicates = output.finish(job.command, on_progress)
    return summary.ended()
