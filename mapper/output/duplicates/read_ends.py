"""Collecting what Picard's MarkDuplicates knows of each mapped read (its ReadEnds), and counting records."""

from typing import NamedTuple

from align.kernels.cigar import KIND_BITS, KIND_MASK
from kernelkit.devices.device import Device
from kernelkit.language import Array, Record, atomic_add, i16, i32, i64, inline, kernel, u8, u32
from mapper.formats.sam.bam_record import (
    LENGTH_AT,
    OPERATIONS_AT,
    POSITION_AT,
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
from mapper.formats.sam.flags import MATE_UNMAPPED, PAIRED, QC_FAIL, READ1, REVERSE, UNMAPPED
from mapper.formats.sam.name_lookup import Names, group_of
from mapper.formats.sam.read_tags import RX
from mapper.output.duplicates.names import IN_NAME, NO_TILE, SHORTEST_LIKELY_UMI, location_of, umi_of
from mapper.output.sort.keys import key_at, key_of
from mapper.output.sort.strings import SortEntry

GOOD_QUALITY, TOP_SCORE, FAILED_SCORE = 15, (1 << 14) - 1, -(1 << 14)
FRAGMENT, FOLLOWER, LEADER = range(3)  # a pair's leader is the end with the lower key, and stands for both
UNPAIRED_READS, PAIRED_READS, OTHER_RECORDS, UNMAPPED_READS, COUNTS = range(5)  # for each library
WITHOUT_PLACE, WITHOUT_UMI, WITH_UNUSED_UMI, ODDITIES = range(4)  # counts of mapped reads, for warnings
SPAN_FACTOR = 0x9E3779B1  # odd, so that spans keep apart in a UMI's hash
NO_READ = -1  # in the sort entry of an unmapped read, which is not sorted


class ReadEnd(Record):
    """One mapped read. The key of its sort entry is its unclipped 5' position and its strand."""

    mate_key: i64  # of a leader, less its own
    place: i64  # its record's key less that of its entry, or 0 where ties go by the input's order
    group: i32
    umi: u32  # a hash; that of merged mates includes their span, so that both their ends must agree
    pair_umi: u32  # of a leader
    score: i32
    tile: i32
    x: i32
    y: i32
    mate_step: i16  # from its number to its mate's; 0 for a single read
    kind: u8
    first_mate_is_reverse: bool


class Rules(NamedTuple):
    """The options of duplicate marking, as kernels take them."""

    umi_tag: int  # its name, IN_NAME, or 0 for no UMI
    optical_distance: int
    marks_templates: bool


@inline
def clipped_bases(record: Array[u8], at_end: bool) -> int:
    operations, clipped = unsigned(record, OPERATIONS_AT, 2), 0
    for taken in range(operations):
        operation = operation_at(record, operations - 1 - taken if at_end else taken)
        if operation & KIND_MASK not in (SOFT_CLIP, HARD_CLIP):
            break
        clipped += operation >> KIND_BITS
    return clipped


@inline
def five_prime_key(record: Array[u8], origins: Array[i64], contigs: int) -> int:
    """Return the sort key of the record's unclipped 5' position."""
    is_reverse = flag_of(record) & REVERSE != 0
    clipped = clipped_bases(record, is_reverse)
    shift = reference_span(record) - 1 + clipped if is_reverse else -clipped
    return key_at(record, origins, contigs, signed(record, POSITION_AT, 4) + shift)


@inline
def unclipped_span(record: Array[u8]) -> int:
    return clipped_bases(record, False) + reference_span(record) + clipped_bases(record, True)


@inline
def quality_score(record: Array[u8]) -> int:
    """Return Picard's SUM_OF_BASE_QUALITIES: the capped sum of the qualities of at least 15."""
    stop, total = tags_at(record), 0
    for at in range(stop - unsigned(record, LENGTH_AT, 4), stop):
        total += record[at] if GOOD_QUALITY <= record[at] < NO_QUALITY else 0
    return min(total, TOP_SCORE)


@inline
def describe_name(end: ReadEnd, record: Array[u8], rules: Rules, oddities: Array[i64]) -> None:
    """Fill in a read's place on the flow cell and its UMI, and count what a user should be warned of."""
    end.tile, end.x, end.y = location_of(record)
    if end.tile == NO_TILE:
        atomic_add(oddities, WITHOUT_PLACE, 1)
    if rules.umi_tag:
        end.umi, length = umi_of(record, rules.umi_tag)
        if not length:
            atomic_add(oddities, WITHOUT_UMI, 1)
    elif max(umi_of(record, IN_NAME)[1], umi_of(record, RX)[1]) >= SHORTEST_LIKELY_UMI:
        atomic_add(oddities, WITH_UNUSED_UMI, 1)


@kernel
def describe_end(
    number: int,
    records: Records,
    origins: Array[i64],
    contigs: int,
    groups: Names,
    rules: Rules,
    ends: Array[ReadEnd],
    entries: Array[SortEntry],
    tallies: Array[i64],
) -> None:
    """Fill in one read's end and sort entry from its primary record, and count its records.

    `tallies` has the oddities, and then each library's counts.
    """
    record, end, entry = records.data + records.starts[number], ends[number], entries[number]
    flag, end.group = flag_of(record), group_of(record, groups)
    counts, is_paired = (
        tallies + (ODDITIES + COUNTS * groups.numbers[end.group]),
        flag & (PAIRED | MATE_UNMAPPED) == PAIRED,
    )
    atomic_add(
        counts, UNMAPPED_READS if flag & UNMAPPED else PAIRED_READS if is_paired else UNPAIRED_READS, 1
    )
    at = records.starts[number] + record_size(record)
    while at < records.starts[number + 1]:
        atomic_add(counts, OTHER_RECORDS, 1)
        at += record_size(records.data + at)
    entry.read = NO_READ if flag & UNMAPPED else number
    if flag & UNMAPPED:
        return
    entry.key = five_prime_key(record, origins, contigs)
    end.place = 0 if rules.marks_templates else key_of(record, origins, contigs) - entry.key
    end.kind = FOLLOWER if is_paired else FRAGMENT
    end.mate_step = 0 if not flag & PAIRED else 1 if flag & READ1 else -1
    end.score = quality_score(record) + (FAILED_SCORE if flag & QC_FAIL else 0)
    describe_name(end, record, rules, tallies)
    if records.are_merged:
        end.umi ^= unclipped_span(record) * SPAN_FACTOR


@kernel
def choose_leader(number: int, ends: Array[ReadEnd], entries: Array[SortEntry], rules: Rules) -> None:
    """Make the lower end of a mapped pair its leader, which gets its mate's key and the pair's score.

    As in Picard, the pair has the UMI of the mate that comes first in the file.
    """
    if entries[number].read == NO_READ or ends[number].kind == FRAGMENT or ends[number].mate_step != 1:
        return
    if entries[number + 1].read == NO_READ:  # aln may flag it as unmapped and not tell its mate
        return
    apart = entries[number + 1].key - entries[number].key
    later = 0 if rules.marks_templates else apart + ends[number + 1].place - ends[number].place  # in the file
    own, other = (number, number + 1) if (apart, later) >= (0, 0) else (number + 1, number)
    end = ends[own]
    end.pair_umi = ends[number + (later < 0)].umi
    end.kind, end.mate_key, end.score = LEADER, abs(apart), end.score + ends[other].score
    end.first_mate_is_reverse = entries[number].key & 1 != 0
    if entries[own].key >> 1 == entries[other].key >> 1:
        end.place += min(later if own == number else -later, 0)


def describe_ends(
    device: Device, records: Records, origins: Array[i64], groups: Names, libraries: int, rules: Rules
) -> tuple[Array[ReadEnd], Array[SortEntry], Array[i64]]:
    """Return the end and the sort entry of each read in a batch, and the tallies of `describe_end`."""
    size, tallies = records.reads, device.zeros(i64, ODDITIES + COUNTS * libraries)
    ends, entries = device.zeros(ReadEnd, size), device.empty(SortEntry, size)
    device.launch(
        describe_end, size, records, origins, len(origins) - 1, groups, rules, ends, entries, tallies
    )
    device.launch(choose_leader, size, ends, entries, rules)
    return ends, entries, tallies
