#!/usr/bin/env python3
"""Time Sphyra beside bwa mem on the same reads, and show Sphyra's time by stage.

    benchmark.py PREFIX R1 [R2] [--device gpu] [--threads 16] [--bwa-reads 1000000]

Each time is the wall time of a whole process, index load included; Sphyra's is the median of the repeats,
with the kernels cached. Sphyra writes BAM and bwa writes SAM, into --work. With --stages, the reads are then
parsed into memory, and the device maps them twice more: at its own pace, and one timed kernel at a time.
"""

import argparse
import gzip
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict, deque
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from xopen import xopen

from align.cells import MAX_SCORE
from index.files import read_index
from index.load import load_index
from kernelkit.choice import open_device
from kernelkit.compiling import usable_cores
from kernelkit.cpu import Cpu
from kernelkit.language import device_kernels
from mapper.cli.arguments import amount
from mapper.reads.mates import pieces_of
from mapper.reads.stream import ReadFile
from mapper.reads.windows import batches
from mapper.records.source import place_labels
from mapper.run import Job, make_schedule

STAGES = {
    "seed": ("mapper.stages.seeding.",),
    "locate": ("mapper.stages.locating.", "index.locate."),
    "chain": ("mapper.stages.chain", "mapper.stages.seed_filter."),
    "extend": ("mapper.stages.extension.", "mapper.stages.seed_choice."),
    "merge": ("mapper.stages.merging.", "mapper.stages.hits."),
    "rescue": ("mapper.stages.rescue.", "mapper.stages.insert_sizes."),
    "pair, MAPQ": ("mapper.stages.ranking.", "mapper.stages.pairing.", "mapper.stages.selection."),
    "CIGAR": ("mapper.stages.cigars.",),
    "compress": ("mapper.records.deflate.",),
    "encode": ("mapper.records.",),
    "scan, order": ("",),
}
TOP_KERNELS = 8


class Run(NamedTuple):
    seconds: float
    gigabytes: float  # resident, at the peak
    messages: str


def timed(command: list[str | Path]) -> Run:
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as messages, subprocess.Popen(command, stderr=messages) as process:
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        messages.seek(0)
        if status:
            raise SystemExit(f"{messages.read()[-2000:]}\n{command[0]} failed")
        return Run(seconds, usage.ru_maxrss * 1024 / 1e9, messages.read())


def first_reads(files: list[Path], count: int, folder: Path) -> list[Path]:
    """Gzipped copies of the start of four-line FASTQ files."""
    copies = [folder / f"sample_{number}.fq.gz" for number in range(len(files))]
    for file, copy in zip(files, copies, strict=True):
        with xopen(file, "rb") as lines:
            copy.write_bytes(
                gzip.compress(b"".join(islice(lines, 4 * (count // len(files)))), compresslevel=1)
            )
    return copies


def report(name: str, reads: int, seconds: float, memory: str = "") -> None:
    print(f"{name:10}{reads:14,} reads{seconds:9.2f} s{reads / seconds:14,.0f} reads/s{memory}", flush=True)


def report_stages(kernel_seconds: dict[str, float], device: str) -> None:
    stages: defaultdict[str, float] = defaultdict(float)
    for kernel, seconds in kernel_seconds.items():
        stages[next(stage for stage, prefixes in STAGES.items() if kernel.startswith(prefixes))] += seconds
    total = sum(stages.values())
    print(f"\nKernel time on {device} (a GPU runs one kernel at a time here; CPU threads add up)")
    for stage in STAGES:
        print(f"{stage:24}{stages[stage]:8.3f} s{stages[stage] / total:7.1%}")
    print(f"{'all':24}{total:8.3f} s\n\nThe costliest kernels")
    for kernel in sorted(kernel_seconds, key=kernel_seconds.__getitem__, reverse=True)[:TOP_KERNELS]:
        print(f"{kernel.rpartition('.')[2]:24}{kernel_seconds[kernel]:8.3f} s")


def time_device(job: Job) -> None:
    """From parsed reads in the host's memory to BAM blocks there, which are dropped."""
    with open_device(job.device, job.threads, job.gpu_bytes) as device, Cpu(1) as host:
        device.load(device_kernels())
        stored = read_index(job.prefix)
        labels = place_labels(device, "", stored.contigs, [contig.name for contig in stored.contigs])
        schedule = make_schedule(job, device, load_index(device, job.prefix, stored), labels)
        files = [ReadFile(path, host, MAX_SCORE) for path in job.reads]
        pieces = pieces_of(files, False, job.threads)
        parsed = list(batches(pieces, files, job.options.window_bases, schedule.allowance.batch_bytes))
        started = time.perf_counter()
        reads = sum(encoded.reads for encoded, _ in schedule.run(iter(parsed)))
        report("device", reads, time.perf_counter() - started)
        device.kernel_seconds = defaultdict(float)
        deque(schedule.run(iter(parsed)), maxlen=0)
        report_stages(device.kernel_seconds, device.name)


def time_sphyra(arguments: list[str | Path], output: Path, repeats: int) -> int:
    """Returns the number of reads."""
    runs: list[Run] = []
    while len(runs) < repeats:
        output.unlink(missing_ok=True)
        run = timed([sys.executable, "-m", "mapper", "map", "-o", output, *arguments])
        if "compiling" not in run.messages or "is not writable" in run.messages:
            runs.append(run)
    runs.sort()
    reads, median = (
        int(re.findall(r"([\d,]+) reads in", runs[0].messages)[-1].replace(",", "")),
        runs[repeats // 2],
    )
    report("sphyra", reads, median.seconds, f"{median.gigabytes:7.2f} GB")
    size = output.stat().st_size
    print(f"{'':10}from {runs[0].seconds:.2f} to {runs[-1].seconds:.2f} s; BAM of {size:,} bytes")
    return reads


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("reads", type=Path, nargs="+")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--gpu-memory", type=amount, default=0)
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--stages", action="store_true", help="also time the device alone, and each kernel")
    parser.add_argument("--bwa-reads", type=int, help="give bwa only the first so many; 0 leaves it out")
    parser.add_argument("--work", type=Path, help="a folder for the outputs, best in memory")
    parser.add_argument("--keep", action="store_true", help="leave sphyra.bam and bwa.sam in that folder")
    args = parser.parse_args()
    if args.bwa_reads != 0 and not shutil.which("bwa"):
        parser.error("bwa is not on PATH; install it, or pass --bwa-reads 0")

    with tempfile.TemporaryDirectory(dir=args.work) as name:
        folder = (args.work or Path()) if args.keep else Path(name)
        common = ["-t", str(args.threads), "-K", "100000000", args.prefix]
        own = ["--device", args.device, *["--gpu-memory", str(args.gpu_memory)] * bool(args.gpu_memory)]
        reads = time_sphyra([*own, *common, *args.reads], folder / "sphyra.bam", args.repeats)
        if args.bwa_reads != 0:
            count = min(args.bwa_reads or reads, reads)
            files = first_reads(args.reads, count, Path(name)) if count < reads else args.reads
            run = timed(["bwa", "mem", "-o", folder / "bwa.sam", *common, *files])
            report("bwa mem", count, run.seconds, f"{run.gigabytes:7.2f} GB")
            load = timed(["bwa", "mem", "-o", os.devnull, *common, os.devnull])
            report("less load", count, run.seconds - load.seconds)
    if args.stages:
        time_device(
            Job(
                args.prefix,
                args.reads,
                Path("unused.bam"),
                device=args.device,
                gpu_bytes=args.gpu_memory,
                threads=args.threads,
            )
        )


if __name__ == "__main__":
    main()
