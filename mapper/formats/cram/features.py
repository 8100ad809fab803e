"""Writing a mapped read as CRAM's features, which are its differences from the reference."""

from align.kernels.cigar import DELETION, INSERTION, KIND_BITS, KIND_MASK
from kernelkit.language import Array, Record, bit_length, inline, popcount, stack, u8, unsigned_shift
from kernelkit.sorting.intervals import touches
from mapper.formats.cram.series import (
    BASES,
    DELETIONS,
    FEATURE_CODES,
    FEATURE_COUNTS,
    FEATURE_POSITIONS,
    HARD_CLIPS,
    INSERTIONS,
    PADDINGS,
    QUALITIES,
    SKIPS,
    SOFT_CLIPS,
    SUBSTITUTIONS,
    SeriesWriter,
    put_byte,
    put_integer,
    reserve,
)
from mapper.formats.sam.bam_record import (
    BAM_LETTERS,
    CODE_OF_N,
    CONTIG_AT,
    LENGTH_AT,
    ON_READ,
    ON_REFERENCE,
    OPERATIONS_AT,
    POSITION_AT,
    base_code,
    bases_at,
    consumed,
    operation_at,
    qualities_at,
    signed,
    unsigned,
)
from mapper.formats.sam.cigar import HARD_CLIP, OPERATION_LETTERS, SKIP, SOFT_CLIP
from mapper.formats.sam.contigs import (
    CHUNK_BASES,
    EACH_NIBBLE,
    HeaderContigs,
    chunk_of,
    differing,
    first_nibbles,
    reference_chunk,
)
from mapper.formats.sam.sink import letter_at, letters

LOW_LETTERS, HIGH_LETTERS = letters(BAM_LETTERS[:8]), letters(BAM_LETTERS[8:])
SUBSTITUTION, BASE_AND_QUALITY = b"XB"
SUBSTITUTION_MATRIX = bytes([0b00_01_10_11] * 5)  # the other four of A, C, G, T and N, in that order


class Features(Record):
    count: int
    last: int  # the place in the read of the last one, counted from 1


@inline
def is_plain(known: HeaderContigs, contig: int, start: int, stop: int) -> bool:
    """Return whether a range of the reference lies within the contig, and has only A, C, G and T."""
    return stop <= known.starts[contig] + known.lengths[contig] and not touches(known.gaps, start, stop)


@inline
def letter_of(code: int) -> int:
    return letter_at(HIGH_LETTERS if code >> 3 else LOW_LETTERS, code & 7)


@inline
def put_bases(writer: SeriesWriter, series: int, record: Array[u8], first: int, size: int) -> None:
    """Write the letters of some of the record's bases. A record without any has N for each."""
    (place, count), bases, has_bases = (
        reserve(writer, series, size),
        record + bases_at(record),
        unsigned(record, LENGTH_AT, 4) > 0,
    )
    for at in range(first, first + count):
        place[at - first] = letter_of(base_code(bases, at) if has_bases else CODE_OF_N)


@inline
def open_feature(writer: SeriesWriter, features: Features, letter: int, on_read: int) -> None:
    put_byte(writer, FEATURE_CODES, letter)
    put_integer(writer, FEATURE_POSITIONS, on_read + 1 - features.last)
    features.count, features.last = features.count + 1, on_read + 1


@inline
def put_mismatch(
    writer: SeriesWriter, features: Features, record: Array[u8], at: int, own: int, expected: int
) -> None:
    """Write a base in place of one of the reference. Both have BAM's codes, and `expected` is 0 in a gap."""
    if expected and (popcount(own) == 1 or own == CODE_OF_N):
        open_feature(writer, features, SUBSTITUTION, at)
        put_byte(writer, SUBSTITUTIONS, (4 if own == CODE_OF_N else bit_length(own) - 1) - (own > expected))
    else:
        open_feature(writer, features, BASE_AND_QUALITY, at)
        put_byte(writer, BASES, letter_of(own))
        put_byte(writer, QUALITIES, record[qualities_at(record) + at])


@inline
def put_operation(
    writer: SeriesWriter, features: Features, record: Array[u8], kind: int, at: int, size: int
) -> None:
    """Write a CIGAR operation that aligns no bases. Its feature has the same letter."""
    if not size:
        return
    open_feature(writer, features, letter_at(OPERATION_LETTERS, kind), at)
    if kind in (INSERTION, SOFT_CLIP):
        series = INSERTIONS if kind == INSERTION else SOFT_CLIPS
        put_bases(writer, series, record, at, size)
        put_byte(writer, series, 0)
    else:
        series = (
            DELETIONS
            if kind == DELETION
            else SKIPS
            if kind == SKIP
            else HARD_CLIPS
            if kind == HARD_CLIP
            else PADDINGS
        )
        put_integer(writer, series, size)


@inline
def put_mismatches(
    writer: SeriesWriter,
    features: Features,
    record: Array[u8],
    known: HeaderContigs,
    start: int,
    stop: int,
    diagonal: int,
) -> None:
    """Compare a range of the read with the reference, where each base lies `diagonal` further on."""
    contig, bases = signed(record, CONTIG_AT, 4), record + bases_at(record)
    all_plain = is_plain(known, contig, diagonal + start, diagonal + stop)
    for first in range(start & ~1, stop, CHUNK_BASES):
        chunk, other = chunk_of(bases, first), reference_chunk(known.reference, diagonal + first)
        inside = first_nibbles(min(stop - first, CHUNK_BASES)) & unsigned_shift(-1, 4 * (first < start))
        wrong = (differing(chunk, other) if all_plain else EACH_NIBBLE) & inside
        while wrong:
            bit = bit_length(wrong) - 1
            at, own, expected = first + CHUNK_BASES - 1 - (bit >> 2), chunk >> bit & 15, other >> bit & 15
            if not all_plain and not is_plain(known, contig, diagonal + at, diagonal + at + 1):
                expected = 0
            if own != expected or not expected:
                put_mismatch(writer, features, record, at, own, expected)
            wrong ^= 1 << bit


@inline
def put_features(writer: SeriesWriter, record: Array[u8], known: HeaderContigs) -> None:
    features = stack(Features, 1)[0]
    on_reference = known.starts[signed(record, CONTIG_AT, 4)] + signed(record, POSITION_AT, 4)
    features.count = features.last = on_read = 0
    for number in range(unsigned(record, OPERATIONS_AT, 2)):
        operation = operation_at(record, number)
        stop = on_read + consumed(operation, ON_READ)
        if not consumed(operation, ON_READ & ON_REFERENCE):
            put_operation(writer, features, record, operation & KIND_MASK, on_read, operation >> KIND_BITS)
        elif unsigned(record, LENGTH_AT, 4):
            put_mismatches(writer, features, record, known, on_read, stop, on_reference - on_read)
        on_read, on_reference = stop, on_reference + consumed(operation, ON_REFERENCE)
    put_integer(writer, FEATURE_COUNTS, features.count)
