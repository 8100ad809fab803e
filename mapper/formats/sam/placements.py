"""BAM records on a device, listed one by one, and where each lies on the reference."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelkit.collectives import sizes_to_starts
from kernelkit.devices.device import Device
from kernelkit.language import Array, Record, i32, i64, kernel, u8, u32
from mapper.formats.sam.bam_record import CONTIG_AT, POSITION_AT, flag_of, record_size, reference_span, signed
from mapper.formats.sam.encoder import Records
from mapper.formats.sam.flags import UNMAPPED


class RecordList(NamedTuple):
    """Record n lies from starts[n] to starts[n + 1]. WORD_BYTES of any value follow the last."""

    data: Array[u8]
    size: int
    starts: Array[i64]
    length: int


class Placement(Record):
    """The bases that a record covers, as an index counts them: one, if it is unmapped."""

    contig: i32
    start: u32
    end: u32
    is_unmapped: i32


Placements = NDArray[np.void]


@kernel
def count_records(read: int, records: Records, counts: Array[i64]) -> None:
    at, count = records.starts[read], 0
    while at < records.starts[read + 1]:
        at, count = at + record_size(records.data + at), count + 1
    counts[read] = count


@kernel
def list_records(
    read: int, records: Records, firsts: Array[i64], starts: Array[i64], reads: Array[i32]
) -> None:
    at = records.starts[read]
    for number in range(firsts[read], firsts[read + 1]):
        at += record_size(records.data + at)
        starts[number + 1], reads[number] = at, read


def listed(device: Device, records: Records) -> tuple[RecordList, Array[i32]]:
    """Return a batch's records one by one, and the number of each one's read in the batch."""
    firsts = device.empty(i64, records.reads + 1)
    device.launch(count_records, records.reads, records, firsts)
    count = sizes_to_starts(device, firsts)
    starts, reads = device.zeros(i64, count + 1), device.empty(i32, count)
    device.launch(list_records, records.reads, records, firsts, starts, reads)
    return RecordList(records.data, records.size, starts, count), reads


@kernel
def place_record(number: int, records: RecordList, placements: Array[Placement]) -> None:
    record, placement = records.data + records.starts[number], placements[number]
    start, is_unmapped = max(signed(record, POSITION_AT, 4), 0), flag_of(record) & UNMAPPED != 0
    placement.contig, placement.is_unmapped = signed(record, CONTIG_AT, 4), is_unmapped
    placement.start, placement.end = start, start + (1 if is_unmapped else max(reference_span(record), 1))


def placements_of(device: Device, records: RecordList) -> Placements:
    """Return the records' placements, on the host."""
    placements = device.empty(Placement, records.length)
    device.launch(place_record, records.length, records, placements)
    return device.download(placements)
