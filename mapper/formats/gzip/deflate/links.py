"""Link each position to the last one in its block that starts with the same four bytes.

The links are those that one thread would find with one hash table for the block. A GPU has no room on chip
for such a table, so there the slots are dealt out in shares, and a thread visits only the positions that fall
in its share. The number of shares does not change the links.

A link is the distance less one. Positions inside a run of one byte would crowd one share; they are not
visited, and keep the link 0.
"""

from kernelkit.devices.device import Device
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
)
from mapper.formats.gzip.bgzf import BLOCK_BYTES
from mapper.formats.gzip.deflate.text import WORD_BITS, DeflateInput, bounds, pieces

KEY_BYTES = 4
KEY_BITS = 8 * KEY_BYTES
KEY_MASK = (1 << KEY_BITS) - 1
SLOT_BITS = 13
GPU_SHARE_BITS = 6
CHECK_BITS = 15  # of the hash, kept beside a slot's position to tell the keys of that slot apart
PLACE_BITS = 16
NO_LINK = (1 << PLACE_BITS) - 1  # leads to before the block
MULTIPLIER = 0x5DB3D743  # digits of the root of 3; a larger one could overflow
GROUP = WORD_BITS  # positions, each a bit of a word
TILE_GROUPS = 12  # divides a block's; threads wait for their marks, and for each other, once a tile
TILE = TILE_GROUPS * GROUP


@inline
def hash_of(word: int) -> int:
    """Hash a word's first four bytes. From the top down, its KEY_BITS hold the share, slot and check."""
    return (word & KEY_MASK) * MULTIPLIER & KEY_MASK


@kernel
def mark_shares(group: int, text: DeflateInput, share_bits: int, marks: Array[i64]) -> None:
    """Write a group's marks: a word of the positions to visit, and a word for each bit of their shares."""
    first, _ = bounds(text, group, GROUP)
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
            share = hash_of(word) >> KEY_BITS - share_bits
            for bit in range(GPU_SHARE_BITS):
                planes[bit] |= (share >> bit & 1) << offset
    marks = marks + group * (share_bits + 1)
    marks[share_bits] = visited
    for bit in range(GPU_SHARE_BITS):
        if bit < share_bits:
            marks[bit] = planes[bit]


@inline
def positions_of_share(marks: Array[i64], share_bits: int, share: int) -> int:
    """Return a bit for each of a group's positions that fall in the share.

    It has no branch, so that the loads overlap: a bit beyond `share_bits` selects all that are visited.
    """
    positions, share = marks[share_bits], share | -1 << share_bits
    for bit in range(GPU_SHARE_BITS):
        positions &= marks[min(bit, share_bits)] ^ (share >> bit & 1) - 1
    return positions


@inline
def relink(table: Scratch, hashed: int, share_bits: int, place: int) -> int:
    """Return the link of a place in the block, and make that place the latest of its slot.

    A slot holds a check, and below it the place that follows the key's last position.
    """
    slot = (hashed & KEY_MASK >> share_bits) >> KEY_BITS - SLOT_BITS
    check = hashed >> KEY_BITS - SLOT_BITS - CHECK_BITS & (1 << CHECK_BITS) - 1
    row, lane = slot // lane_count(), slot % lane_count()
    last = table[row, lane]
    table[row, lane] = check << PLACE_BITS | place + 1
    return place - (last & NO_LINK) if last >> PLACE_BITS == check else NO_LINK


@kernel
def link_share(
    item: int, text: DeflateInput, share_bits: int, marks: Array[i64], table: Scratch, links: Array[u16]
) -> None:
    """Link the positions of one block that fall in one share of the hash table."""
    start, end = bounds(text, item >> share_bits, BLOCK_BYTES)
    for row in range((1 << SLOT_BITS - share_bits) // lane_count()):
        for lane in range(lane_count()):
            table[row, lane] = -1
    found = stack(int, TILE_GROUPS)
    for tile in range(start, end, TILE):
        groups, group, positions = 0, 0, 0
        for each in range(TILE_GROUPS):
            first_mark = (tile // GROUP + each) * (share_bits + 1)
            found[each] = positions_of_share(marks + first_mark, share_bits, item)
            groups |= (found[each] != 0) << each
        while groups | positions:
            if not positions:
                group = trailing_zeros(groups)
                groups, positions = groups ^ 1 << group, found[group]
            offset = trailing_zeros(positions)
            positions ^= 1 << offset
            at = tile + group * GROUP + offset
            links[at] = relink(table, hash_of(load_word(text.data, at)), share_bits, at - start)


def link_positions(device: Device, text: DeflateInput, share_bits: int) -> Array[u16]:
    """Return the link of each position. Each block's hash table is cut into 2 ** `share_bits` shares."""
    groups = pieces(text, TILE) * TILE_GROUPS
    marks, links = device.empty(i64, groups * (share_bits + 1)), device.zeros(u16, text.size)
    table = Scratch(device.lane_groups(link_share, 1 << SLOT_BITS - share_bits), on_chip=True)
    device.launch(mark_shares, groups, text, share_bits, marks)
    device.launch(link_share, pieces(text, BLOCK_BYTES) << share_bits, text, share_bits, marks, table, links)
    return links
