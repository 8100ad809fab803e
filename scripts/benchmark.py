#!/usr/bin/env python3
"""Time Sphyra beside bwa mem on the same reads, and show Sphyra's time by stage.

    benchmark.py PREFIX R1 [R2] [--device gpu] [--threads 16] [--bwa-reads 1000000]

Each time is the wall time of a whole process, index load included; Sphyra's is the median of the repeats,
after the demo has filled the kernel cache. Sphyra writes BAM and bwa writes SAM, into --work. A last run
times each kernel; it discards SAM, so that no compression threads hold up its launches.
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
from collections import defaultdict
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from xopen import xopen

from kernelkit.cache import usable_cores
from mapper.run import Job, Summary, map_reads

STAGES = {
    "load the index": ("index.load.", "index.locate.fill_samples"),
    "seed": ("mapper.stages.seeding.",),
    "locate": ("mapper.stages.locating.", "index.locate."),
    "chain": ("mapper.stages.chain", "mapper.stages.seed_filter."),
    "extend": ("mapper.stages.extension.", "mapper.stages.seed_choice."),
    "merge": ("mapper.stages.merging.", "mapper.stages.hits."),
    "rescue": ("mapper.stages.rescue.", "mapper.stages.insert_sizes."),
    "pair, MAPQ": ("mapper.stages.ranking.", "mapper.stages.pairing.", "mapper.stages.selection."),
    "CIGAR": ("mapper.stages.cigars.",),
    "encode": ("mapper.records.",),
    "scan, order, lay out": ("",),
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
        return Run(seconds, usage.ru_maxrss / 1e6, messages.read())


def first_reads(files: list[Path], count: int, folder: Path) -> list[Path]:
    """Gzipped copies of the start of four-line FASTQ files."""
    copies = [folder / f"sample_{number}.fq.gz" for number in range(len(files))]
    for file, copy in zip(files, copies, strict=True):
        with xopen(file, "rb") as lines:
            copy.write_bytes(
                gzip.compress(b"".join(islice(lines, 4 * (count // len(files)))), compresslevel=1)
            )
    return copies


def report(name: str, reads: int, run: Run) -> None:
    rate = f"{reads / run.seconds:14,.0f} reads/s"
    print(f"{name:10}{reads:14,} reads{run.seconds:9.2f} s{rate}{run.gigabytes:7.1f} GB", flush=True)


def report_stages(kernel_seconds: dict[str, float], summary: Summary) -> None:
    stages: defaultdict[str, float] = defaultdict(float)
    for kernel, seconds in kernel_seconds.items():
        stages[next(stage for stage, prefixes in STAGES.items() if kernel.startswith(prefixes))] += seconds
    total = sum(stages.values())
    print(f"\nKernel time on {summary.device} (a GPU runs one kernel at a time here; CPU threads add up)")
    for stage in STAGES:
        print(f"{stage:24}{stages[stage]:8.3f} s{stages[stage] / total:7.1%}")
    print(f"{'all':24}{total:8.3f} s\n\nThe costliest kernels")
    for kernel in sorted(kernel_seconds, key=kernel_seconds.__getitem__, reverse=True)[:TOP_KERNELS]:
        print(f"{kernel.rpartition('.')[2]:24}{kernel_seconds[kernel]:8.3f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("reads", type=Path, nargs="+")
    parser.add_argument("--device", default="auto", choices=["auto", "gpu", "cpu"])
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--bwa-reads", type=int, help="give bwa only the first so many; 0 leaves it out")
    parser.add_argument("--work", type=Path, help="a folder for the outputs, best in memory")
    args = parser.parse_args()
    if args.bwa_reads != 0 and not shutil.which("bwa"):
        parser.error("bwa is not on PATH; install it, or pass --bwa-reads 0")

    with tempfile.TemporaryDirectory(dir=args.work) as name:
        folder, sphyra = Path(name), [sys.executable, "-m", "mapper"]
        common = ["-t", str(args.threads), "-K", "100000000", args.prefix]
        subprocess.run(
            [*sphyra, "demo", "--device", args.device, folder], check=True, stdout=subprocess.DEVNULL
        )
        runs = []
        for _ in range(args.repeats):
            (folder / "out.bam").unlink(missing_ok=True)
            runs.append(
                timed(
                    [*sphyra, "map", "--device", args.device, "-o", folder / "out.bam", *common, *args.reads]
                )
            )
        reads = int(re.findall(r"([\d,]+) reads in", runs[0].messages)[-1].replace(",", ""))
        runs.sort()
        report("sphyra", reads, runs[len(runs) // 2])
        size = (folder / "out.bam").stat().st_size
        print(f"{'':10}from {runs[0].seconds:.2f} to {runs[-1].seconds:.2f} s; BAM of {size:,} bytes")
        if args.bwa_reads != 0:
            count = min(args.bwa_reads or reads, reads)
            files = first_reads(args.reads, count, folder) if count < reads else args.reads
            report("bwa mem", count, timed(["bwa", "mem", "-o", folder / "bwa.sam", *common, *files]))

    kernel_seconds = defaultdict[str, float](float)
    job = Job(
        args.prefix,
        args.reads,
        Path(os.devnull),
        device=args.device,
        threads=args.threads,
        kernel_seconds=kernel_seconds,
    )
    report_stages(kernel_seconds, map_reads(job))


if __name__ == "__main__":
    main()
