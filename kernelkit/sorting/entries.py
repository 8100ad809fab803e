"""The entries that are sorted, and lists of them that a team works on."""

from typing import NamedTuple

from kernelkit.language import Array, Record, i32, i64, inline
from kernelkit.teamwork import Team, append_place, max_so_far, meet, value_of


class Keyed(Record):
    """A sort entry: the number of an item, and the two keys that order it, `major` and then `minor`."""

    major: i64
    minor: i64
    item: i32
    origin: i32  # its place before a sort that may have to be undone


class Listing(NamedTuple):
    """Room for a list of entries, and as much again for a team to work in."""

    entries: Array[Keyed]
    spare: Array[Keyed]


@inline
def listing_at(listing: Listing, offset: int) -> Listing:
    return Listing(listing.entries + offset, listing.spare + offset)


@inline
def set_keys(entry: Keyed, item: int, major: int, minor: int) -> None:
    entry.item, entry.major, entry.minor = item, major, minor


@inline
def comes_before(entry: Keyed, major: int, minor: int) -> bool:
    return entry.major < major or (entry.major == major and entry.minor < minor)


@inline
def comes_after(entry: Keyed, major: int, minor: int) -> bool:
    return entry.major > major or (entry.major == major and entry.minor > minor)


@inline
def in_order(one: Keyed, other: Keyed) -> bool:
    """Return whether `one` comes strictly before `other`."""
    return comes_before(one, other.major, other.minor)


@inline
def swap(one: Keyed, other: Keyed) -> None:
    item, major, minor = one.item, one.major, one.minor
    set_keys(one, other.item, other.major, other.minor)
    set_keys(other, item, major, minor)


@inline
def append_entry(
    team: Team, entries: Array[Keyed], count: int, is_wanted: bool, item: int, major: int, minor: int
) -> int:
    """Append the members' wanted entries to `count` others, and return the new count.

    They may overwrite entries that the members have just read, so a list can be filtered in place.
    """
    place, count = append_place(team, count, is_wanted)
    meet(team)
    if is_wanted:
        set_keys(entries[place], item, major, minor)
    return count


@inline
def split_at_gaps(team: Team, listing: Listing, count: int, reach: int) -> int:
    """Cut a sorted list into groups that lie more than `reach` apart, and return how many there are.

    An entry spans the positions from its major key to its minor key, if that is larger. `group_at` reads the
    result.
    """
    groups, end_before = 0, -reach - 1
    for first in range(0, count, team.size):
        at = min(first + team.member, count - 1)
        before = listing.entries[max(at - 1, 0)]
        end = max_so_far(team, max(end_before, before.major, before.minor) if at else end_before)
        opens = first + team.member < count and listing.entries[at].major > end + reach
        place, groups = append_place(team, groups, opens)
        if opens:
            listing.spare[place].item = at
        end_before = value_of(team, team.size - 1, end)
    meet(team)
    return groups


@inline
def group_at(listing: Listing, count: int, groups: int, group: int) -> tuple[int, int]:
    """Return the range of entries in one of the groups that `split_at_gaps` made."""
    return listing.spare[group].item, listing.spare[group + 1].item if group + 1 < groups else count
