"""Choosing each segment's LZ77 matches, greedily: the strings that are written as copies of earlier bytes."""

from typing import NamedTuple

from kernelkit.devices.device import Device
from kernelkit.language import (
    Array,
    bit_length,
    i32,
    inline,
    kernel,
    load_word,
    trailing_zeros,
    u8,
    u16,
)
from mapper.formats.gzip.bgzf import BLOCK_BYTES
from mapper.formats.gzip.deflate.links import GPU_SHARE_BITS, link_positions
from mapper.formats.gzip.deflate.text import SEGMENT_BYTES, DeflateInput, bounds, pieces

CELL_BITS = 2
SHORTEST_MATCH = 1 << CELL_BITS  # so at most one starts in a cell of that many positions
LONGEST_MATCH = 257  # the format's 258 has a symbol outside the pattern of the others
WINDOW = 1 << 15
CANDIDATES = 4
# A match's worth is roughly the bits it saves. The shortest are only worth their distance if they are near.
BYTE_WORTH, LEAST_WORTH = 5, 8
# A cell holds 0, or from the lowest bit up: the match's offset in the cell, its length and its distance.
OFFSET_MASK, LENGTH_SHIFT, DISTANCE_SHIFT = SHORTEST_MATCH - 1, CELL_BITS, CELL_BITS + 9


class BackReference(NamedTuple):
    length: int
    distance: int


@inline
def match_at(cells: Array[i32], at: int) -> BackReference:
    """Return the match that starts at a position. Its length is 0 if there is none."""
    cell = cells[at >> CELL_BITS]
    cell = 0 if (cell ^ at) & OFFSET_MASK else cell
    return BackReference((cell & (1 << DISTANCE_SHIFT) - 1) >> LENGTH_SHIFT, cell >> DISTANCE_SHIFT)


@inline
def common_length(data: Array[u8], earlier: int, at: int, most: int) -> int:
    length = 0
    while length < most:
        difference = load_word(data, earlier + length) ^ load_word(data, at + length)
        length += trailing_zeros(difference) >> 3
        if difference:
            break
    return min(length, most)


@inline
def best_match(text: DeflateInput, links: Array[u16], at: int, earliest: int, most: int) -> BackReference:
    """Return the match that saves most bits among the nearest CANDIDATES, or one of length 0."""
    best, best_worth, earlier = BackReference(0, 0), LEAST_WORTH - 1, at
    for _ in range(CANDIDATES):
        earlier -= links[earlier] + 1
        if earlier < earliest:
            break
        length = common_length(text.data, earlier, at, most)
        worth = BYTE_WORTH * length - bit_length(at - earlier)
        if worth > best_worth and length >= SHORTEST_MATCH:
            best, best_worth = BackReference(length, at - earlier), worth
    return best


@kernel
def match_segment(segment: int, text: DeflateInput, links: Array[u16], cells: Array[i32]) -> None:
    """Choose a segment's matches. One may copy from earlier segments of the block, but ends in its own."""
    at, end = bounds(text, segment, SEGMENT_BYTES)
    block_start = at - at % BLOCK_BYTES
    while at + SHORTEST_MATCH <= end:
        match = best_match(text, links, at, max(block_start, at - WINDOW), min(end - at, LONGEST_MATCH))
        if match.length:
            cell = match.distance << DISTANCE_SHIFT | match.length << LENGTH_SHIFT | at & OFFSET_MASK
            cells[at >> CELL_BITS] = cell
        at += max(match.length, 1)


def choose_matches(device: Device, text: DeflateInput) -> Array[i32]:
    """Return the text's matches, as the cells that `match_at` reads."""
    links = link_positions(device, text, GPU_SHARE_BITS if device.is_gpu else 0)
    cells = device.zeros(i32, pieces(text, SHORTEST_MATCH))
    device.launch(match_segment, pieces(text, SEGMENT_BYTES), text, links, cells)
    return cells
