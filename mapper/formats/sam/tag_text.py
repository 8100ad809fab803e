"""Parsing the SAM text of a tag, to check it or to write it in BAM's form."""

from kernelkit.language import Array, Record, function, inline, single_bits, stack, u8
from mapper.formats.sam.sink import (
    ARRAY,
    CHARACTER,
    COLON,
    COMMA,
    FLOAT,
    HEX,
    INTEGER,
    MINUS,
    PLUS,
    POINT,
    STRING,
    ZERO,
    Sink,
    close_string,
    integer_size,
    is_signed,
    open_tag,
    put_binary,
    put_bytes,
    put_integer_tag,
)

SPACE, NINE, DELETE = b" 9\x7f"
UPPER_A, UPPER_F, LOWER_A, LOWER_E, LOWER_Z = b"AFaez"
LOWER_CASE = 0x20
VALUE_AT = len("TG:Z:")
DIGITS_KEPT = 10**17
LARGEST_EXPONENT = 400  # a float is 0 or infinite long before


class TagCursor(Record):
    """A position in a tag's text. `valid` is cleared at the first thing that SAM does not allow."""

    text: Array[u8]
    at: int
    end: int
    valid: bool


@inline
def peek(cursor: TagCursor) -> int:
    return cursor.text[cursor.at] if cursor.at < cursor.end else 0


@inline
def is_digit(byte: int) -> bool:
    return ZERO <= byte <= NINE


@inline
def is_letter(byte: int) -> bool:
    return LOWER_A <= byte | LOWER_CASE <= LOWER_Z


@inline
def name_of(tag: Array[u8]) -> int:
    return tag[0] | tag[1] << 8


@inline
def read_sign(cursor: TagCursor) -> int:
    byte = peek(cursor)
    cursor.at += byte in (MINUS, PLUS)
    return -1 if byte == MINUS else 1


@function
def read_integer(cursor: TagCursor, least: int, most: int) -> int:
    sign, value = read_sign(cursor), 0
    cursor.valid &= is_digit(peek(cursor))
    while is_digit(peek(cursor)):
        value = min(value * 10 + peek(cursor) - ZERO, DIGITS_KEPT)
        cursor.at += 1
    cursor.valid &= least <= sign * value <= most
    return sign * value


@inline
def scaled(value: float, exponent: int) -> float:
    """Return the value times a power of ten."""
    scale = 1.0
    for _ in range(min(abs(exponent), LARGEST_EXPONENT) if value else 0):
        scale *= 10
    return value * scale if exponent >= 0 else value / scale


@function
def read_float(cursor: TagCursor) -> float:
    sign, digits, exponent, past_point, ends_in_digit = read_sign(cursor), 0, 0, False, False
    while is_digit(peek(cursor)) or (peek(cursor) == POINT and not past_point):
        ends_in_digit = peek(cursor) != POINT
        if not ends_in_digit:
            past_point = True
        elif digits < DIGITS_KEPT:
            digits, exponent = digits * 10 + peek(cursor) - ZERO, exponent - past_point
        else:
            exponent += not past_point
        cursor.at += 1
    cursor.valid &= ends_in_digit
    if peek(cursor) | LOWER_CASE == LOWER_E:
        cursor.at += 1
        exponent += read_integer(cursor, -DIGITS_KEPT, DIGITS_KEPT)
    return sign * scaled(digits, exponent)


@inline
def put_array(sink: Sink, cursor: TagCursor) -> None:
    """Write the value of a B tag: its subtype, its count and its numbers."""
    kind = peek(cursor)
    cursor.valid &= integer_size(kind) > 0 or kind == FLOAT
    size = integer_size(kind) or 4
    least = -(1 << 8 * size - 1) if is_signed(kind) else 0
    most = least + (1 << 8 * size) - 1
    cursor.at += 1
    count = 0
    for at in range(cursor.at, cursor.end):
        count += cursor.text[at] == COMMA
    put_binary(sink, kind | count << 8, 5)
    while peek(cursor) == COMMA:
        cursor.at += 1
        put_binary(
            sink,
            single_bits(read_float(cursor)) if kind == FLOAT else read_integer(cursor, least, most),
            size,
        )


@inline
def put_characters(sink: Sink, cursor: TagCursor, kind: int) -> None:
    """Write the value of an A, H or Z tag."""
    length = cursor.end - cursor.at
    for at in range(cursor.at, cursor.end):
        byte = cursor.text[at]
        cursor.valid &= SPACE <= byte < DELETE
        cursor.valid &= kind != HEX or is_digit(byte) or UPPER_A <= byte <= UPPER_F
    cursor.valid &= kind != HEX or length & 1 == 0
    cursor.valid &= kind != CHARACTER or (length == 1 and SPACE < peek(cursor) < DELETE)
    put_bytes(sink, cursor.text + cursor.at, length)
    cursor.at = cursor.end
    if kind != CHARACTER:
        close_string(sink)


@function
def put_binary_tag(sink: Sink, text: Array[u8], length: int) -> bool:
    """Write a tag's SAM text in BAM's form. Return whether it was valid."""
    if length < VALUE_AT or not is_letter(text[0]) or not (is_letter(text[1]) or is_digit(text[1])):
        return False
    cursor, name, kind = stack(TagCursor, 1)[0], name_of(text), text[3]
    cursor.text, cursor.at, cursor.end, cursor.valid = text, VALUE_AT, length, text[2] == COLON == text[4]
    if kind == INTEGER:
        put_integer_tag(sink, name, read_integer(cursor, -(1 << 31), (1 << 32) - 1))
        return cursor.valid and cursor.at == length
    open_tag(sink, name, kind)
    if kind == FLOAT:
        put_binary(sink, single_bits(read_float(cursor)), 4)
    elif kind == ARRAY:
        put_array(sink, cursor)
    else:
        cursor.valid &= kind in (CHARACTER, HEX, STRING)
        put_characters(sink, cursor, kind)
    return cursor.valid and cursor.at == length


@inline
def is_tag(text: Array[u8], length: int) -> bool:
    """Return whether the text is a valid SAM tag."""
    trial = stack(Sink, 1)[0]
    trial.data, trial.at, trial.writing, trial.binary = text, 0, False, True
    return put_binary_tag(trial, text, length)
