"""Drop redundant hits and sort the rest, as bwa's `mem_sort_dedup_patch` does when it joins none."""

from kernelkit.language import Array, function, inline
from kernelkit.sorting.entries import Keyed, Listing, append_entry, group_at, in_order, split_at_gaps
from kernelkit.sorting.introsort import sort_exactly
from kernelkit.teamwork import Team, meet, team_max, votes
from mapper.mem.hits import HitPool, MemHit, hit_in
from mapper.mem.options import share_of

REDUNDANT_SHARE = 0.95  # of the shorter hit, on both the read and the reference
DROPPED = -1
QUERY_BITS = 16


@inline
def is_redundant(earlier: MemHit, later: MemHit) -> bool:
    """Return whether two hits nearly coincide. `earlier` must not end after `later` on the reference."""
    on_reference = earlier.ref_end - later.ref_start
    if on_reference <= share_of(
        min(earlier.ref_end - earlier.ref_start, later.ref_end - later.ref_start), REDUNDANT_SHARE
    ):
        return False
    if earlier.query_start < later.query_start:
        on_read = earlier.query_end - later.query_start
    else:
        on_read = later.query_end - earlier.query_start
    shorter = min(earlier.query_end - earlier.query_start, later.query_end - later.query_start)
    return on_read > share_of(shorter, REDUNDANT_SHARE)


@inline
def rank_key(hit: MemHit) -> tuple[int, int]:
    """Return the keys that sort hits by falling score, then by their starts on the reference and the read."""
    return -hit.score, hit.ref_start << QUERY_BITS | hit.query_start


@inline
def group_by_end(team: Team, pool: HitPool, listing: Listing, count: int, reach: int) -> int:
    """Sort the entries by their hits' ends on the reference, and return how many groups they form.

    Hits of different groups lie more than `reach` apart. The minor key is left free to mark DROPPED.
    """
    widest = 0
    meet(team)
    for at in range(team.member, count, team.size):
        hit = hit_in(pool, listing.entries[at].item)
        listing.entries[at].major, listing.entries[at].minor = hit.ref_end, 0
        widest = max(widest, hit.ref_end - hit.ref_start)
    sort_exactly(team, listing, count)
    return split_at_gaps(team, listing, count, team_max(team, widest) + reach)


@inline
def drop_worse(pool: HitPool, earlier: Keyed, later: Keyed) -> None:
    """Mark the entry with the lower score as DROPPED, or the earlier one in a tie."""
    if hit_in(pool, later.item).score < hit_in(pool, earlier.item).score:
        later.minor = DROPPED
    else:
        earlier.minor = DROPPED


@inline
def drop_equal_keys(entries: Array[Keyed], count: int) -> int:
    distinct = 1
    for at in range(1, count):
        if in_order(entries[distinct - 1], entries[at]):
            entries[distinct] = entries[at]
            distinct += 1
    return distinct


@inline
def rank_survivors(team: Team, pool: HitPool, listing: Listing, count: int) -> int:
    """Sort the entries that are not DROPPED by `rank_key`, keep one of each key, and return their count."""
    entries, staying, is_tied = listing.entries, 0, False
    meet(team)
    for first in range(0, count, team.size):
        entry = entries[min(first + team.member, count - 1)]
        major, minor = rank_key(hit_in(pool, entry.item))
        stays = first + team.member < count and entry.minor != DROPPED
        staying = append_entry(team, entries, staying, stays, entry.item, major, minor)
    sort_exactly(team, listing, staying)
    for at in range(team.member + 1, staying, team.size):
        is_tied |= not in_order(entries[at - 1], entries[at])
    if votes(team, is_tied):
        meet(team)
        staying = team_max(team, drop_equal_keys(entries, staying) if team.member == 0 else 0)
    meet(team)
    return staying


@function
def deduplicate(team: Team, pool: HitPool, listing: Listing, count: int) -> int:
    """Drop the entries of redundant hits, sort the rest by `rank_key`, and return their count."""
    entries, groups = listing.entries, group_by_end(team, pool, listing, count, 0)
    for group in range(team.member, groups, team.size):
        first, stop = group_at(listing, count, groups, group)
        for at in range(first + 1, stop):
            later = hit_in(pool, entries[at].item)
            for before in range(at - 1, first - 1, -1):
                earlier = hit_in(pool, entries[before].item)
                if earlier.ref_end <= later.ref_start or entries[at].minor == DROPPED:
                    break
                if entries[before].minor != DROPPED and is_redundant(earlier, later):
                    drop_worse(pool, entries[before], entries[at])
    return rank_survivors(team, pool, listing, count)
