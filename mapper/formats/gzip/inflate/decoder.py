"""A gzip decoder (RFC 1951 and 1952) that can pause anywhere, and can start at any block.

Its output follows a window of the WINDOW items before it. Where those are unknown, items are 16 bits wide
and the window holds markers, which matches copy like any other item.

No distance reaches past the window. One that reaches past its member's start is left to the checksum.
"""

from typing import NamedTuple

from kernelkit.language import (
    WORD_BYTES,
    Array,
    Record,
    converge,
    function,
    host_kernel,
    i64,
    inline,
    load_word,
    u8,
    u32,
    unsigned_shift,
)
from mapper.formats.gzip.crc import joined_checksum
from mapper.formats.gzip.inflate.copying import copy_match
from mapper.formats.gzip.inflate.huffman import (
    DISTANCE_BITS,
    DISTANCE_TABLE_MASK,
    IS_END,
    IS_INVALID,
    IS_LITERAL,
    IS_LONG,
    LITERAL_BITS,
    LITERAL_TABLE_MASK,
    TABLE_SIZE,
    TAKEN_MASK,
    VALUE_SHIFT,
    bits_at,
    long_entry,
    read_codes,
    value_of,
)

WINDOW = 1 << 15
LOOKAHEAD = 640  # bytes that a step may read past where it starts
OVERRUN = 320  # items that a step may write past where it starts
MEMBER_START, MEMBER_START_MASK = 0x00088B1F, 0xE0FFFFFF  # the magic, the method, and no reserved flag
MEMBER_HEADER_BYTES, MEMBER_TRAILER_BYTES = 10, 8
HAS_HEADER_CHECKSUM, HAS_EXTRA, HAS_NAME, HAS_COMMENT = 2, 4, 8, 16
STORED_BLOCK, FIXED_BLOCK, DYNAMIC_BLOCK = range(3)

# What a decoder expects next, or from BAD_MEMBER on, why it has given up.
MEMBER, FIELDS, BLOCK, STORED, CODED, TRAILER, BAD_MEMBER, BAD_BLOCK, BAD_SYMBOL, BAD_SIZE = range(10)
PHASE_BITS = 4  # a place is a position, and below it a phase
NOWHERE, BEYOND = -1, 1 << 62  # the second is a place that ends a list of goals


class Decoder(Record):
    """All that a paused decoder needs to go on, besides its tables and its window."""

    phase: i64
    position: i64  # in bits
    fields: i64  # the flags of those that the member's header still has
    remaining: i64  # bytes of a stored block
    is_final: i64  # whether the block is its member's last


class DecodeResult(Record):
    """What one launch produced, and what the trailers in it claim. Offsets count items after the window."""

    size: i64
    first_end: i64  # of the first member that ends here, or NOWHERE
    first_checksum: i64
    first_size: i64
    last_end: i64
    later_checksum: i64  # of all from first_end to last_end
    reached: i64  # the number of the goal that it stopped at, or NOWHERE


class DecoderOutput(NamedTuple):
    data: Array[u8]  # the window, then room + OVERRUN items
    room: int
    is_wide: int  # 1 for 16-bit items, else 0


@inline
def refill(data: Array[u8], bits: int, held: int, following: int) -> tuple[int, int, int]:
    """Fill all 64 bits from the stream. Afterwards `held` of them lie before the byte `following`."""
    return bits | load_word(data, following) << held, held | 56, following + ((63 - held) >> 3)


@inline
def put_literal(text: Array[u8], at: int, byte: int, is_wide: int) -> None:
    text[at] = byte
    if is_wide:
        text[at + 1] = 0


@inline
def end_block(decoder: Decoder) -> None:
    decoder.phase = TRAILER if decoder.is_final else BLOCK


@inline
def decode_symbols(
    decoder: Decoder, tables: Array[u32], data: Array[u8], limit: int, output: DecoderOutput, size: int
) -> int:
    """Decode literals and matches until the block, the input or the room ends. Return the output's size.

    A match takes at most 48 bits, which leaves enough to look up the next symbol before a refill.
    """
    text, is_wide, distances = output.data + (WINDOW << output.is_wide), output.is_wide, tables + TABLE_SIZE
    at, room, skipped = size << is_wide, output.room << is_wide, decoder.position & 7
    following = (decoder.position >> 3) + WORD_BYTES - 1
    bits, held, following = refill(data, bits_at(data, decoder.position), 56 - skipped, following)
    entry = tables[bits & LITERAL_TABLE_MASK]
    while following < limit + WORD_BYTES and at < room:
        converge()
        if entry & IS_LONG:
            entry = long_entry(tables, entry, bits, LITERAL_BITS)
        if entry & IS_LITERAL:
            put_literal(text, at, entry >> VALUE_SHIFT, is_wide)
            at += 1 << is_wide
        elif entry & (IS_END | IS_INVALID):
            break
        else:
            length = value_of(entry, bits) << is_wide
            bits, held = unsigned_shift(bits, entry & TAKEN_MASK), held - (entry & TAKEN_MASK)
            entry = distances[bits & DISTANCE_TABLE_MASK]
            if entry & (IS_LONG | IS_INVALID):
                if entry & IS_LONG:
                    entry = long_entry(distances, entry, bits, DISTANCE_BITS)
                if entry & IS_INVALID:
                    break
            copy_match(text, at, value_of(entry, bits) << is_wide, length)
            at += length
        bits, held = unsigned_shift(bits, entry & TAKEN_MASK), held - (entry & TAKEN_MASK)
        entry = tables[bits & LITERAL_TABLE_MASK]
        bits, held, following = refill(data, bits, held, following)
    decoder.position = 8 * following - held
    if entry & (IS_END | IS_INVALID):
        decoder.position += entry & TAKEN_MASK
        end_block(decoder)
        if entry & IS_INVALID:
            decoder.phase = BAD_SYMBOL
    return at >> is_wide


@inline
def copy_stored(decoder: Decoder, data: Array[u8], limit: int, output: DecoderOutput, size: int) -> int:
    """Copy as much of a stored block as the input and the room allow. Return the output's size."""
    start = decoder.position >> 3
    count = min(decoder.remaining, limit - start, output.room - size)
    text = output.data + ((WINDOW + size) << output.is_wide)
    for at in range(count):
        put_literal(text, at << output.is_wide, data[start + at], output.is_wide)
    decoder.position += 8 * count
    decoder.remaining -= count
    if not decoder.remaining:
        end_block(decoder)
    return size + count


@function
def start_block(decoder: Decoder, tables: Array[u32], data: Array[u8]) -> None:
    """Read a DEFLATE block's header, and build its tables unless it is stored."""
    bits = bits_at(data, decoder.position)
    decoder.is_final, kind = bits & 1, bits >> 1 & 3
    decoder.position += 3
    decoder.phase = BAD_BLOCK
    if kind == STORED_BLOCK:
        start = (decoder.position + 7) >> 3
        lengths = load_word(data, start)
        decoder.position, decoder.remaining = 8 * (start + 4), lengths & 0xFFFF
        if decoder.remaining == ~lengths >> 16 & 0xFFFF:
            decoder.phase = STORED
    elif kind <= DYNAMIC_BLOCK:
        is_valid, decoder.position = read_codes(data, decoder.position, kind == FIXED_BLOCK, tables)
        if is_valid:
            decoder.phase = CODED


@inline
def start_member(decoder: Decoder, data: Array[u8]) -> None:
    """Read the fixed part of a gzip header, or skip one of the zeros that may pad a member."""
    header = bits_at(data, decoder.position)
    if not header & 0xFF:
        decoder.position += 8
    elif header & 0xFF != MEMBER_START & 0xFF:
        decoder.phase = BAD_MEMBER
    else:
        decoder.position += 8 * MEMBER_HEADER_BYTES
        decoder.fields = header >> 24 & 0xFF
        decoder.phase = FIELDS if header & MEMBER_START_MASK == MEMBER_START else BAD_MEMBER


@inline
def skip_field(decoder: Decoder, data: Array[u8]) -> None:
    """Take one step over a gzip header's optional fields. FNAME and FCOMMENT go a byte a step."""
    bits, texts = bits_at(data, decoder.position), decoder.fields & (HAS_NAME | HAS_COMMENT)
    if decoder.fields & HAS_EXTRA:
        decoder.position += 8 * (2 + (bits & 0xFFFF))
        decoder.fields -= HAS_EXTRA
    elif texts:
        decoder.position += 8
        if not bits & 0xFF:
            decoder.fields -= texts & -texts
    else:
        decoder.position += 16 if decoder.fields & HAS_HEADER_CHECKSUM else 0
        decoder.phase = BLOCK


@inline
def end_member(decoder: Decoder, data: Array[u8], result: DecodeResult) -> None:
    """Read a gzip trailer. The launch's first is left to the host, which knows the member's earlier text."""
    start = (decoder.position + 7) >> 3
    trailer = load_word(data, start)
    checksum, size = trailer & 0xFFFFFFFF, unsigned_shift(trailer, 32)
    decoder.position, decoder.phase = 8 * (start + MEMBER_TRAILER_BYTES), MEMBER
    if result.first_end == NOWHERE:
        result.first_end, result.first_checksum, result.first_size = result.size, checksum, size
    elif size == result.size - result.last_end:
        result.later_checksum = joined_checksum(result.later_checksum, checksum, size)
    else:
        decoder.phase = BAD_SIZE
    result.last_end = result.size


@inline
def run_decoder(
    decoder: Decoder,
    tables: Array[u32],
    data: Array[u8],
    limit: int,
    goals: Array[i64],
    goal: int,
    output: DecoderOutput,
    result: DecodeResult,
) -> None:
    """Decode until a goal is reached, `limit` bytes are read, the room is full or the data is invalid.

    The goals are places in rising order, of which those from the number `goal` on count.
    """
    result.size, result.first_end, result.last_end, result.later_checksum = 0, NOWHERE, 0, 0
    result.reached = NOWHERE
    while decoder.position < 8 * limit and result.size < output.room and decoder.phase < BAD_MEMBER:
        while goals[goal] >> PHASE_BITS < decoder.position:
            goal += 1
        if goals[goal] == decoder.position << PHASE_BITS | decoder.phase:
            result.reached = goal
            return
        if decoder.phase == MEMBER:
            start_member(decoder, data)
        elif decoder.phase == FIELDS:
            skip_field(decoder, data)
        elif decoder.phase == BLOCK:
            start_block(decoder, tables, data)
        elif decoder.phase == STORED:
            result.size = copy_stored(decoder, data, limit, output, result.size)
        elif decoder.phase == CODED:
            result.size = decode_symbols(decoder, tables, data, limit, output, result.size)
        else:
            end_member(decoder, data, result)


@host_kernel
def decode(
    _item: int,
    state: Array[Decoder],
    tables: Array[u32],
    data: Array[u8],
    limit: int,
    goals: Array[i64],
    goal: int,
    text: Array[u8],
    room: int,
    outcome: Array[DecodeResult],
) -> None:
    """Decode the true stream, whose window is known."""
    run_decoder(state[0], tables, data, limit, goals, goal, DecoderOutput(text, room, 0), outcome[0])
