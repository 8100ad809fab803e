"""GATK's four covariates of a base, and the layout of the tables that they index.

A table has a row for each unit and reported quality. A unit is a read group's PU, or else its ID. A row is:

    16 contexts | none | the cycles of first mates and single reads | the cycles of second mates

A context is the base before and the base itself, as they were sequenced (`ContextCovariate`).
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kernelkit.devices.device import Device
from kernelkit.language import Array, Record, i32, i64, inline, u8
from mapper.formats.sam.bam_record import BAM_LETTERS, base_code, bases_at, flag_of, qualities_at
from mapper.formats.sam.flags import PAIRED, READ2, REVERSE
from mapper.formats.sam.name_lookup import Names, group_of, place_names
from mapper.formats.sam.placements import RecordList

LEAST_USABLE, QUALITIES = 6, 94  # bases of other qualities are neither counted nor changed
LOW_TAIL = 2  # the bases up to this quality at a read's start give no context
NO_CONTEXT, CONTEXTS = 16, 17
NO_BASE, NO_UNIT = 4, -1
BASE_CODES = sum("ACGT".find(letter) % 5 << 4 * code for code, letter in enumerate(BAM_LETTERS))


class Covariates(NamedTuple):
    groups: Names  # with the numbers of their units
    units: int
    cycles: int  # of each mate; with 0, a table has only the contexts


class Outline(Record):
    """The bases of a record that are used, from `first` to `stop`, and how they were sequenced."""

    bases: i64  # among the data of all records
    qualities: i64
    first: i32
    stop: i32
    unit: i32
    origin: i32  # the base of the first cycle
    step: i32
    low_cycles: i32
    first_column: i32  # that of the first cycle
    is_over_gap: i32


def unit_of(group: Mapping[str, str]) -> str:
    return group.get("PU", group["ID"])


def place_covariates(
    device: Device, groups: Sequence[Mapping[str, str]], units: Sequence[str], cycles: int
) -> Covariates:
    ranks = {unit: rank for rank, unit in enumerate(units)}
    numbers = {group["ID"]: ranks[unit_of(group)] for group in groups}
    return Covariates(place_names(device, numbers, NO_UNIT), len(units), cycles)


@inline
def row_size(covariates: Covariates) -> int:
    return CONTEXTS + 2 * covariates.cycles


@inline
def table_size(covariates: Covariates) -> int:
    return covariates.units * QUALITIES * row_size(covariates)


@inline
def draw_outline(
    records: RecordList, number: int, covariates: Covariates, first: int, stop: int, outline: Outline
) -> None:
    start = records.starts[number]
    record, groups = records.data + start, covariates.groups
    flag, qualities = flag_of(record), record + qualities_at(record)
    outline.bases, outline.qualities = start + bases_at(record), start + qualities_at(record)
    outline.unit = groups.numbers[group_of(record, groups)]
    outline.first, outline.stop = first, first if outline.unit == NO_UNIT else stop
    origin, step, low = (stop - 1, -1, 0) if flag & REVERSE else (first, 1, 0)
    while low < stop - first and qualities[origin + step * low] <= LOW_TAIL:
        low += 1
    outline.origin, outline.step, outline.low_cycles = origin, step, low
    outline.first_column = CONTEXTS + covariates.cycles * (flag & (PAIRED | READ2) == PAIRED | READ2)


@inline
def base_in(data: Array[u8], outline: Outline, at: int) -> int:
    """Return one of a record's bases as 0 to 3, or as NO_BASE."""
    return BASE_CODES >> 4 * base_code(data + outline.bases, at) & 7


@inline
def cells_of(
    data: Array[u8], outline: Outline, covariates: Covariates, at: int, quality: int
) -> tuple[int, int]:
    """Return the cells of a table for a base's context and for its cycle."""
    row, cycle = (
        (outline.unit * QUALITIES + quality) * row_size(covariates),
        (at - outline.origin) * outline.step,
    )
    own = base_in(data, outline, at)
    before = base_in(data, outline, at - outline.step) if cycle > outline.low_cycles else NO_BASE
    context = (
        NO_CONTEXT if (own | before) & NO_BASE else (before << 2 | own) ^ (15 if outline.step < 0 else 0)
    )
    return row + context, row + outline.first_column + cycle
