"""CIGAR operations, and the four trace bits of a cell from which a traceback builds them."""

from align.kernels.sequence import Sequence, letter
from kernelkit.language import Array, i32, inline

MATCH, INSERTION, DELETION = range(3)  # as in BAM, where an operation is its length << 4 | its kind
KIND_BITS, KIND_MASK = 4, 15
# A cell's trace has the bit INSERTION if an insertion gave its H, or else DELETION if a deletion did.
# The other two bits say whether a gap that leaves the cell extends one from further back.
DELETION_GOES_ON, INSERTION_GOES_ON = 4, 8
TRACE_BITS = 4


@inline
def source_of(bits: int) -> int:
    """Return the last operation of the best path to a cell. Ties go to the match, so gaps lie leftmost."""
    return INSERTION if bits & INSERTION else bits & DELETION


@inline
def gap_goes_on(kind: int, bits: int) -> bool:
    return bits & (DELETION_GOES_ON if kind == DELETION else INSERTION_GOES_ON) != 0


@inline
def put_before(operations: Array[i32], first: int, stop: int, kind: int, length: int) -> int:
    """Add an operation to the front of operations[first:stop], and return where they now start."""
    if first < stop and operations[first] & KIND_MASK == kind:
        operations[first] += length << KIND_BITS
    elif length:
        first -= 1
        operations[first] = length << KIND_BITS | kind
    return first


@inline
def count_edits(query: Sequence, target: Sequence, operations: Array[i32], count: int) -> int:
    """Return the edit distance for the NM tag, as bwa's `bwa_gen_cigar2` counts it.

    A deletion at either end is no edit, nor is what lies past the target.
    """
    edits = column = row = 0
    for at in range(count):
        kind, length = operations[at] & KIND_MASK, operations[at] >> KIND_BITS
        if kind == MATCH:
            for offset in range(min(length, target.length - row)):
                edits += letter(query, column + offset) != letter(target, row + offset)
        elif kind == INSERTION or 0 < at < count - 1:
            edits += length
        column += length if kind != DELETION else 0
        row += length if kind != INSERTION else 0
    return edits
