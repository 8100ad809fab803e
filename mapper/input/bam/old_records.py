"""Turning BAM records back into the reads that were sequenced, with their tags as the comment."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from align.kernels.cigar import KIND_MASK
from align.kernels.sequence import N
from kernelkit.devices.cpu import CACHE_LINE
from kernelkit.language import (
    Array,
    Record,
    bytewise,
    host_kernel,
    i32,
    i64,
    inline,
    lane_count,
    load_lanes,
    prefetch,
    stack,
    store_lanes,
    store_word,
    u8,
    u32,
)
from mapper.formats.fastq.letters import all_visible
from mapper.formats.fastq.scanner import (
    BAD_BASE,
    BAD_QUALITY,
    FAULT_COUNT,
    LONG_TITLE,
    LONGEST_TITLE,
    NO_FAULT,
    SPACE,
    parse_title,
)
from mapper.formats.reads import PHRED_OFFSET, Read
from mapper.formats.sam.bam_record import (
    BAM_LETTERS,
    LENGTH_AT,
    NAME_AT,
    OPERATIONS_AT,
    bases_at,
    flag_of,
    operation_at,
    record_size,
    tag_end,
    tags_at,
    unsigned,
)
from mapper.formats.sam.cigar import HARD_CLIP
from mapper.formats.sam.columns import NO_QUALITY
from mapper.formats.sam.flags import QC_FAIL, REVERSE
from mapper.formats.sam.sink import Sink, put_bytes, take
from mapper.input.bam.old_tags import TEXT_PER_BYTE, describes_alignment, put_old_tag

MALFORMED, NOT_TEXT = range(FAULT_COUNT, FAULT_COUNT + 2)  # besides the faults of FASTQ
IS_EQUALS = 1 << 16
RECORDS_AHEAD, PREFETCHED_LINES = 8, 6


class OldRecord(Record):
    """A record that is to become a read. Its fields, though not yet its tags, are known to fit in it."""

    offset: i64
    number: i64  # in the file, from 1
    name_length: i32  # without a suffix that tells it from its mate
    role: i32


class RestoringResult(Record):
    count: i64  # of the reads before any fault
    fault: i64
    hard_clipped: i64


class RestoringTables(NamedTuple):
    codes: Array[u32]  # from `code_pairs`
    alignment_types: Array[u8]


@cache
def code_pairs() -> NDArray[np.uint32]:
    """Return the two codes for each byte of SEQ, with IS_EQUALS if one is the letter '='."""
    codes = ["ACGT".find(letter) % (N + 1) for letter in BAM_LETTERS]
    pairs = [codes[byte >> 4] | codes[byte & 15] << 8 for byte in range(256)]
    return np.array(
        [pair | IS_EQUALS * (byte < 16 or not byte & 15) for byte, pair in enumerate(pairs)], "u4"
    )


@inline
def text_room(record: Array[u8]) -> int:
    """Return how many bytes the record's read can take at most. The text needs a WORD more in all."""
    tags = tags_at(record)
    return (
        bases_at(record)
        - NAME_AT
        + 2 * unsigned(record, LENGTH_AT, 4)
        + TEXT_PER_BYTE * (record_size(record) - tags)
    )


@inline
def restore_bases(packed: Array[u8], length: int, codes: Array[u32], bases: Array[u8]) -> bool:
    """Unpack SEQ, and return whether it has only bases."""
    seen = 0
    for at in range(length >> 1):
        pair = codes[packed[at]]
        store_word(bases, 2 * at, pair)
        seen |= pair
    if length & 1:
        bases[length - 1] = pair = codes[packed[length >> 1] | 1]
        seen |= pair
    return not seen & IS_EQUALS


@inline
def restore_qualities(stored: Array[u8], length: int, qualities: Array[u8]) -> bool:
    """Write QUAL as text, and return whether SAM has its values."""
    if length < lane_count():
        for at in range(length):
            qualities[at] = min(stored[at] + PHRED_OFFSET, NO_QUALITY)
    else:
        for at in range(0, length, lane_count()):
            first = min(at, length - lane_count())
            store_lanes(qualities, first, load_lanes(stored, first) + PHRED_OFFSET)
    return all_visible(qualities, length)


@inline
def turn_back(bases: Array[u8], qualities: Array[u8], length: int) -> None:
    for at in range((length + 1) >> 1):
        mirror = length - 1 - at
        one, other = bases[at], bases[mirror]
        bases[at], bases[mirror] = other ^ 3 * (other < N), one ^ 3 * (one < N)
        qualities[at], qualities[mirror] = qualities[mirror], qualities[at]


@inline
def restore_title(sink: Sink, record: Array[u8], name_length: int, types: Array[u8], read: Read) -> int:
    """Write the name and the tags that are kept. Return any fault."""
    start, at, end = sink.at, tags_at(record), record_size(record)
    put_bytes(sink, record + NAME_AT, name_length)
    fault = parse_title(sink.data, start, sink.at, read)
    if fault or sink.data[read.comment - 1] <= SPACE:  # a blank would end the name
        return fault or NOT_TEXT
    read.comment, turned = sink.at, unsigned(record, LENGTH_AT, 4) if flag_of(record) & REVERSE else 0
    while at < end:
        tag, size = record + at, tag_end(record, at, end) - at
        at += size
        if at > end:
            return MALFORMED
        if not describes_alignment(tag, size, types) and not put_old_tag(sink, tag, size, turned):
            return NOT_TEXT
    read.comment_length = sink.at - read.comment
    return LONG_TITLE if sink.at - start > LONGEST_TITLE else NO_FAULT


@inline
def restore_sequence(sink: Sink, record: Array[u8], codes: Array[u32], read: Read) -> int:
    """Write the bases and the qualities in the order of sequencing. Return any fault."""
    length, packed = unsigned(record, LENGTH_AT, 4), record + bases_at(record)
    stored = packed + ((length + 1) >> 1)
    read.bases, read.qualities, read.length = sink.at, sink.at + length, length
    bases, qualities = take(sink, length)[0], take(sink, length)[0]
    if not restore_bases(packed, length, codes, bases):
        return BAD_BASE
    read.has_qualities = length > 0 and stored[0] != NO_QUALITY
    if not read.has_qualities:
        for at in range(length):
            qualities[at] = PHRED_OFFSET
    elif not restore_qualities(stored, length, qualities):
        return BAD_QUALITY
    if flag_of(record) & REVERSE:
        turn_back(bases, qualities, length)
    return NO_FAULT


@inline
def is_hard_clipped(record: Array[u8]) -> bool:
    for number in range(unsigned(record, OPERATIONS_AT, 2)):
        if operation_at(record, number) & KIND_MASK == HARD_CLIP:
            return True
    return False


@bytewise
@host_kernel
def restore_reads(
    _item: int,
    data: Array[u8],
    records: Array[OldRecord],
    count: int,
    tables: RestoringTables,
    text: Array[u8],
    reads: Array[Read],
    outcome: Array[RestoringResult],
) -> None:
    """Write the records' reads, until one has a fault."""
    sink, result = stack(Sink, 1)[0], outcome[0]
    sink.data, sink.at, sink.writing, sink.binary = text, 0, True, False
    for number in range(count):
        for line in range(PREFETCHED_LINES):
            prefetch(data, records[min(number + RECORDS_AHEAD, count - 1)].offset + line * CACHE_LINE)
        old, read = records[number], reads[number]
        record = data + old.offset
        read.role, read.rank, read.failed_qc = old.role, 0, flag_of(record) & QC_FAIL != 0
        result.fault = restore_title(sink, record, old.name_length, tables.alignment_types, read)
        result.fault = result.fault or restore_sequence(sink, record, tables.codes, read)
        if result.fault:
            return
        result.count, result.hard_clipped = number + 1, result.hard_clipped + is_hard_clipped(record)
