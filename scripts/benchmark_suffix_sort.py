#!/usr/bin/env python3
"""Measure `sphyra index` beside pydivsufsort's suffix array of the same text.

    benchmark_suffix_sort.py FASTA [--device cpu] [--threads 16] [--work FOLDER]

Each figure is that of one run of a whole process. pydivsufsort reads both strands from a prepared file, a
byte a base, and only sorts them. Sphyra, with its kernels cached, also parses the FASTA and writes the five
files. Memory is the peak resident set, so it leaves out a GPU's. Its figure per base counts one strand.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from kernelkit.host.errors import SphyraError
from kernelkit.host.resources import usable_cores

DIVSUFSORT = "import sys, numpy, pydivsufsort; pydivsufsort.divsufsort(numpy.fromfile(sys.argv[1], 'u1'))"


class Usage(NamedTuple):
    seconds: float
    processor_seconds: float
    peak_bytes: int


def write_text(fasta: Path, path: Path) -> int:
    """Write the text that Sphyra indexes, a byte a base, and return the length of one strand."""
    from index.fasta import read_genome

    codes = read_genome(fasta).codes
    with path.open("wb") as file:
        codes.tofile(file)
        (3 - codes[::-1]).tofile(file)
    return len(codes)


def measure(name: str, arguments: list[str | Path], threads: int) -> Usage:
    """Run Python with these arguments, and return what the process used."""
    command, environment = [sys.executable, *arguments], os.environ | {"OMP_NUM_THREADS": str(threads)}
    started = time.perf_counter()
    with (
        tempfile.TemporaryFile("w+") as messages,
        subprocess.Popen(command, stderr=messages, env=environment) as process,
    ):
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            messages.seek(0)
            code = os.waitstatus_to_exitcode(status)
            raise SystemExit(f"{messages.read()[-2000:]}\n{name} failed with status {code}")
    return Usage(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def report(name: str, usage: Usage, bases: int) -> None:
    times = f"{usage.seconds:9.2f} {usage.processor_seconds:12.2f}"
    print(f"{name:14} {times} {usage.peak_bytes / 1e9:9.3f} {usage.peak_bytes / bases:11.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("fasta", type=Path)
    parser.add_argument("--device", default="cpu", help="Sphyra's device")
    parser.add_argument("--threads", type=int, default=usable_cores(), help="for both tools")
    parser.add_argument("--work", type=Path, help="a folder for temporary files, of up to 2 bytes a base")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory(dir=args.work) as name:
        text, tiny = Path(name, "text"), Path(name, "tiny.fa")
        # On Linux a child's peak memory starts at its parent's, so this process never holds the genome.
        with ProcessPoolExecutor(1) as pool:
            try:
                bases = pool.submit(write_text, args.fasta, text).result()
            except SphyraError as error:
                raise SystemExit(str(error)) from None
        print(f"{bases:,} bases, {2 * bases:,} suffixes, {args.threads} threads, Sphyra on {args.device}")
        print(f"{'':14} {'wall s':>9} {'processor s':>12} {'peak GB':>9} {'bytes/base':>11}")
        report("pydivsufsort", measure("pydivsufsort", ["-c", DIVSUFSORT, text], args.threads), bases)
        text.unlink()

        index: list[str | Path] = ["-m", "mapper", "index", "--prefix", Path(name, "index")]
        index += ["--device", args.device, "--threads", str(args.threads)]
        tiny.write_text(">tiny\nGATTACA\n")
        measure("sphyra index", [*index, tiny], args.threads)  # compiles any kernels that the cache lacks
        report("sphyra index", measure("sphyra index", [*index, args.fasta], args.threads), bases)


if __name__ == "__main__":
    main()
