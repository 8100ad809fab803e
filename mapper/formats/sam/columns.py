"""Writing the mandatory fields of a record, as the start of a SAM line or of a BAM record."""

from typing import NamedTuple

from align.kernels.sequence import COMPLEMENTED, Sequence, letter
from kernelkit.language import EACH_BYTE, WORD_BYTES, Array, byte_swap, inline, load_word, store_word, u8
from mapper.formats.reads import FIRST_MATE, PHRED_OFFSET, SINGLE, Read
from mapper.formats.sam.bins import BAI_DEPTH, index_bin
from mapper.formats.sam.cigar import BASE_LETTERS, Cigar, put_cigar
from mapper.formats.sam.flags import MATE_UNMAPPED, PAIRED, PROPER_PAIR, QC_FAIL, READ1, READ2, UNMAPPED
from mapper.formats.sam.labels import Labels, name_label, put_label
from mapper.formats.sam.sink import (
    NEWLINE,
    TAB,
    Sink,
    letter_at,
    letters,
    put,
    put_binary,
    put_bytes,
    put_decimal,
    take,
)

STAR, EQUALS = b"*="
BAM_BASES = letters("\x01\x02\x04\x08\x0f")
NO_QUALITY = 0xFF


class Locus(NamedTuple):
    contig: int
    position: int
    reverse: bool


class Columns(NamedTuple):
    """A record's mandatory fields, besides the QNAME and QUAL that its read has."""

    flag: int
    place: Locus
    mapq: int
    cigar: Cigar
    span: int  # of the CIGAR on the reference
    mate: Locus
    template_length: int
    bases: Sequence  # SEQ, as a view of the read


@inline
def mate_flags(role: int, is_proper: bool, is_mate_unmapped: bool) -> int:
    """Return the FLAG bits that say how a read is paired, or 0 for a single read."""
    flags = PAIRED | PROPER_PAIR * is_proper | MATE_UNMAPPED * is_mate_unmapped
    return 0 if role == SINGLE else flags | (READ1 if role == FIRST_MATE else READ2)


@inline
def eight_of(data: Array[u8], at: int, step: int) -> int:
    """Return eight bytes from `at` on, as a view of the data in this direction shows them."""
    return load_word(data, at) if step > 0 else byte_swap(load_word(data, 1 - at - WORD_BYTES))


@inline
def whole_words(start: int, count: int) -> tuple[int, int]:
    """Return the part of `count` bytes of the output, from `start` on, that fills aligned words."""
    first = min(-start % WORD_BYTES, count)
    return first, count - (count - first) % WORD_BYTES


@inline
def put_qualities(sink: Sink, read: Read, bases: Sequence, offset: int) -> None:
    """Write the qualities of `bases` in the same direction, less `offset`."""
    place, count = take(sink, bases.length)
    qualities = bases.data + (bases.start - read.bases + read.qualities)
    first, stop = whole_words(sink.at - count, count)
    for at in range(first):
        place[at] = qualities[at * bases.step] - offset
    for at in range(first, stop, WORD_BYTES):
        store_word(place, at, eight_of(qualities, at, bases.step) - offset * EACH_BYTE)
    for at in range(stop, count):
        place[at] = qualities[at * bases.step] - offset


@inline
def bam_pair(bases: Sequence, at: int) -> int:
    """Return the byte of SEQ that holds the bases 2 * at and 2 * at + 1."""
    second = letter_at(BAM_BASES, letter(bases, 2 * at + 1)) if 2 * at + 1 < bases.length else 0
    return letter_at(BAM_BASES, letter(bases, 2 * at)) << 4 | second


@inline
def bam_pairs(bases: Sequence, at: int) -> int:
    """Return the four bytes of SEQ from `at` on."""
    codes = eight_of(bases.data + bases.start, 2 * at, bases.step)
    unknown = codes >> 2 & EACH_BYTE
    codes = ~codes if bases.coding & COMPLEMENTED else codes
    low, high = codes & EACH_BYTE, codes >> 1 & EACH_BYTE
    nibbles = EACH_BYTE + low + 3 * (high + (high & low)) | 15 * unknown  # 1, 2, 4, 8, or 15 for N
    pairs = (nibbles << 4 | nibbles >> 8) & 0x00FF00FF00FF00FF
    pairs = (pairs | pairs >> 8) & 0x0000FFFF0000FFFF
    return (pairs | pairs >> 16) & 0xFFFFFFFF


@inline
def put_bam_bases(sink: Sink, bases: Sequence) -> None:
    place, count = take(sink, (bases.length + 1) >> 1)
    first, stop = whole_words(sink.at - count, min(count, bases.length >> 1))
    for at in range(first):
        place[at] = bam_pair(bases, at)
    for at in range(first, stop, WORD_BYTES):
        store_word(place, at, bam_pairs(bases, at) | bam_pairs(bases, at + WORD_BYTES // 2) << 32)
    for at in range(stop, count):
        place[at] = bam_pair(bases, at)


@inline
def put_text_place(sink: Sink, labels: Labels, place: Locus, same_contig: bool) -> None:
    """Write RNAME and POS, or RNEXT and PNEXT, each followed by a tab."""
    if place.contig < 0 or same_contig:
        put(sink, STAR if place.contig < 0 else EQUALS)
    else:
        put_label(sink, labels, name_label(place.contig))
    put(sink, TAB)
    put_decimal(sink, place.position + 1)
    put(sink, TAB)


@inline
def put_sam_columns(sink: Sink, labels: Labels, text: Array[u8], read: Read, columns: Columns) -> None:
    bases = columns.bases
    put_bytes(sink, text + read.name, read.name_length)
    put(sink, TAB)
    put_decimal(sink, columns.flag | QC_FAIL * read.failed_qc)
    put(sink, TAB)
    put_text_place(sink, labels, columns.place, False)
    put_decimal(sink, columns.mapq)
    put(sink, TAB)
    put_cigar(sink, columns.cigar, False)
    if not columns.cigar.size:
        put(sink, STAR)
    put(sink, TAB)
    contigs = labels.header_numbers + 1
    put_text_place(sink, labels, columns.mate, contigs[columns.mate.contig] == contigs[columns.place.contig])
    put_decimal(sink, columns.template_length)
    put(sink, TAB)
    place, count = take(sink, bases.length)
    for at in range(count):
        place[at] = letter_at(BASE_LETTERS, letter(bases, at))
    if not bases.length:
        put(sink, STAR)
    put(sink, TAB)
    if bases.length and read.has_qualities:
        put_qualities(sink, read, bases, 0)
    else:
        put(sink, STAR)


@inline
def put_bam_columns(sink: Sink, labels: Labels, text: Array[u8], read: Read, columns: Columns) -> None:
    cigar, bases, span = columns.cigar, columns.bases, 1 if columns.flag & UNMAPPED else columns.span
    operations = cigar.size + (cigar.clipped_before > 0) + (cigar.clipped_after > 0)
    contigs = labels.header_numbers + 1
    put_binary(sink, contigs[columns.place.contig], 4)
    put_binary(sink, columns.place.position, 4)
    put(sink, read.name_length + 1)
    put(sink, columns.mapq)
    put_binary(sink, index_bin(columns.place.position, columns.place.position + span, BAI_DEPTH), 2)
    put_binary(sink, operations, 2)
    put_binary(sink, columns.flag | QC_FAIL * read.failed_qc, 2)
    for value in (bases.length, contigs[columns.mate.contig], columns.mate.position, columns.template_length):
        put_binary(sink, value, 4)
    put_bytes(sink, text + read.name, read.name_length)
    put(sink, 0)
    put_cigar(sink, cigar, True)
    put_bam_bases(sink, bases)
    if read.has_qualities:
        put_qualities(sink, read, bases, PHRED_OFFSET)
    else:
        place, count = take(sink, bases.length)
        for at in range(count):
            place[at] = NO_QUALITY


@inline
def open_record(sink: Sink, labels: Labels, text: Array[u8], read: Read, columns: Columns) -> int:
    """Write the mandatory fields, and return where the record starts. Its tags come next."""
    start = sink.at
    if sink.binary:
        sink.at += 4  # for block_size
        put_bam_columns(sink, labels, text, read, columns)
    else:
        put_sam_columns(sink, labels, text, read, columns)
    return start


@inline
def close_record(sink: Sink, start: int) -> None:
    """End a record, with a newline in SAM or by filling in block_size in BAM."""
    if sink.binary:
        end, sink.at = sink.at, start
        put_binary(sink, end - start - 4, 4)
        sink.at = end
    else:
        put(sink, NEWLINE)
