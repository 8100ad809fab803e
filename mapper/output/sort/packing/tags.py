"""Packing a record's tags against those of the pattern, which they mostly follow in order."""

from kernelkit.language import Array, inline, u8
from mapper.formats.fastq.scanner import same_text
from mapper.formats.gzip.deflate.bits import Bits, BitSink, put_bits
from mapper.formats.sam.bam_record import (
    TAG_HEAD_BYTES,
    integer_value,
    record_size,
    tag_end,
    tags_at,
    unsigned,
)
from mapper.formats.sam.sink import STRING, integer_size
from mapper.output.sort.packing.codes import (
    BitSource,
    Packer,
    put_difference,
    put_field,
    put_number,
    put_text,
    take_difference,
    take_field,
    take_number,
    unpack_text,
)
from mapper.output.sort.packing.patterns import TAG_COUNT, TAG_STARTS, TAGS

# A tag is the pattern's next, or that with another value, or a new one. Further numbers skip the pattern's.
SAME, CHANGED, NEW = range(3)
VALUE_ORDER = 4


@inline
def model_tag(pattern: Array[u8], number: int) -> tuple[Array[u8], int]:
    """Return one of the pattern's tags, and its size."""
    start = pattern[TAG_STARTS + number]
    return pattern + (TAGS + start), pattern[TAG_STARTS + number + 1] - start


@inline
def pack_tags(packer: Packer, record: Array[u8], pattern: Array[u8]) -> None:
    at, end, expected = tags_at(record), record_size(record), 0
    while at < end:
        tag, size, found = record + at, tag_end(record, at, end) - at, expected
        head, at = unsigned(tag, 0, TAG_HEAD_BYTES), at + size
        while (
            found < pattern[TAG_COUNT] and unsigned(model_tag(pattern, found)[0], 0, TAG_HEAD_BYTES) != head
        ):
            found += 1
        model, model_size = tag, 0
        if found < pattern[TAG_COUNT]:
            if found > expected:
                put_number(packer, NEW + found - expected, 0)
            (model, model_size), expected = model_tag(pattern, found), found + 1
        is_same = size == model_size and same_text(tag, model, size)
        put_number(packer, SAME if is_same else CHANGED if model_size else NEW, 0)
        if is_same:
            continue
        if not model_size:
            put_field(packer, head, 8 * TAG_HEAD_BYTES)
        if integer_size(tag[2]):
            base = integer_value(model + 2) if model_size else 0
            put_difference(packer, integer_value(tag + 2) - base, VALUE_ORDER)
        else:
            size -= TAG_HEAD_BYTES + (tag[2] == STRING)
            put_text(packer, tag + TAG_HEAD_BYTES, size, model + TAG_HEAD_BYTES, model_size - TAG_HEAD_BYTES)


@inline
def unpack_tags(source: BitSource, sink: BitSink, end_bit: int, pattern: Array[u8]) -> None:
    expected = 0
    while sink.at < end_bit:
        kind = take_number(source, 0)
        if kind > NEW:
            expected += kind - NEW
            continue
        model, model_size = model_tag(pattern, expected)
        expected += kind != NEW
        if kind == SAME:
            for at in range(model_size):
                put_bits(sink, Bits(model[at], 8))
            continue
        head = take_field(source, 8 * TAG_HEAD_BYTES) if kind == NEW else unsigned(model, 0, TAG_HEAD_BYTES)
        put_bits(sink, Bits(head, 8 * TAG_HEAD_BYTES))
        bits = 8 * integer_size(head >> 16)
        if bits:
            value = take_difference(source, VALUE_ORDER) + (0 if kind == NEW else integer_value(model + 2))
            put_bits(sink, Bits(value & (1 << bits) - 1, bits))
        else:
            unpack_text(source, sink, model + TAG_HEAD_BYTES)
            put_bits(sink, Bits(0, 8 * (head >> 16 == STRING)))
