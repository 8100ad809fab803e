"""The tiles of a range that footprints touch. Only those take memory, with some cells for each base."""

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
from mapper.output.pileup.footprints import Footprint
from mapper.output.pileup.layout import TILE, TILE_SHIFT, Tiling, contig_of, known_bits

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
def mark_tiles(number: int, items: Array[Footprint], used: Used, buckets: Buckets, turns: Array[i32]) -> None:
    """Mark a footprint's tiles as used, and give it a turn in its bucket."""
    own = items[number]
    first, stop = tiles_in_range(own, used)
    for at in range(first - (used.start >> TILE_SHIFT), stop - (used.start >> TILE_SHIFT)):
        if not used.bits[at >> WORD_SHIFT] >> at % WORD & 1:
            atomic_or(used.bits, at >> WORD_SHIFT, 1 << at % WORD)
    turns[number] = (
        atomic_add(buckets.starts, own.template & buckets.mask, 1) if own.end > own.start else UNUSED
    )


@kernel
def fill_bucket(number: int, items: Array[Footprint], buckets: Buckets, turns: Array[i32]) -> None:
    if turns[number] != UNUSED:
        buckets.members[buckets.starts[items[number].template & buckets.mask] + turns[number]] = number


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


def used_tiles(
    device: Device, tiling: Tiling, items: Array[Footprint], places: range, planes: int = 1
) -> tuple[Tiles, Buckets]:
    """Return the used tiles with so many planes of zeros each, and the footprints by their templates."""
    words, size = (places[-1] // TILE - places.start // TILE) // WORD + 1, len(items)
    used = Used(places.start, places.stop, device.zeros(i64, words), device.empty(i64, words + 1))
    slots, turns = 1 << size.bit_length(), device.empty(i32, size)
    buckets = Buckets(device.zeros(i64, slots + 1), device.empty(i32, size), slots - 1)
    device.launch(mark_tiles, size, items, used, buckets, turns)
    scan(device, buckets.starts)
    device.launch(fill_bucket, size, items, buckets, turns)
    device.launch(count_used, words, used)
    count = sizes_to_starts(device, used.ranks)
    tiles = Tiles(used, device.empty(Tile, count), device.zeros(i64, planes * TILE * count))
    device.launch(list_used, words, tiling, tiles)
    return tiles, buckets
