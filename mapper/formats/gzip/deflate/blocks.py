"""Writing BGZF blocks. Each holds one DEFLATE block, coded or stored, whichever is smaller."""

import numpy as np
from numpy.typing import NDArray

from kernelkit.collectives import sizes_to_starts
from kernelkit.devices.device import Device
from kernelkit.language import WORD_BYTES, Array, i64, inline, kernel, stack, u8
from mapper.formats.gzip.bgzf import BLOCK_BYTES, HEADER
from mapper.formats.gzip.deflate.bits import Bits, BitSink, flush, move_to, put_bits
from mapper.formats.gzip.deflate.coding import (
    TRAILER_BYTES,
    CodedText,
    coded_text,
    lay_out_block,
    put_block_ends,
    put_field,
    put_segment,
    put_trailer,
)
from mapper.formats.gzip.deflate.text import (
    SEGMENT_BYTES,
    SEGMENTS_PER_BLOCK,
    DeflateInput,
    block_bounds,
    segment_bounds,
    with_blocks,
)

HEADER_FIELDS = tuple(np.frombuffer(HEADER, "<u4").tolist())
HEADER_BYTES = len(HEADER) + 2  # with BSIZE
STORED_HEADER, STORED_HEADER_BYTES = 0b001, 5  # BFINAL and BTYPE; the bytes include LEN and NLEN


@inline
def stored_size(text: DeflateInput, block: int) -> int:
    """Return the size that the BGZF block would have with no compression."""
    start, end = block_bounds(text, block)
    return HEADER_BYTES + STORED_HEADER_BYTES + end - start + TRAILER_BYTES


@inline
def is_stored(text: DeflateInput, starts: Array[i64], block: int) -> bool:
    return starts[block + 1] - starts[block] == stored_size(text, block)


@kernel
def measure_block(block: int, coded: CodedText, sizes: Array[i64]) -> None:
    size = HEADER_BYTES + (lay_out_block(coded, block) + 7) // 8 + TRAILER_BYTES
    sizes[block] = min(size, stored_size(coded.text, block))


@kernel
def write_segment(segment: int, coded: CodedText, starts: Array[i64], words: Array[i64]) -> None:
    """Write a segment's literals and matches, or its plain bytes if the block is stored."""
    sink, block = stack(BitSink, 1)[0], segment // SEGMENTS_PER_BLOCK
    sink.words, sink.at, sink.pending = words, 8 * (starts[block] + HEADER_BYTES), 0
    if is_stored(coded.text, starts, block):
        at, end = segment_bounds(coded.text, segment)
        sink.at += 8 * (STORED_HEADER_BYTES + segment % SEGMENTS_PER_BLOCK * SEGMENT_BYTES)
        for place in range(at, end):
            put_bits(sink, Bits(coded.text.data[place], 8))
    else:
        put_segment(sink, coded, segment)
    flush(sink)


@kernel
def write_frame(block: int, coded: CodedText, starts: Array[i64], words: Array[i64]) -> None:
    """Write what surrounds a block's segments: the headers, the end-of-block code and the gzip trailer."""
    sink, (start, end) = stack(BitSink, 1)[0], block_bounds(coded.text, block)
    sink.words, sink.at, sink.pending = words, 8 * starts[block], 0
    for field in HEADER_FIELDS:
        put_field(sink, field, 32)
    put_field(sink, starts[block + 1] - starts[block] - 1, 16)
    if is_stored(coded.text, starts, block):
        size = end - start
        put_field(sink, STORED_HEADER | size << 8 | (size ^ 0xFFFF) << 24, 8 * STORED_HEADER_BYTES)
        move_to(sink, sink.at + 8 * size)
    else:
        put_block_ends(sink, coded, block, True)
    put_trailer(sink, coded, block, block + 1)
    flush(sink)


def compress(device: Device, data: Array[u8], size: int) -> NDArray[np.uint8]:
    """Return the first `size` bytes as BGZF blocks, on the host. Every device gives the same bytes.

    WORD_BYTES of any value must follow them.
    """
    if not size:
        return np.empty(0, np.uint8)
    coded = coded_text(device, with_blocks(device, data, np.arange(0, size, BLOCK_BYTES), size))
    starts = device.empty(i64, coded.text.blocks + 1)
    device.launch(measure_block, coded.text.blocks, coded, starts)
    total = sizes_to_starts(device, starts)
    words = device.zeros(i64, -(-total // WORD_BYTES))
    device.launch(write_segment, len(coded.segments), coded, starts, words)
    device.launch(write_frame, coded.text.blocks, coded, starts, words)
    return device.download(words).view(np.uint8)[:total]
