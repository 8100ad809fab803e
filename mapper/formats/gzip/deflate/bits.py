"""Writing bits, the first lowest, into zeroed words that other threads may write other bits of."""

from typing import NamedTuple

from kernelkit.language import Array, Record, atomic_or, i64, inline
from mapper.formats.gzip.deflate.text import WORD_BITS

WORD_SHIFT = WORD_BITS.bit_length() - 1


class Bits(NamedTuple):
    """Fewer than 64."""

    value: int
    size: int


class BitSink(Record):
    words: Array[i64]
    at: int  # in bits
    pending: int  # this thread's part of the word that `at` lies in


@inline
def joined(first: Bits, second: Bits) -> Bits:
    return Bits(first.value | second.value << first.size, first.size + second.size)


@inline
def flush(sink: BitSink) -> None:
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
