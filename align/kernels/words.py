"""Reading DNA a word at a time, at two bits a base with the first base lowest.

WORD_BYTES of any value must follow a sequence's data, so that a word can be loaded at its last base.
"""

from align.kernels.sequence import COMPLEMENTED, PACKED, Sequence
from kernelkit.arithmetic import reversed_pairs
from kernelkit.language import (
    WORD_BYTES,
    Array,
    byte_swap,
    inline,
    load_word,
    trailing_zeros,
    u8,
    unsigned_shift,
)

WORD_BASES = 24
HOLDS_N = -1  # in place of a word
LOW_BITS = 0x5555555555555555
BASE_BITS, N_BITS = 0x0303030303030303, 0x0404040404040404  # of eight plain bases


@inline
def mask_of(count: int) -> int:
    return (1 << 2 * count) - 1


@inline
def plain_bases(data: Array[u8], first: int, count: int) -> int:
    """Return a word of bases that are stored one a byte, or HOLDS_N."""
    word = unknown = 0
    for done in range(0, WORD_BASES, WORD_BYTES):
        if done < count:
            eight = load_word(data, first + done)
            unknown |= (eight & N_BITS) << 8 * max(done + WORD_BYTES - count, 0)
            eight &= BASE_BITS
            eight = (eight | eight >> 6) & 0x000F000F000F000F
            eight = (eight | eight >> 12) & 0x000000FF000000FF
            word |= ((eight | eight >> 24) & 0xFFFF) << 2 * done
    return HOLDS_N if unknown else word & mask_of(count)


@inline
def bases_at(sequence: Sequence, offset: int, count: int) -> int:
    """Return from 1 to WORD_BASES bases, which must lie within the sequence, or HOLDS_N."""
    is_forward = sequence.step > 0
    lowest = sequence.start + offset if is_forward else sequence.start - offset - count + 1
    if sequence.coding & PACKED:
        word = byte_swap(load_word(sequence.data, lowest >> 2)) << 2 * (lowest & 3)
        word, must_turn = unsigned_shift(word, 64 - 2 * count), is_forward
    else:
        word, must_turn = plain_bases(sequence.data, lowest, count), not is_forward
        if word == HOLDS_N:
            return HOLDS_N
    word = reversed_pairs(word, count) if must_turn else word
    return word ^ mask_of(count) if sequence.coding & COMPLEMENTED else word


@inline
def differences(word: int, other: int) -> int:
    """Return the low bit of each base in which two words differ."""
    unlike = word ^ other
    return (unlike | unlike >> 1) & LOW_BITS


@inline
def first_base(bits: int) -> int:
    """Return the offset of the base that has the lowest set bit."""
    return trailing_zeros(bits) >> 1
