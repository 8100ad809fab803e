"""Reading the fields of an uncompressed BAM record in a kernel."""

from align.kernels.cigar import KIND_BITS, KIND_MASK
from kernelkit.language import Array, inline, u8
from mapper.formats.fastq.scanner import same_text
from mapper.formats.reads import FIRST_MATE, SECOND_MATE, SINGLE
from mapper.formats.sam.flags import READ1, READ2
from mapper.formats.sam.sink import ARRAY, CHARACTER, DOUBLE, FLOAT, HEX, STRING, integer_size, is_signed

# Offsets in a record, which starts with block_size, the size of what follows.
CONTIG_AT, POSITION_AT, NAME_SIZE_AT, MAPQ_AT, BIN_AT, OPERATIONS_AT, FLAG_AT = 4, 8, 12, 13, 14, 16, 18
LENGTH_AT, MATE_CONTIG_AT, MATE_POSITION_AT, TEMPLATE_LENGTH_AT, NAME_AT = 20, 24, 28, 32, 36
BAM_LETTERS = "=ACMGRSVTWYHKDBN"  # by their codes
CODE_OF_N = BAM_LETTERS.index("N")
TAG_HEAD_BYTES = 3  # its name and type
ON_READ, ON_REFERENCE = 0b110010011, 0b110001101  # a bit for each of MIDNSHP=X that consumes it


@inline
def unsigned(data: Array[u8], at: int, size: int) -> int:
    """Return the little-endian integer of `size` bytes at an offset."""
    value = 0
    for byte in range(size):
        value |= data[at + byte] << 8 * byte
    return value


@inline
def signed(data: Array[u8], at: int, size: int) -> int:
    return unsigned(data, at, size) << 64 - 8 * size >> 64 - 8 * size


@inline
def record_size(record: Array[u8]) -> int:
    """Return the record's size in bytes, with its block_size field."""
    return 4 + unsigned(record, 0, 4)


@inline
def cigar_at(record: Array[u8]) -> int:
    return NAME_AT + record[NAME_SIZE_AT]


@inline
def flag_of(record: Array[u8]) -> int:
    return unsigned(record, FLAG_AT, 2)


@inline
def role_of(record: Array[u8]) -> int:
    return FIRST_MATE if flag_of(record) & READ1 else SECOND_MATE if flag_of(record) & READ2 else SINGLE


@inline
def operation_at(record: Array[u8], number: int) -> int:
    return unsigned(record, cigar_at(record) + 4 * number, 4)


@inline
def consumed(operation: int, kinds: int) -> int:
    """Return the bases that a CIGAR operation covers ON_READ or ON_REFERENCE."""
    return operation >> KIND_BITS if kinds >> (operation & KIND_MASK) & 1 else 0


@inline
def cigar_length(record: Array[u8], kinds: int) -> int:
    length = 0
    for number in range(unsigned(record, OPERATIONS_AT, 2)):
        length += consumed(operation_at(record, number), kinds)
    return length


@inline
def reference_span(record: Array[u8]) -> int:
    return cigar_length(record, ON_REFERENCE)


@inline
def aligned_bases(record: Array[u8]) -> int:
    return cigar_length(record, ON_READ & ON_REFERENCE)


@inline
def bases_at(record: Array[u8]) -> int:
    return cigar_at(record) + 4 * unsigned(record, OPERATIONS_AT, 2)


@inline
def base_code(bases: Array[u8], at: int) -> int:
    return bases[at >> 1] >> 4 * (~at & 1) & 15


@inline
def tags_at(record: Array[u8]) -> int:
    length = unsigned(record, LENGTH_AT, 4)
    return bases_at(record) + ((length + 1) >> 1) + length


@inline
def qualities_at(record: Array[u8]) -> int:
    return tags_at(record) - unsigned(record, LENGTH_AT, 4)


@inline
def integer_value(typed: Array[u8]) -> int:
    """Return the value of an integer tag. `typed` points to the tag's type."""
    size = integer_size(typed[0])
    return signed(typed, 1, size) if is_signed(typed[0]) else unsigned(typed, 1, size)


@inline
def value_size(kind: int) -> int:
    """Return the bytes that a tag's value of this type takes, or 0 if that varies."""
    return integer_size(kind) or (
        1 if kind == CHARACTER else 4 if kind == FLOAT else 8 if kind == DOUBLE else 0
    )


@inline
def tag_end(record: Array[u8], at: int, end: int) -> int:
    """Return where the tag at an offset ends, which is past `end` if it is malformed."""
    if at + 4 > end:
        return end + 1
    kind = record[at + 2]
    if kind in (STRING, HEX):
        at += 3
        while at < end and record[at]:
            at += 1
        return at + 1
    size = value_size(record[at + 3] if kind == ARRAY else kind)
    if not size or (kind == ARRAY and at + 8 > end):
        return end + 1
    return at + 8 + size * unsigned(record, at + 4, 4) if kind == ARRAY else at + 3 + size


@inline
def find_text_tag(record: Array[u8], name: int) -> int:
    """Return the offset of the value of the Z tag with this name, or 0 if there is none."""
    at, end = tags_at(record), record_size(record)
    while at + 3 < end and unsigned(record, at, 3) != name | STRING << 16:
        at = tag_end(record, at, end)
    return at + 3 if at + 3 < end else 0


@inline
def is_sound(record: Array[u8], contig_count: int) -> bool:
    """Return whether the record's fields fill it exactly, and its contigs are in the header."""
    end = record_size(record)
    if end < NAME_AT or not record[NAME_SIZE_AT]:
        return False
    at = tags_at(record)
    while at < end:
        at = tag_end(record, at, end)
    contig, mate_contig = signed(record, CONTIG_AT, 4), signed(record, MATE_CONTIG_AT, 4)
    return at == end and min(contig, mate_contig) >= -1 and max(contig, mate_contig) < contig_count


@inline
def read_order(one: Array[u8], other: Array[u8]) -> int:
    """Compare as `samtools sort -N` does, by name and then mate. The result's sign gives the order."""
    size = min(one[NAME_SIZE_AT], other[NAME_SIZE_AT])
    if not same_text(one + NAME_AT, other + NAME_AT, size):
        for at in range(NAME_AT, NAME_AT + size):
            if one[at] != other[at]:
                return one[at] - other[at]
    return (one[FLAG_AT] & (READ1 | READ2)) - (other[FLAG_AT] & (READ1 | READ2))
