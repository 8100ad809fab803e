"""Counting aligned bases, mismatches, qualities and the damage of ancient DNA by cycle, from BAM records."""

from typing import NamedTuple

from align.kernels.cigar import DELETION, KIND_BITS, KIND_MASK, MATCH
from kernelkit.language import Array, Record, atomic_add, i16, i32, i64, inline, kernel, team_threads, u8
from kernelkit.teamwork import team_max, whole_team
from mapper.formats.sam.bam_record import (
    LENGTH_AT,
    OPERATIONS_AT,
    base_code,
    bases_at,
    find_text_tag,
    flag_of,
    operation_at,
    tags_at,
    unsigned,
)
from mapper.formats.sam.cigar import CARET
from mapper.formats.sam.columns import NO_QUALITY
from mapper.formats.sam.flags import READ2, REVERSE
from mapper.formats.sam.placements import RecordList
from mapper.formats.sam.sink import ZERO, letters

CYCLES = 1 << 14  # longer reads are left out
MD = letters("MD")
A, C, G, T = 1, 2, 4, 8  # as in BAM
LETTER_C, LETTER_G = b"CG"
DAMAGE_CYCLES = 25  # from each end
C_SITES, C_TO_T, G_SITES, G_TO_A, DAMAGE_ROWS = range(5)  # from the 5' end; from the 3' end
BASES, QUALITY_SUM, Q30_BASES, QUALITY_ROWS = range(4)
GROUP, FIELD_BITS = 255, 16  # for so many reads, a sum of qualities fits a field


class CycleTallies(NamedTuple):
    """Each has CYCLES counts for each mate and row, except for the damage."""

    cover_steps: Array[i64]  # how many more reads are aligned at a cycle than at the one before
    mismatches: Array[i64]
    qualities: Array[i64]
    damage: Array[i64]


class QualityRun(Record):
    """Where a read's qualities lie, in the order of sequencing."""

    first: i64
    length: i32
    step: i16
    mate: i16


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
def count_site(record: Array[u8], column: int, base: int, amount: int, damage: Array[i64]) -> None:
    """Count a base of the reference under a column of the record, if it is a C or a G near the read's end."""
    from_end = unsigned(record, LENGTH_AT, 4) - 1 - column
    distance, damaged = (column, T) if base == C else (from_end, A)
    if base in (C, G) and distance < DAMAGE_CYCLES:
        row = C_SITES if (base == C) != (flag_of(record) & REVERSE != 0) else G_SITES
        atomic_add(damage, row * DAMAGE_CYCLES + distance, amount)
        if base_code(record + bases_at(record), column) == damaged:
            atomic_add(damage, (row + 1) * DAMAGE_CYCLES + distance, amount)


@inline
def count_alignment(record: Array[u8], tallies: CycleTallies, counts_damage: bool) -> int:
    """Count a primary record, whose clips are soft, and return its mismatches.

    For the damage, each of its bases first counts as the reference's, and a mismatch then corrects that.
    """
    length, md_at, flag = unsigned(record, LENGTH_AT, 4), find_text_tag(record, MD), flag_of(record)
    if not md_at or length >= CYCLES:
        return 0
    mate, column, wrong, bases = CYCLES * (flag & READ2 != 0), 0, 0, record + bases_at(record)
    ahead, md_at = next_mismatch(record, md_at)
    for number in range(unsigned(record, OPERATIONS_AT, 2)):
        operation = operation_at(record, number)
        size = 0 if operation & KIND_MASK == DELETION else min(operation >> KIND_BITS, length - column)
        if operation & KIND_MASK == MATCH:
            first = length - column - size if flag & REVERSE else column
            atomic_add(tallies.cover_steps, mate + first, 1)
            atomic_add(tallies.cover_steps, mate + first + size, -1)
            for at in range(column, column + size * counts_damage):
                count_site(record, at, base_code(bases, at), 1, tallies.damage)
            while ahead < size:
                at, letter = column + ahead, record[md_at - 1]
                atomic_add(tallies.mismatches, mate + (length - 1 - at if flag & REVERSE else at), 1)
                if counts_damage:
                    count_site(record, at, base_code(bases, at), -1, tallies.damage)
                    count_site(
                        record, at, C * (letter == LETTER_C) + G * (letter == LETTER_G), 1, tallies.damage
                    )
                matching, md_at = next_mismatch(record, md_at)
                ahead, wrong = ahead + 1 + matching, wrong + 1
            ahead -= size
        column += size
    return wrong


@inline
def find_qualities(records: RecordList, number: int, run: QualityRun) -> None:
    record = records.data + records.starts[number]
    length, stop, is_reverse = unsigned(record, LENGTH_AT, 4), tags_at(record), flag_of(record) & REVERSE != 0
    run.first = records.starts[number] + (stop - 1 if is_reverse else stop - length)
    run.length = length if length < CYCLES and record[stop - 1] != NO_QUALITY else 0
    run.step, run.mate = -1 if is_reverse else 1, flag_of(record) & READ2 != 0


@kernel
def count_qualities(thread: int, records: RecordList, runs: Array[QualityRun], tallies: CycleTallies) -> None:
    """A team takes a group of reads. Each member adds up a cycle of them at a time, in its registers."""
    team, first, longest = whole_team(), thread // team_threads() * GROUP, 0
    stop = min(first + GROUP, records.length)
    for number in range(first + team.member, stop, team.size):
        longest = max(longest, runs[number].length)
    for cycle in range(team.member, team_max(team, longest), team.size):
        of_all = of_second = 0
        for number in range(first, stop):
            run = runs[number]
            if cycle < run.length:
                quality = records.data[run.first + run.step * cycle]
                fields = 1 | quality << FIELD_BITS * QUALITY_SUM | (quality >= 30) << FIELD_BITS * Q30_BASES
                of_all, of_second = of_all + fields, of_second + fields * run.mate
        for row in range(2 * QUALITY_ROWS):
            fields = of_second if row >= QUALITY_ROWS else of_all - of_second
            value = fields >> FIELD_BITS * (row % QUALITY_ROWS) & (1 << FIELD_BITS) - 1
            if value:
                atomic_add(tallies.qualities, row * CYCLES + cycle, value)
