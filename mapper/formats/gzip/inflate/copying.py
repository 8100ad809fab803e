"""Copying a match of DEFLATE. Arguments count bytes, and whole words are written, past the match's end."""

from kernelkit.language import (
    WORD_BYTES,
    Array,
    inline,
    load_word,
    store_word,
    team_threads,
    u8,
    unsigned_shift,
)
from mapper.formats.gzip.inflate.huffman import low_bits

WORDS_AT_ONCE = 4
LOADS_AT_ONCE = 3  # which most matches of bases fit


@inline
def repeated(data: Array[u8], at: int, distance: int) -> tuple[int, int]:
    """Return a word that repeats the bytes before `at`, and how many of its bytes make whole periods."""
    pattern, period = low_bits(load_word(data, at - distance), 8 * distance), distance
    while period < WORD_BYTES:
        pattern, period = pattern | pattern << 8 * period, 2 * period
    return pattern, WORD_BYTES if period == WORD_BYTES else period >> 1


@inline
def copy_unaligned(data: Array[u8], at: int, distance: int, end: int) -> None:
    """Copy several words a step, so that a CPU seldom has a second step to mispredict."""
    if distance >= WORD_BYTES:
        while True:
            for word in range(at, at + WORDS_AT_ONCE * WORD_BYTES, WORD_BYTES):
                store_word(data, word, load_word(data, word - distance))
            at += WORDS_AT_ONCE * WORD_BYTES
            if at >= end:
                return
    pattern, step = repeated(data, at, distance)
    while True:
        for word in range(WORDS_AT_ONCE):
            store_word(data, at + word * step, pattern)
        at += WORDS_AT_ONCE * step
        if at >= end:
            return


@inline
def copy_aligned(data: Array[u8], at: int, distance: int, end: int) -> None:
    """Store only aligned words, as a GPU must. Where the distance allows, their loads wait together."""
    start, kept = at & -WORD_BYTES, 8 * (at & WORD_BYTES - 1)
    before = low_bits(load_word(data, start), kept)
    if distance >= WORD_BYTES:
        step = LOADS_AT_ONCE * WORD_BYTES if distance >= LOADS_AT_ONCE * WORD_BYTES else WORD_BYTES
        while start < end:
            source = data + (start - distance)
            one, two = load_word(source, 0), load_word(source, WORD_BYTES)
            three = load_word(source, 2 * WORD_BYTES)
            store_word(data, start, before | unsigned_shift(one, kept) << kept)
            if step > WORD_BYTES and start + WORD_BYTES < end:
                store_word(data, start + WORD_BYTES, two)
                store_word(data, start + 2 * WORD_BYTES, three)
            start, before, kept = start + step, 0, 0
    elif distance & distance - 1:
        for byte in range(at, end):
            data[byte] = data[byte - distance]
    else:
        pattern = repeated(data, at, distance)[0]
        store_word(data, start, before | pattern << kept)
        for word in range(start + WORD_BYTES, end, WORD_BYTES):
            store_word(data, word, pattern << kept | unsigned_shift(unsigned_shift(pattern, 1), 63 - kept))


@inline
def copy_match(data: Array[u8], at: int, distance: int, length: int) -> None:
    """Copy with the device's schedule. `data` must be aligned, with a word to spare before the window."""
    if team_threads() > 1:
        copy_aligned(data, at, distance, at + length)
    else:
        copy_unaligned(data, at, distance, at + length)
