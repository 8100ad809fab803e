"""An alignment's path, as a CIGAR and as MD."""

from typing import NamedTuple

from align.kernels.cigar import DELETION, INSERTION, KIND_BITS, KIND_MASK, MATCH
from align.kernels.sequence import Sequence, letter
from kernelkit.language import Array, function, i32, inline
from mapper.formats.sam.sink import Sink, letter_at, letters, put, put_binary, put_decimal

SKIP, SOFT_CLIP, HARD_CLIP = 3, 4, 5
OPERATION_LETTERS, BASE_LETTERS = letters("MIDNSHP"), letters("ACGTN")
CARET = ord("^")


class Cigar(NamedTuple):
    operations: Array[i32]  # without the clips
    size: int
    clipped_before: int  # along the forward strand
    clipped_after: int
    clip: int  # their kind


@inline
def no_cigar(operations: Array[i32]) -> Cigar:
    return Cigar(operations, 0, 0, 0, SOFT_CLIP)


@function
def put_cigar(sink: Sink, cigar: Cigar, binary: bool) -> None:
    for at in range(-1, cigar.size + 1):
        if 0 <= at < cigar.size:
            operation = cigar.operations[at]
        else:
            operation = (cigar.clipped_before if at < 0 else cigar.clipped_after) << KIND_BITS | cigar.clip
        if operation >> KIND_BITS and binary:
            put_binary(sink, operation, 4)
        elif operation >> KIND_BITS:
            put_decimal(sink, operation >> KIND_BITS)
            put(sink, letter_at(OPERATION_LETTERS, operation & KIND_MASK))


@inline
def put_differences(sink: Sink, query: Sequence, target: Sequence, cigar: Cigar) -> None:
    """Write the value of MD. A deletion at the end is left out, and so is what lies past the target."""
    row = column = matching = 0
    for at in range(cigar.size):
        kind, length = cigar.operations[at] & KIND_MASK, cigar.operations[at] >> KIND_BITS
        if kind == MATCH:
            for offset in range(min(length, target.length - row)):
                base = letter(target, row + offset)
                if base == letter(query, column + offset):
                    matching += 1
                else:
                    put_decimal(sink, matching)
                    put(sink, letter_at(BASE_LETTERS, base))
                    matching = 0
        elif kind == DELETION and at < cigar.size - 1:
            put_decimal(sink, matching)
            put(sink, CARET)
            for offset in range(length):
                put(sink, letter_at(BASE_LETTERS, letter(target, row + offset)))
            matching = 0
        column += length if kind != DELETION else 0
        row += length if kind != INSERTION else 0
    put_decimal(sink, matching)
