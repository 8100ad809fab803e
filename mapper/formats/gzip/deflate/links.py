"""Link each position to the last one in its block that starts with the same four bytes.

The links are those that one thread would find with one hash table for the block. A team takes as many
positions at once as it has members, and those that share a slot link to each other.

A link is the distance less one. Positions inside a run of one byte are left out, and have the link 0.
"""

from kernelkit.devices.device import Device
from kernelkit.language import (
    Array,
    Record,
    Scratch,
    bit_length,
    i32,
    inline,
    kernel,
    load_word,
    stack,
    team_threads,
    threads_alike,
    u16,
)
from kernelkit.teamwork import Team, is_alone, meet, value_of, whole_team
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


class Visit(Record):
    """What one position does to the table. An entry holds a check, and below it the next place."""

    slot: i32
    entry: i32
    previous: i32  # the entry of the last member before this one with that slot, unless `is_first`
    is_first: bool
    is_last: bool


@inline
def hash_at(text: DeflateInput, at: int) -> int:
    """Return the hash of a position, or IN_RUN. From the top down, it holds the slot and the check."""
    key = load_word(text.data, at) & KEY_MASK
    is_in_run = key == (key << 8 | text.data[at - (at > 0)]) & KEY_MASK
    return IN_RUN if is_in_run else key * MULTIPLIER & KEY_MASK


@inline
def prepare_visit(team: Team, visit: Visit, hashed: int, place: int) -> None:
    check = hashed >> KEY_BITS - SLOT_BITS - CHECK_BITS & (1 << CHECK_BITS) - 1
    peers, visit.entry = threads_alike(hashed >> KEY_BITS - SLOT_BITS), check << PLACE_BITS | place + 1
    earlier = peers & (1 << team.member) - 1
    visit.previous = value_of(team, bit_length(earlier) - 1, visit.entry)
    visit.slot, visit.is_first, visit.is_last = (
        hashed >> KEY_BITS - SLOT_BITS,
        not earlier,
        peers >> team.member == 1,
    )


@inline
def relink(team: Team, table: Scratch, visit: Visit) -> int:
    """Return the link of a position, and make it the latest of its slot.

    Each member's scratch starts a word after that of the one before, so the team's is one table.
    """
    previous = table[0, max(visit.slot, 0) - team.member] if visit.is_first else visit.previous
    meet(team)
    if is_alone(team):  # a CPU could not predict a branch
        table[0, max(visit.slot, 0)] = previous ^ (previous ^ visit.entry) & ~(visit.slot >> SLOT_BITS)
    elif visit.is_last and visit.slot != IN_RUN:
        table[0, visit.slot - team.member] = visit.entry
    meet(team)
    link = visit.entry - previous - 1 if (previous ^ visit.entry) >> PLACE_BITS == 0 else NO_LINK
    return 0 if visit.slot == IN_RUN else link


@kernel
def link_block(thread: int, text: DeflateInput, table: Scratch, links: Array[u16]) -> None:
    team, visits, steps = whole_team(), stack(Visit, LOADS_AHEAD), LOADS_AHEAD if team_threads() > 1 else 1
    hashes, (start, end) = stack(int, LOADS_AHEAD), bounds(text, thread // team_threads(), BLOCK_BYTES)
    for slot in range(0, 1 << SLOT_BITS, team.size):
        table[0, slot] = -1
    meet(team)
    for first in range(start + team.member, end + team.member, steps * team.size):
        for step in range(steps):
            hashes[step] = hash_at(text, min(first + step * team.size, end - 1))
        for step in range(steps):
            prepare_visit(team, visits[step], hashes[step], first + step * team.size - start)
        for step in range(steps):
            link = relink(team, table, visits[step])
            if first + step * team.size < end:
                links[first + step * team.size] = link


def link_positions(device: Device, text: DeflateInput) -> Array[u16]:
    """Return the link of each position."""
    links, rows = device.empty(u16, text.size), device.lane_groups(link_block, 1 << SLOT_BITS)
    table = Scratch(rows // device.team_threads, on_chip=True)
    device.launch(link_block, pieces(text, BLOCK_BYTES) * device.team_threads, text, table, links)
    return links
