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
from index.loading import Index, load_index
from kernelkit.devices.choice import open_device
from kernelkit.devices.cpu import Cpu
from kernelkit.devices.device import Device
from kernelkit.host.errors import InputError
from kernelkit.language import device_kernels
from mapper import __version__
from mapper.engine.algorithm import Method, Setting
from mapper.engine.budget import Allowance
from mapper.engine.scheduler import Schedule
from mapper.formats.sam.encoder import Form
from mapper.formats.sam.header import Line, inherited_lines, make_header, parse_additions
from mapper.formats.sam.labels import place_labels
from mapper.input.kernels import READING_KERNELS
from mapper.input.mates import Piece, pieces_of
from mapper.input.read_file import ReadFile
from mapper.input.sheet import Lane
from mapper.input.windows import HostBatch, batches
from mapper.job import Job, OnProgress, Summary
from mapper.output.pipeline import Delivery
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

    tables: Index
    contigs: Sequence[Contig]
    gaps: Gaps
    allowance: Allowance


class Opened(NamedTuple):
    """A lane."""

    files: Sequence[ReadFile]
    read_group: Line | None


def open_lane(lane: Lane, method: Method, host: Cpu, block_bytes: int) -> Opened:
    if [str(path) for path in lane.reads] == ["-", "-"]:
        raise InputError(
            "standard input cannot be both files; for interleaved mates, give it once, with --interleaved"
        )
    files = [
        ReadFile(path, host, method.longest_read, block_bytes, method.roles_from_bam(at))
        for at, path in enumerate(lane.reads)
    ]
    return Opened(files, lane.read_group)


def start_reading(lane: Opened, method: Method, device: Device, threads: int) -> Iterator[Piece]:
    return pieces_of(lane.files, method.interleaved, threads if device.is_gpu else 1)


def with_inherited(lanes: Sequence[Opened], lines: Sequence[Line]) -> list[Line]:
    """After the header lines of those that are BAM or CRAM. This waits for the first bytes of a pipe."""
    inherited: list[Line] = []
    for (file, *others), group in lanes:
        if not others and file.roles is None and file.unaligned:
            inherited += inherited_lines(
                file.unaligned.header, file.name, [*inherited, *lines], group is not None
            )
    return [*inherited, *lines]


def make_allowance(device: Device, method: Method, limits: Mapping[str, int]) -> Allowance:
    """Once the index is loaded."""
    return Allowance(device, limits, method.batch_divisor)


def make_schedule(
    method: Method, loaded: Loaded, lane: Opened, header: pysam.AlignmentHeader, form: Form
) -> Schedule[Any, Any, Any]:
    device, group = loaded.allowance.device, lane.read_group.fields["ID"] if lane.read_group else ""
    labels = place_labels(device, group, loaded.contigs, header.references)
    pipeline = method.pipeline(
        Setting(loaded.tables, loaded.gaps, labels, loaded.allowance, form, bool(lane.files[0].unaligned))
    )
    device.synchronize()
    return Schedule(pipeline, loaded.allowance)


def lane_batches(
    method: Method, lane: Opened, pieces: Iterator[Piece], allowance: Allowance
) -> Iterator[HostBatch]:
    window = method.window(len(lane.files) == 2 or method.interleaved or bool(lane.files[0].unaligned))
    return batches(method.prepared(pieces, lane.files), lane.files, window, allowance.batch_bytes)


def map_reads(
    method: Method, sources: Sources, job: Job, on_progress: OnProgress = lambda *_: None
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
        lanes = [open_lane(lane, method, host, job.block_bytes) for lane in sources.lanes]
        stored = read_index(sources.prefix)
        alt_names = set() if method.ignores_alt else read_alt_names(sources.prefix, stored.contigs)
        header = make_header(stored.contigs, alt_names, lines, job.command)
        delivery = Delivery(
            job.output,
            job.wishes,
            [*sources.files(), *method.other_inputs],
            header,
            job.threads,
            stack,
            stored,
        )
        device = stack.enter_context(open_device(job.device, job.threads, job.gpu_bytes))
        device.load(device_kernels())
        host.load(READING_KERNELS)
        delivery.passed("start")

        summary = Summary(device.name, time.perf_counter(), method.interleaved)
        first_pieces = start_reading(lanes[0], method, device, job.threads)
        if (all_lines := with_inherited(lanes, lines)) != lines:
            header = make_header(stored.contigs, alt_names, all_lines, job.command)
        index = load_index(device, sources.prefix, stored, alt_names, is_lean=not method.gains_from_tables)
        delivery.prepare(device, header)
        loaded = Loaded(index, stored.contigs, stored.gaps, make_allowance(device, method, job.limits))
        own: Callable[[Iterator[HostBatch]], Iterator[HostBatch]] = iter
        if sources.shard:
            texts = [line.text for line in all_lines]
            setup = (
                __version__,
                method.options,
                stored.contigs,
                stored.primary,
                stored.cumulative,
                sorted(alt_names),
                texts,
            )
            sharding = Sharding(sources.shard, setup, host)
            own, form = (
                sharding.own,
                delivery.begin(sharding.writer(delivery.block_writer, header, delivery.files.temporary())),
            )
        else:
            form = delivery.begin_mapping(job.through_pysam, method.preamble)
        del stored
        delivery.passed("load the index")

        files = [file for lane in lanes for file in lane.files]
        size, before = sum(file.size for file in files) if all(file.size for file in files) else 0, 0
        for lane in lanes:
            pieces = first_pieces if lane is lanes[0] else start_reading(lane, method, device, job.threads)
            summary.is_paired |= len(lane.files) == 2
            schedule = make_schedule(method, loaded, lane, header, form)
            for encoded, position in schedule.run(own(lane_batches(method, lane, pieces, loaded.allowance))):
                delivery.take(encoded)
                summary.count(encoded)
                on_progress(summary.progress(), (before + position) / size if size else None)
            before += sum(file.size for file in lane.files)
        delivery.passed("map")
        summary.duplicates = delivery.finish(job.command, on_progress)
    return summary.ended()
