"""One read's list of hits, which rescued hits join one by one.

bwa sorts the whole list twice after each rescue, to drop what has become redundant. Here a new hit is
compared only with the hits near an anchor, and the list is put back in order once, at the end. It is sorted
in bwa's way only if a new hit ties with a listed one or repeats several, since the order can then decide
which survives.
"""

from index.reference import Reference, forward_position
from kernelkit.language import Array, Record, inline, trailing_zeros
from kernelkit.sorting.entries import Listing, append_entry, listing_at, set_keys
from kernelkit.sorting.introsort import sort_freely
from kernelkit.sorting.merge_sort import entries_before
from kernelkit.teamwork import Team, meet, votes
from mapper.mem.hits import HitPool, MemHit, hit_in
from mapper.mem.redundancy import deduplicate, is_redundant, rank_key

FEW_HITS = 32  # so many are quicker to compare than to set aside
NO_ENTRY, SEVERAL = -1, -2


class HitList(Record):
    """The state of a list, of which each member of a team has a copy. Its entries have `rank_key` as keys."""

    count: int
    far: int  # the first so many lie near no anchor
    is_sorted: bool
    is_distinct: bool  # no two of its hits are redundant


@inline
def start_list(team: Team, hits: HitList, pool: HitPool, listing: Listing, first: int, count: int) -> None:
    """List the `count` hits from the number `first` on, which are in order."""
    is_joined = False
    for at in range(team.member, count, team.size):
        major, minor = rank_key(pool.seeded[first + at])
        set_keys(listing.entries[at], first + at, major, minor)
        is_joined |= pool.seeded[first + at].is_joined
    hits.count, hits.far, hits.is_sorted, hits.is_distinct = count, 0, True, not votes(team, is_joined)
    meet(team)


@inline
def set_far_hits_aside(
    team: Team,
    hits: HitList,
    pool: HitPool,
    listing: Listing,
    anchors: Array[MemHit],
    anchor_count: int,
    reach: int,
    reference: Reference,
) -> None:
    """Move to the front the hits that lie further than `reach` from the start of every anchor.

    The anchors' positions are sorted in the room that their rescued hits will take.
    """
    entries, places, far, near = listing.entries, listing_at(listing, hits.count), 0, 0
    if hits.count <= FEW_HITS:
        return
    for at in range(team.member, anchor_count, team.size):
        set_keys(places.entries[at], at, forward_position(reference, anchors[at].ref_start), 0)
    sort_freely(team, places, anchor_count)
    for first in range(0, hits.count, team.size):
        entry, is_listed = entries[min(first + team.member, hits.count - 1)], first + team.member < hits.count
        item, major, minor, hit = entry.item, entry.major, entry.minor, hit_in(pool, entry.item)
        position, radius = forward_position(reference, hit.ref_start), reach + hit.ref_end - hit.ref_start
        at = entries_before(places.entries, anchor_count, position - radius, 0, False)
        is_near = at < anchor_count and places.entries[at].major <= position + radius
        near = append_entry(team, listing.spare, near, is_listed and is_near, item, major, minor)
        far = append_entry(team, entries, far, is_listed and not is_near, item, major, minor)
    meet(team)
    for at in range(team.member, near, team.size):
        entries[far + at] = listing.spare[at]
    hits.far, hits.is_sorted = far, False
    meet(team)


@inline
def put_in_order(team: Team, hits: HitList, listing: Listing) -> None:
    if not hits.is_sorted:
        sort_freely(team, listing, hits.count)
    hits.far, hits.is_sorted = 0, True


@inline
def repeated_entry(team: Team, hits: HitList, pool: HitPool, listing: Listing, hit: MemHit) -> int:
    """Return the entry whose hit is redundant with this one, or NO_ENTRY or SEVERAL."""
    repeated = NO_ENTRY
    for first in range(hits.far, hits.count, team.size):
        at = first + team.member
        other = hit_in(pool, listing.entries[min(at, hits.count - 1)].item)
        earlier, later = (other, hit) if other.ref_end <= hit.ref_end else (hit, other)
        found = votes(
            team, at < hits.count and later.ref_start < earlier.ref_end and is_redundant(earlier, later)
        )
        if found:
            is_only = repeated == NO_ENTRY and not found & found - 1
            repeated = first + trailing_zeros(found) if is_only else SEVERAL
    return repeated


@inline
def put_entry(team: Team, hits: HitList, pool: HitPool, listing: Listing, at: int, number: int) -> None:
    meet(team)
    if team.member == 0:
        major, minor = rank_key(hit_in(pool, number))
        set_keys(listing.entries[at], number, major, minor)
    hits.count, hits.is_sorted = max(hits.count, at + 1), False
    meet(team)


@inline
def add_simply(team: Team, hits: HitList, pool: HitPool, listing: Listing, number: int) -> bool:
    """Add a hit to a distinct list if the list's order cannot matter, and return whether it could not."""
    hit = hit_in(pool, number)
    at = repeated_entry(team, hits, pool, listing, hit)
    if at == SEVERAL:
        return False
    if at != NO_ENTRY:
        other = hit_in(pool, listing.entries[at].item)
        if hit.score == other.score and hit.ref_end == other.ref_end:
            return False
        if hit.score < other.score or (hit.score == other.score and hit.ref_end < other.ref_end):
            return True
    put_entry(team, hits, pool, listing, hits.count if at == NO_ENTRY else at, number)
    return True


@inline
def add_result(
    team: Team, hits: HitList, pool: HitPool, listing: Listing, number: int, is_found: bool
) -> None:
    """Update the list after a search. Even one that found nothing makes it distinct."""
    if hits.is_distinct and (not is_found or add_simply(team, hits, pool, listing, number)):
        return
    put_in_order(team, hits, listing)
    meet(team)
    if is_found and team.member == 0:
        entries, at = listing.entries, hits.count
        while at and -entries[at - 1].major < hit_in(pool, number).score:
            entries[at].item = entries[at - 1].item
            at -= 1
        entries[at].item = number
    hits.count, hits.is_distinct = deduplicate(team, pool, listing, hits.count + is_found), True
