"""Counting records on the device: by their flags, contigs, lanes and insert sizes."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelkit.devices.device import Device
from kernelkit.language import Array, atomic_add, i64, inline, kernel, take_number, u8
from mapper.formats.sam.bam_record import (
    CONTIG_AT,
    LENGTH_AT,
    MAPQ_AT,
    MATE_CONTIG_AT,
    MATE_POSITION_AT,
    POSITION_AT,
    TEMPLATE_LENGTH_AT,
    aligned_bases,
    flag_of,
    reference_span,
    signed,
    unsigned,
)
from mapper.formats.sam.flags import (
    DUPLICATE,
    MATE_REVERSE,
    MATE_UNMAPPED,
    NOT_PRIMARY,
    PAIRED,
    PROPER_PAIR,
    QC_FAIL,
    READ1,
    REVERSE,
    SECONDARY,
    UNMAPPED,
)
from mapper.formats.sam.name_lookup import Names, group_of
from mapper.formats.sam.placements import RecordList
from mapper.output.qc.cycles import (
    CYCLES,
    DAMAGE_CYCLES,
    DAMAGE_ROWS,
    GROUP,
    QUALITY_ROWS,
    CycleTallies,
    QualityRun,
    count_alignment,
    count_qualities,
    find_qualities,
)

FLAGS, MAPQS = 1 << 12, 1 << 8
LONGEST_INSERT = 10_000  # longer ones are counted with it, and Picard's are listed
CONFIDENT_MAPQ = 5
ORIENTATIONS = "FR", "RF", "TANDEM"
FR, RF, TANDEM = range(3)
ORIENTATION_BITS = 2  # below the size, in a listed insert
MAPPED_RECORDS, UNMAPPED_RECORDS, CONTIG_BASES, CONTIG_COLUMNS = range(4)
IS_MAPPED, IS_MATE, IS_PROPER, IS_DUPLICATE = 1, 2, 4, 8  # a lane counts its reads by these, and then bases
LANE_BASES, LANE_MISMATCHES, LANE_COLUMNS = range(16, 19)

Counts = NDArray[np.int64]


class Tallies(NamedTuple):
    flags: Array[i64]
    apart: Array[
        i64
    ]  # primary records whose mate is on another contig: all and the confident; passed, failed
    mapqs: Array[i64]
    lengths: Array[i64]  # of the mapped reads
    proper_inserts: Array[i64]
    inserts: Array[i64]  # by orientation, as Picard counts them
    listed: Array[i64]  # how many longer inserts there are
    lanes: Array[i64]


SIZES = {  # of the tallies that come before the lanes'
    "cover_steps": 2 * CYCLES,
    "mismatches": 2 * CYCLES,
    "qualities": 2 * QUALITY_ROWS * CYCLES,
    "damage": DAMAGE_ROWS * DAMAGE_CYCLES,
    "flags": FLAGS,
    "apart": 4,
    "mapqs": MAPQS,
    "lengths": CYCLES,
    "proper_inserts": LONGEST_INSERT + 1,
    "inserts": len(ORIENTATIONS) * LONGEST_INSERT,
    "listed": 1,
}
STARTS = dict(zip([*SIZES, "lanes"], accumulate(SIZES.values(), initial=0), strict=True))


class Counting(NamedTuple):
    tallies: Tallies
    cycles: CycleTallies
    contigs: Array[i64]  # from `first_contig` on
    first_contig: int
    long_inserts: Array[i64]
    groups: Names
    counts_damage: bool


class Counted(NamedTuple):
    """The counts of some records, on the host."""

    tallies: Counts  # end to end
    first_contig: int
    contigs: Counts
    long_inserts: Counts


@inline
def orientation_of(record: Array[u8]) -> int:
    """Return the orientation of a pair from one of its records, as htsjdk's getPairOrientation does."""
    flag, start = flag_of(record), signed(record, POSITION_AT, 4)
    if (flag & REVERSE != 0) == (flag & MATE_REVERSE != 0):
        return TANDEM
    if flag & REVERSE:
        return FR if signed(record, MATE_POSITION_AT, 4) < start + reference_span(record) - 1 else RF
    return FR if signed(record, TEMPLATE_LENGTH_AT, 4) > 0 else RF


@inline
def count_pair(record: Array[u8], counting: Counting) -> None:
    """Count a mapped primary record whose mate is mapped."""
    tallies, flag, size = counting.tallies, flag_of(record), abs(signed(record, TEMPLATE_LENGTH_AT, 4))
    if signed(record, CONTIG_AT, 4) != signed(record, MATE_CONTIG_AT, 4):
        apart = tallies.apart + 2 * (flag & QC_FAIL != 0)
        atomic_add(apart, 0, 1)
        atomic_add(apart, 1, int(record[MAPQ_AT] >= CONFIDENT_MAPQ))
    if size >= LONGEST_INSERT and not flag & (READ1 | DUPLICATE):
        counting.long_inserts[take_number(tallies.listed, 0)] = size << ORIENTATION_BITS | orientation_of(
            record
        )
    elif size and not flag & (READ1 | DUPLICATE):
        atomic_add(tallies.inserts, orientation_of(record) * LONGEST_INSERT + size, 1)


@inline
def count_mapped_read(record: Array[u8], lane: Array[i64], counting: Counting) -> None:
    tallies, flag = counting.tallies, flag_of(record)
    atomic_add(tallies.mapqs, record[MAPQ_AT], 1)
    atomic_add(tallies.lengths, min(unsigned(record, LENGTH_AT, 4), CYCLES - 1), 1)
    if flag & (PROPER_PAIR | READ1) == PROPER_PAIR | READ1:
        atomic_add(tallies.proper_inserts, min(abs(signed(record, TEMPLATE_LENGTH_AT, 4)), LONGEST_INSERT), 1)
    if flag & (PAIRED | MATE_UNMAPPED) == PAIRED:
        count_pair(record, counting)
    atomic_add(lane, LANE_BASES, aligned_bases(record))
    mismatches = count_alignment(record, counting.cycles, counting.counts_damage)
    if mismatches:
        atomic_add(lane, LANE_MISMATCHES, mismatches)


@kernel
def count_record(number: int, records: RecordList, counting: Counting, runs: Array[QualityRun]) -> None:
    record, runs[number].length = records.data + records.starts[number], 0
    flag, contig = flag_of(record), signed(record, CONTIG_AT, 4)
    atomic_add(counting.tallies.flags, flag % FLAGS, 1)
    if contig >= 0:
        own = counting.contigs + CONTIG_COLUMNS * (contig - counting.first_contig)
        atomic_add(own, UNMAPPED_RECORDS if flag & UNMAPPED else MAPPED_RECORDS, 1)
        if not flag & (UNMAPPED | SECONDARY):
            atomic_add(own, CONTIG_BASES, aligned_bases(record))
    if flag & NOT_PRIMARY:
        return
    find_qualities(records, number, runs[number])
    lane = counting.tallies.lanes + LANE_COLUMNS * counting.groups.numbers[group_of(record, counting.groups)]
    kind = IS_MAPPED + IS_PROPER * (flag & PROPER_PAIR != 0) + IS_DUPLICATE * (flag & DUPLICATE != 0)
    atomic_add(lane, 0 if flag & UNMAPPED else kind + IS_MATE * (flag & PAIRED != 0), 1)
    if not flag & UNMAPPED:
        count_mapped_read(record, lane, counting)


def counted(
    device: Device, records: RecordList, contigs: range, groups: Names, counts_damage: bool
) -> Counted:
    """Count records that lie on these contigs or on none. The groups' numbers are those of the lanes."""
    whole = device.zeros(i64, STARTS["lanes"] + LANE_COLUMNS * (groups.size + 1))
    by_contig, long_inserts = (
        device.zeros(i64, CONTIG_COLUMNS * len(contigs)),
        device.empty(i64, records.length),
    )
    tallies = Tallies(*(whole + STARTS[name] for name in Tallies._fields))
    cycles = CycleTallies(*(whole + STARTS[name] for name in CycleTallies._fields))
    counting = Counting(tallies, cycles, by_contig, contigs.start, long_inserts, groups, counts_damage)
    device.launch(
        count_record, records.length, records, counting, runs := device.empty(QualityRun, records.length)
    )
    device.launch(count_qualities, -(-records.length // GROUP) * device.team_threads, records, runs, cycles)
    counts = device.download(whole)
    listed = device.download(long_inserts.part(0, int(counts[STARTS["listed"]])))
    return Counted(counts, contigs.start, device.download(by_contig).reshape(-1, CONTIG_COLUMNS), listed)
