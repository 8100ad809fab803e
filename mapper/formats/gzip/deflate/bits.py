"""Writing bits, least significant first, into zeroed words that neighbouring threads may share."""

from typing import NamedTuple

from kernelkit.language import Array, Record, atomic_or, i64, inline
from mapper.formats.gzip.deflate.text import WORD_BITS

WORD_SHIFT = WORD_BITS.bit_length() - 1


class Bits(NamedTuple):
    """A string of fewer than 64 bits."""

    value: int
    size: int


class BitSink(Record):
    """One thread's position in the output."""

    words: Array[i64]
    at: int  # in bits
    pending: int  # this thread's part of the word that `at` lies in


@inline
def joined(first: Bits, second: Bits) -> Bits:
    return Bits(first.value | second.value << first.size, first.size + second.size)


@inline
def flush(sink: BitSink) -> None:
    """Write the pending bits. The write is atomic, as another thread may own the rest of the word."""
    if sink.pending:
        atomic_or(sink.words, sink.at >> WORD_SHIFT, sink.pending)
    sink.pending = 0


@inline
def put_bits(sink: BitSink, bits: Bits) -> None:
    filled = sink.at & WORD_BITS - 1
    sink.pending |= bits.value << filled
    if filled + bits.size >= WORD_BITS:
        flush(sink)
        sink.pending = bits.value >> WORD_BITS - filled
    sink.at += bits.size


@inline
def move_to(sink: BitSink, at: int) -> None:
    flush(sink)
    sink.at = at
