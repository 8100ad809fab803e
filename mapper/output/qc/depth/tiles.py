"""Adding up footprints to the depth of each base in a range. Only the tiles that they touch take memory.

A tile's cells first get the steps of the depth from base to base, and then their sums. A cell has
mosdepth's depth in its low half, and Picard's above that.
"""

from typing import NamedTuple

from kernelkit.collectives import scan, sizes_to_starts
from kernelkit.devices.device import Device
from kernelkit.language import (
    Array,
    Record,
    atomic_add,
    atomic_or,
    i32,
    i64,
    inline,
    kernel,
    popcount,
    trailing_zeros,
)
from mapper.output.qc.depth.exclusions import LOW_QUALITY, OVERLAPPING
from mapper.output.qc.depth.footprints import (
    COPIES,
    COUNTS,
    FOR_PICARD,
    IS_PROPER_MATE,
    IS_UNGAPPED,
    Footprint,
    Footprints,
    masks_of,
)
from mapper.output.qc.depth.layout import TILE, TILE_SHIFT, Tiling, bits_between, contig_of, known_bits

PICARD_SHIFT = 32
WORD_SHIFT, WORD = 6, 64
UNUSED = -1


class Tile(Record):
    number: i64
    known: i64  # as from `known_bits`
    contig: i64


class Used(NamedTuple):
    """A range of places, with a bit for each of its tiles that is used, and the count before each word."""

    start: int
    stop: int
    bits: Array[i64]
    ranks: Array[i64]


class Buckets(NamedTuple):
    """The footprints by their template's number, modulo a power of two."""

    starts: Array[i64]
    members: Array[i32]
    mask: int


class Tiles(NamedTuple):
    used: Used
    items: Array[Tile]
    cells: Array[i64]


@inline
def tiles_in_range(own: Footprint, used: Used) -> tuple[int, int]:
    """Return the first tile of a footprint in the range, and that after its last."""
    start, end = max(own.start, used.start), min(own.end, used.stop)
    return start >> TILE_SHIFT, (end - 1 >> TILE_SHIFT) + 1 if end > start else 0


@inline
def rank_of(used: Used, tile: int) -> int:
    """Return a tile's number among those that are used, or UNUSED."""
    at = tile - (used.start >> TILE_SHIFT)
    bits = used.bits[at >> WORD_SHIFT] << WORD - 1 - at % WORD
    return used.ranks[at >> WORD_SHIFT] + popcount(bits) - 1 if bits < 0 else UNUSED


@kernel
def mark_tiles(number: int, footprints: Footprints, used: Used, buckets: Buckets, turns: Array[i32]) -> None:
    """Mark a footprint's tiles as used, and give it a turn in its bucket."""
    own = footprints.items[number]
    first, stop = tiles_in_range(own, used)
    for at in range(first - (used.start >> TILE_SHIFT), stop - (used.start >> TILE_SHIFT)):
        if not used.bits[at >> WORD_SHIFT] >> at % WORD & 1:
            atomic_or(used.bits, at >> WORD_SHIFT, 1 << at % WORD)
    turns[number] = (
        atomic_add(buckets.starts, own.template & buckets.mask, 1) if own.end > own.start else UNUSED
    )


@kernel
def fill_bucket(number: int, footprints: Footprints, buckets: Buckets, turns: Array[i32]) -> None:
    if turns[number] != UNUSED:
        buckets.members[buckets.starts[footprints.items[number].template & buckets.mask] + turns[number]] = (
            number
        )


@kernel
def count_used(word: int, used: Used) -> None:
    used.ranks[word] = popcount(used.bits[word])


@kernel
def list_used(word: int, tiling: Tiling, tiles: Tiles) -> None:
    bits = tiles.used.bits[word]
    for rank in range(tiles.used.ranks[word], tiles.used.ranks[word + 1]):
        tile, bit = tiles.items[rank], trailing_zeros(bits)
        tile.number, bits = (tiles.used.start >> TILE_SHIFT) + WORD * word + bit, bits ^ 1 << bit
        tile.contig = contig_of(tiling, tile.number)
        tile.known = known_bits(tiling, tile.number, tile.contig)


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
    words, size = (places[-1] // TILE - places.start // TILE) // WORD + 1, footprints.size
    used = Used(places.start, places.stop, device.zeros(i64, words), device.empty(i64, words + 1))
    slots, turns = 1 << size.bit_length(), device.empty(i32, size)
    buckets = Buckets(device.zeros(i64, slots + 1), device.empty(i32, size), slots - 1)
    device.launch(mark_tiles, size, footprints, used, buckets, turns)
    scan(device, buckets.starts)
    device.launch(fill_bucket, size, footprints, buckets, turns)
    device.launch(count_used, words, used)
    count = sizes_to_starts(device, used.ranks)
    tiles = Tiles(used, device.empty(Tile, count), device.zeros(i64, TILE * count))
    device.launch(list_used, words, tiling, tiles)
    device.launch(add_footprint, size, footprints, buckets, tiles, counts)
    return tiles
