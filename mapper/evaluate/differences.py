"""Finding how two files' records of a read differ. The kernel reads uncompressed BAM, and checks all of it.

A read is a name and a mate number, and its records are neighbours. Tags count in any order, and an integer
tag in any width. MQ does not count, as bwa 0.7.17 does not write it.
"""

from typing import NamedTuple

from kernelkit.language import Array, Record, function, host_kernel, i32, i64, inline, stack, u8
from mapper.formats.fastq.scanner import same_text
from mapper.formats.sam.bam_record import (
    CONTIG_AT,
    FLAG_AT,
    MAPQ_AT,
    MATE_CONTIG_AT,
    MATE_POSITION_AT,
    NAME_AT,
    POSITION_AT,
    bases_at,
    cigar_at,
    integer_value,
    is_sound,
    read_order,
    record_size,
    signed,
    tag_end,
    tags_at,
    unsigned,
)
from mapper.formats.sam.flags import NOT_PRIMARY, REVERSE, UNMAPPED
from mapper.formats.sam.sink import integer_size
from mapper.mem.tags import MQ

# A read's outcome is the first of these that applies. From TAG on, it is TAG plus the tag's two letters.
(
    IDENTICAL,
    ONLY_IN_A,
    ONLY_IN_B,
    MAPPED_IN_ONE,
    POSITION,
    STRAND,
    CIGAR,
    MAPQ,
    FLAGS,
    MATE,
    SEQUENCE,
    OTHER_RECORDS,
    TAG,
) = range(13)
OUTCOMES = TAG + (1 << 16)
BAND_STARTS = (0, 1, 10, 30, 60)  # of MAPQ
BANDS = len(BAND_STARTS)
EXAMPLES = 3
# What stopped the kernel, on the side that it names.
FOUND, ENDED, NEEDS_MORE, DAMAGED, OUT_OF_ORDER, HAS_EXAMPLE = range(6)


class ComparedFile(Record):
    """The position in one file. The records of its current read are data[start:end]."""

    start: i64
    end: i64
    primary: i64  # where its primary record starts, or -1
    records: i64
    state: i64


class RecordBuffer(NamedTuple):
    """A buffer of one file's BAM records."""

    data: Array[u8]
    size: int
    is_last: bool
    contigs: Array[i32]  # numbers that both files share, by name; the first is for no contig
    contig_count: int


class Tally(NamedTuple):
    """The comparison's counts so far."""

    counts: Array[i64]  # by outcome and band
    examples: Array[i64]  # how many of each outcome have been handed over


@function
def find_read(stream: RecordBuffer, side: ComparedFile) -> None:
    """Find the records of the read at `side.start`, or set `side.state` to the reason why that fails."""
    side.end, side.primary, side.records, side.state = side.start, -1, 0, FOUND
    while side.end + 4 <= stream.size and side.end + record_size(stream.data + side.end) <= stream.size:
        record = stream.data + side.end
        if record_size(record) < NAME_AT or cigar_at(record) > record_size(record):
            side.state = DAMAGED
            return
        is_primary = not unsigned(record, FLAG_AT, 2) & NOT_PRIMARY
        if side.records and (
            read_order(stream.data + side.start, record) or (is_primary and side.primary >= 0)
        ):
            return
        if not is_sound(record, stream.contig_count):
            side.state = DAMAGED
            return
        side.primary = side.end if is_primary else side.primary
        side.end, side.records = side.end + record_size(record), side.records + 1
    if not stream.is_last:
        side.state = NEEDS_MORE
    elif side.end < stream.size:
        side.state = DAMAGED
    elif not side.records:
        side.state = ENDED


@inline
def same_value(one: Array[u8], size: int, other: Array[u8], other_size: int) -> bool:
    """Return whether two tags have equal values. The arrays point to their types."""
    if size == other_size and same_text(one, other, size):
        return True
    both_integers = integer_size(one[0]) > 0 and integer_size(other[0]) > 0
    return both_integers and integer_value(one) == integer_value(other)


@function
def unmatched_tag(one: Array[u8], other: Array[u8]) -> int:
    """Return the name of the first tag that the other record lacks or gives another value, or -1."""
    at, end, first, other_end = tags_at(one), record_size(one), tags_at(other), record_size(other)
    guess = first  # tags mostly come in the same order, so each search starts where the last ended
    while at < end:
        following, name, found = tag_end(one, at, end), unsigned(one, at, 2), False
        for start, stop in ((guess, other_end), (first, guess)):
            while name != MQ and start < stop and not found:
                after = tag_end(other, start, other_end)
                if unsigned(other, start, 2) == name:
                    found = same_value(
                        one + (at + 2), following - at - 2, other + (start + 2), after - start - 2
                    )
                    guess = after if found else guess
                start = after
        if name != MQ and not found:
            return name
        at = following
    return -1


@inline
def same_part(
    one: Array[u8], start: int, end: int, other: Array[u8], other_start: int, other_end: int
) -> bool:
    return end - start == other_end - other_start and same_text(one + start, other + other_start, end - start)


@function
def difference(a: RecordBuffer, one: Array[u8], b: RecordBuffer, other: Array[u8]) -> int:
    """Return the first outcome that applies to two records."""
    flags = unsigned(one, FLAG_AT, 2) ^ unsigned(other, FLAG_AT, 2)
    if flags & UNMAPPED:
        return MAPPED_IN_ONE
    same_contig = a.contigs[signed(one, CONTIG_AT, 4) + 1] == b.contigs[signed(other, CONTIG_AT, 4) + 1]
    if not same_contig or not same_text(one + POSITION_AT, other + POSITION_AT, 4):
        return POSITION
    if flags & REVERSE:
        return STRAND
    if not same_part(one, cigar_at(one), bases_at(one), other, cigar_at(other), bases_at(other)):
        return CIGAR
    if one[MAPQ_AT] != other[MAPQ_AT]:
        return MAPQ
    if flags:
        return FLAGS
    same_contig = (
        a.contigs[signed(one, MATE_CONTIG_AT, 4) + 1] == b.contigs[signed(other, MATE_CONTIG_AT, 4) + 1]
    )
    if not same_contig or not same_text(one + MATE_POSITION_AT, other + MATE_POSITION_AT, 8):  # and TLEN
        return MATE
    if not same_part(one, bases_at(one), tags_at(one), other, bases_at(other), tags_at(other)):
        return SEQUENCE
    if same_part(one, tags_at(one), record_size(one), other, tags_at(other), record_size(other)):
        return IDENTICAL
    tag = unmatched_tag(one, other)
    tag = tag if tag >= 0 else unmatched_tag(other, one)
    return TAG + tag if tag >= 0 else IDENTICAL


@inline
def copies_of(stream: RecordBuffer, record: Array[u8], within: RecordBuffer, side: ComparedFile) -> int:
    """Return how many records of the current read in `within` are identical to this one."""
    copies, at = 0, side.start
    while at < side.end:
        copies += difference(stream, record, within, within.data + at) == IDENTICAL
        at += record_size(within.data + at)
    return copies


@inline
def read_difference(a: RecordBuffer, one: ComparedFile, b: RecordBuffer, other: ComparedFile) -> int:
    """Return a read's outcome: by its primary records and, if they agree, by the rest in any order."""
    if min(one.primary, other.primary) >= 0:
        outcome = difference(a, a.data + one.primary, b, b.data + other.primary)
        if outcome != IDENTICAL or one.records == other.records == 1:
            return outcome
    if one.records != other.records:
        return OTHER_RECORDS
    at, beside = one.start, other.start
    while at < one.end and difference(a, a.data + at, b, b.data + beside) == IDENTICAL:
        at, beside = at + record_size(a.data + at), beside + record_size(b.data + beside)
    while at < one.end:
        if copies_of(a, a.data + at, a, one) != copies_of(a, a.data + at, b, other):
            return OTHER_RECORDS
        at += record_size(a.data + at)
    return IDENTICAL


@inline
def mapq_of(stream: RecordBuffer, side: ComparedFile) -> int:
    return stream.data[side.primary + MAPQ_AT] if side.records and side.primary >= 0 else 0


@host_kernel
def compare_reads(
    _item: int,
    a: RecordBuffer,
    b: RecordBuffer,
    sides: Array[ComparedFile],
    by_name: bool,
    tally: Tally,
    stop: Array[i64],
) -> None:
    """Compare and count reads from each file's position on, until the host is needed.

    stop[0] is then the reason, and stop[1] the file that it concerns or the outcome of an example. Unless the
    files are sorted `by_name`, they must list the same reads, each whole, in the same order.
    """
    one, other, absent = sides[0], sides[1], stack(ComparedFile, 1)[0]
    absent.records = 0
    while True:
        one.start, other.start = one.end, other.end
        find_read(a, one)
        find_read(b, other)
        if max(one.state, other.state) > ENDED or one.state == other.state == ENDED:
            stop[0], stop[1] = max(one.state, other.state), other.state > one.state
            one.end, other.end = one.start, other.start
            return
        order = one.state - other.state or read_order(a.data + one.start, b.data + other.start)
        if not by_name and (order or min(one.primary, other.primary) < 0):
            stop[0] = OUT_OF_ORDER
            return
        outcome = ONLY_IN_A if order < 0 else ONLY_IN_B if order > 0 else read_difference(a, one, b, other)
        mapq = max(mapq_of(a, one if order <= 0 else absent), mapq_of(b, other if order >= 0 else absent))
        band = -1
        for least in BAND_STARTS:
            band += mapq >= least
        tally.counts[outcome * BANDS + band] += 1
        one.end, other.end = one.end if order <= 0 else one.start, other.end if order >= 0 else other.start
        if outcome != IDENTICAL and tally.examples[outcome] < EXAMPLES:
            tally.examples[outcome] += 1
            stop[0], stop[1] = HAS_EXAMPLE, outcome
            return
