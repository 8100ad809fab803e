"""The hits that the search of `aln` finds (bwa's `bwt_aln1_t`), and their packed counts of edits."""

from typing import NamedTuple

from kernelkit.language import Array, Record, i32, i64, inline, u32

# Edits are four counts in one number, a byte each. An inserted base also counts as an open or an extension.
#     high | inserted bases | gap extensions | gap opens | mismatches | low
MISMATCH, OPEN, EXTENSION, INSERTED = (1 << 8 * byte for byte in range(4))


class AlnHit(Record):
    """A range of rows of the index at which a whole read aligns with the same edits.

    The rows' suffixes start with the read's reverse complement.
    """

    first: i64
    size: i64
    edits: u32
    score: i32  # a penalty, so lower is better


class AlnHits(NamedTuple):
    """A batch's hits. Read r has items[starts[r]:starts[r + 1]], in the order found, so the best first."""

    items: Array[AlnHit]
    starts: Array[i64]
    lengths: Array[i32]  # of the reads, once trimmed


@inline
def hits_of(hits: AlnHits, number: int) -> tuple[Array[AlnHit], int]:
    """Return a read's hits and their count."""
    return hits.items + hits.starts[number], hits.starts[number + 1] - hits.starts[number]


@inline
def mismatches_in(edits: int) -> int:
    return edits & 0xFF


@inline
def opens_in(edits: int) -> int:
    return edits >> 8 & 0xFF


@inline
def extensions_in(edits: int) -> int:
    return edits >> 16 & 0xFF


@inline
def gap_bases_in(edits: int) -> int:
    return opens_in(edits) + extensions_in(edits)


@inline
def inserted_in(edits: int) -> int:
    return edits >> 24


@inline
def shift_of(edits: int) -> int:
    """Return how many more bases the alignment has of the reference than of the read."""
    return gap_bases_in(edits) - 2 * inserted_in(edits)
