"""Telling which BAM records are mates, and listing them in the order of their reads."""

from typing import NamedTuple

from kernelkit.language import Array, Record, i64, inline, u8
from mapper.formats.fastq.scanner import same_text
from mapper.formats.reads import FIRST_MATE, SECOND_MATE, SINGLE
from mapper.formats.sam.bam_record import NAME_AT, NAME_SIZE_AT, find_text_tag, flag_of, record_size
from mapper.formats.sam.flags import PAIRED, READ1, READ2
from mapper.formats.sam.read_tags import RG
from mapper.input.bam.old_records import OldRecord, text_room

SEPARATORS, ONE, TWO = tuple(b"/._:-"), *b"12"
SUFFIX_BYTES, NO_NAME = 2, -1


class Tally(Record):
    count: i64
    room: i64  # that their reads' text can take


class RecordList(NamedTuple):
    """Some of the records in `data`."""

    data: Array[u8]
    items: Array[OldRecord]
    tally: Array[Tally]


@inline
def describe(old: OldRecord, data: Array[u8], offset: int, number: int) -> None:
    """Fill in a record's name and role as it has them by itself."""
    record = data + offset
    length, flags = record[NAME_SIZE_AT], flag_of(record) & (PAIRED | READ1 | READ2)
    while length and not record[NAME_AT + length - 1]:
        length -= 1
    old.offset, old.number, old.name_length = offset, number, length
    old.role = FIRST_MATE if flags == PAIRED | READ1 else SECOND_MATE if flags == PAIRED | READ2 else SINGLE


@inline
def append(records: RecordList, old: OldRecord, name_length: int, role: int) -> None:
    tally = records.tally[0]
    records.items[tally.count] = old
    records.items[tally.count].name_length, records.items[tally.count].role = name_length, role
    tally.count, tally.room = tally.count + 1, tally.room + text_room(records.data + old.offset)


@inline
def name_in(data: Array[u8], old: OldRecord) -> Array[u8]:
    return data + (old.offset + NAME_AT)


@inline
def stem_length(name: Array[u8], length: int) -> int:
    """Return a name's length without a suffix such as /1 or _2."""
    has_suffix = length > SUFFIX_BYTES and name[length - 1] in (ONE, TWO) and name[length - 2] in SEPARATORS
    return length - SUFFIX_BYTES * has_suffix


@inline
def shared_length(first: Array[u8], length: int, second: Array[u8], second_length: int) -> int:
    """Return how much of two mates' names is their template's, or NO_NAME if they do not name one."""
    if length != second_length or not length or not same_text(first, second, length - 1):
        return NO_NAME
    if first[length - 1] == second[length - 1]:
        return length
    is_numbered = first[length - 1] == ONE and second[length - 1] == TWO
    return length - SUFFIX_BYTES if is_numbered and stem_length(first, length) < length else NO_NAME


@inline
def group_of(data: Array[u8], old: OldRecord) -> tuple[Array[u8], int]:
    """Return the value of a record's RG tag and its length, which is 0 if there is none."""
    record = data + old.offset
    start = end = find_text_tag(record, RG)
    while start and end < record_size(record) and record[end]:
        end += 1
    return record + start, end - start


@inline
def compare_groups(data: Array[u8], one: OldRecord, other: OldRecord) -> tuple[bool, bool]:
    """Return whether two records have the same read group or both have none, and whether either has none."""
    (group, length), (other_group, other_length) = group_of(data, one), group_of(data, other)
    return length == other_length and same_text(group, other_group, length), min(length, other_length) == 0


@inline
def append_pair(records: RecordList, first: OldRecord, second: OldRecord, least_length: int) -> int:
    """Add two records if they name one template, by at least so many bytes. Return how many, or NO_NAME."""
    data = records.data
    length = shared_length(name_in(data, first), first.name_length, name_in(data, second), second.name_length)
    if length < least_length:
        return NO_NAME
    append(records, first, length, FIRST_MATE)
    append(records, second, length, SECOND_MATE)
    return length
