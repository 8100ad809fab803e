"""Cutting the reads into windows, which share an estimate of insert sizes, and those into batches."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kernelkit.cpu import borrow
from kernelkit.errors import InputError
from mapper.reads.batch import FIRST_MATE, SECOND_MATE, Run
from mapper.reads.parser import match_mates
from mapper.reads.stream import ReadFile

Piece = tuple[Run, ...]  # equally long runs, one from each file


class HostBatch(NamedTuple):
    pieces: list[Piece]
    closes_window: bool
    singles: int  # in its window so far
    pairs: int
    bytes_read: int  # from all files so far


def uneven(short: ReadFile, long: ReadFile, count: int) -> InputError:
    return InputError(f"{short.name} has fewer reads than {long.name}: it ends before record {count + 1:,}")


def paired_pieces(files: Sequence[ReadFile]) -> Iterator[Piece]:
    streams, taken = [file.runs() for file in files], 0
    waiting: list[Run | None] = [None, None]
    while True:
        one, other = (run or next(stream, None) for run, stream in zip(waiting, streams, strict=True))
        if one is None or other is None:
            if one is not other:
                raise uneven(files[one is not None], files[one is None], taken)
            return
        count = min(len(one.reads), len(other.reads))
        matched = np.array([count])
        files[0].host.launch(match_mates, 1, *map(borrow, (*one, *other, matched)))
        if (at := int(matched[0])) < count:
            raise InputError(
                f"the mates are out of step at record {taken + at + 1:,}: "
                f"{files[0].name} has {one.name(at)!r} but {files[1].name} has {other.name(at)!r}"
            )
        one.reads["role"][:count], other.reads["role"][:count] = FIRST_MATE, SECOND_MATE
        yield one.part(0, count), other.part(0, count)
        waiting = [run.part(count) if len(run.reads) > count else None for run in (one, other)]
        taken += count


def batches(files: Sequence[ReadFile], window_bases: int, batch_bytes: int) -> Iterator[HostBatch]:
    """A window closes once it holds `window_bases` and an even number of reads."""
    held: list[Piece] = []
    held_bytes = bases = singles = pairs = 0

    def batch(closes_window: bool) -> HostBatch:
        return HostBatch(held, closes_window, singles, pairs, sum(file.position for file in files))

    for piece in paired_pieces(files) if len(files) == 2 else zip(files[0].runs()):
        while size := len(piece[0].reads):
            lengths = np.sum([run.reads["length"] for run in piece], axis=0)
            running_bases = bases + np.cumsum(lengths)
            running_bytes = (
                held_bytes + sum(run.reads["qualities"] - run.reads["name"][0] for run in piece) + lengths
            )
            to_close = int(np.searchsorted(running_bases, window_bases)) + 1
            if len(piece) == 1:
                to_close += (singles + to_close) % 2
            to_fill = int(np.searchsorted(running_bytes, batch_bytes)) + 1
            count = min(size, to_close, to_fill)
            for run in piece:
                run.reads["rank"][:count] = np.arange(count) + singles + pairs
            held.append(tuple(run.part(0, count) for run in piece))
            singles, pairs = (singles + count, 0) if len(piece) == 1 else (0, pairs + count)
            bases, held_bytes = int(running_bases[count - 1]), int(running_bytes[count - 1])
            piece = tuple(run.part(count) for run in piece)
            if count in (to_close, to_fill):
                yield batch(closes_window=count == to_close)
                held, held_bytes = [], 0
            if count == to_close:
                bases = singles = pairs = 0
    if singles or pairs:
        yield batch(closes_window=True)
