#!/usr/bin/env python3
"""Time the alignment library: batches of pairs, one long pair, and a search.

    benchmark_align.py QUERIES TARGETS [--device gpu] [--pairs 10M] [--long 100k] [--text 3G]

The files' pairs are repeated to size, and each copy is computed. A cell is a letter of a query against one of
its target. A whole call's time is the median of three, after a first call. For kernel time, one more call
runs a kernel at a time, between CUDA events on a GPU. On a CPU, parasail and edlib are timed on one core.
"""

import argparse
import re
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import align
from align.api.devices import device_for
from align.api.sequences import sequences_of
from mapper.engine.option_values import amount
from mapper.formats.fastq.sequences import named_sequences

BASES = np.frombuffer(b"ACGT", np.uint8)
CASES: dict[str, dict[str, Any]] = {
    "local": {},
    "local with CIGAR": {"cigar": True},
    "local with second best": {"second_best": True},
    "local in a band of 20": {"band": 20},
    "local with a matrix": {"matrix": align.Matrix("ACGT", 5 * np.eye(4) - 4)},
    "global": {"mode": "global"},
    "semi-global": {"mode": "semi-global"},
    "extend": {"mode": "extend", "start_score": 30},
}
PATTERN_LENGTH, MAX_EDITS, PLANTED = 100, 10, 1000
REPEATS = 3


def seconds_of(call: Callable[[], object]) -> float:
    def once() -> float:
        started = time.perf_counter()
        call()
        return time.perf_counter() - started

    call()
    return median(once() for _ in range(REPEATS))


def report(name: str, call: Callable[..., object], work: float, unit: str, args: argparse.Namespace) -> None:
    whole, device = seconds_of(call), device_for(args.device, args.threads)
    device.kernel_seconds = defaultdict(float)
    call()
    kernels, device.kernel_seconds = sum(device.kernel_seconds.values()), None
    print(
        f"{name:28} kernels {kernels:8.4f} s {work / kernels / 1e9:8,.2f} G {unit}/s,"
        f"  whole call {whole:8.4f} s {work / whole / 1e9:8,.2f} G {unit}/s",
        flush=True,
    )


def repeated(sequences: list[bytes], count: int) -> align.Sequences:
    once, copies = sequences_of("", sequences), -(-count // len(sequences))
    lengths = np.tile(np.diff(once.offsets), copies)[:count]
    return align.Sequences(np.tile(once.letters, copies), np.append(0, lengths.cumsum()))


def edited(rng: np.random.Generator, bases: Any, share: float) -> Any:
    """Substitutions, insertions and deletions in equal numbers, which keep the length."""
    count, copy = round(len(bases) * share / 3), bases.copy()
    copy[rng.integers(0, len(bases), count)] = rng.choice(BASES, count)
    copy = np.delete(copy, rng.choice(len(bases), count, replace=False))
    return np.insert(copy, rng.integers(0, len(copy), count), rng.choice(BASES, count))


def time_parasail(queries: list[str], targets: list[str]) -> None:
    """Against the fastest of its vectorised functions for local scores that gives the right ones."""
    import parasail

    def theirs(name: str) -> list[int]:
        function = getattr(parasail, name)
        return [function(*pair, 7, 1, matrix).score for pair in zip(queries, targets, strict=True)]

    matrix = parasail.matrix_create("ACGT", 1, -4)
    own = partial(align.pairwise, queries, targets, device="cpu", threads=1)
    names = filter(re.compile(r"sw_(striped|scan|diag)_(8|16|32|sat)").fullmatch, dir(parasail))
    times = {
        name: seconds_of(partial(theirs, name)) for name in names if theirs(name) == own().score.tolist()
    }
    best, seconds = min(times, key=times.__getitem__), seconds_of(own)
    cells = sum(len(query) * len(target) for query, target in zip(queries, targets, strict=True)) / 1e9
    print(f"one core, {len(queries):,} pairs of strings: {cells / seconds:.2f} G cells/s")
    print(f"parasail's {best}: {cells / times[best]:.2f} G cells/s; ratio {times[best] / seconds:.1f}")


def time_batches(args: argparse.Namespace, place: dict[str, Any]) -> None:
    lists = [[letters for _, letters in named_sequences(path)] for path in (args.queries, args.targets)]
    queries, targets = (repeated(sequences, args.pairs) for sequences in lists)
    cells = int(np.diff(queries.offsets) @ np.diff(targets.offsets))
    for name, options in CASES.items():
        report(name, partial(align.pairwise, queries, targets, **options, **place), cells, "cells", args)
    as_lists = [(sequences * -(-args.pairs // len(sequences)))[: args.pairs] for sequences in lists]
    report("local, from lists", partial(align.pairwise, *as_lists, **place), cells, "cells", args)
    if args.device == "cpu":
        time_parasail(*([sequence.decode() for sequence in sequences] for sequences in lists))


def time_long_pair(args: argparse.Namespace, place: dict[str, Any]) -> None:
    rng = np.random.default_rng(1)
    target = rng.choice(BASES, args.long)
    query = edited(rng, target, 0.05)
    for mode in ("global", "local"):
        for cigar in (False, True):
            call = partial(align.pairwise, query, target, mode, cigar=cigar, **place)
            report(f"long pair, {mode}{' with CIGAR' * cigar}", call, args.long**2, "cells", args)


def time_search(args: argparse.Namespace, place: dict[str, Any]) -> None:
    rng = np.random.default_rng(1)
    letters = np.frombuffer(bytearray(rng.bytes(args.text).translate(BASES.tobytes() * 64)), np.uint8)
    pattern = rng.choice(BASES, PATTERN_LENGTH)
    for at in np.linspace(0, args.text - PATTERN_LENGTH, PLANTED, dtype=int):
        letters[at : at + PATTERN_LENGTH] = edited(rng, pattern, 0.09)
    call = partial(align.search, pattern, align.Text(letters, **place), MAX_EDITS)
    report(f"search, {len(call())} hits of {PLANTED}", call, args.text, "letters", args)
    if args.device == "cpu":
        import edlib

        seconds = seconds_of(partial(edlib.align, pattern.tobytes(), letters.tobytes(), "HW", k=MAX_EDITS))
        print(f"edlib, one core, its best hits only: {args.text / seconds / 1e9:.2f} G letters/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("queries", type=Path)
    parser.add_argument("targets", type=Path)
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--threads", type=int)
    for name, default in {"pairs": "10M", "long": "100k", "text": "3G"}.items():
        parser.add_argument(f"--{name}", type=amount, default=default, help="0 leaves it out")
    args = parser.parse_args()
    print(device_for(args.device, args.threads).name)
    for size, part in ((args.pairs, time_batches), (args.long, time_long_pair), (args.text, time_search)):
        if size:
            part(args, {"device": args.device, "threads": args.threads})


if __name__ == "__main__":
    main()
