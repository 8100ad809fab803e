"""Cutting the reads into windows, which share an estimate of insert sizes, and those into batches."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kernelkit.devices.cpu import borrow
from kernelkit.language import Array, Record, dtype_of, host_kernel, i64
from mapper.formats.reads import FIRST_MATE, SINGLE, Read
from mapper.input.mates import PairedChunk
from mapper.input.read_file import ReadFile

UNBOUNDED = 1 << 62


class Window(NamedTuple):
    """The size of a window, like bwa's -K.

    A window closes once it has this many bases and an even number of reads, or this many templates. It never
    closes between mates.
    """

    bases: int = UNBOUNDED
    templates: int = UNBOUNDED  # 0 makes each batch a window


class HostBatch(NamedTuple):
    """A batch of reads that has not been uploaded yet."""

    paired_chunks: list[PairedChunk]
    closes_window: bool
    singles: int  # in its window so far
    pairs: int
    bytes_read: int  # from all files so far
    are_merged: bool = False  # whether its reads are merged mates


class WindowState(Record):
    """How much the open window and its open batch hold so far."""

    bases: i64
    singles: i64
    pairs: i64
    batch_bytes: i64
    taken: i64  # reads, from each chunk of the last paired chunk
    ends_batch: i64
    closes_window: i64


@host_kernel
def take_reads(
    _item: int,
    reads: Array[Read],
    mates: Array[Read],
    count: int,
    has_mates: bool,
    window: Window,
    batch_bytes: int,
    state: Array[WindowState],
) -> None:
    """Add reads to the open batch until it ends, and give each its rank in the window.

    `mates` are the reads of a second file if `has_mates`, and otherwise `reads` again.
    """
    filling, taken, ends_batch, closes_window = state[0], 0, False, False
    bases, singles, pairs, size = filling.bases, filling.singles, filling.pairs, 0
    while taken < count:
        read, mate = reads[taken], mates[taken]
        taken += 1
        singles, pairs = singles + (read.role == SINGLE), pairs + (read.role == FIRST_MATE)
        read.rank = mate.rank = (singles if read.role == SINGLE else pairs) - 1
        bases += read.length + (mate.length if has_mates else 0)
        size = filling.batch_bytes + read.qualities + read.length - reads[0].name
        size += mate.qualities + mate.length - mates[0].name if has_mates else 0
        awaits_mate = read.role == FIRST_MATE and not has_mates
        closes_window |= bases >= window.bases and (singles + awaits_mate) % 2 == 0
        closes_window |= singles + pairs >= window.templates if window.templates else size >= batch_bytes
        ends_batch |= closes_window or size >= batch_bytes
        if ends_batch and not awaits_mate:
            break
    filling.bases, filling.singles, filling.pairs, filling.batch_bytes = bases, singles, pairs, size
    filling.taken, filling.ends_batch, filling.closes_window = taken, ends_batch, closes_window


def batches(
    paired_chunks: Iterator[PairedChunk],
    files: Sequence[ReadFile],
    window: Window,
    batch_bytes: Callable[[], int],
) -> Iterator[HostBatch]:
    """Yield the reads in batches that never span two windows. `batch_bytes` is asked anew for each."""
    held: list[PairedChunk] = []
    state = np.zeros(1, dtype_of(WindowState))
    filling, limits = state[0], (window, batch_bytes())

    def batch(closes_window: bool) -> HostBatch:
        position = sum(file.position for file in files)
        return HostBatch(held, closes_window, int(filling["singles"]), int(filling["pairs"]), position)

    for paired in paired_chunks:
        while size := len(paired[0].reads):
            reads, mates = borrow(paired[0].reads), borrow(paired[-1].reads)
            files[0].host.launch(take_reads, 1, reads, mates, size, len(paired) == 2, *limits, borrow(state))
            held.append(tuple(chunk.part(0, filling["taken"]) for chunk in paired))
            paired = tuple(chunk.part(filling["taken"]) for chunk in paired)
            if filling["ends_batch"]:
                yield batch(bool(filling["closes_window"]))
                held, filling["batch_bytes"], limits = [], 0, (window, batch_bytes())
            if filling["closes_window"]:
                state.fill(0)
    if filling["singles"] or filling["pairs"]:
        yield batch(closes_window=True)
