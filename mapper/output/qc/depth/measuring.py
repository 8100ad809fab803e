"""Measuring the depth in the range of one sorted slab. Uncovered bases are left to a subtraction."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelkit.devices.device import Device
from kernelkit.host.ranges import cut_ranges
from kernelkit.language import Array, Record, atomic_add, atomic_max, dtype_of, i64, inline, kernel
from mapper.formats.sam.contigs import HeaderContigs
from mapper.output.pileup.layout import GC_LEVELS, NO_GC, TILE, TILE_SHIFT, Layout, Tiling, gc_of
from mapper.output.pileup.tiles import UNUSED, Tiles, rank_of
from mapper.output.qc.depth.exclusions import CAPPED, DEPTH_CAP, adapter_chunks
from mapper.output.qc.depth.footprints import COPIES, COUNTS, Filters, footprints_of
from mapper.output.qc.depth.tiles import PICARD_SHIFT, stepped_tiles
from mapper.output.qc.histograms import Histogram, Numbers
from mapper.output.sort.slabs import SortedSlab

# A contig has a histogram of depths for each kind of base. One in several regions counts for each.
KNOWN, UNKNOWN, IN_REGION, ON_TARGETS, KINDS = range(5)
DEPTH_BITS = PICARD_SHIFT  # in a key, below the contig and the kind
PIECE_BASES = 4096
NO_REGION = -1
PICARD_AT = COPIES * COUNTS  # where the parts of the tallies start
GC_AT = PICARD_AT + COPIES * (DEPTH_CAP + 1)
BINS_AT = GC_AT + GC_LEVELS


class Piece(Record):
    """Some places of a region, or of the targets as a whole."""

    start: i64
    end: i64
    contig: i64
    region: i64


class Depths(NamedTuple):
    """Histograms for the contigs from `first` on. Each contig's are as wide as its greatest depth needs."""

    counts: Array[i64]
    starts: Array[i64]
    first: int


class Measured(NamedTuple):
    """What a slab adds to the totals."""

    contigs: Numbers  # that have records
    tallies: Numbers
    depths: Histogram  # of keys
    regions: Numbers
    region_sums: Numbers


@kernel
def sum_tile(
    rank: int, tiling: Tiling, tiles: Tiles, first_contig: int, deepest: Array[i64], tallies: Array[i64]
) -> None:
    """Leave mosdepth's depths in a tile's cells, and count Picard's."""
    tile, cells, both = tiles.items[rank], tiles.cells + TILE * rank, 0
    picard = tallies + (PICARD_AT + rank % COPIES * (DEPTH_CAP + 1))
    most = total = capped = run = 0
    for at in range(TILE + 1):
        before = min(both >> PICARD_SHIFT, DEPTH_CAP)
        both = both + cells[at] if at < TILE else 0
        if min(both >> PICARD_SHIFT, DEPTH_CAP) != before:
            if before:
                atomic_add(picard, before, run)
            run = 0
        depth, run, capped = (
            both % (1 << PICARD_SHIFT),
            run + 1,
            capped + max((both >> PICARD_SHIFT) - DEPTH_CAP, 0),
        )
        if at < TILE:
            cells[at], most, total = depth, max(most, depth), total + depth * (tile.known >> at & 1)
    if most > deepest[tile.contig - first_contig]:
        atomic_max(deepest, tile.contig - first_contig, most)
    if capped:
        atomic_add(tallies, rank % COPIES * COUNTS + CAPPED, capped)
    atomic_add(tallies, BINS_AT + tile.number // tiling.bin_tiles, total)
    level = gc_of(tiling, tile.number, tile.contig, tile.known)
    if level != NO_GC:
        atomic_add(tallies, GC_AT + level, total)


@inline
def count_cells(cells: Array[i64], first: int, stop: int, depths: Depths, contig: int, kind: int) -> int:
    """Count some cells of a tile by their depth, a run at a time, and return their sum."""
    start, end = depths.starts[contig - depths.first], depths.starts[contig - depths.first + 1]
    counts, total, run = depths.counts + (start + (end - start) // KINDS * kind), 0, 0
    for at in range(first, stop):
        depth, run = cells[at], run + 1
        if at + 1 == stop or cells[at + 1] != depth:
            if depth:
                atomic_add(counts, depth, run)
            total, run = total + depth * run, 0
    return total


@kernel
def count_tile(rank: int, tiles: Tiles, depths: Depths) -> None:
    tile, first = tiles.items[rank], 0
    for at in range(1, TILE + 1):
        is_known = tile.known >> first & 1
        if at == TILE or tile.known >> at & 1 != is_known:
            count_cells(
                tiles.cells + TILE * rank, first, at, depths, tile.contig, KNOWN if is_known else UNKNOWN
            )
            first = at


@kernel
def count_piece(number: int, pieces: Array[Piece], tiles: Tiles, depths: Depths, sums: Array[i64]) -> None:
    piece, total = pieces[number], 0
    at, end = max(piece.start, tiles.used.start), min(piece.end, tiles.used.stop)
    kind = ON_TARGETS if piece.region == NO_REGION else IN_REGION
    while at < end:
        rank, stop = rank_of(tiles.used, at >> TILE_SHIFT), min((at | TILE - 1) + 1, end)
        if rank != UNUSED:
            first = at % TILE
            total += count_cells(
                tiles.cells + TILE * rank, first, first + stop - at, depths, piece.contig, kind
            )
        at = stop
    sums[number] = total * (kind == IN_REGION)


def pieces_of(layout: Layout) -> NDArray[np.void]:
    """Return the regions and the targets as a whole in short pieces, in the order of their starts."""
    starts, ends = map(np.concatenate, zip(layout.regions, layout.targets, strict=True))
    _, owners, piece_starts = cut_ranges(starts, ends, PIECE_BASES)
    pieces = np.zeros(len(owners), dtype_of(Piece))
    pieces["start"] = piece_starts
    pieces["end"] = np.minimum(pieces["start"] + PIECE_BASES, ends[owners])
    pieces["contig"] = layout.origins.searchsorted(pieces["start"], "right") - 1
    pieces["region"] = np.where(owners < len(layout.regions[0]), owners, NO_REGION)
    return pieces[pieces["start"].argsort()]


class DepthMeter:
    """Any worker of the device may call `measure`."""

    def __init__(self, device: Device, layout: Layout, contigs: HeaderContigs) -> None:
        self._device, self._layout, pieces = device, layout, pieces_of(layout)
        self.tiling = layout.placed(device, contigs)
        self._filters = Filters(self.tiling, device.upload(adapter_chunks()))
        self._pieces, self._piece_starts, self._regions = (
            device.upload(pieces),
            pieces["start"].copy(),
            pieces["region"],
        )

    def measure(self, slab: SortedSlab) -> Measured:
        device, none = self._device, np.zeros(0, np.int64)
        places = self._layout.places_of(slab)
        tallies = device.zeros(i64, BINS_AT + self._layout.bins)
        footprints = footprints_of(device, slab, self._filters, tallies, bool(places))
        if not places:
            return Measured(slab.used_contigs(), device.download(tallies), Histogram(none, none), none, none)
        tiles, contigs = stepped_tiles(device, self.tiling, footprints, places, tallies), slab.contigs
        deepest = device.zeros(i64, len(contigs))
        device.launch(sum_tile, len(tiles.items), self.tiling, tiles, contigs.start, deepest, tallies)

        widths = device.download(deepest) + 1
        starts = np.append(0, KINDS * widths.cumsum())
        depths = Depths(device.zeros(i64, int(starts[-1])), device.upload(starts), contigs.start)
        device.launch(count_tile, len(tiles.items), tiles, depths)
        first, stop = self._piece_starts.searchsorted([places.start - PIECE_BASES, places.stop]).tolist()
        sums = device.empty(i64, stop - first)
        device.launch(count_piece, len(sums), self._pieces + first, tiles, depths, sums)

        cells, counts = Histogram.of_counts(device.download(depths.counts))
        owners = starts.searchsorted(cells, "right") - 1
        kinds, found = np.divmod(cells - starts[owners], widths[owners])
        keys = (KINDS * (contigs.start + owners) + kinds) << DEPTH_BITS | found
        return Measured(
            slab.used_contigs(),
            device.download(tallies),
            Histogram(keys, counts),
            self._regions[first:stop],
            device.download(sums),
        )
