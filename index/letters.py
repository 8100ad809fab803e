"""Turns FASTA text into base codes, and fills in ambiguous bases as bwa's `bns_fasta2bntseq` does."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from index.filling import filled_base, next_state
from kernelkit.language import (
    EACH_BYTE,
    Array,
    Record,
    find_byte,
    host_kernel,
    i64,
    inline,
    load_word,
    store_word,
    trailing_zeros,
    u8,
)

WORD_LETTERS = 8  # the text and the codes each need so many spare bytes at their end
TAB, NEWLINE, RETURN, SPACE, POINT, STAR, DASH, LOWER_A, LOWER_C, LOWER_G, LOWER_T, LOWER_Z = (
    b"\t\n\r .*-acgtz"
)
LOWER_CASE, TITLE_MARK = 0x20, ord(">")
GATHER_BASES = np.uint32(0x40100401)  # a product with it has a word's four codes in its top byte


class FastaCursor(Record):
    """How far the parser has come. It is carried from one block of text to the next."""

    at: i64  # in the text
    line: i64
    first_code: i64  # the genome position of the first code in the buffer
    contig_start: i64
    codes: i64  # these three count the items in their buffers
    runs: i64
    titles: i64
    random_state: i64


class AmbiguousRun(Record):
    """Adjacent positions of the genome that have the same ambiguous letter."""

    start: i64
    length: i64
    letter: i64
    line: i64


class Title(Record):
    """A title line, and the genome position where its contig starts."""

    start: i64  # in the text, after the '>'
    end: i64
    line: i64
    contig_start: i64


class FastaBuffers(NamedTuple):
    """The arrays that `encode_letters` writes."""

    cursor: Array[FastaCursor]
    codes: Array[u8]
    runs: Array[AmbiguousRun]
    titles: Array[Title]


@inline
def plain_bases(word: int) -> tuple[int, int]:
    """Return the codes of eight letters, and how many of the leading ones are A, C, G or T in either case."""
    codes = (word >> 1 ^ word >> 2) & 3 * EACH_BYTE
    low, high = codes & EACH_BYTE, codes >> 1 & EACH_BYTE
    letters = LOWER_A * EACH_BYTE + low * (LOWER_C - LOWER_A) + high * (LOWER_G - LOWER_A)
    letters += (low & high) * (LOWER_T - LOWER_G - LOWER_C + LOWER_A)
    return codes, trailing_zeros((word | LOWER_CASE * EACH_BYTE) ^ letters) >> 3


@inline
def fill_in(buffers: FastaBuffers, place: int, letter: int) -> None:
    """Store a pseudo-random base for an ambiguous letter, and add it to a run.

    A run ends with its contig and wherever its letter changes, even if only in case.
    """
    cursor = buffers.cursor[0]
    cursor.random_state = next_state(cursor.random_state)
    buffers.codes[place] = filled_base(cursor.random_state)
    run, position = buffers.runs[max(cursor.runs - 1, 0)], cursor.first_code + place
    goes_on = cursor.runs > 0 and run.letter == letter and run.start + run.length == position
    if not goes_on or position == cursor.contig_start:
        run = buffers.runs[cursor.runs]
        run.start, run.length, run.letter, run.line = position, 0, letter, cursor.line
        cursor.runs += 1
    run.length += 1


@inline
def note_title(buffers: FastaBuffers, place: int, start: int, end: int) -> None:
    cursor = buffers.cursor[0]
    title, cursor.contig_start = buffers.titles[cursor.titles], cursor.first_code + place
    title.start, title.end, title.line, title.contig_start = start, end, cursor.line, cursor.contig_start
    cursor.titles += 1


@host_kernel
def encode_letters(_item: int, text: Array[u8], size: int, buffers: FastaBuffers) -> None:
    """Parse from text[1] up to the first character that is no base, blank or title.

    text[0] is the last byte of the block before, and zeros must follow text[:size].
    """
    cursor = buffers.cursor[0]
    at, filled = 1, cursor.codes
    while True:
        codes, count = plain_bases(load_word(text, at))
        store_word(buffers.codes, filled, codes)
        if count == WORD_LETTERS:
            at, filled = at + WORD_LETTERS, filled + WORD_LETTERS
            continue
        at, filled = at + count, filled + count
        letter = text[at]
        if letter == SPACE or TAB <= letter <= RETURN:
            cursor.line += letter == NEWLINE
        elif LOWER_A <= letter | LOWER_CASE <= LOWER_Z or letter in (POINT, STAR, DASH):
            fill_in(buffers, filled, letter)
            filled += 1
        elif letter == TITLE_MARK and text[at - 1] == NEWLINE:
            end = find_byte(text, at, size, NEWLINE)
            note_title(buffers, filled, at + 1, end)
            at = end - 1
        else:
            break
        at += 1
    cursor.at, cursor.codes = at, filled


def pack(codes: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Pack codes four to a byte, the first in the high bits."""
    words = np.pad(codes, (0, -len(codes) % 4)).view("<u4")
    return np.array(words * GATHER_BASES >> 24, np.uint8)


def unpack(packed: NDArray[np.uint8], length: int) -> NDArray[np.uint8]:
    each_byte = np.arange(256, dtype=np.uint8)[:, None] >> np.array([6, 4, 2, 0], np.uint8) & 3
    return np.asarray(each_byte.view(np.uint32)[packed].view(np.uint8).reshape(-1)[:length])
