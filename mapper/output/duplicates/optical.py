"""Counting optical duplicates, by the rule of Picard's OpticalDuplicateFinder.

Two pairs of a duplicate set are linked if they share a read group, a tile and an orientation, and both their
x and their y differ by at most the distance. All but one pair of each linked cluster count.

Comparing every two pairs would be quadratic. So the tile is cut into square cells one larger than the
distance: the pairs in a cell are all linked, and one sweep finds whether a neighbouring cell is linked to it.
"""

from kernelkit.language import Array, i32, inline
from kernelkit.sorting.entries import Keyed, comes_before
from kernelkit.sorting.introsort import sort
from mapper.output.duplicates.names import FARTHEST, NO_TILE
from mapper.output.duplicates.read_ends import ReadEnd


@inline
def root_of(parents: Array[i32], at: int) -> int:
    """Return the root of an item's set in a union-find forest, halving the path on the way."""
    while parents[at] != at:
        parents[at] = parents[parents[at]]
        at = parents[at]
    return at


@inline
def first_from(pairs: Array[Keyed], low: int, high: int, major: int, minor: int) -> int:
    """Return the first place in a sorted range whose keys are not below these."""
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if comes_before(pairs[middle], major, minor) else (low, middle)
    return low


@inline
def are_linked(
    ends: Array[ReadEnd], pairs: Array[Keyed], left: tuple[int, int], right: tuple[int, int], distance: int
) -> bool:
    """Return whether two neighbouring cells, each a range sorted by x, have two pairs within the distance.

    The sweep takes the right cell's pairs from the largest x down, so ever more of the left are in reach.
    """
    at, lowest, highest = left[1], 4 * FARTHEST, -4 * FARTHEST
    for other in range(right[1] - 1, right[0] - 1, -1):
        end = ends[pairs[other].item]
        while at > left[0] and ends[pairs[at - 1].item].x >= end.x - distance:
            at -= 1
            lowest, highest = min(lowest, ends[pairs[at].item].y), max(highest, ends[pairs[at].item].y)
        if lowest - distance <= end.y <= highest + distance:
            return True
    return False


@inline
def count_optical_duplicates(
    ends: Array[ReadEnd], pairs: Array[Keyed], count: int, distance: int, parents: Array[i32]
) -> int:
    """Return how many pairs of a duplicate set are optical duplicates. This reorders the pairs."""
    side = distance + 1
    column = (
        2 * FARTHEST // side + 3
    ) * side  # a key counts x within a cell, then cells along y, then along x
    for at in range(count):
        end, parents[at] = ends[pairs[at].item], at
        x, y = end.x + FARTHEST, end.y + FARTHEST
        pairs[at].major = end.group << 33 | (end.tile + FARTHEST) << 1 | end.first_mate_is_reverse
        pairs[at].minor = x // side * column + (y // side + 1) * side + x % side
    sort(pairs, count)
    links = first = 0
    while first < count:
        major, cell = pairs[first].major, pairs[first].minor // side * side
        stop = first_from(pairs, first, count, major, cell + side)
        if ends[pairs[first].item].tile != NO_TILE:
            links += stop - first - 1
            for step in (side, column - side, column, column + side):
                other = first_from(pairs, stop, count, major, cell + step)
                other_stop = first_from(pairs, other, count, major, cell + step + side)
                if are_linked(ends, pairs, (first, stop), (other, other_stop), distance):
                    one, two = root_of(parents, first), root_of(parents, other)
                    parents[two], links = one, links + (one != two)
        first = stop
    return links
