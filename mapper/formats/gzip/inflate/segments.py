"""Decoding the segments of a gzip stream at once, each from a guessed start and without the text before it.

A segment's output is 16-bit items. It follows a window of markers, which matches copy like any other item:

    0 to 255: that byte        256 + n: byte n of the 32 KiB before the segment

A segment's meanings are the bytes that all those values stand for.
"""

from typing import NamedTuple

from kernelkit.language import WARP, WORD_BYTES, Array, i64, kernel, load_word, team_threads, u8, u16, u32
from mapper.formats.gzip.inflate.decoder import (
    OVERRUN,
    PHASE_BITS,
    WINDOW,
    Decoder,
    DecodeResult,
    DecoderOutput,
    run_decoder,
)
from mapper.formats.gzip.inflate.huffman import TABLE_SIZE

BYTE_VALUES = 256
MEANINGS = BYTE_VALUES + WINDOW
ITEMS_PER_WORD = WORD_BYTES // 2
DECODERS_PER_WARP = 8  # each step takes as long as its slowest; with fewer, more warps are kept from mapping
MARKING_THREADS, RESOLVING_THREADS = 256, 2048  # for each segment, on a GPU


class Segments(NamedTuple):
    """The segments of a chunk on a device. Their items lie from one offset to the next, the window first."""

    places: Array[i64]  # where each starts, and then BEYOND
    offsets: Array[i64]
    items: Array[u16]
    decoders: Array[Decoder]
    tables: Array[u32]
    results: Array[DecodeResult]


@kernel
def mark_windows(thread: int, segments: Segments) -> None:
    threads = MARKING_THREADS if team_threads() > 1 else 1
    window = segments.items + segments.offsets[thread // threads]
    for at in range(thread % threads, WINDOW, threads):
        window[at] = BYTE_VALUES + at


@kernel
def decode_segments(thread: int, data: Array[u8], size: int, segments: Segments, items: Array[u8]) -> None:
    """Decode a segment until it reaches a later one's start. `items` are those of `segments`, as bytes."""
    spacing = WARP // DECODERS_PER_WARP if team_threads() > 1 else 1
    if thread % spacing:
        return
    number = thread // spacing
    decoder, place, offset = segments.decoders[number], segments.places[number], segments.offsets[number]
    decoder.position, decoder.phase = place >> PHASE_BITS, place & (1 << PHASE_BITS) - 1
    output = DecoderOutput(items + 2 * offset, segments.offsets[number + 1] - offset - WINDOW - OVERRUN, 1)
    tables = segments.tables + 2 * TABLE_SIZE * number
    run_decoder(decoder, tables, data, size, segments.places, number + 1, output, segments.results[number])


@kernel
def pass_windows_on(value: int, items: Array[u16], ends: Array[i64], count: int, meanings: Array[u8]) -> None:
    """From the meanings of a chain's first segment, find one value's meaning after each segment.

    The window after a segment lies at its `ends` in the items. A marker there is followed back through the
    earlier windows, and replaced by its byte. So a thread waits for no other, and one that keeps pace with
    the others finds a byte after one step.
    """
    for link in range(count):
        meaning, before = value, link
        while meaning >= BYTE_VALUES and before >= 0:
            meaning, before = items[ends[before] + meaning - BYTE_VALUES], before - 1
        if value >= BYTE_VALUES:
            meaning = meanings[meaning] if meaning >= BYTE_VALUES else meaning
            items[ends[link] + value - BYTE_VALUES] = meaning
        meanings[(link + 1) * MEANINGS + value] = meaning


@kernel
def resolve(
    thread: int, items: Array[u16], ends: Array[i64], starts: Array[i64], meanings: Array[u8], text: Array[u8]
) -> None:
    """Turn the items of a chain's segments into text. `starts` are their offsets in the chain's text."""
    threads = RESOLVING_THREADS if team_threads() > 1 else 1
    link, member = thread // threads, thread % threads
    size, own = starts[link + 1] - starts[link], meanings + link * MEANINGS
    source, target = items + (ends[link] + WINDOW - size), text + (starts[link] - starts[0])
    whole = size - size % ITEMS_PER_WORD
    for at in range(member * ITEMS_PER_WORD, whole, threads * ITEMS_PER_WORD):
        word = load_word(source, at)
        target[at], target[at + 1], target[at + 2], target[at + 3] = (
            own[word & 0xFFFF],
            own[word >> 16 & 0xFFFF],
            own[word >> 32 & 0xFFFF],
            own[word >> 48 & 0xFFFF],
        )
    for at in range(whole + member, size, threads):
        target[at] = own[source[at]]
