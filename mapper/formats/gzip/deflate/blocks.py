"""Writing BGZF blocks: each is measured, given its offset, and then written by many threads at once.

A BGZF block holds one DEFLATE block, with dynamic Huffman codes or stored, whichever is smaller.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelkit.collectives import sizes_to_starts
from kernelkit.devices.device import Device
from kernelkit.language import Array, Record, function, i32, i64, inline, kernel, stack, u32
from mapper.formats.gzip.bgzf import BLOCK_BYTES, HEADER
from mapper.formats.gzip.crc import checksum_of, checksum_tables, extended
from mapper.formats.gzip.deflate.bits import Bits, BitSink, flush, joined, move_to, put_bits
from mapper.formats.gzip.deflate.huffman import code_of, make_codes
from mapper.formats.gzip.deflate.matches import Tokens, choose_matches, token_place
from mapper.formats.gzip.deflate.symbols import (
    END_OF_BLOCK,
    FIRST_CODE_LENGTH,
    FIRST_DISTANCE,
    FIRST_LENGTH,
    SYMBOLS,
    count_symbols,
    number_of,
)
from mapper.formats.gzip.deflate.text import (
    SEGMENT_BYTES,
    SEGMENTS_PER_BLOCK,
    WORD_BYTES,
    DeflateInput,
    bounds,
    pieces,
)

HEADER_FIELDS = tuple(np.frombuffer(HEADER, "<u4").tolist())
HEADER_BYTES, TRAILER_BYTES = len(HEADER) + 2, 8  # with BSIZE; CRC32 and ISIZE
STORED_HEADER, STORED_HEADER_BYTES = 0b001, 5  # BFINAL and BTYPE; the bytes include LEN and NLEN
CODE_LENGTH_ORDER = (16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15)
CODE_LENGTH_BITS = 3
# BFINAL, BTYPE, HLIT, HDIST and HCLEN. Every alphabet is given in full.
DYNAMIC_HEADER = (
    0b101
    | (FIRST_DISTANCE - FIRST_LENGTH) << 3
    | (FIRST_CODE_LENGTH - FIRST_DISTANCE - 1) << 8
    | (len(CODE_LENGTH_ORDER) - 4) << 13
)
DYNAMIC_HEADER_BITS = 17


class CodedText(NamedTuple):
    """The text with its tokens, and with each block's Huffman codes."""

    text: DeflateInput
    tokens: Tokens
    codes: Array[i32]


class CodedSegment(Record):
    """A segment's CRC-32, and its size and position in a block with dynamic codes."""

    checksum: u32
    bits: i32
    first_bit: i32  # from its block's start


@inline
def bits_of_token(coded: CodedText, codes: Array[i32], segment: int, number: int) -> Bits:
    symbol, extra, extra_bits = number_of(coded.tokens.items[token_place(segment, number)])
    return joined(code_of(codes, symbol), Bits(extra, extra_bits))


@inline
def bits_of_code_length(codes: Array[i32], symbol: int) -> Bits:
    """Return the bits for a symbol's code length. Repeat codes go unused, as BAM has nearly every byte."""
    return code_of(codes, FIRST_CODE_LENGTH + code_of(codes, symbol).size)


@inline
def stored_size(text: DeflateInput, block: int) -> int:
    """Return the size that the BGZF block would have with no compression."""
    start, end = bounds(text, block, BLOCK_BYTES)
    return HEADER_BYTES + STORED_HEADER_BYTES + end - start + TRAILER_BYTES


@inline
def is_stored(text: DeflateInput, starts: Array[i64], block: int) -> bool:
    return starts[block + 1] - starts[block] == stored_size(text, block)


@kernel
def measure_segment(
    segment: int, coded: CodedText, tables: Array[u32], segments: Array[CodedSegment]
) -> None:
    """Compute a segment's CRC-32 and its size in bits."""
    at, end = bounds(coded.text, segment, SEGMENT_BYTES)
    segments[segment].checksum = checksum_of(tables, coded.text.data, at, end)
    codes, total = coded.codes + segment // SEGMENTS_PER_BLOCK * SYMBOLS, 0
    for number in range(coded.tokens.counts[segment]):
        total += bits_of_token(coded, codes, segment, number).size
    segments[segment].bits = total


@kernel
def measure_block(block: int, coded: CodedText, segments: Array[CodedSegment], sizes: Array[i64]) -> None:
    """Give each of a block's segments its first bit, and compute the block's size in bytes."""
    codes = coded.codes + block * SYMBOLS
    bits = 8 * HEADER_BYTES + DYNAMIC_HEADER_BITS + CODE_LENGTH_BITS * len(CODE_LENGTH_ORDER)
    for symbol in range(FIRST_CODE_LENGTH):
        bits += bits_of_code_length(codes, symbol).size
    for segment in range(block * SEGMENTS_PER_BLOCK, (block + 1) * SEGMENTS_PER_BLOCK):
        segments[segment].first_bit = bits
        bits += segments[segment].bits
    bits += code_of(codes, END_OF_BLOCK).size
    sizes[block] = min((bits + 7) // 8 + TRAILER_BYTES, stored_size(coded.text, block))


@kernel
def write_segment(
    segment: int, coded: CodedText, segments: Array[CodedSegment], starts: Array[i64], words: Array[i64]
) -> None:
    """Write a segment's literals and matches, or its plain bytes if the block is stored."""
    block = segment // SEGMENTS_PER_BLOCK
    at, end = bounds(coded.text, segment, SEGMENT_BYTES)
    sink, codes = stack(BitSink, 1)[0], coded.codes + block * SYMBOLS
    sink.words, sink.at, sink.pending = words, 8 * starts[block], 0
    if is_stored(coded.text, starts, block):
        sink.at += 8 * (HEADER_BYTES + STORED_HEADER_BYTES + at % BLOCK_BYTES)
        for place in range(at, end):
            put_bits(sink, Bits(coded.text.data[place], 8))
    else:
        sink.at += segments[segment].first_bit
        for number in range(coded.tokens.counts[segment]):
            put_bits(sink, bits_of_token(coded, codes, segment, number))
    flush(sink)


@function
def put_field(sink: BitSink, value: int, size: int) -> None:
    put_bits(sink, Bits(value, size))


@inline
def put_code_lengths(sink: BitSink, codes: Array[i32]) -> None:
    """Write the header of a block with dynamic Huffman codes (RFC 1951, section 3.2.7)."""
    put_field(sink, DYNAMIC_HEADER, DYNAMIC_HEADER_BITS)
    for size in CODE_LENGTH_ORDER:
        put_field(sink, code_of(codes, FIRST_CODE_LENGTH + size).size, CODE_LENGTH_BITS)
    for symbol in range(FIRST_CODE_LENGTH):
        put_bits(sink, bits_of_code_length(codes, symbol))


@inline
def block_checksum(text: DeflateInput, tables: Array[u32], segments: Array[CodedSegment], block: int) -> int:
    checksum = 0
    for segment in range(block * SEGMENTS_PER_BLOCK, (block + 1) * SEGMENTS_PER_BLOCK):
        start, end = bounds(text, segment, SEGMENT_BYTES)
        checksum = extended(tables, checksum, segments[segment].checksum, end - start)
    return checksum


@kernel
def write_frame(
    block: int,
    coded: CodedText,
    tables: Array[u32],
    segments: Array[CodedSegment],
    starts: Array[i64],
    words: Array[i64],
) -> None:
    """Write what surrounds a block's segments: the headers, the end-of-block code and the gzip trailer."""
    start, end = bounds(coded.text, block, BLOCK_BYTES)
    sink, codes, size = stack(BitSink, 1)[0], coded.codes + block * SYMBOLS, end - start
    sink.words, sink.at, sink.pending = words, 8 * starts[block], 0
    for field in HEADER_FIELDS:
        put_field(sink, field, 32)
    put_field(sink, starts[block + 1] - starts[block] - 1, 16)
    if is_stored(coded.text, starts, block):
        put_field(sink, STORED_HEADER | size << 8 | (size ^ 0xFFFF) << 24, 8 * STORED_HEADER_BYTES)
    else:
        put_code_lengths(sink, codes)
        last = segments[(block + 1) * SEGMENTS_PER_BLOCK - 1]
        move_to(sink, 8 * starts[block] + last.first_bit + last.bits)
        put_bits(sink, code_of(codes, END_OF_BLOCK))
    move_to(sink, 8 * (starts[block + 1] - TRAILER_BYTES))
    put_field(sink, block_checksum(coded.text, tables, segments, block), 32)
    put_field(sink, size, 32)
    flush(sink)


def compress(device: Device, text: DeflateInput) -> NDArray[np.uint8]:
    """Return the text as BGZF blocks, on the host. Every device gives the same bytes."""
    blocks = pieces(text, BLOCK_BYTES)
    if not blocks:
        return np.empty(0, np.uint8)
    tables = device.share(checksum_tables(SEGMENT_BYTES))
    tokens = choose_matches(device, text)
    coded = CodedText(text, tokens, make_codes(device, count_symbols(device, tokens)))
    segments, starts = device.empty(CodedSegment, blocks * SEGMENTS_PER_BLOCK), device.empty(i64, blocks + 1)
    device.launch(measure_segment, len(segments), coded, tables, segments)
    device.launch(measure_block, blocks, coded, segments, starts)
    size = sizes_to_starts(device, starts)
    words = device.zeros(i64, -(-size // WORD_BYTES))
    device.launch(write_segment, len(segments), coded, segments, starts, words)
    device.launch(write_frame, blocks, coded, tables, segments, starts, words)
    return device.download(words).view(np.uint8)[:size]
