"""What the records of `map` are made from."""

from typing import NamedTuple

from index.reference import Reference
from kernelkit.language import Array, i32, inline
from mapper.formats.sam.labels import Labels
from mapper.input.batch import Reads
from mapper.mem.hits import MemHit
from mapper.mem.pairing import PairingResult
from mapper.mem.selection import UNREPORTED, MemAlignments

NO_ALIGNMENT = -1  # in place of an alignment's number


class RecordSource(NamedTuple):
    reads: Reads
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
    """The read's primary alignment, or UNMAPPED."""
    for alignment in range(source.alignments.starts[number], source.alignments.starts[number + 1]):
        if source.alignments.items[alignment].kind != UNREPORTED:
            return alignment
    return NO_ALIGNMENT
