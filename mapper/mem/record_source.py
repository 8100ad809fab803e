"""The results that the records of `map` are encoded from."""

from typing import NamedTuple

from index.reference import Reference
from kernelkit.language import Array, i32, inline
from mapper.formats.sam.labels import Labels
from mapper.input.batch import Reads
from mapper.input.conversion import Conversion
from mapper.mem.hits import MemHit
from mapper.mem.pairing import PairingResult
from mapper.mem.selection import UNREPORTED, MemAlignments

NO_ALIGNMENT = -1  # in place of an alignment's number


class RecordSource(NamedTuple):
    """Everything that the encoder reads about a batch."""

    reads: Reads  # as they were mapped
    originals: Reads
    conversion: Conversion
    hits: Array[MemHit]
    pairings: Array[PairingResult]
    alignments: MemAlignments
    operations: Array[i32]
    reference: Reference
    labels: Labels


@inline
def hit_of(source: RecordSource, alignment: int) -> MemHit:
    return source.hits[source.alignments.items[alignment].hit]


@inline
def first_record(source: RecordSource, number: int) -> int:
    """Return the number of the read's primary alignment, or NO_ALIGNMENT if the read is unmapped."""
    for alignment in range(source.alignments.starts[number], source.alignments.starts[number + 1]):
        if source.alignments.items[alignment].kind != UNREPORTED:
            return alignment
    return NO_ALIGNMENT
