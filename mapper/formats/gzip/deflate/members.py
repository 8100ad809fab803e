"""Writing texts of any size as one gzip member each, in which the DEFLATE blocks follow bit on bit."""

import numpy as np

from kernelkit.devices.device import Device
from kernelkit.host.ranges import Numbers, cut_ranges
from kernelkit.language import WORD_BYTES, Array, i64, kernel, stack, u8
from mapper.formats.gzip.bgzf import BLOCK_BYTES
from mapper.formats.gzip.deflate.bits import BitSink, flush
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
from mapper.formats.gzip.deflate.text import SEGMENTS_PER_BLOCK, with_blocks

MAGIC_AND_METHOD, UNKNOWN_SYSTEM, HEADER_BYTES = 0x088B1F, 0xFF, 10


@kernel
def count_block_bits(block: int, coded: CodedText, bits: Array[i64]) -> None:
    bits[block] = lay_out_block(coded, block)


@kernel
def write_member_segment(segment: int, coded: CodedText, first_bits: Array[i64], words: Array[i64]) -> None:
    sink = stack(BitSink, 1)[0]
    sink.words, sink.at, sink.pending = words, first_bits[segment // SEGMENTS_PER_BLOCK], 0
    put_segment(sink, coded, segment)
    flush(sink)


@kernel
def write_member_frame(
    block: int, coded: CodedText, first_bits: Array[i64], leaders: Array[i64], words: Array[i64]
) -> None:
    """Write what surrounds a block's segments. `leaders` has the first block of each block's member."""
    sink, is_first = stack(BitSink, 1)[0], leaders[block] == block
    is_final = block + 1 == coded.text.blocks or leaders[block + 1] != leaders[block]
    sink.words, sink.at, sink.pending = words, first_bits[block] - 8 * HEADER_BYTES * is_first, 0
    if is_first:
        put_field(sink, MAGIC_AND_METHOD, 4 * HEADER_BYTES)
        put_field(sink, UNKNOWN_SYSTEM << 32, 4 * HEADER_BYTES)
    put_block_ends(sink, coded, block, is_final)
    if is_final:
        put_trailer(sink, coded, leaders[block], block + 1)
    flush(sink)


def gzip_members(
    device: Device, data: Array[u8], starts: Numbers, ends: Numbers
) -> tuple[Array[u8], Numbers]:
    """Return a member for each of these parts of the data, end to end, and their bounds.

    No part may be empty, and WORD_BYTES of any value must follow the data.
    """
    counts, members, block_starts = cut_ranges(starts, ends, BLOCK_BYTES)
    firsts = counts.cumsum() - counts
    coded = coded_text(device, with_blocks(device, data, block_starts, ends[members]))
    device.launch(count_block_bits, len(members), coded, bits := device.empty(i64, len(members)))
    before = np.append(0, device.download(bits).cumsum())
    sizes = HEADER_BYTES + (before[firsts + counts] - before[firsts] + 7) // 8 + TRAILER_BYTES
    bounds = np.append(0, sizes.cumsum())
    first_bits = device.upload(before[:-1] + (8 * (bounds[:-1] + HEADER_BYTES) - before[firsts])[members])
    words = device.zeros(i64, int(bounds[-1]) // WORD_BYTES + 1)
    device.launch(write_member_segment, len(coded.segments), coded, first_bits, words)
    device.launch(write_member_frame, len(members), coded, first_bits, device.upload(firsts[members]), words)
    return words.view(u8), bounds
