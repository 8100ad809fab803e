"""Planning CRAM slices: which records each has, which mates they link, and which lists of tags occur."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelkit.arithmetic import scramble
from kernelkit.devices.cpu import Cpu, borrow
from kernelkit.devices.device import Device
from kernelkit.language import Array, Record, host_kernel, i32, i64, inline, kernel, u8
from mapper.formats.hashes import mixed
from mapper.formats.sam.bam_record import (
    LENGTH_AT,
    NAME_AT,
    NAME_SIZE_AT,
    TAG_HEAD_BYTES,
    find_text_tag,
    flag_of,
    record_size,
    tag_end,
    tags_at,
    unsigned,
)
from mapper.formats.sam.flags import NOT_PRIMARY, PAIRED
from mapper.formats.sam.name_lookup import Names, group_of
from mapper.formats.sam.placements import Placements, RecordList, placements_of
from mapper.formats.sam.read_tags import RG
from mapper.formats.sam.sink import HEX, STRING, TAB

SLICE_RECORDS = 10_000  # as in htslib
FEWEST_RECORDS = 1_000  # a contig with fewer shares its slice with its neighbours
UNPLACED, SEVERAL_CONTIGS = -1, -2
NO_GROUP = NONE = -1

Numbers = NDArray[np.int64]


class Outline(Record):
    """What the host must know of a record, besides its placement."""

    tags_hash: i64
    name_hash: i64  # 0 if it has no mate to link
    tag_count: i32
    length: i32


class Links(Record):
    tag_line: i32  # the number of its list of tags
    mate: i32  # a record of its slice that seems to be its mate, or NONE


class TagLines(NamedTuple):
    """The distinct lists of tags' names and types. List n is heads[starts[n]:starts[n + 1]]."""

    heads: Numbers  # as the three bytes read in BAM
    starts: Numbers
    has_tabs: bool  # whether some text has one, so that a tab cannot mark the end of each


class SlicePlan(NamedTuple):
    firsts: Numbers  # each slice's first record, and then the end
    contigs: Numbers  # each slice's
    placements: Placements
    lengths: NDArray[np.int32]  # of the reads
    links: NDArray[np.void]
    lines: TagLines


@inline
def group_and_tag(record: Array[u8], groups: Names) -> tuple[int, int]:
    """Return the number of the record's @RG line, and the offset of the tag which that replaces, or 0."""
    number = groups.numbers[group_of(record, groups)]
    return number, 0 if number == NO_GROUP else find_text_tag(record, RG) - TAG_HEAD_BYTES


@kernel
def outline_record(
    number: int, records: RecordList, groups: Names, outlines: Array[Outline], has_tabs: Array[i64]
) -> None:
    record, outline = records.data + records.starts[number], outlines[number]
    at, end, left_out = tags_at(record), record_size(record), group_and_tag(record, groups)[1]
    tags_hash = count = 0
    while at < end:
        stop = tag_end(record, at, end)
        if at != left_out:
            tags_hash, count = scramble(tags_hash ^ unsigned(record, at, TAG_HEAD_BYTES)), count + 1
        for place in range(at + TAG_HEAD_BYTES, stop if record[at + 2] in (STRING, HEX) else 0):
            if record[place] == TAB:
                has_tabs[0] = 1
        at = stop
    outline.tags_hash, outline.tag_count, outline.length = tags_hash, count, unsigned(record, LENGTH_AT, 4)
    is_mate = flag_of(record) & (PAIRED | NOT_PRIMARY) == PAIRED
    outline.name_hash = mixed(0, record + NAME_AT, record[NAME_SIZE_AT]) if is_mate else 0


@host_kernel
def number_tag_lines(
    _item: int, outlines: Array[Outline], count: int, table: Array[i32], mask: int, links: Array[Links]
) -> None:
    """Number the distinct hashes as they occur. The zeroed table gets 1 more than each one's first record."""
    lines = 0
    for number in range(count):
        slot = outlines[number].tags_hash & mask
        while table[slot] and outlines[table[slot] - 1].tags_hash != outlines[number].tags_hash:
            slot = slot + 1 & mask
        if table[slot]:
            links[number].tag_line = links[table[slot] - 1].tag_line
        else:
            table[slot], links[number].tag_line, lines = number + 1, lines, lines + 1


@host_kernel
def link_mates(
    _item: int,
    outlines: Array[Outline],
    firsts: Array[i64],
    slices: int,
    table: Array[i32],
    mask: int,
    links: Array[Links],
) -> None:
    """Link the first two records of a name in each slice. The slots of earlier slices count as free."""
    for own in range(slices):
        for number in range(firsts[own], firsts[own + 1]):
            name, links[number].mate = outlines[number].name_hash, NONE
            slot = name & mask
            while name and table[slot] > firsts[own] and outlines[table[slot] - 1].name_hash != name:
                slot = slot + 1 & mask
            if name and table[slot] <= firsts[own]:
                table[slot] = number + 1
            elif name and links[table[slot] - 1].mate == NONE:
                links[number].mate, links[table[slot] - 1].mate = table[slot] - 1, number


@kernel
def list_heads(
    line: int,
    records: RecordList,
    groups: Names,
    examples: Array[i64],
    starts: Array[i64],
    heads: Array[i64],
) -> None:
    record, place = records.data + records.starts[examples[line]], starts[line]
    at, end, left_out = tags_at(record), record_size(record), group_and_tag(record, groups)[1]
    while at < end:
        if at != left_out:
            heads[place], place = unsigned(record, at, TAG_HEAD_BYTES), place + 1
        at = tag_end(record, at, end)


def slice_firsts(contigs: NDArray[np.int32], is_sorted: bool) -> Numbers:
    """Cut the records into even slices. If they are sorted, large contigs and the unplaced get their own."""
    cuts = {0, len(contigs)}
    if is_sorted:
        runs = np.array([0, *(np.flatnonzero(np.diff(contigs)) + 1), len(contigs)])
        is_apart = (np.diff(runs) >= FEWEST_RECORDS) | (contigs[runs[:-1]] == UNPLACED)
        cuts.update(runs[:-1][is_apart].tolist(), runs[1:][is_apart].tolist())
    for first, stop in pairwise(sorted(cuts)):
        count = max(round((stop - first) / SLICE_RECORDS), 1)
        cuts.update(first + (stop - first) * number // count for number in range(count))
    return np.array(sorted(cuts))


def plan_slices(device: Device, host: Cpu, records: RecordList, groups: Names, is_sorted: bool) -> SlicePlan:
    """Plan the slices of some records, of which there must be at least one."""
    count, placements = records.length, placements_of(device, records)
    firsts = slice_firsts(placements["contig"], is_sorted)
    contigs, lasts = placements["contig"][firsts[:-1]], placements["contig"][firsts[1:] - 1]
    contigs = np.where((contigs == lasts) & is_sorted, contigs, SEVERAL_CONTIGS).astype(np.int64)

    placed, has_tabs = device.empty(Outline, count), device.zeros(i64, 1)
    device.launch(outline_record, count, records, groups, placed, has_tabs)
    outlines, links, slots = device.download(placed), host.empty(Links, count), 2 << count.bit_length()
    table = host.zeros(i32, slots)
    host.launch(number_tag_lines, 1, borrow(outlines), count, table, slots - 1, links)
    examples = np.sort(host.download(table)[host.download(table) > 0]).astype(np.int64) - 1
    slots = 2 << int(np.diff(firsts).max()).bit_length()
    host.launch(
        link_mates,
        1,
        borrow(outlines),
        borrow(firsts),
        len(contigs),
        host.zeros(i32, slots),
        slots - 1,
        links,
    )

    starts = np.append(0, outlines["tag_count"][examples].cumsum(dtype=np.int64))
    heads = device.empty(i64, int(starts[-1]))
    device.launch(
        list_heads, len(examples), records, groups, device.upload(examples), device.upload(starts), heads
    )
    lines = TagLines(device.download(heads), starts, bool(device.item(has_tabs)))
    return SlicePlan(firsts, contigs, placements, outlines["length"], host.download(links), lines)
