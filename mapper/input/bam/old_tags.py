"""Writing a BAM record's tags as SAM text, as the read had them before it was aligned."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from kernelkit.language import Array, function, inline, single_bits, u8
from mapper.formats.sam.bam_record import integer_value, signed, unsigned
from mapper.formats.sam.base_tags import COMPLEMENTED_NAMES, complement, is_base_tag
from mapper.formats.sam.float_text import put_float
from mapper.formats.sam.sink import (
    ARRAY,
    CHARACTER,
    COLON,
    COMMA,
    DOUBLE,
    FLOAT,
    HEX,
    INTEGER,
    NEWLINE,
    SEMICOLON,
    STRING,
    TAB,
    Sink,
    integer_size,
    is_signed,
    letters,
    put,
    put_binary,
    put_decimal,
    take,
)
from mapper.formats.sam.tag_text import DELETE, SPACE, is_digit, name_of

SAM_TYPES = CHARACTER, INTEGER, FLOAT, STRING, HEX, ARRAY, DOUBLE
# Programs use the names that start with X, Y or Z as they please, so the type or the value must fit too:
# XT:i is Picard's place of an adapter, and XM:Z and XC:Z are Drop-seq's barcodes.
ALIGNMENT_TAGS = (
    "AM AS BQ CC CG CP H0 H1 H2 HI IH MC MD MQ NH NM PQ SA SM TS UQ XA XS ms pa",  # SAM's, and bwa mem's
    "XT:A X0:i X1:i XC:i XE:i XF:i XG:i XM:i XN:i XO:i XP:Z",  # bwa's, which Bowtie 2 shares
    "YF:Z YT:Z YS:i ZS:i Zs:Z",  # Bowtie 2's and HISAT2's
    "nM:i jI:B jM:B uT:A ch:A",  # STAR's
    "tp:A ts:A cm:i nn:i rl:i s1:i s2:i zd:i de:f dv:f cg:Z cs:Z",  # minimap2's
    "XQ:i sd:f ZS:Z ZN:i MF:i Aq:i",  # DRAGEN's, Novoalign's and MAQ's
    "DI:i DS:i do:Z",  # from marking duplicates
)
XB, XG, XM, XR, YC, YD, CT = map(letters, ("XB", "XG", "XM", "XR", "YC", "YD", "ct"))
CONVERSIONS, DUPLICATE_KINDS = (letters("CT"), letters("GA")), (letters("LB"), letters("SQ"))
DUPLICATE_NAMES = tuple(map(letters, ("DT", "Dt", "dT", "dt")))
METHYLATION_CALLS, LOWER_STRANDS, UPPER_STRANDS = tuple(b".hHuUxXzZ"), tuple(b"fr"), tuple(b"FR")
TEXT_PER_BYTE = 5  # the most, as for -128 in an array
VALUE_AT, ITEMS_AT = 3, 8


@cache
def alignment_types() -> NDArray[np.uint8]:
    """Return for each tag's name a bit for each of SAM_TYPES with which it describes an alignment."""
    table = np.zeros(1 << 16, np.uint8)
    for tag in " ".join(ALIGNMENT_TAGS).split():
        table[letters(tag[:2])] |= 1 << SAM_TYPES.index(ord(tag[3])) if tag[2:] else 0xFF
    return table


@inline
def is_alignment_text(name: int, value: Array[u8], size: int) -> bool:
    """Return whether a Z tag is bwa's XB, Bismark's or bwa-meth's, Picard's DT, or fixmate's ct."""
    if name == XM:
        for at in range(size):
            if value[at] not in METHYLATION_CALLS:
                return False
        return size > 0
    if name == XB:
        return size > 0 and value[size - 1] == SEMICOLON
    if name == YD:
        return size == 1 and value[0] in LOWER_STRANDS
    if name == CT:
        return size >= 2 and is_digit(value[0]) and value[1] in UPPER_STRANDS
    if size != 2:
        return False
    is_conversion = name in (XG, XR, YC) and name_of(value) in CONVERSIONS
    return is_conversion or (name in DUPLICATE_NAMES and name_of(value) in DUPLICATE_KINDS)


@inline
def sam_type(tag: Array[u8]) -> int:
    return INTEGER if integer_size(tag[2]) else tag[2]


@inline
def describes_alignment(tag: Array[u8], size: int, types: Array[u8]) -> bool:
    """Return whether a sound tag of `size` bytes is an aligner's. `types` are `alignment_types`."""
    if types[name_of(tag)]:
        for bit in range(len(SAM_TYPES)):
            if SAM_TYPES[bit] == sam_type(tag) and types[name_of(tag)] >> bit & 1:
                return True
    return tag[2] == STRING and is_alignment_text(name_of(tag), tag + VALUE_AT, size - VALUE_AT - 1)


@function
def is_one_line(text: Array[u8], size: int) -> bool:
    """Return whether the bytes are UTF-8 with no line end."""
    awaited = 0
    for at in range(size):
        byte = text[at]
        if byte == NEWLINE or (byte >> 6 == 0b10) != (awaited > 0) or byte > 0xF4 or byte >> 1 == 0b1100000:
            return False
        awaited = awaited - 1 if awaited else (byte > DELETE) + (byte >= 0xE0) + (byte >= 0xF0)
    return not awaited


@inline
def put_text(sink: Sink, value: Array[u8], size: int, is_turned: bool, is_complemented: bool) -> bool:
    """Write the value of an A, H or Z tag, and return whether it is text. A tab in it would start a tag."""
    place, is_plain = take(sink, size)[0], True
    for at in range(size):
        byte = value[size - 1 - at if is_turned else at]
        is_plain &= SPACE <= byte <= DELETE
        place[at] = SPACE if byte == TAB else complement(byte) if is_complemented else byte
    return is_plain or is_one_line(value, size)


@function
def put_numbers(sink: Sink, tag: Array[u8], turned_count: int) -> bool:
    """Write the value of a B tag, and return whether SAM has its type."""
    kind, count = tag[VALUE_AT], unsigned(tag, VALUE_AT + 1, 4)
    size = integer_size(kind)
    put(sink, kind)
    for number in range(count if size or kind == FLOAT else 0):
        put(sink, COMMA)
        at = ITEMS_AT + size * (count - 1 - number if count == turned_count else number)
        if size:
            put_decimal(sink, signed(tag, at, size) if is_signed(kind) else unsigned(tag, at, size))
        else:
            put_float(sink, unsigned(tag, ITEMS_AT + 4 * number, 4))
    return size > 0 or kind == FLOAT


@inline
def double_at(tag: Array[u8]) -> float:
    """Return the value of htslib's type d, which SAM lacks."""
    bits = signed(tag, VALUE_AT, 8)
    value, power = (1 << 52 | bits & (1 << 52) - 1) * (-1.0 if bits < 0 else 1.0), (bits >> 52 & 0x7FF) - 1075
    for _ in range(abs(power)):
        value *= 2.0 if power > 0 else 0.5
    return value


@inline
def put_old_tag(sink: Sink, tag: Array[u8], size: int, turned_bases: int) -> bool:
    """Write a sound tag of `size` bytes and a tab, and return whether it is text.

    If it has a value for each of a read's `turned_bases`, those are turned back too.
    """
    name, kind = name_of(tag), sam_type(tag)
    count = turned_bases if turned_bases and is_base_tag(name) else -1
    put_binary(sink, name | COLON << 16 | kind << 24 | COLON << 32, 5)
    is_text = SPACE < tag[0] < DELETE and SPACE < tag[1] < DELETE
    if kind == INTEGER:
        put_decimal(sink, integer_value(tag + 2))
    elif kind in (FLOAT, DOUBLE):
        put_float(sink, unsigned(tag, VALUE_AT, 4) if kind == FLOAT else single_bits(double_at(tag)))
    elif kind == ARRAY:
        is_text &= put_numbers(sink, tag, count)
    else:
        length = size - VALUE_AT - (kind != CHARACTER)
        is_turned = kind == STRING and length == count
        is_text &= put_text(sink, tag + VALUE_AT, length, is_turned, is_turned and name in COMPLEMENTED_NAMES)
    put(sink, TAB)
    return is_text
