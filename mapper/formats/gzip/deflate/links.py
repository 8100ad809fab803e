"""Link each position to the last one in its block that starts with the same four bytes.

The links are those that one thread would find with one hash table for the block. A team takes as many
positions at once as it has members, and those that share a slot link to each other.

A link is the distance less one. Positions inside a run of one byte are left out, and have the link 0.
"""

from kernelkit.devices.device import Device
from kernelkit.language import (
    Array,
    Lanes,
    Record,
    Scratch,
    bit_length,
    i32,
    inline,
    kernel,
    lane_count,
    load_lanes,
    load_word,
    splat,
    stack,
    team_threads,
    threads_alike,
    u16,
    where,
    with_lane,
)
from kernelkit.teamwork import Team, meet, value_of, whole_team
from mapper.formats.gzip.deflate.text import DeflateInput, block_bounds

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
    if visit.is_last and visit.slot != IN_RUN:
        table[0, visit.slot - team.member] = visit.entry
    meet(team)
    link = visit.entry - previous - 1 if (previous ^ visit.entry) >> PLACE_BITS == 0 else NO_LINK
    return 0 if visit.slot == IN_RUN else link


@inline
def link_in_lanes(
    text: DeflateInput, table: Scratch, links: Array[u16], start: int, first: int, end: int
) -> int:
    """Link positions from `first` on as a CPU does best, and return the first that is left.

    Only the visits to the table are made one by one. A lane takes every KEY_BYTES-th position of a step.
    """
    slots, entries, found = stack(Lanes, KEY_BYTES), stack(Lanes, KEY_BYTES), stack(Lanes, KEY_BYTES)
    step, places = KEY_BYTES * lane_count(), splat(0)
    for lane in range(lane_count()):
        places = with_lane(places, lane, KEY_BYTES * lane + 1)
    while first + step <= end:
        for phase in range(KEY_BYTES):
            keys = load_lanes(text.data, first + phase)
            hashes = keys * MULTIPLIER
            slot = hashes >> KEY_BITS - SLOT_BITS & (1 << SLOT_BITS) - 1
            slots[phase] = where(keys == load_lanes(text.data, first + phase - 1), 1 << SLOT_BITS, slot)
            checks = hashes >> KEY_BITS - SLOT_BITS - CHECK_BITS & (1 << CHECK_BITS) - 1
            entries[phase] = checks << PLACE_BITS | places + (first - start + phase)
        for lane in range(lane_count()):
            for phase in range(KEY_BYTES):
                found[phase, lane] = table[0, slots[phase, lane]]
                table[0, slots[phase, lane]] = entries[phase, lane]
        for phase in range(KEY_BYTES):
            is_same_key = (found[phase] ^ entries[phase]) >> PLACE_BITS == 0
            link = where(is_same_key, entries[phase] - found[phase] - 1, NO_LINK)
            found[phase] = where(slots[phase] == 1 << SLOT_BITS, 0, link)
        for lane in range(lane_count()):
            for phase in range(KEY_BYTES):
                links[first + KEY_BYTES * lane + phase] = found[phase, lane]
        first += step
    return first


@inline
def link_as_team(
    text: DeflateInput, table: Scratch, links: Array[u16], start: int, first: int, end: int
) -> None:
    team, visits, steps = whole_team(), stack(Visit, LOADS_AHEAD), LOADS_AHEAD if team_threads() > 1 else 1
    hashes = stack(int, LOADS_AHEAD)
    for own in range(first + team.member, end + team.member, steps * team.size):
        for step in range(steps):
            hashes[step] = hash_at(text, min(own + step * team.size, end - 1))
        for step in range(steps):
            prepare_visit(team, visits[step], hashes[step], own + step * team.size - start)
        for step in range(steps):
            link = relink(team, table, visits[step])
            if own + step * team.size < end:
                links[own + step * team.size] = link


@kernel
def link_block(thread: int, text: DeflateInput, table: Scratch, links: Array[u16]) -> None:
    team, (start, end) = whole_team(), block_bounds(text, thread // team_threads())
    for slot in range(0, 1 << SLOT_BITS, team.size):
        table[0, slot] = -1
    meet(team)
    first = start
    if team_threads() == 1:
        link_as_team(text, table, links, start, start, start + 1)  # the text may have no byte before it
        first = link_in_lanes(text, table, links, start, start + 1, end)
    link_as_team(text, table, links, start, first, end)


def link_positions(device: Device, text: DeflateInput) -> Array[u16]:
    """Return the link of each position."""
    links, rows = device.empty(u16, len(text.data)), device.lane_groups(link_block, 1 << SLOT_BITS)
    table = Scratch(rows // device.team_threads + (not device.is_gpu), on_chip=True)  # and a slot for runs
    device.launch(link_block, text.blocks * device.team_threads, text, table, links)
    return links
