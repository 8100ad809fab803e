"""Checking a read's bases and qualities, and turning bases into codes. Callers must have TINY lanes."""

from align.kernels.sequence import N
from kernelkit.language import (
    Array,
    Lanes,
    any_lane,
    inline,
    lane_count,
    load_lanes,
    splat,
    store_lanes,
    u8,
    where,
)

SPACE, POINT, DASH, TILDE = b" .-~"
LOWER_A, LOWER_C, LOWER_G, LOWER_T, LOWER_U, LOWER_Z = b"acgtuz"
PLAIN_BASES = UPPER_A, UPPER_C, UPPER_G, UPPER_T, UPPER_N = tuple(b"ACGTN")  # in the order of their codes
LOWER_CASE = 0x20


@inline
def all_visible(text: Array[u8], length: int) -> bool:
    """Return whether all bytes lie from '!' to '~'."""
    if length < lane_count():
        for at in range(length):
            if not SPACE < text[at] <= TILDE:
                return False
        return True
    faults = splat(0)
    for at in range(0, length, lane_count()):
        letters = load_lanes(text, min(at, length - lane_count()))
        faults = faults | (letters <= SPACE) | (letters > TILDE)
    return not any_lane(faults)


@inline
def are_plain(bases: Array[u8], length: int) -> bool:
    """Return whether all bases are A, C, G, T or N, and so can be restored from their codes."""
    if length < lane_count():
        for at in range(length):
            if bases[at] not in PLAIN_BASES:
                return False
        return True
    known = splat(-1)
    for at in range(0, length, lane_count()):
        own = load_lanes(bases, min(at, length - lane_count()))
        known = known & (
            (own == UPPER_A) | (own == UPPER_C) | (own == UPPER_G) | (own == UPPER_T) | (own == UPPER_N)
        )
    return not any_lane(known == 0)


@inline
def plain_codes(letters: Lanes) -> Lanes:
    return where(letters == UPPER_N, N, (letters >> 1 ^ letters >> 2) & 3)


@inline
def encode_bases(bases: Array[u8], length: int, is_plain: bool) -> bool:
    """Turn bases into codes. Return whether all were letters, or the '.' or '-' that can stand for N."""
    if is_plain and length >= lane_count():
        last = load_lanes(bases, length - lane_count())  # it may overlap those before
        for at in range(0, length - lane_count(), lane_count()):
            store_lanes(bases, at, plain_codes(load_lanes(bases, at)))
        store_lanes(bases, length - lane_count(), plain_codes(last))
        return True
    faults = 0
    for at in range(length):
        byte = bases[at]
        lower = byte | LOWER_CASE
        faults |= ((lower < LOWER_A) | (lower > LOWER_Z)) & (byte != POINT) & (byte != DASH)
        code = 3 if (lower == LOWER_T) | (lower == LOWER_U) else N
        bases[at] = 0 if lower == LOWER_A else 1 if lower == LOWER_C else 2 if lower == LOWER_G else code
    return not faults
