#!/usr/bin/env python3
"""Time the 30x run, from gzip to a sorted, marked and indexed file, and then check that file.

    benchmark_30x.py PREFIX R1 R2 [--copies 15] [--cram FASTA] [--work DIR] [--options='--gpu-memory 12G']

The pairs are given as many times as there are copies, each as a library of its own and through named pipes.
"""

import argparse
import mmap
import os
import shlex
import struct
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import pysam
from benchmark import timed
from isal import isal_zlib

from kernelkit.host.resources import usable_cores
from mapper.formats.gzip.bgzf import block_size

FAR_END = 500_000  # bases


def piped_sheet(reads: Sequence[Path], copies: int, folder: Path, stack: ExitStack) -> Path:
    lines = ["id,sample,library,platform,r1,r2"]
    for copy in range(copies):
        pipes = [folder / f"{copy}_{mate}.fq.gz" for mate in (1, 2)]
        for path, pipe in zip(reads, pipes, strict=True):
            os.mkfifo(pipe)
            stack.callback(subprocess.Popen(["sh", "-c", 'exec cat "$0" >"$1"', path, pipe]).kill)
        lines.append(f"lane{copy},sample,library{copy},ILLUMINA,{pipes[0].name},{pipes[1].name}")
    (sheet := folder / "lanes.csv").write_text("\n".join(lines))
    return sheet


@contextmanager
def watching_spills(folder: Path) -> Iterator[list[int]]:
    """Yield a list of the sizes that nameless files in the folder were seen to have."""
    sizes, ended = [0], threading.Event()

    def watch() -> None:
        while not ended.wait(0.5):
            for link in Path("/proc").glob("[0-9]*/fd/*"):
                with suppress(OSError):
                    if link.readlink().parent == folder and link.readlink().name.endswith("(deleted)"):
                        sizes.append(link.stat().st_size)

    threading.Thread(target=watch, daemon=True).start()
    yield sizes
    ended.set()


def records_checksum(bam: Path) -> int:
    """Return the CRC-32 of a BAM file's records, from its blocks' own. The header has blocks to itself."""
    with pysam.AlignmentFile(str(bam)) as file:
        at, checksum = file.tell() >> 16, 0
    with bam.open("rb") as stored, mmap.mmap(stored.fileno(), 0, access=mmap.ACCESS_READ) as data:
        while at < len(data):
            at += block_size(memoryview(data), at)
            checksum = isal_zlib.crc32_combine(checksum, *struct.unpack_from("<II", data, at - 8))
    return checksum


def count(*arguments: str) -> int:
    return int(str(pysam.view("-c", *arguments)))


def check(output: Path, reads: int, fasta: Path | None) -> None:
    """Have htslib count the reads, index the file again, which needs it in order, and query its far end."""
    reference, again = ["-T", str(fasta)] if fasta else [], str(output.with_name("htslib.index"))
    with pysam.AlignmentFile(str(output), reference_filename=str(fasta) if fasta else None) as file:
        regions = [*(f"{{{name}}}" for name in file.references), "*"]
        last = f"{regions[-2]}:{max(file.lengths[-1] - FAR_END, 1)}"
    with ProcessPoolExecutor(usable_cores()) as pool:
        counts = pool.map(partial(count, *reference, "-F", "0x900", str(output)), regions)
        pysam.index("-@", str(usable_cores()), "-o", again, str(output))
        if (found := sum(counts)) != reads:
            raise SystemExit(f"{output.name} has {found:,} reads, not {reads:,}")
    for region in last, "*":
        ours, theirs = (
            count(*reference, str(output), region),
            count(*reference, "-X", str(output), again, region),
        )
        print(f"{region} has {ours:,} records by its own index, and {theirs:,} by htslib's")
        if ours != theirs:
            raise SystemExit("the index is wrong")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("reads", type=Path, nargs=2)
    parser.add_argument("--copies", type=int, default=15)
    parser.add_argument("--cram", type=Path, metavar="FASTA", help="write CRAM, with this reference")
    parser.add_argument("--work", type=Path, help="for the output and the temporary file")
    parser.add_argument("--options", default="", help="more for sphyra map")
    parser.add_argument("--unchecked", action="store_true", help="do not have htslib read the output")
    given = parser.parse_args()
    os.environ["REF_PATH"] = "/nonexistent"
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=given.work))).resolve()
        output = folder / ("out.cram" if given.cram else "out.bam")
        command: list[str | Path] = [sys.executable, "-m", "sphyra", "map", given.prefix, "-o", output]
        command += ["--lanes", piped_sheet(given.reads, given.copies, folder, stack)]
        command += ["--sort", "--mark-duplicates", "--sort-memory", "24G", *shlex.split(given.options)]
        with watching_spills(folder) as spills:
            run = timed([*command, *["--reference", given.cram] * bool(given.cram)], uses_gpu=True)
        reads = run.reads()
        print(f"{reads:,} reads in {run.seconds:.1f} s{run.usage()}")
        print(f"{max(spills) / 1e9:.2f} GB spilled, {output.stat().st_size / 1e9:.2f} GB written", flush=True)
        if not given.cram:
            print(f"the records have the checksum {records_checksum(output):08x}", flush=True)
        if not given.unchecked:
            check(output, reads, given.cram)


if __name__ == "__main__":
    main()
