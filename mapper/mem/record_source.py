"""What the records of `map` are made from."""

from typing import NamedTuple

from index.reference import Reference
from kernelkit.language import Array, i32, inline
from mapper.formats.sam.labels import Labels
from mapper.input.batch import Reads
from mapper.mem.hits import Hit
from mapper.mem.pairing import Verdict
from mapper.mem.selection import UNREPORTED, Alignments

NO_ALIGNMENT = -1  # in place of an alignment's number


class Source(NamedTuple):
    reads: Reads
    hits: Array[Hit]
    verdicts: Array[Verdict]
    alignments: Alignments
    operations: Array[i32]
    reference: Reference
    labels: Labels


@inline
def hit_of(source: Source, alignment: int) -> Hit:
    return source.hits[source.alignments.items[alignment].hit]


@inline
def first_record(source: Source, number: int) -> int:
    """The read's primary alignment, or UNMAPPED."""
    for alignment in range(source.alignments.starts[number], source.alignments.starts[number + 1]):
        if source.alignments.items[alignment].kind != UNREPORTED:
            return alignment
    return NO_ALIGNMENT
