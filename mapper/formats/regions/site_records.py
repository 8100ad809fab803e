"""Finding the sites in lines of VCF or BED and in records of BCF, and setting their bits.

There is a bit for each base, and one for the place between it and the next, where an insertion would lie:

    base  | between | base  | between | ...
    2p    | 2p + 1  | 2p + 2

A site sets all from its first base to its last. So two neighbouring SNPs leave the place between them clear.
"""

from typing import NamedTuple

from kernelkit.language import Array, Record, find_byte, host_kernel, i64, inline, u8, unsigned_shift
from mapper.formats.fastq.scanner import same_text
from mapper.formats.sam.bam_record import signed, unsigned
from mapper.formats.sam.name_lookup import Names, find_name
from mapper.formats.sam.sink import SEMICOLON, TAB, ZERO, letters

SPACE, QUOTE, HASH = b' "#'
END_KEY = letters("END=")
NO_CONTIG, NO_NUMBER, MOST_DIGITS = -1, -1, 12
REF_COLUMN, INFO_COLUMN = 3, 7
BCF_SIZES, BCF_CONTIG_AT, BCF_POSITION_AT, BCF_SPAN_AT, BCF_FIXED_BYTES = 8, 8, 12, 16, 24


class SiteBits(NamedTuple):
    words: Array[i64]
    origins: Array[i64]  # of each contig's bases, and then their end


class SiteScan(Record):
    """How far a block has been read, and the counts of a whole file."""

    at: i64
    is_stuck: i64  # whether what lies there is no site
    on_reference: i64
    past_ends: i64
    elsewhere: i64  # on other contigs
    first_elsewhere: i64  # where the first of those starts in its block, or its contig's number in BCF


class Cells(NamedTuple):
    text: Array[u8]
    end: int  # of the line
    separator: int


@inline
def mark_site(bits: SiteBits, scan: SiteScan, contig: int, start: int, end: int, source: int) -> None:
    if contig == NO_CONTIG:
        scan.first_elsewhere = scan.first_elsewhere if scan.elsewhere else source
        scan.elsewhere += 1
        return
    origin, limit = bits.origins[contig], bits.origins[contig + 1]
    scan.on_reference += origin + start < limit
    scan.past_ends += origin + start > limit  # VCF may put a telomere just after the last base
    first, last = 2 * (origin + max(start, 0)), 2 * (min(origin + end, limit) - 1)
    while first <= last:
        count = min(last + 1 - first, 64 - (first & 63))
        bits.words[first >> 6] |= unsigned_shift(-1, 64 - count) << (first & 63)
        first += count


@inline
def is_padding(byte: int) -> bool:
    return byte <= SPACE or byte == QUOTE


@inline
def cell_from(cells: Cells, at: int) -> tuple[int, int, int]:
    """Return where a cell starts and ends without its padding, and where the next starts."""
    text = cells.text
    while at < cells.end and text[at] != TAB and is_padding(text[at]):
        at += 1
    stop = following = find_byte(text, at, cells.end, cells.separator) if at < cells.end else at
    while stop > at and is_padding(text[stop - 1]):
        stop -= 1
    return at, stop, following + 1


@inline
def number_in(text: Array[u8], start: int, stop: int) -> int:
    value = 0
    for at in range(start, min(stop, start + MOST_DIGITS)):
        if not 0 <= text[at] - ZERO <= 9:
            return NO_NUMBER
        value = 10 * value + text[at] - ZERO
    return value if 0 < stop - start <= MOST_DIGITS else NO_NUMBER


@inline
def variant_end(cells: Cells, at: int, position: int) -> int:
    """Return a variant's last base, as htsjdk does: that of END, or else of REF. `at` is at the ID."""
    end, start, stop = NO_NUMBER, at, at
    for column in range(REF_COLUMN - 1, INFO_COLUMN + 1):
        if at > cells.end:
            return NO_NUMBER
        start, stop, at = cell_from(cells, at)
        if column == REF_COLUMN and stop > start:
            end = position + stop - start - 1
    while start + 4 < stop:
        following = find_byte(cells.text, start, stop, SEMICOLON)
        if unsigned(cells.text, start, 4) == END_KEY:
            stated = number_in(cells.text, start + 4, following)
            return stated if stated >= position else end
        start = following + 1
    return end


@host_kernel
def scan_lines(
    _item: int,
    text: Array[u8],
    size: int,
    newline: int,
    is_vcf: bool,
    contigs: Names,
    bits: SiteBits,
    scans: Array[SiteScan],
) -> None:
    """Mark the sites of the whole lines from the scan's place on. Each contig's name gets a 0 after it."""
    scan, contig, last_name, last_size = scans[0], NO_CONTIG, 0, 0
    while scan.at < size:
        end = find_byte(text, scan.at, size, newline)
        if end == size:
            return
        first = scan.at
        while first < end and is_padding(text[first]):
            first += 1
        if first < end and text[first] != HASH:
            cells = Cells(text, end, TAB if find_byte(text, first, end, TAB) < end else SPACE)
            name, name_end, at = cell_from(cells, first)
            start, stop, at = cell_from(cells, at)
            position = number_in(text, start, stop)
            start, stop, _ = cell_from(cells, at)
            last = variant_end(cells, at, position) if is_vcf else number_in(text, start, stop)
            if position == NO_NUMBER or last < position:
                scan.is_stuck = 1
                return
            text[name_end] = 0
            if name_end - name != last_size or not same_text(text + name, text + last_name, last_size):
                contig = contigs.numbers[find_name(text + name, contigs)]
                last_name, last_size = name, name_end - name
            mark_site(bits, scan, contig, position - is_vcf, last, name)
        scan.at = end + 1


@host_kernel
def scan_bcf(
    _item: int,
    data: Array[u8],
    size: int,
    contigs: Array[i64],
    count: int,
    bits: SiteBits,
    scans: Array[SiteScan],
) -> None:
    """Mark the sites of the whole records. `contigs` has the reference's number for each of the file's."""
    scan = scans[0]
    while scan.at + BCF_SIZES + BCF_FIXED_BYTES <= size:
        record = data + scan.at
        shared, own = unsigned(record, 0, 4), signed(record, BCF_CONTIG_AT, 4)
        end = scan.at + BCF_SIZES + shared + unsigned(record, 4, 4)
        scan.is_stuck = shared < BCF_FIXED_BYTES or not 0 <= own < count
        if scan.is_stuck or end > size:
            return
        start = signed(record, BCF_POSITION_AT, 4)
        mark_site(bits, scan, contigs[own], start, start + signed(record, BCF_SPAN_AT, 4), own)
        scan.at = end
