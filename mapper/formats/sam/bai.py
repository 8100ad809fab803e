"""Building a BAI or CSI index as the sorted records go by, since reading them again is slower than sorting.

A virtual offset is a BGZF block's offset in the file, shifted by 16 bits, plus an offset in that block's
text. A window is 16 kb of a contig: an interval of the linear index, and also a bin of the finest level.
"""

import struct
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from kernelkit.devices.cpu import Cpu, borrow
from kernelkit.language import Array, Record, dtype_of, host_kernel, i32, i64, u8
from mapper.formats.gzip import bgzf
from mapper.formats.sam.bam_record import CONTIG_AT, POSITION_AT, flag_of, record_size, reference_span, signed
from mapper.formats.sam.bins import BAI_DEPTH, FINEST_BIN_SHIFT, Layout, first_bin, index_bin
from mapper.formats.sam.flags import UNMAPPED

BLOCK_SHIFT = 16


class IndexChunk(Record):
    """Consecutive records of one bin. A record that reaches a new window also starts a new index chunk."""

    start: i64
    end: i64
    contig: i32
    bin: i32
    last_window: i32  # the furthest that this or an earlier chunk of the contig reaches
    mapped: i32
    unmapped: i32


IndexChunks = NDArray[np.void]


@host_kernel
def find_chunks(
    _item: int, text: Array[u8], size: int, depth: int, chunks: Array[IndexChunk], found: Array[i64]
) -> None:
    """Cut sorted BAM records into index chunks, with offsets into the text. Leave their count in `found`."""
    at, count, contig, last_bin, window = 0, 0, -2, -1, -1
    while at < size:
        record = text + at
        is_unmapped, start = flag_of(record) & UNMAPPED != 0, max(signed(record, POSITION_AT, 4), 0)
        end = start + (1 if is_unmapped else max(reference_span(record), 1))
        if signed(record, CONTIG_AT, 4) != contig:
            contig, window = signed(record, CONTIG_AT, 4), -1
        own_bin = index_bin(start, end, depth)
        if own_bin != last_bin or (end - 1) >> FINEST_BIN_SHIFT > window:
            chunk, last_bin, window = chunks[count], own_bin, max((end - 1) >> FINEST_BIN_SHIFT, window)
            chunk.start, chunk.contig, chunk.bin, chunk.last_window = at, contig, own_bin, window
            chunk.mapped = chunk.unmapped = 0
            count += 1
        chunk, at = chunks[count - 1], at + record_size(record)
        chunk.end = at
        chunk.mapped += not is_unmapped
        chunk.unmapped += is_unmapped
    found[0] = count


def chunks_in(
    host: Cpu, text: NDArray[np.uint8], records: int, blocks: NDArray[np.uint8], depth: int
) -> IndexChunks:
    """Return the index chunks of a text, with virtual offsets from the first of its BGZF `blocks`."""
    chunks, found = np.empty(records, dtype_of(IndexChunk)), np.zeros(1, np.int64)
    host.launch(find_chunks, 1, borrow(text), len(text), depth, borrow(chunks), borrow(found))
    chunks, starts = chunks[: found[0]].copy(), np.array(bgzf.block_starts(blocks.data))
    for field in "start", "end":
        block, within = np.divmod(chunks[field], bgzf.BLOCK_BYTES)
        chunks[field] = starts[block] << BLOCK_SHIFT | within
    return chunks


def moved(chunks: IndexChunks, file_offset: int) -> IndexChunks:
    """Add the file offset of their first block to the index chunks, in place, and return them."""
    for field in "start", "end":
        chunks[field] += file_offset << BLOCK_SHIFT
    return chunks


def packed_bins(chunks: IndexChunks, windows: NDArray[np.int64], layout: Layout) -> tuple[int, bytes]:
    """Return a contig's number of bins, and their bytes. A bin's index chunks that meet in a block merge."""
    chunks = chunks.take(chunks["bin"].argsort(kind="stable"))
    opens_bin = np.append(True, np.diff(chunks["bin"]) != 0)
    skips_block = chunks["start"][1:] >> BLOCK_SHIFT > chunks["end"][:-1] >> BLOCK_SHIFT
    opens = opens_bin | np.append(True, skips_block)
    offsets = np.stack([chunks["start"][opens], chunks["end"][np.append(opens[1:], True)]], axis=1)
    firsts, bins = np.flatnonzero(opens_bin[opens]), chunks["bin"][opens_bin]
    head = [bins, np.diff(firsts, append=len(offsets))]
    if layout.depth != BAI_DEPTH:  # CSI has no list of windows, but each bin has the offset of its first
        levels = np.array([first_bin(level) for level in range(layout.depth + 1)])
        level = levels.searchsorted(bins, "right") - 1
        first_offsets = windows[(bins - levels[level]) << 3 * (layout.depth - level)]
        head[1:1] = first_offsets & 0xFFFFFFFF, first_offsets >> 32
    words = np.insert(
        offsets.view(np.uint32).ravel(),
        np.repeat(4 * firsts, len(head)),
        np.stack(head, axis=1).ravel().astype(np.uint32),
    )
    return len(bins), words.tobytes()


def packed_contig(chunks: IndexChunks, layout: Layout) -> Iterator[bytes]:
    """Yield one contig's part of the index: its bins, the pseudo-bin and, for BAI, the linear index."""
    is_bai = layout.depth == BAI_DEPTH
    if not len(chunks):
        yield bytes(8 if is_bai else 4)
        return
    reach = np.maximum.accumulate(chunks["last_window"])
    windows = chunks["start"][reach.searchsorted(np.arange(reach[-1] + 1))]
    count, bins = packed_bins(chunks, windows, layout)
    totals = chunks["start"][0], chunks["end"][-1], chunks["mapped"].sum(), chunks["unmapped"].sum()
    yield struct.pack("<i", count + 1) + bins  # the pseudo-bin follows, with the totals
    yield struct.pack("<Ii4Q" if is_bai else "<I8xi4Q", first_bin(layout.depth + 1) + 1, 2, *totals)
    if is_bai:
        yield struct.pack("<i", len(windows)) + windows.tobytes()


def packed_index(parts: Sequence[IndexChunks], contigs: int, layout: Layout) -> bytes:
    """Return the whole index file, from all index chunks in file order."""
    chunks = np.concatenate([np.empty(0, dtype_of(IndexChunk)), *parts], dtype=dtype_of(IndexChunk))
    bounds = chunks["contig"].astype(np.uint32).searchsorted(np.arange(contigs + 1)).tolist()
    body = [part for first, stop in pairwise(bounds) for part in packed_contig(chunks[first:stop], layout)]
    body.append(struct.pack("<Q", chunks["unmapped"][bounds[-1] :].sum()))
    if layout.depth == BAI_DEPTH:
        return b"".join([struct.pack("<4si", b"BAI\1", contigs), *body])
    data = b"".join([struct.pack("<4s4i", b"CSI\1", FINEST_BIN_SHIFT, layout.depth, 0, contigs), *body])
    return bgzf.compress(memoryview(data)) + bgzf.END_OF_FILE
