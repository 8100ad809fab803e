"""Tags that have a value for each base, in the order of SEQ. They turn and are clipped as SEQ is.

MM, ML, CS and CQ are not among them, since SAM defines those in the order of sequencing.
"""

from align.kernels.sequence import Sequence
from kernelkit.language import Array, function, inline, stack, u8
from mapper.formats.sam.sink import (
    ARRAY,
    COMMA,
    STRING,
    Sink,
    close_string,
    integer_size,
    letters,
    open_tag,
    put,
    put_binary,
    put_decimal,
)
from mapper.formats.sam.tag_text import LOWER_CASE, VALUE_AT, TagCursor, name_of, read_integer

# SAM's, GATK's indel qualities, Ultima's flow qualities, and those of fgbio's consensus reads.
REVERSED_TAGS = "OQ", "U2", "BD", "BI", "t0", "tp", "ad", "ae", "aq", "bd", "be", "bq", "cd", "ce"
COMPLEMENTED_TAGS = "E2", "SQ", "ac", "bc"
REVERSED_NAMES, COMPLEMENTED_NAMES = (
    tuple(map(letters, REVERSED_TAGS)),
    tuple(map(letters, COMPLEMENTED_TAGS)),
)
A, C, G, T = b"acgt"
WIDEST_INTEGER = 1 << 32


@inline
def is_base_tag(name: int) -> bool:
    return name in REVERSED_NAMES or name in COMPLEMENTED_NAMES


@function
def has_value_for_each_base(tag: Array[u8], size: int, bases: int) -> bool:
    """Return whether a valid tag's text has one of these names, and as many values as the read has bases."""
    if not bases or not is_base_tag(name_of(tag)):
        return False
    if tag[3] != ARRAY:
        return tag[3] == STRING and size - VALUE_AT == bases
    commas = 0
    for at in range(VALUE_AT, size):
        commas += tag[at] == COMMA
    return commas == bases and integer_size(tag[VALUE_AT]) > 0


@inline
def complement(letter: int) -> int:
    lower = letter | LOWER_CASE
    return letter ^ (A ^ T if lower in (A, T) else C ^ G if lower in (C, G) else 0)


@inline
def put_shown_numbers(sink: Sink, tag: Array[u8], size: int, first: int, shown: Sequence) -> None:
    cursor, kind, comma = stack(TagCursor, 1)[0], tag[VALUE_AT], VALUE_AT + 1
    put_binary(sink, kind | shown.length << 8, 5 if sink.binary else 1)
    cursor.text, cursor.end, cursor.valid = tag, size, True
    for number in range(-first, shown.length):
        cursor.at = comma + 1
        value = read_integer(cursor, -WIDEST_INTEGER, WIDEST_INTEGER)
        if number >= 0 and sink.binary:
            put_binary(sink, value, integer_size(kind))
        elif number >= 0:
            put(sink, COMMA)
            put_decimal(sink, value)
        if number < 0 or shown.step > 0:
            comma = cursor.at
            continue
        comma -= 1
        while comma > VALUE_AT and tag[comma] != COMMA:
            comma -= 1


@function
def put_shown_values(sink: Sink, tag: Array[u8], size: int, first: int, shown: Sequence) -> None:
    """Write the values for the bases that a record shows. SEQ starts at base `first` of the read."""
    if not shown.length:
        return
    open_tag(sink, name_of(tag), tag[3])
    if tag[3] == ARRAY:
        put_shown_numbers(sink, tag, size, first, shown)
        return
    is_complemented = shown.step < 0 and name_of(tag) in COMPLEMENTED_NAMES
    for at in range(shown.length):
        letter = tag[VALUE_AT + first + at * shown.step]
        put(sink, complement(letter) if is_complemented else letter)
    close_string(sink)
