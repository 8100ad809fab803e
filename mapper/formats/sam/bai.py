"""Building a BAI or CSI index as the sorted records go by, since reading them again is slower than sorting.

A virtual offset is a BGZF block's offset in the file, shifted by 16 bits, plus an offset in that block's
text. A window is 16 kb of a contig: an interval of the linear index, and also a bin of the finest level.
"""

import struct
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kernelkit.devices.cpu import Cpu, borrow
from kernelkit.language import Array, Record, dtype_of, host_kernel, i32, i64, inline, stack, u8
from mapper.formats.gzip import bgzf
from mapper.formats.gzip.bgzf import BLOCK_BYTES
from mapper.formats.sam.bins import BAI_DEPTH, CSI_DEPTH, FINEST_BIN_SHIFT, Layout, first_bin, index_bin
from mapper.formats.sam.placements import Placement, Placements
from mapper.formats.sam.sink import Sink, put_binary

BLOCK_SHIFT = 16
LEVELS = CSI_DEPTH + 2  # a read may pass the end of the longest contig


class IndexChunk(Record):
    """Records of one bin, less than a block apart. One that reaches a new window starts a new chunk."""

    start: i64
    end: i64
    contig: i32
    bin: i32
    last_window: i32  # the furthest that this or an earlier chunk of the contig reaches
    mapped: i32
    unmapped: i32


IndexChunks = NDArray[np.void]


@inline
def level_of(own_bin: int) -> int:
    level = 0
    while own_bin >= first_bin(level + 1):
        level += 1
    return level


@host_kernel
def find_chunks(
    _item: int,
    placements: Array[Placement],
    starts: Array[i64],
    records: int,
    depth: int,
    chunks: Array[IndexChunk],
    found: Array[i64],
) -> None:
    """Cut sorted records into index chunks, with offsets into their text. Leave their count in `found`."""
    latest, count, contig, window = stack(int, LEVELS), 0, -2, -1  # the last chunk of each level
    for number in range(records):
        own = placements[number]
        if own.contig != contig:
            contig, window = own.contig, -1
            for level in range(LEVELS):
                latest[level] = -1
        own_bin, own_window = index_bin(own.start, own.end, depth), (own.end - 1) >> FINEST_BIN_SHIFT
        level = level_of(own_bin)
        chunk = chunks[max(latest[level], 0)]
        is_near = latest[level] >= 0 and chunk.end // BLOCK_BYTES == starts[number] // BLOCK_BYTES
        if not is_near or chunk.bin != own_bin or own_window > window:
            chunk, latest[level], count, window = chunks[count], count, count + 1, max(own_window, window)
            chunk.start, chunk.contig, chunk.bin, chunk.last_window = starts[number], contig, own_bin, window
            chunk.mapped = chunk.unmapped = 0
        chunk.end = starts[number + 1]
        chunk.mapped += not own.is_unmapped
        chunk.unmapped += own.is_unmapped
    found[0] = count


def chunks_in(
    host: Cpu, placements: Placements, starts: NDArray[np.int64], blocks: NDArray[np.uint8], depth: int
) -> IndexChunks:
    """Return the index chunks of records, with virtual offsets from the first of their BGZF `blocks`."""
    chunks, found = np.empty(len(placements), dtype_of(IndexChunk)), np.zeros(1, np.int64)
    given = borrow(placements), borrow(starts), len(placements), depth
    host.launch(find_chunks, 1, *given, borrow(chunks), borrow(found))
    chunks, block_starts = chunks[: found[0]].copy(), np.array(bgzf.block_starts(blocks.data))
    for field in "start", "end":
        block, within = np.divmod(chunks[field], BLOCK_BYTES)
        chunks[field] = block_starts[block] << BLOCK_SHIFT | within
    return chunks


def moved(chunks: IndexChunks, file_offset: int) -> IndexChunks:
    """Add the file offset of their first block to the index chunks, in place, and return them."""
    for field in "start", "end":
        chunks[field] += file_offset << BLOCK_SHIFT
    return chunks


@inline
def fill_in(sink: Sink, at: int, count: int) -> None:
    """Write a count in the place that was left for it."""
    end, sink.at = sink.at, at
    put_binary(sink, count, 4)
    sink.at = end


@inline
def window_start(chunks: Array[IndexChunk], count: int, window: int) -> int:
    """Return the offset of a contig's first chunk that reaches the window."""
    low, high = 0, count - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if chunks[middle].last_window < window else (low, middle)
    return chunks[low].start


@inline
def put_bins(sink: Sink, chunks: Array[IndexChunk], by_bin: Array[IndexChunk], count: int, depth: int) -> int:
    """Write a contig's bins, and return their number. A bin's index chunks that meet in a block merge."""
    at = bins = 0
    while at < count:
        own_bin, bins, merged = by_bin[at].bin, bins + 1, 0
        put_binary(sink, own_bin, 4)
        if depth != BAI_DEPTH:  # CSI has no list of windows, but each bin has the offset of its first
            level = level_of(own_bin)
            window = (own_bin - first_bin(level)) << 3 * max(depth - level, 0)
            put_binary(sink, window_start(chunks, count, window), 8)
        count_at, sink.at = sink.at, sink.at + 4
        while at < count and by_bin[at].bin == own_bin:
            if merged and by_bin[at].start >> BLOCK_SHIFT <= by_bin[at - 1].end >> BLOCK_SHIFT:
                sink.at -= 8
            else:
                put_binary(sink, by_bin[at].start, 8)
                merged += 1
            put_binary(sink, by_bin[at].end, 8)
            at += 1
        fill_in(sink, count_at, merged)
    return bins


@inline
def put_totals(sink: Sink, chunks: Array[IndexChunk], count: int, depth: int) -> None:
    """Write the pseudo-bin."""
    end = mapped = unmapped = 0
    for at in range(count):
        chunk = chunks[at]
        end, mapped, unmapped = max(end, chunk.end), mapped + chunk.mapped, unmapped + chunk.unmapped
    put_binary(sink, first_bin(depth + 1) + 1, 4)
    put_binary(sink, 0, 0 if depth == BAI_DEPTH else 8)
    put_binary(sink, 2, 4)
    for value in (chunks[0].start, end, mapped, unmapped):
        put_binary(sink, value, 8)


@host_kernel
def write_index(
    _item: int,
    chunks: Array[IndexChunk],
    by_bin: Array[IndexChunk],
    firsts: Array[i64],
    contigs: int,
    depth: int,
    writing: bool,
    data: Array[u8],
    size: Array[i64],
) -> None:
    """Write each contig's bins, its pseudo-bin and, for BAI, its linear index. Set `size` to the bytes."""
    sink = stack(Sink, 1)[0]
    sink.data, sink.at, sink.writing = data, 0, writing
    for contig in range(contigs):
        own, count, bins = chunks + firsts[contig], firsts[contig + 1] - firsts[contig], 0
        for at in range(1, count):  # each slab has counted only its own
            own[at].last_window = max(own[at].last_window, own[at - 1].last_window)
        count_at, sink.at = sink.at, sink.at + 4
        if count:
            bins = 1 + put_bins(sink, own, by_bin + firsts[contig], count, depth)
            put_totals(sink, own, count, depth)
        fill_in(sink, count_at, bins)
        if depth == BAI_DEPTH:
            windows = own[count - 1].last_window + 1 if count else 0
            put_binary(sink, windows, 4)
            for window in range(windows):
                put_binary(sink, window_start(own, count, window), 8)
    size[0] = sink.at


def packed_index(host: Cpu, parts: Sequence[IndexChunks], contigs: int, layout: Layout) -> bytes:
    """Return the whole index file, from all index chunks in file order."""
    chunks = np.concatenate([np.empty(0, dtype_of(IndexChunk)), *parts], dtype=dtype_of(IndexChunk))
    numbers, size = chunks["contig"].astype(np.uint32), np.zeros(1, np.int64)
    by_bin, firsts = (
        chunks.take(np.lexsort((chunks["bin"], numbers))),
        numbers.searchsorted(np.arange(contigs + 1)),
    )
    for writing in False, True:
        body = np.empty(size[0], np.uint8)
        given = borrow(chunks), borrow(by_bin), borrow(firsts), contigs, layout.depth
        host.launch(write_index, 1, *given, writing, borrow(body), borrow(size))
    rest = body.tobytes() + struct.pack("<Q", chunks["unmapped"][firsts[-1] :].sum())
    if layout.depth == BAI_DEPTH:
        return struct.pack("<4si", b"BAI\1", contigs) + rest
    data = struct.pack("<4s4i", b"CSI\1", FINEST_BIN_SHIFT, layout.depth, 0, contigs) + rest
    return bgzf.compress(memoryview(data)) + bgzf.END_OF_FILE
