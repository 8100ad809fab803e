"""Link each position to the last one in its block that starts with the same four bytes.

The links are those that one thread would find with one hash table for the block. A team takes as many
positions at once as it has members, and those that share a slot link to each other.

A link is the distance less one. Positions inside a run of one byte are left out, and have the link 0.
"""

from kernelkit.devices.device import Device
from kernelkit.language import (
    Array,
    Scratch,
    bit_length,
    inline,
    kernel,
    load_word,
    stack,
    team_threads,
    threads_alike,
    u16,
)
from kernelkit.teamwork import Team, meet, value_of, whole_team
from mapper.formats.gzip.bgzf import BLOCK_BYTES
from mapper.formats.gzip.deflate.text import DeflateInput, bounds, pieces

KEY_BYTES = 4
KEY_BITS = 8 * KEY_BYTES
KEY_MASK = (1 << KEY_BITS) - 1
SLOT_BITS = 13
CHECK_BITS = 15  # of the hash, kept beside a slot's position to tell the keys of that slot apart
PLACE_BITS = 16
NO_LINK = (1 << PLACE_BITS) - 1  # leads to before the block
MULTIPLIER = 0x5DB3D743  # digits of the root of 3; a larger one could overflow
LOADS_AHEAD = 8  # few teams fit on a GPU with their tables, so each must wait for many loads at once
IN_RUN = -1


@inline
def hash_at(text: DeflateInput, at: int, start: int, end: int) -> int:
    """Return the hash of a position of a block, or IN_RUN. From the top down, it holds the slot and check."""
    word = load_word(text.data, max(min(at, end) - 1, start))
    key = (word >> 8 if at > start else word) & KEY_MASK
    is_left_out = at + KEY_BYTES > end or (at > start and key == word & KEY_MASK)
    return IN_RUN if is_left_out else key * MULTIPLIER & KEY_MASK


@inline
def relink(team: Team, table: Scratch, hashed: int, place: int) -> int:
    """Return the link of a place in the block, and make that place the latest of its slot.

    A slot holds a check, and below it the place that follows the key's last position. Each member's scratch
    starts a word after that of the one before, so the team's is one table.
    """
    slot = hashed >> KEY_BITS - SLOT_BITS
    check = hashed >> KEY_BITS - SLOT_BITS - CHECK_BITS & (1 << CHECK_BITS) - 1
    peers, own = threads_alike(slot), check << PLACE_BITS | place + 1
    earlier = peers & (1 << team.member) - 1
    last = value_of(team, bit_length(earlier) - 1, own)
    last = last if earlier else table[0, max(slot, 0) - team.member]
    meet(team)
    if hashed != IN_RUN and peers >> team.member == 1:
        table[0, slot - team.member] = own
    meet(team)
    if hashed == IN_RUN:
        return 0
    return place - (last & NO_LINK) if last >> PLACE_BITS == check else NO_LINK


@kernel
def link_block(thread: int, text: DeflateInput, table: Scratch, links: Array[u16]) -> None:
    team, hashes = whole_team(), stack(int, LOADS_AHEAD)
    start, end = bounds(text, thread // team_threads(), BLOCK_BYTES)
    for slot in range(0, 1 << SLOT_BITS, team.size):
        table[0, slot] = -1
    meet(team)
    steps = LOADS_AHEAD if team_threads() > 1 else 1
    for first in range(start, end, steps * team.size):
        for step in range(steps):
            hashes[step] = hash_at(text, first + step * team.size + team.member, start, end)
        for step in range(steps):
            at = first + step * team.size + team.member
            link = relink(team, table, hashes[step], at - start)
            if at < end:
                links[at] = link


def link_positions(device: Device, text: DeflateInput) -> Array[u16]:
    """Return the link of each position."""
    links, rows = device.empty(u16, text.size), device.lane_groups(link_block, 1 << SLOT_BITS)
    table = Scratch(rows // device.team_threads, on_chip=True)
    device.launch(link_block, pieces(text, BLOCK_BYTES) * device.team_threads, text, table, links)
    return links
