"""Checking a shard's records on the device, since the output steps trust what they are given."""

from kernelkit.language import Array, i64, inline, kernel, take_number, u8
from mapper.formats.sam.bam_record import (
    CONTIG_AT,
    LENGTH_AT,
    ON_READ,
    POSITION_AT,
    cigar_length,
    flag_of,
    is_sound,
    record_size,
    signed,
    unsigned,
)
from mapper.formats.sam.encoder import Records
from mapper.formats.sam.flags import PROPER_PAIR, UNMAPPED

MAPPED, PROPER, UNSOUND = range(3)  # the totals


@inline
def is_aligned_soundly(record: Array[u8], lengths: Array[i64]) -> bool:
    """Return whether a sound record starts on its contig, and its CIGAR covers its bases."""
    contig, position = signed(record, CONTIG_AT, 4), signed(record, POSITION_AT, 4)
    if flag_of(record) & UNMAPPED:
        return 0 <= position < lengths[contig] if contig >= 0 else position == -1
    is_covered = unsigned(record, LENGTH_AT, 4) in (0, cigar_length(record, ON_READ))
    return contig >= 0 and 0 <= position < lengths[contig] and is_covered


@kernel
def check_read(read: int, records: Records, lengths: Array[i64], contigs: int, totals: Array[i64]) -> None:
    at, flag = records.starts[read], flag_of(records.data + records.starts[read])
    if not flag & UNMAPPED:
        take_number(totals, MAPPED)
    if flag & PROPER_PAIR:
        take_number(totals, PROPER)
    while at < records.starts[read + 1]:
        if not is_sound(records.data + at, contigs) or not is_aligned_soundly(records.data + at, lengths):
            totals[UNSOUND] = 1
        at += record_size(records.data + at)
