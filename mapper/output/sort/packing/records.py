"""Packing and unpacking whole records. A packed record takes its contig and position from its sort key.

Its size comes first, so that the host can lay out the records before the device unpacks them. Most other
fields are differences from a guess, which take one bit if the guess is right.

A CPU with memory to spare saves the time that packing takes. It keeps plain records, whose size reads as 0.
"""

from typing import NamedTuple

import numpy as np

from align.kernels.cigar import KIND_BITS, KIND_MASK
from kernelkit.collectives import sizes_to_starts
from kernelkit.devices.cpu import Cpu, borrow
from kernelkit.devices.device import Device
from kernelkit.host.buffers import recycled
from kernelkit.language import (
    WORD_BYTES,
    Array,
    atomic_max,
    host_kernel,
    i32,
    i64,
    inline,
    kernel,
    load_word,
    prefetch,
    stack,
    u8,
)
from kernelkit.sorting.search import count_up_to
from mapper.formats.gzip.deflate.bits import WORD_SHIFT, Bits, BitSink, flush, put_bits
from mapper.formats.sam.bam_record import (
    BIN_AT,
    CONTIG_AT,
    LENGTH_AT,
    MAPQ_AT,
    MATE_CONTIG_AT,
    MATE_POSITION_AT,
    NAME_AT,
    NAME_SIZE_AT,
    ON_READ,
    OPERATIONS_AT,
    POSITION_AT,
    TEMPLATE_LENGTH_AT,
    consumed,
    flag_of,
    operation_at,
    qualities_at,
    record_size,
    reference_span,
    signed,
    unsigned,
)
from mapper.formats.sam.bins import BAI_DEPTH, index_bin
from mapper.formats.sam.contigs import NOT_KNOWN, HeaderContigs
from mapper.formats.sam.encoder import Records
from mapper.formats.sam.placements import RecordList, listed
from mapper.output.sort.keys import key_of, place_of_key
from mapper.output.sort.packing.codes import (
    BitSource,
    Packer,
    put_difference,
    put_number,
    put_text,
    take_difference,
    take_number,
    text_size,
    unpack_text,
)
from mapper.output.sort.packing.patterns import LENGTH, MAPQ, NAME, NAME_SIZE, PATTERN_BYTES, pattern_of
from mapper.output.sort.packing.sequences import pack_bases, pack_qualities, unpack_bases, unpack_qualities
from mapper.output.sort.packing.tags import pack_tags, unpack_tags
from mapper.output.sort.strings import (
    HOST_MEMORY,
    PREFETCHED,
    Bytes,
    Numbers,
    SortEntry,
    Strings,
    gathered,
    strings_in,
)

SIZE_ORDER, FLAG_ORDER, DISTANCE_ORDER = 9, 8, 10
PLAIN_MARK = 1  # the code of the size 0, in place of a plain record's block_size
LONGEST_SPAN = (1 << 31) - 1


class Axis(NamedTuple):
    """The header's contigs, and where each starts among the sort keys."""

    contigs: HeaderContigs
    origins: Array[i64]
    size: int


class Patterns(NamedTuple):
    """The pattern of each batch, and the number of its first read."""

    data: Array[u8]
    first_reads: Array[i64]
    size: int


class PackedBatch(NamedTuple):
    strings: Strings
    pattern: Bytes
    longest_span: int  # of a record on the reference
    is_plain: bool


@inline
def origin_of(axis: Axis, contig: int, position: int) -> int:
    is_known = contig >= 0 and axis.contigs.starts[contig] != NOT_KNOWN
    return axis.contigs.starts[contig] + position if is_known else NOT_KNOWN


@inline
def usual_bin(position: int, span: int) -> int:
    return index_bin(position, position + max(span, 1), BAI_DEPTH) & 0xFFFF


@inline
def usual_template_length(distance: int, length: int, span: int) -> int:
    return distance + length if distance > 0 else distance - span if distance < 0 else 0


@inline
def pack(packer: Packer, record: Array[u8], axis: Axis, pattern: Array[u8]) -> None:
    contig, position = signed(record, CONTIG_AT, 4), signed(record, POSITION_AT, 4)
    length, span = unsigned(record, LENGTH_AT, 4), min(reference_span(record), LONGEST_SPAN)
    distance, operations = signed(record, MATE_POSITION_AT, 4) - position, unsigned(record, OPERATIONS_AT, 2)
    put_number(packer, record_size(record), SIZE_ORDER)
    put_number(packer, flag_of(record), FLAG_ORDER)
    put_number(packer, operations, 1)
    put_difference(packer, length - unsigned(pattern, LENGTH, 4), 0)
    put_difference(packer, span - length, 0)
    put_difference(packer, record[MAPQ_AT] - pattern[MAPQ], 0)
    put_difference(packer, unsigned(record, BIN_AT, 2) - usual_bin(position, span), 0)
    put_difference(packer, signed(record, MATE_CONTIG_AT, 4) - contig, 0)
    put_difference(packer, distance, DISTANCE_ORDER)
    usual = usual_template_length(distance, length, span)
    put_difference(packer, signed(record, TEMPLATE_LENGTH_AT, 4) - usual, 0)
    put_text(packer, record + NAME_AT, record[NAME_SIZE_AT] - 1, pattern + NAME, pattern[NAME_SIZE])
    left = length
    for number in range(operations):
        operation = operation_at(record, number)
        put_number(packer, operation & KIND_MASK, 0)
        put_difference(packer, (operation >> KIND_BITS) - left * (number == operations - 1), 0)
        left = max(left - consumed(operation, ON_READ), 0)
    pack_bases(packer, record, length, axis.contigs.reference, origin_of(axis, contig, position))
    pack_qualities(packer, record + qualities_at(record), length, pattern)
    pack_tags(packer, record, pattern)


@inline
def put_integer(sink: BitSink, value: int, size: int) -> None:
    put_bits(sink, Bits(value & (1 << 8 * size) - 1, 8 * size))


@inline
def unpack(source: BitSource, sink: BitSink, size: int, key: int, axis: Axis, pattern: Array[u8]) -> None:
    contig, position = place_of_key(key, axis.origins, axis.size)
    end_bit, flag = sink.at + 8 * size, take_number(source, FLAG_ORDER)
    operations = take_number(source, 1)
    length = unsigned(pattern, LENGTH, 4) + take_difference(source, 0)
    span = length + take_difference(source, 0)
    mapq = pattern[MAPQ] + take_difference(source, 0)
    own_bin = usual_bin(position, span) + take_difference(source, 0)
    mate_contig = contig + take_difference(source, 0)
    distance = take_difference(source, DISTANCE_ORDER)
    template_length = usual_template_length(distance, length, span) + take_difference(source, 0)
    for value in (size - 4, contig, position, text_size(source) + 1 | mapq << 8 | own_bin << 16):
        put_integer(sink, value, 4)
    for value in (operations | flag << 16, length, mate_contig, position + distance, template_length):
        put_integer(sink, value, 4)
    unpack_text(source, sink, pattern + NAME)
    put_integer(sink, 0, 1)
    left = length
    for number in range(operations):
        kind = take_number(source, 0)
        operation = take_difference(source, 0) + left * (number == operations - 1) << KIND_BITS | kind
        put_integer(sink, operation, 4)
        left = max(left - consumed(operation, ON_READ), 0)
    unpack_bases(source, sink, length, axis.contigs.reference, origin_of(axis, contig, position))
    unpack_qualities(source, sink, length, pattern)
    unpack_tags(source, sink, end_bit, pattern)


@kernel
def measure_record(
    number: int, records: RecordList, axis: Axis, pattern: Array[u8], sizes: Array[i64]
) -> None:
    sink = stack(BitSink, 1)[0]
    sink.at = 0
    pack(Packer(sink, False), records.data + records.starts[number], axis, pattern)
    sizes[number] = (sink.at + 7) >> 3


@kernel
def pack_record(
    number: int, records: RecordList, axis: Axis, pattern: Array[u8], starts: Array[i64], words: Array[i64]
) -> None:
    sink = stack(BitSink, 1)[0]
    sink.words, sink.at, sink.pending = words, 8 * starts[number], 0
    pack(Packer(sink, True), records.data + records.starts[number], axis, pattern)
    flush(sink)


@host_kernel
def mark_plain(number: int, starts: Array[i64], data: Array[u8]) -> None:
    for at in range(4):
        data[starts[number] + at] = PLAIN_MARK >> 8 * at


@kernel
def enter_record(
    number: int,
    records: RecordList,
    reads: Array[i32],
    axis: Axis,
    starts: Array[i64],
    entries: Array[SortEntry],
    longest: Array[i64],
) -> None:
    record, entry = records.data + records.starts[number], entries[number]
    entry.key, entry.read = key_of(record, axis.origins, axis.size), reads[number]
    entry.address, entry.size = starts[number], starts[number + 1] - starts[number]
    if reference_span(record) > longest[0]:
        atomic_max(longest, 0, reference_span(record))


def packed_data(device: Device, records: RecordList, axis: Axis, pattern: Bytes) -> tuple[Bytes, Array[i64]]:
    """Return the packed records on the host, and where each starts."""
    placed, starts = device.upload(pattern), device.empty(i64, records.length + 1)
    device.launch(measure_record, records.length, records, axis, placed, starts)
    words = device.zeros(i64, sizes_to_starts(device, starts) // WORD_BYTES + 2)
    device.launch(pack_record, records.length, records, axis, placed, starts, words)
    return device.download(words).view(np.uint8), starts


def plain_data(cpu: Device, records: RecordList) -> tuple[Bytes, Array[i64]]:
    data = cpu.upload(cpu.download(records.data))
    cpu.launch(mark_plain, records.length, records.starts, data)
    return cpu.download(data), records.starts


def packed_batch(device: Device, host: Cpu, batch: Records, axis: Axis, is_plain: bool) -> PackedBatch:
    """Return a batch's records on the host, packed unless they are to be plain."""
    pattern = np.zeros(PATTERN_BYTES, np.uint8) if is_plain else pattern_of(device, host, batch)
    records, reads = listed(device, batch)
    data, starts = plain_data(device, records) if is_plain else packed_data(device, records, axis, pattern)
    entries, longest = device.empty(SortEntry, records.length), device.zeros(i64, 1)
    device.launch(enter_record, records.length, records, reads, axis, starts, entries, longest)
    return PackedBatch(strings_in(data, device.download(entries)), pattern, device.item(longest), is_plain)


@host_kernel
def lay_out(_item: int, memory: Array[u8], entries: Array[SortEntry], count: int, starts: Array[i64]) -> None:
    source, starts[0] = stack(BitSource, 1)[0], 0
    for number in range(count):
        prefetch(memory, entries[min(number + 2 * PREFETCHED, count - 1)].address)
        source.data, source.at = memory + entries[number].address, 0
        starts[number + 1] = starts[number] + (take_number(source, SIZE_ORDER) or entries[number].size)


def record_starts(host: Cpu, strings: Strings) -> Numbers:
    """Return where each of the records will start once they are unpacked, and where the last ends."""
    starts = recycled(len(strings.entries) + 1, np.int64)
    host.launch(lay_out, 1, HOST_MEMORY, borrow(strings.entries), len(strings.entries), borrow(starts))
    return starts


@inline
def pattern_for(patterns: Patterns, read: int) -> Array[u8]:
    return patterns.data + (count_up_to(patterns.first_reads, patterns.size, read) - 1) * PATTERN_BYTES


@inline
def restore_plain(plain: Array[u8], sink: BitSink, size: int) -> None:
    """Copy the record. Only the words at its ends are shared with other records."""
    put_integer(sink, size - 4, 4)
    at = 4 + (-(sink.at >> 3) & WORD_BYTES - 1)
    put_integer(sink, load_word(plain, 4), at - 4)
    while at + WORD_BYTES <= size:
        sink.words[sink.at >> WORD_SHIFT] = load_word(plain, at)
        sink.at, at = sink.at + 8 * WORD_BYTES, at + WORD_BYTES
    put_integer(sink, load_word(plain, at), size - at)


@kernel
def unpack_record(
    number: int,
    packed: RecordList,
    entries: Array[SortEntry],
    axis: Axis,
    patterns: Patterns,
    starts: Array[i64],
    words: Array[i64],
) -> None:
    source, sink, entry = stack(BitSource, 1)[0], stack(BitSink, 1)[0], entries[number]
    source.data, source.at = packed.data + packed.starts[number], 0
    sink.words, sink.at, sink.pending = words, 8 * starts[number], 0
    size = take_number(source, SIZE_ORDER)
    if size:
        unpack(source, sink, size, entry.key, axis, pattern_for(patterns, entry.read))
    else:
        restore_plain(source.data, sink, entry.size)
    flush(sink)


def unpacked(
    device: Device, host: Cpu, strings: Strings, starts: Numbers, axis: Axis, patterns: Patterns
) -> tuple[RecordList, Array[SortEntry]]:
    """Return the records and their entries on the device. `starts` is from `record_starts`."""
    (data, places), count, size = gathered(host, strings), len(strings.entries), int(starts[-1])
    packed = RecordList(device.share(data), int(places[-1]), device.share(places), count)
    entries, placed = device.share(strings.entries), device.share(starts)
    words = device.zeros(i64, size // WORD_BYTES + 2)
    device.launch(unpack_record, count, packed, entries, axis, patterns, placed, words)
    return RecordList(words.view(u8), size, placed, count), entries
