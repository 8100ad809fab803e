"""Giving the bases their new qualities, and changing the records' tags as ApplyBQSR does."""

from typing import NamedTuple

from kernelkit.collectives import sizes_to_starts
from kernelkit.devices.device import Device
from kernelkit.language import WORD_BYTES, Array, i16, i64, inline, kernel, team_threads, u8
from kernelkit.teamwork import copy_as_team, whole_team
from mapper.formats.sam.bam_record import (
    LENGTH_AT,
    TAG_HEAD_BYTES,
    qualities_at,
    record_size,
    tag_end,
    tags_at,
    unsigned,
)
from mapper.formats.sam.columns import NO_QUALITY
from mapper.formats.sam.placements import RecordList
from mapper.formats.sam.sink import letter_at, letters
from mapper.output.recalibration.covariates import (
    LEAST_USABLE,
    QUALITIES,
    Covariates,
    Outline,
    cells_of,
    draw_outline,
)

OQ, OQ_HEAD, BI, BD = map(letters, ("OQ", "OQZ", "BI", "BD"))
PHRED_ZERO = ord("!")


class Recalibration(NamedTuple):
    covariates: Covariates
    terms: Array[i16]  # from `Model.terms`
    bins: Array[u8]  # for each quality


@kernel
def outline_whole(number: int, records: RecordList, covariates: Covariates, outlines: Array[Outline]) -> None:
    length = unsigned(records.data + records.starts[number], LENGTH_AT, 4)
    draw_outline(records, number, covariates, 0, min(length, covariates.cycles), outlines[number])


@kernel
def recalibrate_bases(
    thread: int, data: Array[u8], outlines: Array[Outline], recalibration: Recalibration
) -> None:
    team, outline, (covariates, terms, bins) = whole_team(), outlines[thread // team_threads()], recalibration
    qualities = data + outline.qualities
    for at in range(team.member, outline.stop, team.size):
        if LEAST_USABLE <= qualities[at] < QUALITIES:
            context, cycle = cells_of(data, outline, covariates, at, qualities[at])
            qualities[at] = bins[min(max(terms[context] + terms[cycle], 1), QUALITIES - 1)]


def recalibrate(device: Device, records: RecordList, recalibration: Recalibration) -> None:
    outlines = device.empty(Outline, records.length)
    device.launch(outline_whole, records.length, records, recalibration.covariates, outlines)
    device.launch(
        recalibrate_bases, records.length * device.team_threads, records.data, outlines, recalibration
    )


@inline
def is_indel_quality(record: Array[u8], at: int) -> bool:
    """Return whether a tag is BI or BD, which an earlier recalibration left, and which a new one outdates."""
    return unsigned(record, at, 2) in (BI, BD)


@kernel
def retag_record(thread: int, records: RecordList, adds_oq: bool, new: RecordList, writing: bool) -> None:
    """Copy a record without BI and BD, and perhaps with OQ. Unless `writing`, only store its size."""
    team, number = whole_team(), thread // team_threads()
    record, target = records.data + records.starts[number], new.data + (new.starts[number] if writing else 0)
    length, end, qualities = (
        unsigned(record, LENGTH_AT, 4),
        record_size(record),
        record + qualities_at(record),
    )
    at, taken, size = tags_at(record), 4, 4
    needs_oq = adds_oq and length > 0 and qualities[0] != NO_QUALITY
    while taken < end:
        while at < end and not is_indel_quality(record, at):
            needs_oq, at = needs_oq and unsigned(record, at, 2) != OQ, min(tag_end(record, at, end), end)
        if writing:
            copy_as_team(team, record + taken, at - taken, target + size)
        size += at - taken
        at = taken = tag_end(record, at, end)
    added = TAG_HEAD_BYTES + length + 1 if needs_oq else 0
    if not writing:
        new.starts[number] = size + added
        return
    for at in range(team.member, added, team.size):
        base = at - TAG_HEAD_BYTES
        target[size + at] = (
            letter_at(OQ_HEAD, at) if base < 0 else qualities[base] + PHRED_ZERO if base < length else 0
        )
    for at in range(team.member, 4, team.size):
        target[at] = size + added - 4 >> 8 * at


def retagged(device: Device, records: RecordList, adds_oq: bool) -> RecordList:
    """Return the records with other tags. A record that has OQ keeps its own."""
    new, threads = (
        records._replace(starts=device.empty(i64, records.length + 1)),
        records.length * device.team_threads,
    )
    device.launch(retag_record, threads, records, adds_oq, new, False)
    size = sizes_to_starts(device, new.starts)
    new = new._replace(data=device.empty(u8, size + WORD_BYTES), size=size)
    device.launch(retag_record, threads, records, adds_oq, new, True)
    return new
