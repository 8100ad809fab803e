"""Writing bytes, numbers and tags from a kernel, as SAM text or as BAM."""

from kernelkit.language import Array, Record, function, inline, single_bits, u8

TAB, NEWLINE, PLUS, COMMA, MINUS, POINT, COLON, SEMICOLON, ZERO = b"\t\n+,-.:;0"
CHARACTER, INTEGER, FLOAT, DOUBLE, STRING, HEX, ARRAY = b"AifdZHB"  # the types of tags
SIGNED_TYPES, UNSIGNED_TYPES = (int.from_bytes(letters, "little") for letters in (b"csi", b"CSI"))


class Sink(Record):
    """A position in the output. Records are put twice: to count their bytes, and then with `writing` set."""

    data: Array[u8]
    at: int
    writing: bool
    binary: bool


def letters(text: str) -> int:
    """Pack up to seven characters into one integer, for `letter_at` or as a tag's name."""
    return int.from_bytes(text.encode(), "little")


@inline
def letter_at(packed: int, place: int) -> int:
    return packed >> 8 * place & 0xFF


@inline
def integer_size(kind: int) -> int:
    """Return the size in bytes of one of BAM's integer types, or 0 for any other type."""
    for width in range(3):
        if kind in (letter_at(SIGNED_TYPES, width), letter_at(UNSIGNED_TYPES, width)):
            return 1 << width
    return 0


@inline
def is_signed(integer_kind: int) -> bool:
    """Return whether an integer type is signed, as the lower-case ones are."""
    return integer_kind > STRING


@inline
def put(sink: Sink, byte: int) -> None:
    if sink.writing:
        sink.data[sink.at] = byte
    sink.at += 1


@inline
def take(sink: Sink, size: int) -> tuple[Array[u8], int]:
    """Reserve `size` bytes. Return their place, and how many to write: all, or none while counting."""
    place = sink.data + sink.at
    sink.at += size
    return place, size if sink.writing else 0


@function
def put_bytes(sink: Sink, source: Array[u8], size: int) -> None:
    place, count = take(sink, size)
    for at in range(count):
        place[at] = source[at]


@inline
def put_binary(sink: Sink, value: int, size: int) -> None:
    """Write the low `size` bytes of an integer, little-endian."""
    place, count = take(sink, size)
    for at in range(count):
        place[at] = value >> 8 * at


@function
def put_decimal(sink: Sink, value: int) -> None:
    if value < 0:
        put(sink, MINUS)
        value = -value
    digits, limit = 1, 10
    while value >= limit:
        digits, limit = digits + 1, limit * 10
    place, count = take(sink, digits)
    for at in range(count - 1, -1, -1):
        place[at], value = ZERO + value % 10, value // 10


@function
def open_tag(sink: Sink, name: int, kind: int) -> None:
    """Write a tag's name and type. Its value comes next."""
    if sink.binary:
        put_binary(sink, name | kind << 16, 3)
    else:
        put_binary(sink, TAB | name << 8 | COLON << 24 | kind << 32 | COLON << 40, 6)


@inline
def close_string(sink: Sink) -> None:
    if sink.binary:
        put(sink, 0)


@function
def put_integer_tag(sink: Sink, name: int, value: int) -> None:
    """Write an integer tag. In BAM it gets the narrowest type that holds it, as htslib chooses."""
    if not sink.binary:
        open_tag(sink, name, INTEGER)
        put_decimal(sink, value)
        return
    magnitude = value if value >= 0 else ~value << 1
    width = (magnitude > 0xFF) + (magnitude > 0xFFFF)
    open_tag(sink, name, letter_at(UNSIGNED_TYPES if value >= 0 else SIGNED_TYPES, width))
    put_binary(sink, value, 1 << width)


@inline
def put_thousandths_tag(sink: Sink, name: int, thousandths: int) -> None:
    """Write a float tag that has three decimals."""
    open_tag(sink, name, FLOAT)
    if sink.binary:
        put_binary(sink, single_bits(thousandths / 1000), 4)
        return
    put_decimal(sink, thousandths // 1000)
    put(sink, POINT)
    for unit in (100, 10, 1):
        put(sink, ZERO + thousandths // unit % 10)
