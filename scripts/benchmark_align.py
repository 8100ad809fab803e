#!/usr/bin/env python3
"""Time the alignment library: batches of pairs, proteins, one long pair, a huge target, and a search.

    benchmark_align.py QUERIES TARGETS [--device gpu] [--pairs 10M] [--proteins 1M] [--long 100k]
        [--huge 250M] [--text 3G]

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
from math import isqrt
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import align
from align.api.devices import device_for
from align.api.sequences import cut_out, sequences_of
from kernelkit.devices.exchange import GpuArray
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
READ_LENGTH, PATTERN_LENGTH, MAX_EDITS, PLANTED = 150, 100, 10, 1000
AMINO_ACIDS = np.frombuffer(b"ARNDCQEGHILKMFPSTWYV", np.uint8)
PROTEIN_SCORES: dict[str, Any] = {"matrix": "BLOSUM62", "gap_open": 11, "gap_extend": 1}
PROTEIN_QUERY, MEDIAN_PROTEIN, PROTEIN_SPREAD, TITIN = 500, 300, 0.7, 35_000  # lengths are log-normal
PROTEINS_PER_TITIN, PROTEINS_PER_RELATIVE = 100_000, 1000
PROTEIN_PAIRS, FAMILY = 10_000, 2000
REPEATS = 3
FINALISTS, TURNS = 4, 15  # parasail's fastest functions in a first trial, and their turns against Sphyra


def timed(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def seconds_of(call: Callable[[], object]) -> float:
    call()
    return median(timed(call) for _ in range(REPEATS))


def seconds_in_turns(calls: dict[str, Callable[[], object]], turns: int) -> dict[str, float]:
    """Return each call's median time. They take turns, so that a host's changing speed affects all alike."""
    rounds = [{name: timed(call) for name, call in calls.items()} for _ in range(turns)]
    return {name: median(times[name] for times in rounds) for name in calls}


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
    (letters, offsets), copies = cut_out(sequences_of("", sequences)), -(-count // len(sequences))
    lengths = np.tile(np.diff(offsets), copies)[:count]
    return align.Sequences(np.tile(letters, copies), np.append(0, lengths.cumsum()))


def edited(rng: np.random.Generator, letters: Any, share: float, alphabet: Any = BASES) -> Any:
    """Substitutions, insertions and deletions in equal numbers, which keep the length."""
    count, copy = round(len(letters) * share / 3), letters.copy()
    copy[rng.integers(0, len(letters), count)] = rng.choice(alphabet, count)
    copy = np.delete(copy, rng.choice(len(letters), count, replace=False))
    return np.insert(copy, rng.integers(0, len(copy), count), rng.choice(alphabet, count))


def time_parasail(name: str, queries: list[str], targets: list[str], scores: dict[str, Any]) -> None:
    """Against the fastest of its vectorised functions for local scores that gives the right ones."""
    import parasail

    def theirs(function_name: str) -> list[int]:
        function, opening = getattr(parasail, function_name), scores.get("gap_open", 6) + 1
        return [function(*pair, opening, 1, matrix).score for pair in zip(queries, targets, strict=True)]

    matrix = parasail.blosum62 if scores else parasail.matrix_create("ACGT", 1, -4)
    own = partial(align.pairwise, queries, targets, **scores, device="cpu", threads=1)
    functions, right = re.compile(r"sw_(striped|scan|diag)_(8|16|32|sat)"), own().score.tolist()
    rivals: dict[str, Callable[[], object]] = {
        function: partial(theirs, function)
        for function in filter(functions.fullmatch, dir(parasail))
        if theirs(function) == right
    }
    times = seconds_in_turns(rivals, 1)
    finalists = {function: rivals[function] for function in sorted(times, key=times.__getitem__)[:FINALISTS]}
    times = seconds_in_turns(finalists | {"own": own}, TURNS)
    seconds, best = times.pop("own"), min(times, key=times.__getitem__)
    cells = sum(len(query) * len(target) for query, target in zip(queries, targets, strict=True)) / 1e9
    print(
        f"{name:28} one core {cells / seconds:.2f} G cells/s, parasail's {best} {cells / times[best]:.2f};"
        f" ratio {times[best] / seconds:.1f}"
    )


def time_batches(args: argparse.Namespace, place: dict[str, Any]) -> None:
    lists = [[letters for _, letters in named_sequences(path)] for path in (args.queries, args.targets)]
    queries, targets = (repeated(sequences, args.pairs) for sequences in lists)
    cells = int(np.diff(queries.offsets) @ np.diff(targets.offsets))
    for name, options in CASES.items():
        report(name, partial(align.pairwise, queries, targets, **options, **place), cells, "cells", args)
    as_lists = [(sequences * -(-args.pairs // len(sequences)))[: args.pairs] for sequences in lists]
    report("local, from lists", partial(align.pairwise, *as_lists, **place), cells, "cells", args)
    if args.device == "cpu":
        own, other = ([sequence.decode() for sequence in sequences] for sequences in lists)
        time_parasail("local, from strings", own, other, {})
    elif (device := device_for(args.device, args.threads)).is_gpu:
        placed = [GpuArray(device, device.upload(np.asarray(own.letters))) for own in (queries, targets)]
        queries, targets = map(align.Sequences, placed, (queries.offsets, targets.offsets))
        call = partial(align.pairwise, queries, targets, on_device=True, **place)
        report("local, all on the device", call, cells, "cells", args)


def random_proteins(rng: np.random.Generator, query: Any, count: int) -> align.Sequences:
    """A few are as long as titin, and a few begin with an edited copy of the query."""
    lengths = np.ceil(rng.lognormal(np.log(MEDIAN_PROTEIN), PROTEIN_SPREAD, count)).astype(int)
    lengths[PROTEINS_PER_TITIN - 1 :: PROTEINS_PER_TITIN], lengths[::PROTEINS_PER_RELATIVE] = (
        TITIN,
        len(query),
    )
    offsets = np.append(0, lengths.cumsum())
    letters = AMINO_ACIDS[rng.integers(0, len(AMINO_ACIDS), offsets[-1], np.uint8)]
    for start in offsets[:-1:PROTEINS_PER_RELATIVE]:
        letters[start : start + len(query)] = edited(rng, query, 0.3, AMINO_ACIDS)
    return align.Sequences(letters, offsets)


def time_proteins(args: argparse.Namespace, place: dict[str, Any]) -> None:
    rng = np.random.default_rng(1)
    query = rng.choice(AMINO_ACIDS, PROTEIN_QUERY)
    proteins = random_proteins(rng, query, args.proteins)
    call = partial(align.pairwise, all_pairs=True, **PROTEIN_SCORES, **place)
    report(
        "one protein against all",
        partial(call, query, proteins),
        len(query) * len(proteins.letters),
        "cells",
        args,
    )
    family = random_proteins(rng, query, min(FAMILY, isqrt(4 * args.proteins)))
    report("all proteins against all", partial(call, family, family), len(family.letters) ** 2, "cells", args)
    if args.device == "cpu":
        own, other = (
            [rng.choice(AMINO_ACIDS, size) for size in rng.integers(100, 501, PROTEIN_PAIRS)] for _ in "qt"
        )
        for name, targets in {
            "unrelated": other,
            "related": [edited(rng, one, 0.3, AMINO_ACIDS) for one in own],
        }.items():
            queries, mates = ([one.tobytes().decode() for one in side] for side in (own, targets))
            time_parasail(f"{name} protein pairs", queries, mates, PROTEIN_SCORES)


def time_long_pair(args: argparse.Namespace, place: dict[str, Any]) -> None:
    rng = np.random.default_rng(1)
    target = rng.choice(BASES, args.long)
    query = edited(rng, target, 0.05)
    for mode in ("global", "local"):
        for cigar in (False, True):
            call = partial(align.pairwise, query, target, mode, cigar=cigar, **place)
            report(f"long pair, {mode}{' with CIGAR' * cigar}", call, args.long**2, "cells", args)


def time_huge_target(args: argparse.Namespace, place: dict[str, Any]) -> None:
    rng = np.random.default_rng(1)
    target = BASES[rng.integers(0, len(BASES), args.huge, np.uint8)]
    query = edited(rng, target[args.huge // 2 :][:READ_LENGTH], 0.05)
    report(
        "a read in a huge target",
        partial(align.pairwise, query, target, **place),
        len(query) * args.huge,
        "cells",
        args,
    )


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
    parts = {
        "pairs": ("10M", time_batches),
        "proteins": ("1M", time_proteins),
        "long": ("100k", time_long_pair),
        "huge": ("250M", time_huge_target),
        "text": ("3G", time_search),
    }
    for name, (default, _) in parts.items():
        parser.add_argument(f"--{name}", type=amount, default=default, help="0 leaves it out")
    args = parser.parse_args()
    print(device_for(args.device, args.threads).name)
    for name, (_, part) in parts.items():
        if getattr(args, name):
            part(args, {"device": args.device, "threads": args.threads})


if __name__ == "__main__":
    main()
