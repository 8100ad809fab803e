"""The order of `samtools sort`: by contig, position and strand, with unplaced records last."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kernelkit.collectives import sizes_to_starts
from kernelkit.devices.device import Device
from kernelkit.language import Array, i64, inline, kernel, u8
from mapper.formats.sam.bam_record import CONTIG_AT, POSITION_AT, flag_of, record_size, signed
from mapper.formats.sam.encoder import Records
from mapper.formats.sam.flags import REVERSE
from mapper.output.sort.pool import SortEntries, SortEntry

MARGIN = 1 << 15  # around a contig, for the clipped bases of a read at its end


def contig_origins(lengths: Sequence[int]) -> NDArray[np.int64]:
    """Return where each contig starts on one axis through all of them, then where unplaced records lie."""
    return np.cumsum([MARGIN, *(length + 2 * MARGIN for length in lengths)], dtype=np.int64)


def largest_key(origins: NDArray[np.int64]) -> int:
    return 2 * int(origins[-1]) + 1


@inline
def key_at(record: Array[u8], origins: Array[i64], contigs: int, position: int) -> int:
    """Return the sort key that the record would have at this position."""
    contig = signed(record, CONTIG_AT, 4)
    return 2 * (origins[contigs if contig < 0 else contig] + position) + (flag_of(record) & REVERSE != 0)


@inline
def key_of(record: Array[u8], origins: Array[i64], contigs: int) -> int:
    return key_at(record, origins, contigs, signed(record, POSITION_AT, 4))


@kernel
def list_records(
    number: int,
    records: Records,
    origins: Array[i64],
    contigs: int,
    writing: bool,
    starts: Array[i64],
    entries: Array[SortEntry],
) -> None:
    """Write a sort entry for each record of one read, or, unless `writing`, their count to `starts`."""
    at, count = records.starts[number], 0
    while at < records.starts[number + 1]:
        record = records.data + at
        if writing:
            entry = entries[starts[number] + count]
            entry.key, entry.address, entry.size = key_of(record, origins, contigs), at, record_size(record)
            entry.read = number
        at, count = at + record_size(record), count + 1
    if not writing:
        starts[number] = count


def sort_entries(device: Device, records: Records, origins: Array[i64]) -> SortEntries:
    """Return a sort entry for each of the batch's records, on the host."""
    starts, listing = device.empty(i64, records.reads + 1), (records, origins, len(origins) - 1)
    device.launch(list_records, records.reads, *listing, False, starts, device.empty(SortEntry, 0))
    entries = device.empty(SortEntry, sizes_to_starts(device, starts))
    device.launch(list_records, records.reads, *listing, True, starts, entries)
    return device.download(entries)
