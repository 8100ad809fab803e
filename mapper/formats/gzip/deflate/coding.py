"""Coding blocks as DEFLATE with dynamic Huffman codes. Each is measured, and then written by many threads."""

from typing import NamedTuple

from kernelkit.devices.device import Device
from kernelkit.language import Array, Record, function, i32, inline, kernel, u32
from mapper.formats.gzip.crc import checksum_of, checksum_tables, extended
from mapper.formats.gzip.deflate.bits import Bits, BitSink, joined, move_to, put_bits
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
from mapper.formats.gzip.deflate.text import SEGMENT_BYTES, SEGMENTS_PER_BLOCK, DeflateInput, segment_bounds

CODE_LENGTH_ORDER = (16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15)
CODE_LENGTH_BITS = 3
# BTYPE, HLIT, HDIST and HCLEN, above BFINAL. Every alphabet is given in full.
DYNAMIC_HEADER = (
    0b100
    | (FIRST_DISTANCE - FIRST_LENGTH) << 3
    | (FIRST_CODE_LENGTH - FIRST_DISTANCE - 1) << 8
    | (len(CODE_LENGTH_ORDER) - 4) << 13
)
DYNAMIC_HEADER_BITS = 17
TRAILER_BYTES = 8  # gzip's CRC32 and ISIZE


class CodedSegment(Record):
    """A segment's CRC-32, and its size and position in its block."""

    checksum: u32
    bits: i32
    first_bit: i32


class CodedText(NamedTuple):
    """The text with its tokens, and with each block's Huffman codes."""

    text: DeflateInput
    tokens: Tokens
    codes: Array[i32]
    segments: Array[CodedSegment]
    checksum_tables: Array[u32]


@inline
def bits_of_token(coded: CodedText, codes: Array[i32], segment: int, number: int) -> Bits:
    symbol, extra, extra_bits = number_of(coded.tokens.items[token_place(segment, number)])
    return joined(code_of(codes, symbol), Bits(extra, extra_bits))


@inline
def bits_of_code_length(codes: Array[i32], symbol: int) -> Bits:
    """Return the bits for a symbol's code length. Repeat codes go unused, as BAM has nearly every byte."""
    return code_of(codes, FIRST_CODE_LENGTH + code_of(codes, symbol).size)


@kernel
def measure_segment(segment: int, coded: CodedText) -> None:
    """Compute a segment's CRC-32 and its size in bits."""
    at, end = segment_bounds(coded.text, segment)
    coded.segments[segment].checksum = checksum_of(coded.checksum_tables, coded.text.data, at, end)
    codes, total = coded.codes + segment // SEGMENTS_PER_BLOCK * SYMBOLS, 0
    for number in range(coded.tokens.counts[segment]):
        total += bits_of_token(coded, codes, segment, number).size
    coded.segments[segment].bits = total


def coded_text(device: Device, text: DeflateInput) -> CodedText:
    """Choose the tokens and the codes. Before a block is written, it needs `lay_out_block`."""
    tables, tokens = device.share(checksum_tables(SEGMENT_BYTES)), choose_matches(device, text)
    codes = make_codes(device, count_symbols(device, tokens))
    coded = CodedText(text, tokens, codes, device.empty(CodedSegment, len(tokens.counts)), tables)
    device.launch(measure_segment, len(coded.segments), coded)
    return coded


@inline
def lay_out_block(coded: CodedText, block: int) -> int:
    """Give each of a block's segments its first bit, and return the block's size in bits."""
    codes = coded.codes + block * SYMBOLS
    bits = DYNAMIC_HEADER_BITS + CODE_LENGTH_BITS * len(CODE_LENGTH_ORDER)
    for symbol in range(FIRST_CODE_LENGTH):
        bits += bits_of_code_length(codes, symbol).size
    for segment in range(block * SEGMENTS_PER_BLOCK, (block + 1) * SEGMENTS_PER_BLOCK):
        coded.segments[segment].first_bit = bits
        bits += coded.segments[segment].bits
    return bits + code_of(codes, END_OF_BLOCK).size


@function
def put_field(sink: BitSink, value: int, size: int) -> None:
    put_bits(sink, Bits(value, size))


@inline
def put_segment(sink: BitSink, coded: CodedText, segment: int) -> None:
    """Write a segment's literals and matches. The sink is at the start of its block."""
    codes = coded.codes + segment // SEGMENTS_PER_BLOCK * SYMBOLS
    sink.at += coded.segments[segment].first_bit
    for number in range(coded.tokens.counts[segment]):
        put_bits(sink, bits_of_token(coded, codes, segment, number))


@inline
def put_block_ends(sink: BitSink, coded: CodedText, block: int, is_final: bool) -> None:
    """Write a block's header (RFC 1951, section 3.2.7), skip its segments, and write its last code."""
    codes, start = coded.codes + block * SYMBOLS, sink.at
    put_field(sink, DYNAMIC_HEADER + is_final, DYNAMIC_HEADER_BITS)
    for size in CODE_LENGTH_ORDER:
        put_field(sink, code_of(codes, FIRST_CODE_LENGTH + size).size, CODE_LENGTH_BITS)
    for symbol in range(FIRST_CODE_LENGTH):
        put_bits(sink, bits_of_code_length(codes, symbol))
    last = coded.segments[(block + 1) * SEGMENTS_PER_BLOCK - 1]
    move_to(sink, start + last.first_bit + last.bits)
    put_bits(sink, code_of(codes, END_OF_BLOCK))


@inline
def put_trailer(sink: BitSink, coded: CodedText, first_block: int, stop_block: int) -> None:
    """End the gzip member that holds these blocks, from the next whole byte on."""
    checksum = size = 0
    for segment in range(first_block * SEGMENTS_PER_BLOCK, stop_block * SEGMENTS_PER_BLOCK):
        start, end = segment_bounds(coded.text, segment)
        checksum = extended(coded.checksum_tables, checksum, coded.segments[segment].checksum, end - start)
        size += end - start
    put_field(sink, 0, -sink.at & 7)
    put_field(sink, checksum, 32)
    put_field(sink, size, 32)
