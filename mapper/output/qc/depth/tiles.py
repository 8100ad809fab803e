"""Adding up footprints to the depth of each base in a range.

A tile's cells first get the steps of the depth from base to base, and then their sums. A cell has
mosdepth's depth in its low half, and Picard's above that.
"""

from kernelkit.devices.device import Device
from kernelkit.language import (
    Array,
    atomic_add,
    i64,
    inline,
    kernel,
    popcount,
    trailing_zeros,
)
from mapper.output.pileup.layout import TILE, Tiling, bits_between
from mapper.output.pileup.tiles import Buckets, Tiles, rank_of, tiles_in_range, used_tiles
from mapper.output.qc.depth.exclusions import LOW_QUALITY, OVERLAPPING
from mapper.output.qc.depth.footprints import (
    COPIES,
    COUNTS,
    FOR_PICARD,
    IS_PROPER_MATE,
    IS_UNGAPPED,
    Footprints,
    masks_of,
)

PICARD_SHIFT = 32


@inline
def left_to_others(footprints: Footprints, buckets: Buckets, number: int, tile: int) -> tuple[int, int]:
    """Return the bases of a tile that later records of the template count: for mosdepth, and for Picard.

    mosdepth minds only proper mates. If neither has a gap, it ends the first where the second starts.
    """
    own = footprints.items[number]
    bucket, aligned, good = buckets.starts + (own.template & buckets.mask), 0, 0
    for member in range(bucket[0], bucket[1]):
        other = footprints.items[buckets.members[member]]
        if buckets.members[member] > number and other.template == own.template:
            shared = own.kinds & other.kinds
            if shared & IS_PROPER_MATE and shared & IS_UNGAPPED:
                aligned |= bits_between(tile, other.start, own.end)
            if bits_between(tile, other.start, other.end):
                masks = masks_of(footprints, other, tile)
                aligned, good = aligned | (masks.aligned if shared & IS_PROPER_MATE else 0), good | masks.good
    return aligned, good


@inline
def add_steps(cells: Array[i64], bits: int, amount: int) -> None:
    edges = bits ^ bits << 1
    while edges:
        at = trailing_zeros(edges)
        atomic_add(cells, at, amount if bits >> at & 1 else -amount)
        edges ^= 1 << at


@kernel
def add_footprint(
    number: int, footprints: Footprints, buckets: Buckets, tiles: Tiles, counts: Array[i64]
) -> None:
    own, poor, overlapping = footprints.items[number], 0, 0
    first, stop = tiles_in_range(own, tiles.used)
    for tile in range(first, stop):
        masks, rank = masks_of(footprints, own, tile), rank_of(tiles.used, tile)
        inside = bits_between(tile, tiles.used.start, tiles.used.stop)
        examined = inside & tiles.items[rank].known if own.kinds & FOR_PICARD else 0
        aligned, good = left_to_others(footprints, buckets, number, tile)
        add_steps(tiles.cells + TILE * rank, masks.aligned & ~aligned & inside, 1)
        add_steps(tiles.cells + TILE * rank, masks.good & ~good & examined, 1 << PICARD_SHIFT)
        poor += popcount(masks.aligned & ~masks.good & examined)
        overlapping += popcount(masks.good & good & examined)
    if poor:
        atomic_add(counts, number % COPIES * COUNTS + LOW_QUALITY, poor)
    if overlapping:
        atomic_add(counts, number % COPIES * COUNTS + OVERLAPPING, overlapping)


def stepped_tiles(
    device: Device, tiling: Tiling, footprints: Footprints, places: range, counts: Array[i64]
) -> Tiles:
    """Return the used tiles of a range with their steps, and count the bases that Picard excludes."""
    tiles, buckets = used_tiles(device, tiling, footprints.items, places)
    device.launch(add_footprint, footprints.size, footprints, buckets, tiles, counts)
    return tiles
