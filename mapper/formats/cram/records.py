"""Turning BAM records into the data series of CRAM slices, on a device."""

from typing import NamedTuple

import numpy as np

from kernelkit.collectives import sizes_to_starts
from kernelkit.devices.device import Device
from kernelkit.language import WORD_BYTES, Array, i64, inline, kernel, u8
from mapper.formats.cram.features import put_bases, put_features
from mapper.formats.cram.series import (
    BAM_FLAGS,
    BASES,
    CONTIGS,
    CRAM_FLAGS,
    FIRST_TAG,
    MAPPING_QUALITIES,
    MATE_CONTIGS,
    MATE_DISTANCES,
    MATE_FLAGS,
    MATE_POSITIONS,
    NAMES,
    POSITIONS,
    QUALITIES,
    READ_GROUPS,
    READ_LENGTHS,
    TAG_LINES,
    TEMPLATE_LENGTHS,
    SeriesWriter,
    put_array,
    put_byte,
    put_integer,
)
from mapper.formats.cram.slices import NONE, SEVERAL_CONTIGS, Links, Numbers, SlicePlan, group_and_tag
from mapper.formats.sam.bam_record import (
    CONTIG_AT,
    LENGTH_AT,
    MAPQ_AT,
    MATE_CONTIG_AT,
    MATE_POSITION_AT,
    NAME_AT,
    NAME_SIZE_AT,
    ON_READ,
    POSITION_AT,
    TAG_HEAD_BYTES,
    TEMPLATE_LENGTH_AT,
    cigar_length,
    flag_of,
    qualities_at,
    record_size,
    reference_span,
    signed,
    tag_end,
    tags_at,
    unsigned,
)
from mapper.formats.sam.contigs import HeaderContigs
from mapper.formats.sam.flags import MATE_REVERSE, MATE_UNMAPPED, READ1, REVERSE, UNMAPPED
from mapper.formats.sam.name_lookup import Names
from mapper.formats.sam.placements import RecordList
from mapper.formats.sam.sink import ARRAY, HEX, STRING, TAB

HAS_QUALITIES, DETACHED, MATE_FOLLOWS, NO_BASES = 1, 2, 4, 8  # CRAM's own flags
CPU_SHARE, GPU_SHARE = 128, 4  # records for each thread
ORIENTATION = UNMAPPED | MATE_UNMAPPED | REVERSE | MATE_REVERSE


class Slices(NamedTuple):
    """A `SlicePlan` on the device."""

    firsts: Array[i64]
    contigs: Array[i64]
    links: Array[Links]
    line_starts: Array[i64]
    tag_blocks: Array[i64]  # in place of each head of the lines
    has_tabs: bool
    share: int  # of the records, for each thread
    blocks: int


class SeriesData(NamedTuple):
    """The blocks of all slices, end to end between the bounds. WORD_BYTES of any value follow the last."""

    data: Array[u8]
    bounds: Numbers
    tags: list[int]  # the heads of the tags' blocks


@inline
def are_inferable(one: Array[u8], other: Array[u8], known: HeaderContigs) -> bool:
    """Return whether htslib and htsjdk both work out the mate fields of two records from the records.

    They agree on the template's length only for mates that face each other, with neither past the other.
    """
    forward, reverse = (other, one) if flag_of(one) & REVERSE else (one, other)
    contig = signed(forward, CONTIG_AT, 4)
    if flag_of(forward) & ORIENTATION != MATE_REVERSE or flag_of(reverse) & ORIENTATION != REVERSE:
        return False
    first, second = signed(forward, POSITION_AT, 4), signed(reverse, POSITION_AT, 4)
    end = second + reference_span(reverse)
    return (
        signed(reverse, CONTIG_AT, 4) == signed(forward, MATE_CONTIG_AT, 4) == contig
        and signed(reverse, MATE_CONTIG_AT, 4) == contig
        and (signed(reverse, MATE_POSITION_AT, 4), signed(forward, MATE_POSITION_AT, 4)) == (first, second)
        and (first < second or (first == second and flag_of(forward) & ~flag_of(reverse) & READ1 != 0))
        and first < first + reference_span(forward) <= end <= known.lengths[contig]
        and second < end
        and signed(forward, TEMPLATE_LENGTH_AT, 4) == -signed(reverse, TEMPLATE_LENGTH_AT, 4) == end - first
    )


@inline
def put_mate(writer: SeriesWriter, records: RecordList, number: int, mate: int, known: HeaderContigs) -> int:
    """Write what is needed for a record's mate fields, and return the CRAM flags that say what that is."""
    record = records.data + records.starts[number]
    if mate != NONE and are_inferable(record, records.data + records.starts[mate], known):
        if mate > number:
            put_integer(writer, MATE_DISTANCES, mate - number - 1)
        return MATE_FOLLOWS if mate > number else 0
    put_byte(
        writer, MATE_FLAGS, (flag_of(record) & MATE_REVERSE != 0) + 2 * (flag_of(record) & MATE_UNMAPPED != 0)
    )
    put_integer(writer, MATE_CONTIGS, signed(record, MATE_CONTIG_AT, 4))
    put_integer(writer, MATE_POSITIONS, signed(record, MATE_POSITION_AT, 4) + 1)
    put_integer(writer, TEMPLATE_LENGTHS, signed(record, TEMPLATE_LENGTH_AT, 4))
    return DETACHED


@inline
def put_tags(writer: SeriesWriter, record: Array[u8], line: int, slices: Slices, groups: Names) -> None:
    at, end, place = tags_at(record), record_size(record), slices.line_starts[line]
    group, left_out = group_and_tag(record, groups)
    if groups.size:
        put_integer(writer, READ_GROUPS, group)
    put_integer(writer, TAG_LINES, line)
    while at < end:
        stop, is_text = tag_end(record, at, end), record[at + 2] in (STRING, HEX)
        if at != left_out:
            block, size, place = slices.tag_blocks[place], stop - at - TAG_HEAD_BYTES, place + 1
            if record[at + 2] == ARRAY or (is_text and slices.has_tabs):
                put_integer(writer, block, size)
            put_array(writer, block, record + (stop - size), size)
            if is_text and not slices.has_tabs:
                put_byte(writer, block, TAB)
        at = stop


@inline
def put_read(writer: SeriesWriter, record: Array[u8], known: HeaderContigs) -> int:
    """Write a record's alignment, bases and qualities, and return the CRAM flag for those."""
    length = unsigned(record, LENGTH_AT, 4)
    if flag_of(record) & UNMAPPED:
        put_integer(writer, READ_LENGTHS, length)
        put_bases(writer, BASES, record, 0, length)
    else:
        put_integer(writer, READ_LENGTHS, length or cigar_length(record, ON_READ))
        put_features(writer, record, known)
        put_integer(writer, MAPPING_QUALITIES, record[MAPQ_AT])
    put_array(writer, QUALITIES, record + qualities_at(record), length)
    return HAS_QUALITIES if length else NO_BASES


@kernel
def put_records(
    thread: int, records: RecordList, slices: Slices, known: HeaderContigs, groups: Names, whole: SeriesWriter
) -> None:
    own, turn = thread // whole.stride, thread % whole.stride
    cursors = whole.cursors + (own * slices.blocks * whole.stride + turn)
    writer, first = SeriesWriter(whole.data, cursors, whole.stride, whole.writing), slices.firsts[own]
    start = first + turn * slices.share
    for number in range(start, min(start + slices.share, slices.firsts[own + 1])):
        record, links = records.data + records.starts[number], slices.links[number]
        before = signed(records.data + records.starts[max(number - 1, first)], POSITION_AT, 4)
        if slices.contigs[own] == SEVERAL_CONTIGS:
            put_integer(writer, CONTIGS, signed(record, CONTIG_AT, 4))
            before = -1
        put_integer(writer, POSITIONS, signed(record, POSITION_AT, 4) - before)
        put_integer(writer, BAM_FLAGS, flag_of(record))
        put_array(writer, NAMES, record + NAME_AT, record[NAME_SIZE_AT] - 1)
        put_byte(writer, NAMES, 0)
        put_tags(writer, record, links.tag_line, slices, groups)
        flags = put_mate(writer, records, number, links.mate, known) | put_read(writer, record, known)
        put_byte(writer, CRAM_FLAGS, flags)


@kernel
def note_start(block: int, writer: SeriesWriter, starts: Array[i64]) -> None:
    starts[block] = writer.cursors[block * writer.stride]


def series_of(
    device: Device, records: RecordList, plan: SlicePlan, known: HeaderContigs, groups: Names
) -> SeriesData:
    tags, tag_numbers = np.unique(plan.lines.heads, return_inverse=True)
    share, count, blocks = GPU_SHARE if device.is_gpu else CPU_SHARE, len(plan.contigs), FIRST_TAG + len(tags)
    threads = -(-int(np.diff(plan.firsts).max()) // share)
    firsts, contigs, links, line_starts, tag_blocks = map(
        device.share, (plan.firsts, plan.contigs, plan.links, plan.lines.starts, FIRST_TAG + tag_numbers)
    )
    slices = Slices(firsts, contigs, links, line_starts, tag_blocks, plan.lines.has_tabs, share, blocks)
    writer = SeriesWriter(
        device.empty(u8, 0), device.zeros(i64, count * blocks * threads + 1), threads, False
    )
    device.launch(put_records, count * threads, records, slices, known, groups, writer)
    size = sizes_to_starts(device, writer.cursors)
    writer = writer._replace(data=device.empty(u8, size + WORD_BYTES), writing=True)
    device.launch(note_start, count * blocks + 1, writer, starts := device.empty(i64, count * blocks + 1))
    device.launch(put_records, count * threads, records, slices, known, groups, writer)
    return SeriesData(writer.data, device.download(starts), tags.tolist())
