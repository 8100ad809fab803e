"""Whole records in bulk: a thread puts all of one read's, as SAM lines or as BAM blocks."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from align.sequence import Sequence, letter, other_strand, part
from kernelkit.collectives import sizes_to_starts
from kernelkit.language import Array, atomic_add, i64, inline, kernel, stack, u8
from mapper.options import Options
from mapper.reads.batch import FIRST_MATE, SINGLE, Read, bases_of, mate_of
from mapper.records.deflate.blocks import compress
from mapper.records.deflate.text import WORD_BYTES, Text
from mapper.records.sink import (
    NEWLINE,
    TAB,
    Sink,
    letter_at,
    letters,
    put,
    put_binary,
    put_bytes,
    put_decimal,
    take,
)
from mapper.records.source import UNMAPPED, Source, first_record, hit_of, name_label, put_label
from mapper.records.tags import BASE_LETTERS, HARD_CLIP, clip_kind, put_cigar, put_tags
from mapper.stages.context import Context
from mapper.stages.selection import SECONDARY, UNREPORTED, Alignment

PAIRED, PROPER, IS_UNMAPPED, MATE_UNMAPPED, REVERSE, MATE_REVERSE, FIRST, SECOND = (
    1 << bit for bit in range(8)
)
KIND_FLAGS = letters("\0\0\x08\x01\x01")  # the flag's second byte, by the alignment's kind
STAR, EQUALS = b"*="
BAM_BASES = letters("\x01\x02\x04\x08\x0f")
PHRED_OFFSET, NO_QUALITY = 33, 0xFF
FINEST_BIN_SHIFT, FIRST_FINEST_BIN = 14, 4681
MAPPED_COUNT, PROPER_COUNT = range(2)


class Place(NamedTuple):
    contig: int
    position: int
    reverse: bool


class Columns(NamedTuple):
    """The fixed fields that are numbers."""

    flag: int
    place: Place
    mapq: int
    mate: Place
    template_length: int


class Encoded(NamedTuple):
    data: NDArray[np.uint8]
    reads: int
    mapped: int
    properly_paired: int


@inline
def place_of(source: Source, record: int, fallback: int) -> Place:
    """An unmapped read takes its mate's place and strand."""
    record = fallback if record == UNMAPPED else record
    if record == UNMAPPED:
        return Place(-1, -1, False)
    alignment = source.alignments.items[record]
    return Place(hit_of(source, record).contig, alignment.position, alignment.reverse)


@inline
def five_prime_end(alignment: Alignment) -> int:
    return alignment.position + (alignment.ref_length - 1 if alignment.reverse else 0)


@inline
def columns_of(source: Source, number: int, record: int, mate: int) -> Columns:
    role, alignments = source.reads.items[number].role, source.alignments.items
    place = place_of(source, record, mate)
    mate_place = place_of(source, mate, UNMAPPED if role == SINGLE else record)
    flag = REVERSE * place.reverse | MATE_REVERSE * mate_place.reverse
    if role != SINGLE:
        flag |= PAIRED | (FIRST if role == FIRST_MATE else SECOND)
        flag |= PROPER * source.verdicts[number].proper | MATE_UNMAPPED * (mate == UNMAPPED)
    if record == UNMAPPED:
        return Columns(flag | IS_UNMAPPED, place, 0, mate_place, 0)
    length = 0
    if mate != UNMAPPED and place.contig == mate_place.contig:
        length = five_prime_end(alignments[mate]) - five_prime_end(alignments[record])
        length += (length > 0) - (length < 0)
    flag |= letter_at(KIND_FLAGS, alignments[record].kind) << 8
    return Columns(flag, place, alignments[record].mapq, mate_place, length)


@inline
def shown_bases(source: Source, number: int, record: int, reverse: bool, options: Options) -> Sequence:
    """SEQ, as a view of the read."""
    bases = bases_of(source.reads, number)
    bases = other_strand(bases) if reverse else bases
    if record == UNMAPPED:
        return bases
    alignment = source.alignments.items[record]
    if alignment.kind == SECONDARY:
        return part(bases, 0, 0)
    if clip_kind(source, record, record, options) == HARD_CLIP:
        return part(bases, alignment.clipped_before, bases.length - alignment.clipped_after)
    return bases


@inline
def put_qualities(sink: Sink, read: Read, bases: Sequence, offset: int) -> None:
    place, count = take(sink, bases.length)
    qualities = bases.data + (bases.start - read.bases + read.qualities)
    for at in range(count):
        place[at] = qualities[at * bases.step] - offset


@inline
def put_text_place(sink: Sink, source: Source, place: Place, same_contig: bool) -> None:
    if place.contig < 0 or same_contig:
        put(sink, STAR if place.contig < 0 else EQUALS)
    else:
        put_label(sink, source.labels, name_label(place.contig))
    put(sink, TAB)
    put_decimal(sink, place.position + 1)
    put(sink, TAB)


@inline
def put_sam_columns(
    sink: Sink, source: Source, read: Read, record: int, columns: Columns, bases: Sequence, clip: int
) -> None:
    put_bytes(sink, source.reads.text + read.name, read.name_length)
    put(sink, TAB)
    put_decimal(sink, columns.flag)
    put(sink, TAB)
    put_text_place(sink, source, columns.place, False)
    put_decimal(sink, columns.mapq)
    put(sink, TAB)
    if record == UNMAPPED:
        put(sink, STAR)
    else:
        put_cigar(sink, source.alignments.items[record], source.operations, clip, False)
    put(sink, TAB)
    put_text_place(sink, source, columns.mate, columns.mate.contig == columns.place.contig)
    put_decimal(sink, columns.template_length)
    put(sink, TAB)
    place, count = take(sink, bases.length)
    for at in range(count):
        place[at] = letter_at(BASE_LETTERS, letter(bases, at))
    if not bases.length:
        put(sink, STAR)
    put(sink, TAB)
    if bases.length and read.has_qualities:
        put_qualities(sink, read, bases, 0)
    else:
        put(sink, STAR)


@inline
def index_bin(start: int, end: int) -> int:
    """The smallest bin of BAI's scheme that holds the range."""
    shift, first = FINEST_BIN_SHIFT, FIRST_FINEST_BIN
    while first and start >> shift != (end - 1) >> shift:
        shift, first = shift + 3, first >> 3
    return first + (start >> shift) if first else 0


@inline
def put_bam_columns(
    sink: Sink, source: Source, read: Read, record: int, columns: Columns, bases: Sequence, clip: int
) -> None:
    span, operations = 1, 0
    if record != UNMAPPED:
        alignment = source.alignments.items[record]
        span = alignment.ref_length
        operations = (
            alignment.operation_count + (alignment.clipped_before > 0) + (alignment.clipped_after > 0)
        )
    contigs = source.labels.header_numbers + 1
    put_binary(sink, contigs[columns.place.contig], 4)
    put_binary(sink, columns.place.position, 4)
    put(sink, read.name_length + 1)
    put(sink, columns.mapq)
    put_binary(sink, index_bin(columns.place.position, columns.place.position + span), 2)
    put_binary(sink, operations, 2)
    put_binary(sink, columns.flag, 2)
    for value in (bases.length, contigs[columns.mate.contig], columns.mate.position, columns.template_length):
        put_binary(sink, value, 4)
    put_bytes(sink, source.reads.text + read.name, read.name_length)
    put(sink, 0)
    if record != UNMAPPED:
        put_cigar(sink, source.alignments.items[record], source.operations, clip, True)
    place, count = take(sink, (bases.length + 1) >> 1)
    for at in range(count):
        second = letter_at(BAM_BASES, letter(bases, 2 * at + 1)) if 2 * at + 1 < bases.length else 0
        place[at] = letter_at(BAM_BASES, letter(bases, 2 * at)) << 4 | second
    if read.has_qualities:
        put_qualities(sink, read, bases, PHRED_OFFSET)
    else:
        place, count = take(sink, bases.length)
        for at in range(count):
            place[at] = NO_QUALITY


@inline
def put_record(sink: Sink, source: Source, number: int, record: int, mate: int, options: Options) -> None:
    read, columns, start = source.reads.items[number], columns_of(source, number, record, mate), sink.at
    bases = shown_bases(source, number, record, columns.place.reverse, options)
    clip = clip_kind(source, record, record, options)
    if sink.binary:
        sink.at += 4  # for the size of the rest
        put_bam_columns(sink, source, read, record, columns, bases, clip)
    else:
        put_sam_columns(sink, source, read, record, columns, bases, clip)
    put_tags(sink, source, read, record, mate, columns.place.contig, options)
    if sink.binary:
        end, sink.at = sink.at, start
        put_binary(sink, end - start - 4, 4)
        sink.at = end
    else:
        put(sink, NEWLINE)


@kernel
def encode_read(
    number: int,
    source: Source,
    options: Options,
    binary: bool,
    writing: bool,
    starts: Array[i64],
    data: Array[u8],
) -> None:
    """Unless it is writing, it leaves the size of the read's records in `starts`."""
    sink = stack(Sink, 1)[0]
    sink.data, sink.at, sink.writing, sink.binary = data, starts[number] if writing else 0, writing, binary
    single = source.reads.items[number].role == SINGLE
    mate = UNMAPPED if single else first_record(source, mate_of(source.reads, number))
    first = first_record(source, number)
    for record in range(first, 0 if first == UNMAPPED else source.alignments.starts[number + 1]):
        if record == UNMAPPED or source.alignments.items[record].kind != UNREPORTED:
            put_record(sink, source, number, record, mate, options)
    if not writing:
        starts[number] = sink.at


@kernel
def count_outcome(number: int, source: Source, counts: Array[i64]) -> None:
    if first_record(source, number) != UNMAPPED:
        atomic_add(counts, MAPPED_COUNT, 1)
    if source.verdicts[number].proper:
        atomic_add(counts, PROPER_COUNT, 1)


def encode(context: Context, source: Source, binary: bool) -> Encoded:
    device, options, size = context.device, context.options, source.reads.size
    starts, counts = device.empty(i64, size + 1), device.zeros(i64, 2)
    device.launch(count_outcome, size, source, counts)
    device.launch(encode_read, size, source, options, binary, False, starts, device.empty(u8, 0))
    total = sizes_to_starts(device, starts)
    data = device.empty(u8, total + WORD_BYTES)
    device.launch(encode_read, size, source, options, binary, True, starts, data)
    output = compress(device, Text(data, total)) if binary else device.download(data.part(0, total))
    return Encoded(output, size, *device.download(counts).tolist())
