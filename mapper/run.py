"""One mapping run, from file names to a summary."""

import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import pysam

from index.alt import read_alt_names
from index.files import SUFFIXES, file_of, read_index
from index.gaps import Gaps
from index.load import Index, load_index
from kernelkit.choice import open_device
from kernelkit.cpu import Cpu
from kernelkit.device import Device
from kernelkit.errors import InputError
from kernelkit.language import device_kernels
from kernelkit.outputs import STANDARD_OUTPUT, refuse_overwriting, replacing
from mapper.limits import Allowance
from mapper.method import Method, Setting
from mapper.reads.kernels import READING_KERNELS
from mapper.reads.mates import pieces_of
from mapper.reads.stream import BLOCK_BYTES, ReadFile
from mapper.reads.windows import batches
from mapper.records.header import inherited_lines, make_header, parse_additions, parse_read_group
from mapper.records.labels import Labels, place_labels
from mapper.records.writers import Write, bam_writer, plain_writer, pysam_writer
from mapper.schedule import Schedule


@dataclass(frozen=True)
class Job:
    prefix: Path
    reads: Sequence[Path]
    output: Path | None = None  # standard output, as SAM
    read_group: str = ""
    header_lines: Sequence[str] = ()  # or files of them
    command: Sequence[str] = ("sphyra",)
    device: str = "auto"
    gpu_bytes: int = 0  # the most to take; 0 is no bound
    threads: int = 1
    through_pysam: bool = False
    # None of these changes a record:
    limits: Mapping[str, int] = field(default_factory=dict)  # in place of the device's own `Limits`
    block_bytes: int = BLOCK_BYTES

    @property
    def is_bam(self) -> bool:
        return self.output is not None and self.output.suffix.lower() == ".bam"


@dataclass
class Summary:
    device: str
    is_paired: bool
    reads: int = 0
    mapped: int = 0
    properly_paired: int = 0
    share_read: float | None = None  # of the input; unknown for a pipe
    seconds: float = 0.0


def check_files(job: Job, other_inputs: Sequence[Path]) -> None:
    if [str(path) for path in job.reads] == ["-", "-"]:
        raise InputError(
            "standard input cannot be both files; for interleaved mates, give it once, with --interleaved"
        )
    if job.output is None and sys.stdout is None:
        raise InputError("standard output is closed; name a file with --output")
    if job.output and job.output.suffix.lower() in (".cram", ".gz", ".bz2", ".xz", ".zst"):
        raise InputError(f"cannot write {job.output}: the output is SAM, or BAM if its name ends in .bam")
    index = (file_of(job.prefix, suffix) for suffix in (*SUFFIXES, "alt"))
    refuse_overwriting(
        job.output or STANDARD_OUTPUT,
        [*job.reads, *other_inputs, *index, job.prefix, *map(Path, job.header_lines)],
    )


def open_writer(
    job: Job, file: BinaryIO, header: pysam.AlignmentHeader, preamble: bytes
) -> AbstractContextManager[Write]:
    if preamble:
        return plain_writer(file, preamble)
    if job.through_pysam:
        return pysam_writer(file, header, job.threads, job.is_bam)
    return bam_writer(file, header) if job.is_bam else plain_writer(file, str(header).encode())


def make_schedule(
    method: Method, job: Job, device: Device, index: Index, gaps: Gaps, labels: Labels, has_tags: bool
) -> Schedule[Any, Any, Any]:
    allowance = Allowance(device, job.limits, method.batch_divisor)
    setting = Setting(index, gaps, labels, allowance, job.is_bam and not job.through_pysam, has_tags)
    return Schedule(method.pipeline(setting), allowance)


def map_reads(method: Method, job: Job, on_progress: Callable[[Summary], None] = lambda _: None) -> Summary:
    """What can be refused quickly is refused before anything is compiled or loaded."""
    read_groups = [parse_read_group(job.read_group)] if job.read_group else []
    header_lines = [*parse_additions(job.header_lines), *read_groups]
    check_files(job, method.other_inputs)
    with ExitStack() as stack:
        host = stack.enter_context(Cpu(1))
        files = [ReadFile(path, host, method.longest_read, job.block_bytes) for path in job.reads]
        stored = read_index(job.prefix)
        alt_names = set() if method.ignores_alt else read_alt_names(job.prefix, stored.contigs)
        header = make_header(stored.contigs, alt_names, header_lines, job.command)
        output = stack.enter_context(replacing(job.output or STANDARD_OUTPUT))
        device = stack.enter_context(open_device(job.device, job.threads, job.gpu_bytes))
        device.load(device_kernels())
        host.load(READING_KERNELS)

        started = time.perf_counter()  # a first run's compiling would make its rate meaningless
        pieces = pieces_of(files, method.interleaved, job.threads if device.is_gpu else 1)
        if unaligned := files[0].unaligned:
            inherited = inherited_lines(unaligned.header, files[0].name, header_lines, bool(read_groups))
            header = make_header(stored.contigs, alt_names, [*inherited, *header_lines], job.command)
        group_name = read_groups[0].fields["ID"] if read_groups else ""
        labels = place_labels(device, group_name, stored.contigs, header.references)
        index = load_index(device, job.prefix, stored, alt_names, is_lean=not method.gains_from_tables)
        schedule = make_schedule(method, job, device, index, stored.gaps, labels, bool(unaligned))
        del stored

        summary = Summary(device.name, is_paired=len(files) == 2 or method.interleaved)
        size = sum(file.size for file in files) if all(file.size for file in files) else 0
        write = stack.enter_context(open_writer(job, output, header, method.preamble))
        window = method.window(summary.is_paired or bool(unaligned))
        host_batches = batches(method.prepared(pieces, files), files, window, schedule.allowance.batch_bytes)
        for encoded, position in schedule.run(host_batches):
            write(encoded.data.data)
            summary.reads += encoded.reads
            summary.mapped += encoded.mapped
            summary.properly_paired += encoded.properly_paired
            summary.is_paired |= encoded.properly_paired > 0  # in BAM or CRAM, only the records tell
            summary.share_read = position / size if size else None
            summary.seconds = time.perf_counter() - started
            on_progress(summary)
    summary.seconds = time.perf_counter() - started
    return summary
