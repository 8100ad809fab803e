"""Cutting the reads into windows, which share an estimate of insert sizes, and those into batches."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mapper.reads.batch import FIRST_MATE, SINGLE
from mapper.reads.mates import Piece
from mapper.reads.stream import ReadFile


class HostBatch(NamedTuple):
    pieces: list[Piece]
    closes_window: bool
    singles: int  # in its window so far
    pairs: int
    bytes_read: int  # from all files so far


def with_mate(piece: Piece, count: int) -> int:
    """One more, if a cut after `count` reads would part two interleaved mates."""
    roles = piece[-1].reads["role"]
    return count + int(count <= len(roles) and roles[count - 1] == FIRST_MATE)


def number_reads(piece: Piece, singles: int, pairs: int) -> tuple[int, int]:
    """Give the reads their ranks, counting on; returns the new counts."""
    roles = piece[0].reads["role"]
    single_counts, pair_counts = singles + np.cumsum(roles == SINGLE), pairs + np.cumsum(roles == FIRST_MATE)
    ranks = np.where(roles == SINGLE, single_counts, pair_counts) - 1
    for run in piece:
        run.reads["rank"] = ranks
    return int(single_counts[-1]), int(pair_counts[-1])


def batches(
    pieces: Iterator[Piece], files: Sequence[ReadFile], window_bases: int, batch_bytes: int
) -> Iterator[HostBatch]:
    """A window closes once it holds `window_bases` and an even number of reads, but never between mates."""
    held: list[Piece] = []
    held_bytes = bases = singles = pairs = 0

    def batch(closes_window: bool) -> HostBatch:
        return HostBatch(held, closes_window, singles, pairs, sum(file.position for file in files))

    for piece in pieces:
        while size := len(piece[0].reads):
            lengths = np.sum([run.reads["length"] for run in piece], axis=0)
            offsets = np.sum([run.reads["qualities"] - run.reads["name"][0] for run in piece], axis=0)
            running_bases, running_bytes = bases + np.cumsum(lengths), held_bytes + offsets + lengths
            to_close = int(np.searchsorted(running_bases, window_bases)) + 1
            to_close = with_mate(piece, to_close + (singles + to_close * len(piece)) % 2)
            to_fill = with_mate(piece, int(np.searchsorted(running_bytes, batch_bytes)) + 1)
            count = min(size, to_close, to_fill)
            held.append(tuple(run.part(0, count) for run in piece))
            singles, pairs = number_reads(held[-1], singles, pairs)
            bases, held_bytes = int(running_bases[count - 1]), int(running_bytes[count - 1])
            piece = tuple(run.part(count) for run in piece)
            if count in (to_close, to_fill):
                yield batch(closes_window=count == to_close)
                held, held_bytes = [], 0
            if count == to_close:
                bases = singles = pairs = 0
    if singles or pairs:
        yield batch(closes_window=True)
