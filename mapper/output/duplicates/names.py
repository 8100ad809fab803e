"""What duplicate marking takes from a read's name and tags: its place on the flow cell, and its UMI."""

from kernelkit.language import Array, inline, u8
from mapper.formats.sam.bam_record import NAME_AT, NAME_SIZE_AT, find_text_tag
from mapper.formats.sam.sink import COLON, MINUS, ZERO
from mapper.formats.umis import umi_letter, umi_start

NO_TILE = -1
FARTHEST = (1 << 30) - 1  # a larger tile, x or y counts as this
IN_NAME = -1  # in place of the name of the UMI's tag
SHORTEST_LIKELY_UMI = 4
HASH_FACTOR, HASH_MASK = 31, 0xFFFFFFFF  # Picard compares UMIs by Java's hash of the string


@inline
def number_in_field(name: Array[u8], length: int, field: int) -> tuple[int, bool]:
    """Return the number that starts a field of the name, counted from 0, and whether there is one."""
    at = 0
    while at < length and field:
        at, field = at + 1, field - (name[at] == COLON)
    sign = -1 if name[at] == MINUS else 1
    first = at = at + (sign < 0)
    value = 0
    while at < length and 0 <= name[at] - ZERO <= 9:
        value, at = min(10 * value + name[at] - ZERO, FARTHEST), at + 1
    return sign * value, at > first


@inline
def location_of(record: Array[u8]) -> tuple[int, int, int]:
    """Return the tile, x and y that end an Illumina name of five or seven fields. A UMI may follow them."""
    name, length, fields = record + NAME_AT, record[NAME_SIZE_AT] - 1, 1
    for at in range(length):
        fields += name[at] == COLON
    if fields == 8 or (fields == 6 and umi_start(name, length) < length):
        fields -= 1
    if fields != 5 and fields != 7:
        return NO_TILE, NO_TILE, NO_TILE
    tile, has_tile = number_in_field(name, length, fields - 3)
    x, has_x = number_in_field(name, length, fields - 2)
    y, has_y = number_in_field(name, length, fields - 1)
    return (tile, x, y) if has_tile and has_x and has_y else (NO_TILE, NO_TILE, NO_TILE)


@inline
def umi_of(record: Array[u8], tag: int) -> tuple[int, int]:
    """Return the hash and the length of the UMI in a tag, or IN_NAME. Both are 0 if there is none."""
    at, stop = NAME_AT, NAME_AT + record[NAME_SIZE_AT] - 1
    at = at + umi_start(record + at, stop - at) if tag == IN_NAME else find_text_tag(record, tag)
    digest = length = 0
    while at and record[at]:
        letter = umi_letter(record[at]) if tag == IN_NAME else record[at]
        if letter:
            digest, length = (HASH_FACTOR * digest + letter) & HASH_MASK, length + 1
        at += 1
    return digest, length
