"""Counting a job's records on the device, as they are made."""

from typing import Any, NamedTuple

import numpy as np
import pysam
from numpy.typing import NDArray

from align.kernels.cigar import DELETION, KIND_BITS, KIND_MASK, MATCH
from kernelkit.devices.device import Device
from kernelkit.language import Array, atomic_add, i64, inline, kernel, u8
from mapper.engine.progress import Summary
from mapper.formats.sam.bam_record import (
    CONTIG_AT,
    LENGTH_AT,
    MAPQ_AT,
    MATE_CONTIG_AT,
    OPERATIONS_AT,
    TEMPLATE_LENGTH_AT,
    find_text_tag,
    flag_of,
    operation_at,
    record_size,
    signed,
    unsigned,
)
from mapper.formats.sam.cigar import CARET
from mapper.formats.sam.encoder import Records
from mapper.formats.sam.flags import (
    MATE_UNMAPPED,
    NOT_PRIMARY,
    PAIRED,
    PROPER_PAIR,
    QC_FAIL,
    READ1,
    READ2,
    REVERSE,
    SECONDARY,
    SUPPLEMENTARY,
    UNMAPPED,
)
from mapper.formats.sam.sink import ZERO, letters

FLAGS, MAPQS, CYCLES = 1 << 12, 1 << 8, 1 << 14
LONGEST_INSERT = 10_000  # longer ones are counted with it
CONFIDENT_MAPQ = 5
MD = letters("MD")

Counts = NDArray[np.int64]


class Tallies(NamedTuple):
    flags: Array[i64]
    apart: Array[i64]  # primary records whose mate is on another contig: all, and the confident
    mapqs: Array[i64]
    inserts: Array[i64]
    cover_steps: Array[i64]  # by mate and cycle: how many more reads are aligned there than at the one before
    mismatches: Array[i64]
    contig_bases: Array[i64]


@inline
def next_mismatch(record: Array[u8], at: int) -> tuple[int, int]:
    """Return how many matches MD has before its next mismatch (CYCLES if none), and where MD goes on."""
    matching = number = 0
    is_deleted = False
    while record[at]:
        is_digit = 0 <= record[at] - ZERO <= 9
        if not is_digit and not is_deleted and record[at] != CARET:
            return matching + number, at + 1
        matching, number = (
            (matching, (10 * number + record[at] - ZERO) % CYCLES) if is_digit else (matching + number, 0)
        )
        is_deleted, at = not is_digit, at + 1
    return CYCLES, at


@inline
def count_cycles(record: Array[u8], tallies: Tallies) -> None:
    """Count the aligned bases and the mismatches by cycle. The record is primary, so its clips are soft."""
    length, md_at, flag = unsigned(record, LENGTH_AT, 4), find_text_tag(record, MD), flag_of(record)
    if not md_at or length >= CYCLES:
        return
    mate, column = CYCLES * (flag & READ2 != 0), 0
    ahead, md_at = next_mismatch(record, md_at)
    for number in range(unsigned(record, OPERATIONS_AT, 2)):
        operation = operation_at(record, number)
        size = 0 if operation & KIND_MASK == DELETION else min(operation >> KIND_BITS, length - column)
        if operation & KIND_MASK == MATCH:
            first = length - column - size if flag & REVERSE else column
            atomic_add(tallies.cover_steps, mate + first, 1)
            atomic_add(tallies.cover_steps, mate + first + size, -1)
            while ahead < size:
                atomic_add(
                    tallies.mismatches, mate + first + (size - 1 - ahead if flag & REVERSE else ahead), 1
                )
                matching, md_at = next_mismatch(record, md_at)
                ahead += 1 + matching
            ahead -= size
        column += size


@inline
def count_primary(record: Array[u8], tallies: Tallies) -> None:
    flag, size = flag_of(record), signed(record, TEMPLATE_LENGTH_AT, 4)
    atomic_add(tallies.mapqs, record[MAPQ_AT], 1)
    if flag & (PROPER_PAIR | READ1) == PROPER_PAIR | READ1:
        atomic_add(tallies.inserts, min(abs(size), LONGEST_INSERT), 1)
    if flag & (PAIRED | MATE_UNMAPPED) == PAIRED and signed(record, CONTIG_AT, 4) != signed(
        record, MATE_CONTIG_AT, 4
    ):
        atomic_add(tallies.apart, 0, 1)
        atomic_add(tallies.apart, 1, int(record[MAPQ_AT] >= CONFIDENT_MAPQ))
    count_cycles(record, tallies)


@kernel
def count_read(number: int, records: Records, tallies: Tallies) -> None:
    at = records.starts[number]
    while at < records.starts[number + 1]:
        record = records.data + at
        flag, at, aligned = flag_of(record), at + record_size(record), 0
        atomic_add(tallies.flags, flag % FLAGS, 1)
        if flag & (UNMAPPED | SECONDARY):
            continue
        for place in range(unsigned(record, OPERATIONS_AT, 2)):
            operation = operation_at(record, place)
            aligned += operation >> KIND_BITS if operation & KIND_MASK == MATCH else 0
        atomic_add(tallies.contig_bases, signed(record, CONTIG_AT, 4), aligned)
        if not flag & NOT_PRIMARY:
            count_primary(record, tallies)


def flag_counts(flags: Counts, apart: Counts, summary: Summary) -> dict[str, int]:
    """Return the counts of `samtools flagstat -O json`, by its names, adding passed and failed reads."""

    def having(present: int, absent: int) -> int:
        return int(flags[np.arange(FLAGS) & (present | absent) == present].sum())

    return {
        "total": having(0, 0),
        "primary": having(0, NOT_PRIMARY),
        "secondary": having(SECONDARY, 0),
        "supplementary": having(SUPPLEMENTARY, SECONDARY),
        "duplicates": summary.flagged_primary + summary.flagged_others,
        "primary duplicates": summary.flagged_primary,
        "mapped": having(0, UNMAPPED),
        "primary mapped": having(0, NOT_PRIMARY | UNMAPPED),
        "paired in sequencing": having(PAIRED, NOT_PRIMARY),
        "read1": having(PAIRED | READ1, NOT_PRIMARY),
        "read2": having(PAIRED | READ2, NOT_PRIMARY),
        "properly paired": having(PAIRED | PROPER_PAIR, NOT_PRIMARY | UNMAPPED),
        "with itself and mate mapped": having(PAIRED, NOT_PRIMARY | UNMAPPED | MATE_UNMAPPED),
        "singletons": having(PAIRED | MATE_UNMAPPED, NOT_PRIMARY | UNMAPPED),
        "with mate mapped to a different chr": int(apart[0]),
        "with mate mapped to a different chr (mapQ >= 5)": int(apart[1]),
    }


def trimmed(counts: Counts) -> list[int]:
    return list(np.trim_zeros(counts, "b").tolist())


class Statistics:
    """All the tallies of a job, end to end in one array."""

    def __init__(self, device: Device, header: pysam.AlignmentHeader) -> None:
        self.device, self.header = device, header
        sizes = FLAGS, 2, MAPQS, LONGEST_INSERT + 1, 2 * CYCLES, 2 * CYCLES, header.nreferences
        self.starts = np.cumsum([0, *sizes]).tolist()
        self.totals = np.zeros(self.starts[-1], np.int64)

    def count(self, records: Records) -> Counts:
        """Return a batch's counts, which can be added to `totals`."""
        counts = self.device.zeros(i64, len(self.totals))
        self.device.launch(
            count_read, records.reads, records, Tallies(*(counts + start for start in self.starts[:-1]))
        )
        return self.device.download(counts)

    def results(self, summary: Summary) -> dict[str, Any]:
        """Return the totals as the entries of --stats."""
        flags, apart, mapqs, inserts, steps, mismatches, bases = np.split(self.totals, self.starts[1:-1])
        aligned = [trimmed(own.cumsum()) for own in steps.reshape(2, CYCLES)]
        by_mate = zip(("read1", "read2"), aligned, mismatches.reshape(2, CYCLES), strict=True)
        contigs = zip(self.header.references, self.header.lengths, bases.tolist(), strict=True)
        return {
            "flagstat": flag_counts(flags, apart, summary),
            "failed_qc": int(flags[np.arange(FLAGS) & QC_FAIL != 0].sum()),
            "mapq": trimmed(mapqs),
            "insert_sizes": trimmed(inserts),
            "cycles": {
                mate: {"aligned": own, "mismatches": wrong[: len(own)].tolist()}
                for mate, own, wrong in by_mate
            },
            "contigs": [
                {"name": name, "length": length, "aligned_bases": own} for name, length, own in contigs
            ],
        }
