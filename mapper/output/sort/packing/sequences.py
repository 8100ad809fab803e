"""Packing a record's bases against the reference, and its qualities as runs of the most frequent one.

The bases come in chunks. Each chunk is either that of the reference, or given with two bits for each base.
Its exceptions follow. A chunk is compared on one diagonal, which moves with the CIGAR.
"""

from index.reference import Reference
from kernelkit.language import (
    EACH_BYTE,
    WORD_BYTES,
    Array,
    byte_swap,
    inline,
    load_word,
    popcount,
    trailing_zeros,
    u8,
    unsigned_shift,
)
from mapper.formats.gzip.deflate.bits import Bits, BitSink, put_bits
from mapper.formats.sam.bam_record import (
    ON_READ,
    ON_REFERENCE,
    OPERATIONS_AT,
    bases_at,
    consumed,
    operation_at,
    unsigned,
)
from mapper.formats.sam.contigs import (
    CHUNK_BASES,
    EACH_NIBBLE,
    NOT_KNOWN,
    as_nibbles,
    chunk_of,
    differing,
    first_nibbles,
    reference_chunk,
)
from mapper.output.sort.packing.codes import (
    BitSource,
    Packer,
    put_difference,
    put_field,
    put_number,
    take_difference,
    take_field,
    take_number,
)
from mapper.output.sort.packing.patterns import QUALITIES, RANK_ORDER, RANKS, RUN_ORDER

SAME, SIMILAR, GIVEN, MOVED = range(4)  # a chunk's kind; the last precedes a kind
MOST_EXCEPTIONS = 3  # of a similar chunk
MOVE_ORDER = 3


@inline
def as_pairs(chunk: int) -> int:
    """Return two bits for each base, from which `as_nibbles` restores those that are A, C, G or T."""
    bits = (chunk >> 1 | chunk >> 3) & EACH_NIBBLE | (chunk >> 1 | chunk >> 2) & EACH_NIBBLE << 1
    bits = (bits | bits >> 2) & 0x0F0F0F0F0F0F0F0F
    bits = (bits | bits >> 4) & 0x00FF00FF00FF00FF
    bits = (bits | bits >> 8) & 0x0000FFFF0000FFFF
    return (bits | bits >> 16) & 0xFFFFFFFF


@inline
def put_exceptions(packer: Packer, chunk: int, wrong: int) -> None:
    while wrong:
        place = trailing_zeros(wrong)
        put_field(packer, 1 | place >> 1 | (chunk >> place & 15) << 5, 9)
        wrong &= wrong - 1
    put_field(packer, 0, 1)


@inline
def pack_bases(packer: Packer, record: Array[u8], length: int, reference: Reference, origin: int) -> None:
    """Pack the bases of a record that starts at `origin` in the reference. Any padding is kept too."""
    bases, operations = record + bases_at(record), unsigned(record, OPERATIONS_AT, 2)
    taken = on_read = on_reference = diagonal = 0
    for first in range(0, length, CHUNK_BASES):
        count = min(length - first, CHUNK_BASES)
        chunk, mask = chunk_of(bases, first) & first_nibbles(count + 1 & ~1), first_nibbles(count)
        while taken < operations and on_read <= first + (count >> 1):
            operation, taken = operation_at(record, taken), taken + 1
            on_read += consumed(operation, ON_READ)
            on_reference += consumed(operation, ON_REFERENCE)
        own, wrong = on_reference - on_read, EACH_NIBBLE
        if origin != NOT_KNOWN and abs(own) < 1 << 30:
            wrong = differing(chunk, reference_chunk(reference, origin + own + first) & mask)
        if popcount(wrong) > MOST_EXCEPTIONS:
            put_number(packer, GIVEN, 0)
            put_field(packer, as_pairs(chunk) >> 2 * (CHUNK_BASES - count), 2 * count)
            put_exceptions(packer, chunk, differing(chunk, as_nibbles(as_pairs(chunk)) & mask))
            continue
        if own != diagonal:
            put_number(packer, MOVED, 0)
            put_difference(packer, own - diagonal, MOVE_ORDER)
            diagonal = own
        put_number(packer, SIMILAR if wrong else SAME, 0)
        if wrong:
            put_exceptions(packer, chunk, wrong)


@inline
def unpack_bases(source: BitSource, sink: BitSink, length: int, reference: Reference, origin: int) -> None:
    for first in range(0, length, CHUNK_BASES):
        count, kind = min(length - first, CHUNK_BASES), take_number(source, 0)
        if kind == MOVED:
            origin += take_difference(source, MOVE_ORDER)
            kind = take_number(source, 0)
        if kind == GIVEN:
            chunk = as_nibbles(take_field(source, 2 * count) << 2 * (CHUNK_BASES - count))
        else:
            chunk = reference_chunk(reference, origin + first)
        chunk &= first_nibbles(count)
        while kind != SAME and take_field(source, 1):
            place = 4 * take_field(source, 4)
            chunk = chunk & ~(15 << place) | take_field(source, 4) << place
        word, bits = byte_swap(chunk), 4 * (count + 1 & ~1)
        put_bits(sink, Bits(word & 0xFFFFFFFF, min(bits, 32)))
        put_bits(sink, Bits(unsigned_shift(word, 32), max(bits - 32, 0)))


@inline
def in_each_byte(byte: int) -> int:
    return byte * (EACH_BYTE >> 8) << 8 | byte


@inline
def pack_qualities(packer: Packer, qualities: Array[u8], length: int, pattern: Array[u8]) -> None:
    """Write each quality that is not the usual one, after the length of the run before it."""
    usual, run_order, rank_order = in_each_byte(pattern[QUALITIES]), pattern[RUN_ORDER], pattern[RANK_ORDER]
    done = 0
    for first in range(0, length, WORD_BYTES):
        others = load_word(qualities, first) ^ usual
        while others:
            at = first + (trailing_zeros(others) >> 3)
            if at >= length:
                break
            put_number(packer, at - done, run_order)
            put_number(packer, pattern[RANKS + qualities[at]] - 1, rank_order)
            others, done = others & ~(0xFF << 8 * (at - first)), at + 1
    if done < length:
        put_number(packer, length - done, run_order)


@inline
def unpack_qualities(source: BitSource, sink: BitSink, length: int, pattern: Array[u8]) -> None:
    usual, run_order, rank_order = in_each_byte(pattern[QUALITIES]), pattern[RUN_ORDER], pattern[RANK_ORDER]
    while length:
        run = take_number(source, run_order)
        length -= run
        while run > WORD_BYTES - 2:
            put_bits(sink, Bits(unsigned_shift(usual, 8), 8 * (WORD_BYTES - 1)))
            run -= WORD_BYTES - 1
        word = usual & (1 << 8 * run) - 1
        if length:
            word |= pattern[QUALITIES + 1 + take_number(source, rank_order)] << 8 * run
            run, length = run + 1, length - 1
        put_bits(sink, Bits(word, 8 * run))
