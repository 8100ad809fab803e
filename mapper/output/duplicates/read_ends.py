"""Collecting what Picard's MarkDuplicates knows of each mapped read (its ReadEnds), and counting records."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from align.kernels.cigar import KIND_BITS, KIND_MASK
from kernelkit.devices.device import Device
from kernelkit.language import Array, Record, atomic_add, dtype_of, i16, i32, i64, inline, kernel, u8
from mapper.formats.sam.bam_record import (
    LENGTH_AT,
    NAME_AT,
    NAME_SIZE_AT,
    OPERATIONS_AT,
    POSITION_AT,
    find_text_tag,
    flag_of,
    operation_at,
    record_size,
    reference_span,
    signed,
    tags_at,
    unsigned,
)
from mapper.formats.sam.cigar import HARD_CLIP, SOFT_CLIP
from mapper.formats.sam.columns import NO_QUALITY
from mapper.formats.sam.encoder import Records
from mapper.formats.sam.flags import MATE_UNMAPPED, PAIRED, READ1, REVERSE, UNMAPPED
from mapper.formats.sam.sink import COLON, MINUS, ZERO, letters
from mapper.output.sort.keys import NO_READ, key_at, key_of
from mapper.output.sort.pool import Bytes, SortEntries, SortEntry

UNKNOWN_LIBRARY = "Unknown Library"
GOOD_QUALITY, TOP_SCORE = 15, (1 << 14) - 1
NO_TILE = -1
NAME_FIELDS = 5, 7  # of the names that end in tile, x and y
FRAGMENT, FOLLOWER, LEADER = range(3)  # a pair's leader is the end with the lower key, and stands for both
UNPAIRED_READS, PAIRED_READS, OTHER_RECORDS, UNMAPPED_READS, COUNTS = range(5)  # for each library
RG = letters("RG")
END_BYTES = 40


class ReadEnd(Record):
    """One mapped read. The key of its sort entry is its unclipped 5' position and its strand."""

    mate_key: i64
    place: i64  # its record's key
    group: i32
    library: i32
    score: i32
    tile: i16  # Picard keeps these three in 16 bits
    x: i16
    y: i16
    kind: u8
    is_first_mate: bool
    first_mate_is_reverse: bool


assert dtype_of(ReadEnd).itemsize == END_BYTES


class Groups(NamedTuple):
    """The read groups. The ID of group g is text[starts[g]:starts[g + 1]]; group `size` is any other."""

    text: Array[u8]
    starts: Array[i64]
    libraries: Array[i64]
    size: int


class Ends(NamedTuple):
    """A batch's read ends as bytes, the sort entries of the mapped ones, and each library's counts."""

    text: Bytes
    entries: SortEntries
    counts: NDArray[np.int64]


def place_groups(device: Device, lines: Sequence[Mapping[str, str]]) -> tuple[Groups, list[str]]:
    """Upload the read groups of the @RG lines. Return them with the sorted names of their libraries."""
    own = [*(line.get("LB", UNKNOWN_LIBRARY) for line in lines), UNKNOWN_LIBRARY]
    names, identifiers = sorted(set(own)), [line["ID"].encode() for line in lines]
    text, starts = np.frombuffer(b"".join(identifiers), np.uint8), np.cumsum([0, *map(len, identifiers)])
    libraries = np.array([names.index(name) for name in own])
    return Groups(device.upload(text), device.upload(starts), device.upload(libraries), len(lines)), names


@inline
def group_of(record: Array[u8], groups: Groups) -> int:
    """Return the number of the record's read group, or `groups.size` if it has none that is known."""
    start = find_text_tag(record, RG) if groups.size else 0
    for group in range(groups.size if start else 0):
        name = groups.text + groups.starts[group]
        size = groups.starts[group + 1] - groups.starts[group]
        at = 0
        while at < size and record[start + at] == name[at]:
            at += 1
        if at == size and not record[start + at]:
            return group
    return groups.size


@inline
def five_prime_key(record: Array[u8], origins: Array[i64], contigs: int) -> int:
    """Return the sort key of the record's unclipped 5' position."""
    is_reverse, operations, clipped = flag_of(record) & REVERSE != 0, unsigned(record, OPERATIONS_AT, 2), 0
    for taken in range(operations):
        operation = operation_at(record, operations - 1 - taken if is_reverse else taken)
        if operation & KIND_MASK not in (SOFT_CLIP, HARD_CLIP):
            break
        clipped += operation >> KIND_BITS
    shift = reference_span(record) - 1 + clipped if is_reverse else -clipped
    return key_at(record, origins, contigs, signed(record, POSITION_AT, 4) + shift)


@inline
def quality_score(record: Array[u8]) -> int:
    """Return Picard's SUM_OF_BASE_QUALITIES: the capped sum of the qualities of at least 15."""
    stop, total = tags_at(record), 0
    for at in range(stop - unsigned(record, LENGTH_AT, 4), stop):
        total += record[at] if GOOD_QUALITY <= record[at] < NO_QUALITY else 0
    return min(total, TOP_SCORE)


@inline
def leading_number(record: Array[u8], start: int) -> tuple[int, bool]:
    """Return the low 16 bits, with the sign, of the number at `start`, and whether there is one."""
    first = at = start + (record[start] == MINUS)
    value = 0
    while 0 <= record[at] - ZERO <= 9:
        value, at = (10 * value + record[at] - ZERO) & 0xFFFF, at + 1
    return value if first == start else -value, at > first


@inline
def parse_location(end: ReadEnd, record: Array[u8]) -> None:
    """Take the tile, x and y from the last three fields of an Illumina read name."""
    fields, tile_at, x_at, y_at = 1, NAME_AT, NAME_AT, NAME_AT
    for at in range(NAME_AT + 1, NAME_AT + record[NAME_SIZE_AT] - 1):
        if record[at] == COLON:
            fields, tile_at, x_at, y_at = fields + 1, x_at, y_at, at + 1
    tile, has_tile = leading_number(record, tile_at)
    x, has_x = leading_number(record, x_at)
    y, has_y = leading_number(record, y_at)
    is_located = fields in NAME_FIELDS and has_tile and has_x and has_y
    end.tile, end.x, end.y = (tile, x, y) if is_located else (NO_TILE, NO_TILE, NO_TILE)


@kernel
def describe_end(
    number: int,
    records: Records,
    origins: Array[i64],
    contigs: int,
    groups: Groups,
    ends: Array[ReadEnd],
    entries: Array[SortEntry],
    counts: Array[i64],
) -> None:
    """Fill in one read's end and sort entry from its primary record, and count its records."""
    record, end, entry = records.data + records.starts[number], ends[number], entries[number]
    flag, end.group = flag_of(record), group_of(record, groups)
    end.library = groups.libraries[end.group]
    counts, is_paired = counts + COUNTS * end.library, flag & (PAIRED | MATE_UNMAPPED) == PAIRED
    atomic_add(
        counts, UNMAPPED_READS if flag & UNMAPPED else PAIRED_READS if is_paired else UNPAIRED_READS, 1
    )
    at = records.starts[number] + record_size(record)
    while at < records.starts[number + 1]:
        atomic_add(counts, OTHER_RECORDS, 1)
        at += record_size(records.data + at)
    entry.address, entry.size = number * END_BYTES, END_BYTES
    entry.read = NO_READ if flag & UNMAPPED else number
    if flag & UNMAPPED:
        return
    entry.key, end.place = five_prime_key(record, origins, contigs), key_of(record, origins, contigs)
    end.kind = FOLLOWER if is_paired else FRAGMENT
    end.is_first_mate = flag & READ1 != 0
    end.score = quality_score(record)
    parse_location(end, record)


@kernel
def choose_leader(number: int, ends: Array[ReadEnd], entries: Array[SortEntry]) -> None:
    """Make the lower end of a mapped pair its leader, which gets its mate's key and the pair's score."""
    if entries[number].read == NO_READ or ends[number].kind == FRAGMENT or not ends[number].is_first_mate:
        return
    if entries[number + 1].read == NO_READ:  # aln may flag it as unmapped and not tell its mate
        return
    first = entries[number].key, ends[number].place
    second = entries[number + 1].key, ends[number + 1].place
    own, other = (number, number + 1) if first <= second else (number + 1, number)
    end = ends[own]
    end.kind, end.mate_key, end.score = LEADER, entries[other].key, end.score + ends[other].score
    end.first_mate_is_reverse = entries[number].key & 1 != 0
    if entries[own].key >> 1 == end.mate_key >> 1:
        end.place = min(end.place, ends[other].place)


def describe_ends(
    device: Device, records: Records, origins: Array[i64], groups: Groups, libraries: int
) -> Ends:
    """Return the read ends of a batch of records, on the host."""
    size, counts = records.reads, device.zeros(i64, COUNTS * libraries)
    ends, entries = device.zeros(ReadEnd, size), device.empty(SortEntry, size)
    device.launch(describe_end, size, records, origins, len(origins) - 1, groups, ends, entries, counts)
    device.launch(choose_leader, size, ends, entries)
    listed = device.download(entries)
    mapped = listed.take(np.flatnonzero(listed["read"] != NO_READ))
    return Ends(device.download(ends).view(np.uint8), mapped, device.download(counts).reshape(-1, COUNTS))
