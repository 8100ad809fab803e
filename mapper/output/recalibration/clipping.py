"""Which records BaseRecalibrator counts, and which of their bases: those that are not clipped or adapter."""

from align.kernels.cigar import KIND_BITS, KIND_MASK
from kernelkit.language import Array, inline, u8
from mapper.formats.sam.bam_record import (
    LENGTH_AT,
    MAPQ_AT,
    MATE_POSITION_AT,
    ON_READ,
    ON_REFERENCE,
    OPERATIONS_AT,
    POSITION_AT,
    TEMPLATE_LENGTH_AT,
    cigar_length,
    consumed,
    flag_of,
    operation_at,
    reference_span,
    signed,
    unsigned,
)
from mapper.formats.sam.cigar import SOFT_CLIP
from mapper.formats.sam.flags import (
    DUPLICATE,
    MATE_REVERSE,
    MATE_UNMAPPED,
    PAIRED,
    QC_FAIL,
    REVERSE,
    SECONDARY,
    UNMAPPED,
)

NO_MAPQ = 255


@inline
def is_counted(record: Array[u8]) -> bool:
    return (
        not flag_of(record) & (UNMAPPED | SECONDARY | QC_FAIL | DUPLICATE)
        and 0 < record[MAPQ_AT] < NO_MAPQ
        and cigar_length(record, ON_READ) == unsigned(record, LENGTH_AT, 4)
    )


@inline
def template_part(record: Array[u8]) -> tuple[int, int]:
    """Return the part of a record's span before its adapter, which lies as in `getAdaptorBoundary`."""
    flag, span, size = flag_of(record), reference_span(record), signed(record, TEMPLATE_LENGTH_AT, 4)
    mate = signed(record, MATE_POSITION_AT, 4) - signed(record, POSITION_AT, 4)
    kind = flag & (PAIRED | MATE_UNMAPPED | REVERSE | MATE_REVERSE)
    if size and kind == PAIRED | REVERSE and 0 < mate < span - 1:
        return mate, span
    if size and kind == PAIRED | MATE_REVERSE and mate + size >= 0:
        return 0, min(abs(size), span)
    return 0, span


@inline
def kept_bases(record: Array[u8]) -> tuple[int, int]:
    """Return the first base that is left after clipping, and the end. An insertion at a cut is kept."""
    start, end = template_part(record)
    first, stop, column, position = -1, -1, 0, 0
    for number in range(unsigned(record, OPERATIONS_AT, 2)):
        operation = operation_at(record, number)
        size, advance = operation >> KIND_BITS, consumed(operation, ON_REFERENCE)
        if consumed(operation, ON_READ) and operation & KIND_MASK != SOFT_CLIP:
            low, high = max(start - position, 0), min(end - position, size)
            if not advance:
                low, high = 0, size if start <= position <= end else 0
            if low < high:
                first, stop = column + low if first < 0 else first, column + high
        column, position = column + consumed(operation, ON_READ), position + advance
    return max(first, 0), max(stop, 0)
