"""Link each position to the last one in its block that starts with the same four bytes.

The links are those that one thread would find with one hash table for the block. A GPU has no room on chip
for such a table, so there the slots are dealt out in shares, and a thread visits only the positions that fall
in its share. The number of shares does not change the links.

A link is the distance less one. Positions inside a run of one byte would crowd one share; they are not
visited, and keep the link 0.
"""

from kernelkit.device import Device
from kernelkit.language import (
    Array,
    Scratch,
    i64,
    inline,
    kernel,
    lane_count,
    load_word,
    stack,
    trailing_zeros,
    u16,
    unsigned_shift,
)
from mapper.records.bgzf import BLOCK_BYTES
from mapper.records.deflate.text import WORD_BITS, Text, bounds, pieces

KEY_BYTES = 4
KEY_MASK = (1 << 8 * KEY_BYTES) - 1
SLOT_BITS = 14
GPU_SHARE_BITS = 6
CHECK_BITS = 15  # of the hash, kept beside a slot's position to tell the keys of that slot apart
PLACE_BITS = 16
NO_LINK = (1 << PLACE_BITS) - 1  # leads to before the block
MULTIPLIER = 0x9E3779B97F4A7C15 - (1 << 64)  # the golden ratio
GROUP = WORD_BITS  # positions, each a bit of a word


@inline
def hash_of(word: int) -> int:
    """The slot, and below it the check."""
    return unsigned_shift((word & KEY_MASK) * MULTIPLIER, WORD_BITS - SLOT_BITS - CHECK_BITS)


@kernel
def mark_shares(group: int, text: Text, share_bits: int, marks: Array[i64]) -> None:
    """A group's marks are a word of the positions to visit, and a word for each bit of their shares."""
    first = group * GROUP
    block_start, block_end = bounds(text, first // BLOCK_BYTES, BLOCK_BYTES)
    visited, planes = 0, stack(int, GPU_SHARE_BITS)
    for bit in range(GPU_SHARE_BITS):
        planes[bit] = 0
    before = load_word(text.data, first - 1) if first > block_start else ~load_word(text.data, first)
    for offset in range(min(GROUP, block_end - KEY_BYTES + 1 - first)):
        word = load_word(text.data, first + offset)
        visited |= ((word ^ before) & KEY_MASK != 0) << offset
        before = word
        if share_bits:
            slot = hash_of(word) >> CHECK_BITS
            for bit in range(GPU_SHARE_BITS):
                planes[bit] |= (slot >> bit & 1) << offset
    marks = marks + group * (share_bits + 1)
    marks[share_bits] = visited
    for bit in range(GPU_SHARE_BITS):
        if bit < share_bits:
            marks[bit] = planes[bit]


@inline
def positions_of_share(marks: Array[i64], share_bits: int, share: int) -> int:
    positions = marks[share_bits]
    for bit in range(share_bits):
        positions &= marks[bit] ^ ((share >> bit & 1) - 1)
    return positions


@kernel
def link_share(
    item: int, text: Text, share_bits: int, marks: Array[i64], table: Scratch, links: Array[u16]
) -> None:
    """A slot holds a check, and below it the place in the block that follows the key's last position."""
    start, end = bounds(text, item >> share_bits, BLOCK_BYTES)
    for row in range((1 << SLOT_BITS - share_bits) // lane_count()):
        for lane in range(lane_count()):
            table[row, lane] = -1
    for group in range(start // GROUP, (end + GROUP - 1) // GROUP):
        positions = positions_of_share(marks + group * (share_bits + 1), share_bits, item)
        while positions:
            at = group * GROUP + trailing_zeros(positions)
            positions &= positions - 1
            hashed, place = hash_of(load_word(text.data, at)), at - start
            slot, check = hashed >> CHECK_BITS + share_bits, hashed & (1 << CHECK_BITS) - 1
            row, lane = slot // lane_count(), slot % lane_count()
            last = table[row, lane]
            table[row, lane] = check << PLACE_BITS | place + 1
            links[at] = place - (last & NO_LINK) if last >> PLACE_BITS == check else NO_LINK


def link_positions(device: Device, text: Text, share_bits: int) -> Array[u16]:
    groups = pieces(text, GROUP)
    marks, links = device.empty(i64, groups * (share_bits + 1)), device.zeros(u16, text.size)
    table = Scratch(device.lane_groups(1 << SLOT_BITS - share_bits), on_chip=True)
    device.launch(mark_shares, groups, text, share_bits, marks)
    device.launch(link_share, pieces(text, BLOCK_BYTES) << share_bits, text, share_bits, marks, table, links)
    return links
