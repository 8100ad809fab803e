"""Counting the bases and their mismatches by their covariates, as GATK's BaseRecalibrationEngine does.

A slab is counted in tables of its own, whose cells have the errors above ERROR_SHIFT and the bases below. On
a CPU one thread has one such table, and needs no atomic additions. On a GPU the teams share several copies,
since most bases fall into a few cells.
"""

from typing import NamedTuple

import numpy as np

from align.kernels.cigar import DELETION, KIND_BITS, KIND_MASK
from index.reference import base_at
from kernelkit.devices.device import Device
from kernelkit.language import Array, atomic_add, i64, inline, kernel, team_threads, u8
from kernelkit.sorting.intervals import Intervals, place_intervals, touches, united
from kernelkit.teamwork import Team, add_in_team, whole_team
from mapper.formats.regions.known_sites import KnownSites
from mapper.formats.regions.targets import Targets
from mapper.formats.sam.bam_record import (
    CONTIG_AT,
    ON_READ,
    ON_REFERENCE,
    OPERATIONS_AT,
    POSITION_AT,
    consumed,
    operation_at,
    reference_span,
    signed,
    unsigned,
)
from mapper.formats.sam.contigs import NOT_KNOWN, HeaderContigs
from mapper.formats.sam.placements import RecordList
from mapper.output.recalibration.clipping import is_counted, kept_bases
from mapper.output.recalibration.covariates import (
    LEAST_USABLE,
    NO_BASE,
    QUALITIES,
    Covariates,
    Outline,
    base_in,
    cells_of,
    draw_outline,
    table_size,
)
from mapper.output.sort.slabs import SortedSlab

ERROR_SHIFT = 32
BASES, ERRORS, SIDES = range(3)  # of a cell in the totals
MOST_COPIES, COPIED_CELLS = 64, 2 << 20


class Territory(NamedTuple):
    """The reference, and the targets if there are any. The origins are those of the known sites."""

    contigs: HeaderContigs
    origins: Array[i64]
    targets: Intervals


class Counting(NamedTuple):
    records: RecordList
    outlines: Array[Outline]
    covariates: Covariates
    territory: Territory
    known: Array[i64]  # the bits of the known sites, from `first_bit` on
    first_bit: int
    tables: Array[i64]
    copies: int


@kernel
def outline_counted(number: int, counting: Counting) -> None:
    record, outline = counting.records.data + counting.records.starts[number], counting.outlines[number]
    outline.first = outline.stop = 0
    if not is_counted(record):
        return
    (contigs, origins, targets), contig = counting.territory, signed(record, CONTIG_AT, 4)
    start = signed(record, POSITION_AT, 4)
    end = start + reference_span(record)
    if contig < 0 or contigs.starts[contig] == NOT_KNOWN or not 0 <= start < end <= contigs.lengths[contig]:
        return
    if not targets.size or touches(targets, origins[contig] + start, origins[contig] + end):
        first, stop = kept_bases(record)
        draw_outline(counting.records, number, counting.covariates, first, stop, outline)
        outline.is_over_gap = touches(
            contigs.gaps, contigs.starts[contig] + start, contigs.starts[contig] + end
        )


@inline
def is_known(counting: Counting, bit: int) -> bool:
    return counting.known[bit >> 6] >> (bit & 63) & 1 != 0


@inline
def deletes_site(counting: Counting, operation: int, first_bit: int) -> bool:
    """Return whether an operation deletes a base of a known site. Then the bases beside it do not count."""
    for base in range(operation >> KIND_BITS if operation & KIND_MASK == DELETION else 0):
        if is_known(counting, first_bit + 2 * base):
            return True
    return False


@inline
def count_base(
    team: Team, counting: Counting, outline: Outline, table: Array[i64], at: int, position: int
) -> None:
    """Count a base that lies at a position of the reference. An inserted one, at -1, is never an error."""
    data, contigs = counting.records.data, counting.territory.contigs
    base, quality = base_in(data, outline, at), data[outline.qualities + at]
    if base == NO_BASE or not LEAST_USABLE <= quality < QUALITIES:
        return
    is_error = position >= 0 and (
        base != base_at(contigs.reference, position)
        or (outline.is_over_gap != 0 and touches(contigs.gaps, position, position + 1))
    )
    context, cycle = cells_of(data, outline, counting.covariates, at, quality)
    add_in_team(team, table, context, 1 | int(is_error) << ERROR_SHIFT)
    if counting.covariates.cycles:
        add_in_team(team, table, cycle, 1 | int(is_error) << ERROR_SHIFT)


@inline
def count_record(
    team: Team, counting: Counting, record: Array[u8], outline: Outline, table: Array[i64]
) -> None:
    contig, operations = signed(record, CONTIG_AT, 4), unsigned(record, OPERATIONS_AT, 2)
    position = counting.territory.contigs.starts[contig] + signed(record, POSITION_AT, 4)
    bit = 2 * (counting.territory.origins[contig] + signed(record, POSITION_AT, 4)) - counting.first_bit
    column, follows_site = 0, False
    for number in range(operations):
        operation = operation_at(record, number)
        size, advance = consumed(operation, ON_READ), consumed(operation, ON_REFERENCE)
        first, stop = max(column + follows_site, outline.first), min(column + size, outline.stop)
        if number + 1 < operations and stop < outline.stop:
            stop -= deletes_site(counting, operation_at(record, number + 1), bit + 2 * advance)
        for at in range(first + team.member, stop, team.size):
            if not is_known(counting, bit + 2 * (at - column) if advance else bit - 1):
                count_base(team, counting, outline, table, at, position + at - column if advance else -1)
        follows_site = column > outline.first and deletes_site(counting, operation, bit)
        column, position, bit = column + size, position + advance, bit + 2 * advance


@kernel
def count_bases(thread: int, counting: Counting, teams: int) -> None:
    team, own, records = whole_team(), thread // team_threads(), counting.records
    table = counting.tables + own % counting.copies * table_size(counting.covariates)
    for number in range(own, records.length, teams):
        outline = counting.outlines[number]
        if outline.first < outline.stop:
            count_record(team, counting, records.data + records.starts[number], outline, table)


@kernel
def add_to_totals(cell: int, tables: Array[i64], copies: int, size: int, totals: Array[i64]) -> None:
    both = 0
    for copy in range(copies):
        both += tables[copy * size + cell]
    if both:
        atomic_add(totals, SIDES * cell + BASES, both & (1 << ERROR_SHIFT) - 1)
        atomic_add(totals, SIDES * cell + ERRORS, both >> ERROR_SHIFT)


class BaseCounter:
    def __init__(
        self, device: Device, contigs: HeaderContigs, sites: KnownSites, targets: Targets | None
    ) -> None:
        self._device, self._sites, starts = device, sites, np.zeros(0, np.int64)
        ends = starts
        if targets:
            shifts = sites.origins[targets.contigs]
            starts, ends = united(shifts + targets.starts, shifts + targets.ends)
        self._territory = Territory(
            contigs, device.upload(sites.origins), place_intervals(device, starts, ends)
        )

    def new_totals(self, covariates: Covariates) -> Array[i64]:
        return self._device.zeros(i64, SIDES * table_size(covariates))

    def count(self, slab: SortedSlab, covariates: Covariates, totals: Array[i64]) -> None:
        """Add a slab's bases to totals that threads may share. If memory runs out, none is added."""
        device, records, size = self._device, slab.records, table_size(covariates)
        start, stop = (
            int(self._sites.origins[contig]) + position
            for contig, position in (slab.first_position, slab.last_position())
        )
        words, first_bit = self._sites.window(start, stop + slab.longest_span)
        copies = min(COPIED_CELLS // size + 1, MOST_COPIES) if device.is_gpu else 1
        teams = records.length if device.is_gpu else 1
        outlines, tables = device.empty(Outline, records.length), device.zeros(i64, copies * size)
        counting = Counting(
            records, outlines, covariates, self._territory, device.share(words), first_bit, tables, copies
        )
        device.launch(outline_counted, records.length, counting)
        device.launch(count_bases, teams * device.team_threads, counting, teams)
        device.launch(add_to_totals, size, tables, copies, size, totals)
