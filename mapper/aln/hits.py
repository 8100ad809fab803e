"""A hit is the rows of the index at which a whole read aligns with the same edits."""

from typing import NamedTuple

from kernelkit.language import Array, Record, i32, i64, inline, u32

# Edits are four counts in one number, a byte each. An insertion is also an open or an extension.
MISMATCH, OPEN, EXTENSION, INSERTED = (1 << 8 * byte for byte in range(4))


class AlnHit(Record):
    """The rows start with the read's reverse complement."""

    first: i64
    size: i64
    edits: u32
    score: i32  # a penalty


class AlnHits(NamedTuple):
    """Those of read r are items[starts[r]:starts[r + 1]], in the order found, and so the best first."""

    items: Array[AlnHit]
    starts: Array[i64]
    lengths: Array[i32]  # of the reads, once trimmed


@inline
def hits_of(hits: AlnHits, number: int) -> tuple[Array[AlnHit], int]:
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
    """How many more bases the reference has than the read."""
    return gap_bases_in(edits) - 2 * inserted_in(edits)
