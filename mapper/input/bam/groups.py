"""The records that pass through `samtools collate`, and the templates among those that it brings together.

Each record travels whole in a wrapper, whose name is its own without a mate's suffix:

    fixed fields   name   zz:B:C and the count   the record's number (8 bytes)   the record
"""

from kernelkit.language import WORD_BYTES, Array, Record, host_kernel, i64, inline, stack, u8
from mapper.formats.fastq.scanner import same_text
from mapper.formats.reads import FIRST_MATE, SECOND_MATE, SINGLE
from mapper.formats.sam.bam_record import NAME_AT, NAME_SIZE_AT, cigar_at, record_size, unsigned
from mapper.formats.sam.columns import close_record
from mapper.formats.sam.sink import Sink, letters, put, put_binary, put_bytes
from mapper.input.bam.old_records import OldRecord
from mapper.input.bam.templates import (
    NO_NAME,
    RecordList,
    append,
    append_pair,
    compare_groups,
    describe,
    name_in,
    stem_length,
)

PAYLOAD_TAG, TAG_BYTES = letters("zzBC"), 8
WRAPPER_BYTES = NAME_AT + 1 + TAG_BYTES + WORD_BYTES  # besides the name and the record
TAKEN = -1  # in place of a role


class Grouping(Record):
    at: i64  # where the first group starts that was not listed
    alone: i64  # how many reads have had no mate


@host_kernel
def wrap_records(_item: int, records: RecordList, wrapped: Array[u8], size: Array[i64]) -> None:
    sink = stack(Sink, 1)[0]
    sink.data, sink.at, sink.writing, sink.binary = wrapped, 0, True, True
    for number in range(records.tally[0].count):
        old, start = records.items[number], sink.at
        record, name = records.data + old.offset, name_in(records.data, old)
        sink.at, length = start + 4, stem_length(name, old.name_length)
        for word in (-1, length + 1, -1 << 32, 0xFFFFFFFF):  # unplaced, with no flags and no bases
            put_binary(sink, word, WORD_BYTES)
        put_bytes(sink, name, length)
        put(sink, 0)
        put_binary(sink, PAYLOAD_TAG | (WORD_BYTES + record_size(record)) << 32, TAG_BYTES)
        put_binary(sink, old.number, WORD_BYTES)
        put_bytes(sink, record, record_size(record))
        close_record(sink, start)
    size[0] = sink.at


@inline
def is_alike(data: Array[u8], one: OldRecord, other: OldRecord, cut: int) -> bool:
    """Return whether two records have one read group, and one name apart from its last `cut` bytes."""
    length = one.name_length - cut
    if one.name_length != other.name_length or not same_text(
        name_in(data, one), name_in(data, other), length
    ):
        return False
    return compare_groups(data, one, other)[0]


@inline
def next_alike(
    data: Array[u8], group: Array[OldRecord], at: int, size: int, model: OldRecord, cut: int, role: int
) -> int:
    while at < size and (group[at].role != role or not is_alike(data, model, group[at], cut)):
        at += 1
    return at


@inline
def pair_alike(
    reads: RecordList, group: Array[OldRecord], size: int, cut: int, left: Array[OldRecord]
) -> int:
    """Pair the first and second mates of each set of alike records in order. Return how many are `left`."""
    data, count = reads.data, 0
    for start in range(size):
        if group[start].role == TAKEN:
            continue
        model, first, second = group[start], start, start
        while True:
            first = next_alike(data, group, first, size, model, cut, FIRST_MATE)
            second = next_alike(data, group, second, size, model, cut, SECOND_MATE)
            if max(first, second) == size or append_pair(reads, group[first], group[second], 0) == NO_NAME:
                break
            group[first].role = group[second].role = TAKEN
        for role in (FIRST_MATE, SECOND_MATE):
            at = next_alike(data, group, start, size, model, cut, role)
            while at < size:
                left[count] = group[at]
                group[at].role, count = TAKEN, count + 1
                at = next_alike(data, group, at, size, model, cut, role)
    return count


@inline
def list_group(reads: RecordList, group: Array[OldRecord], size: int, state: Grouping) -> None:
    """List the pairs, and then the others as single. Equal names pair first, as SRR1.1 may name a pair."""
    left = group + size
    alone = pair_alike(reads, left, pair_alike(reads, group, size, 0, left), 1, group)
    for number in range(alone):
        append(reads, group[number], group[number].name_length, SINGLE)
    state.alone += alone


@host_kernel
def list_groups(
    _item: int, size: int, is_last: bool, reads: RecordList, group: Array[OldRecord], state: Array[Grouping]
) -> None:
    """List the reads in `size` bytes of wrappers, by whole groups. `group` has two places for each."""
    data, at, count = reads.data, 0, 0
    state[0].at = 0
    while at + NAME_AT <= size and at + record_size(data + at) <= size:
        wrapper, opening = data + at, data + state[0].at
        length = wrapper[NAME_SIZE_AT]
        if length != opening[NAME_SIZE_AT] or not same_text(wrapper + NAME_AT, opening + NAME_AT, length):
            list_group(reads, group, count, state[0])
            state[0].at, count = at, 0
        payload = at + cigar_at(wrapper) + TAG_BYTES
        describe(group[count], data, payload + WORD_BYTES, unsigned(data, payload, WORD_BYTES))
        at, count = at + record_size(wrapper), count + 1
    if is_last:
        list_group(reads, group, count, state[0])
        state[0].at = at
