"""Walking through a BAM file's records. Mates that are not neighbours are set aside."""

from typing import NamedTuple

from kernelkit.devices.cpu import CACHE_LINE
from kernelkit.language import Array, Record, host_kernel, i64, inline, prefetch, stack, u8
from mapper.formats.fastq.scanner import LONG_READ, NO_FAULT
from mapper.formats.reads import FIRST_MATE, SECOND_MATE, SINGLE
from mapper.formats.sam.bam_record import (
    LENGTH_AT,
    NAME_AT,
    NAME_SIZE_AT,
    flag_of,
    record_size,
    tags_at,
    unsigned,
)
from mapper.formats.sam.flags import NOT_PRIMARY, READ1, READ2
from mapper.input.bam.old_records import MALFORMED, OldRecord
from mapper.input.bam.templates import NO_NAME, RecordList, append, append_pair, compare_groups, describe

LONGEST_RECORD = 1 << 28  # bytes; its text then fits a Read's offsets
NOBODY, BY_FLAGS = -1, -1
PREFETCH_DISTANCE = 4096


class WalkRules(NamedTuple):
    """Which records are reads, and which may pair.

    In a file that `is_sorted` by coordinate, even neighbours are set aside. They would be the pairs with the
    shortest inserts, and coming first they would bias the estimate of insert sizes.
    """

    roles: int  # as in `ReadFile`, or BY_FLAGS
    is_sorted: bool
    longest_read: int


class Walk(Record):
    """How far the walk has come, in the data at hand and in the file."""

    at: i64
    passed: i64  # records
    waiting: i64  # the offset of a record whose mate may come next, or NOBODY
    waiting_number: i64
    has_plain_names: i64  # once mates have had one name, SRR1.1 beside SRR1.2 may be two templates
    fault: i64


@inline
def is_read(record: Array[u8], roles: int) -> bool:
    flag = flag_of(record)
    if roles == BY_FLAGS:
        return not flag & NOT_PRIMARY
    own = (flag & READ1 != 0) << FIRST_MATE | (flag & READ2 != 0) << SECOND_MATE
    return (own or 1 << SINGLE) & roles != 0


@inline
def fault_in(record: Array[u8], rules: WalkRules) -> int:
    """Check a record's fixed fields, which are all that need be there."""
    if not record[NAME_SIZE_AT] or tags_at(record) > record_size(record):
        return MALFORMED
    if unsigned(record, LENGTH_AT, 4) > rules.longest_read and is_read(record, rules.roles):
        return LONG_READ
    return MALFORMED if record_size(record) > LONGEST_RECORD else NO_FAULT


@inline
def pair_up(walk: Walk, reads: RecordList, waiting: OldRecord, old: OldRecord) -> bool:
    """Add two neighbours if they are mates. Lanes may repeat a name, so those of two read groups are not."""
    is_same_group, lacks_group = compare_groups(reads.data, waiting, old)
    if waiting.role == old.role or not (is_same_group or lacks_group):
        return False
    first, second = (waiting, old) if waiting.role == FIRST_MATE else (old, waiting)
    length = append_pair(reads, first, second, old.name_length if walk.has_plain_names else 0)
    walk.has_plain_names |= length == old.name_length
    return length != NO_NAME


@host_kernel
def walk_records(
    _item: int,
    size: int,
    is_last: bool,
    rules: WalkRules,
    state: Array[Walk],
    reads: RecordList,
    aside: RecordList,
) -> None:
    """List the whole records among `size` bytes of the lists' data, until one has a fault."""
    walk, data, held = state[0], reads.data, stack(OldRecord, 2)
    waiting, old, fetched = held[0], held[1], walk.at
    if walk.waiting != NOBODY:
        describe(waiting, data, walk.waiting, walk.waiting_number)
    while walk.at + NAME_AT <= size:
        while fetched < walk.at + PREFETCH_DISTANCE:
            prefetch(data, fetched)
            fetched += CACHE_LINE
        record = data + walk.at
        walk.fault = fault_in(record, rules)
        if walk.fault or walk.at + record_size(record) > size:
            return
        describe(old, data, walk.at, walk.passed + 1)
        walk.at, walk.passed = walk.at + record_size(record), walk.passed + 1
        if not is_read(record, rules.roles):
            continue
        if old.role == SINGLE or rules.roles != BY_FLAGS:
            append(reads, old, old.name_length, SINGLE)
        elif walk.waiting != NOBODY and not rules.is_sorted and pair_up(walk, reads, waiting, old):
            walk.waiting = NOBODY
        else:
            if walk.waiting != NOBODY:
                append(aside, waiting, waiting.name_length, waiting.role)
            held[0], walk.waiting, walk.waiting_number = old, old.offset, old.number
    if is_last and walk.waiting != NOBODY:
        append(aside, waiting, waiting.name_length, waiting.role)
        walk.waiting = NOBODY
