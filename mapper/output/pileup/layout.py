"""The genome in tiles of 64 bases, so that a word has a bit for each base of a tile.

Each contig starts a new tile. A *place* counts the bases of all tiles, also those past a contig's end.
"""

from typing import NamedTuple

import numpy as np
import pysam

from index.reference import WINDOW_BASES, window_at
from kernelkit.devices.device import Device
from kernelkit.language import Array, atomic_add, i64, inline, kernel, popcount, unsigned_shift
from kernelkit.sorting.intervals import Intervals, Numbers, place_intervals, united
from kernelkit.sorting.search import count_up_to
from mapper.formats.regions.targets import Targets
from mapper.formats.sam.contigs import NOT_KNOWN, HeaderContigs, PlacedGenome
from mapper.output.sort.slabs import SortedSlab

TILE_SHIFT, TILE = 6, 64
MOST_BINS, MOST_GC_TILES = 500, 1 << 20
NO_GC, GC_LEVELS = -1, TILE + 1
EACH_PAIR = 0x1555555555555555
NO_CALLS = [b"N", b"n", b"."]  # as in htsjdk


class Tiling(NamedTuple):
    contigs: HeaderContigs
    origins: Array[i64]  # the place of each contig's start
    size: int  # of the contigs
    unknown: Intervals  # the reference's N
    targets: Intervals
    bin_tiles: int  # in each bin of the depth along the genome
    gc_step: int  # every so many tiles, one stands for the bases of its GC content


@inline
def bits_between(tile: int, start: int, end: int) -> int:
    """Return a bit for each base of a tile that lies in a range of places."""
    first, stop = max(start - (tile << TILE_SHIFT), 0), min(end - (tile << TILE_SHIFT), TILE)
    return unsigned_shift(-1, TILE - (stop - first)) << first if stop > first else 0


@inline
def contig_of(tiling: Tiling, tile: int) -> int:
    return count_up_to(tiling.origins, tiling.size, tile << TILE_SHIFT) - 1


@inline
def known_bits(tiling: Tiling, tile: int, contig: int) -> int:
    """Return a bit for each base of the tile that is on its contig, and is not N."""
    unknown, origin = tiling.unknown, tiling.origins[contig]
    bits = bits_between(tile, origin, origin + tiling.contigs.lengths[contig])
    gap = count_up_to(unknown.ends, unknown.size, tile << TILE_SHIFT)
    while gap < unknown.size and unknown.starts[gap] >> TILE_SHIFT <= tile:
        bits, gap = bits & ~bits_between(tile, unknown.starts[gap], unknown.ends[gap]), gap + 1
    return bits


@inline
def gc_of(tiling: Tiling, tile: int, contig: int, known: int) -> int:
    """Return how many of a tile's bases are G or C, or NO_GC unless it is whole and in the sample."""
    if tile % tiling.gc_step or ~known or tiling.contigs.starts[contig] == NOT_KNOWN:
        return NO_GC
    start, count = tiling.contigs.starts[contig] + (tile << TILE_SHIFT) - tiling.origins[contig], 0
    for done in range(0, TILE, WINDOW_BASES):
        bases = window_at(tiling.contigs.reference, start + done) >> 2 * max(done + WINDOW_BASES - TILE, 0)
        count += popcount((bases ^ bases >> 1) & EACH_PAIR)
    return count


@kernel
def count_gc(number: int, tiling: Tiling, counts: Array[i64]) -> None:
    tile = number * tiling.gc_step
    contig = contig_of(tiling, tile)
    level = gc_of(tiling, tile, contig, known_bits(tiling, tile, contig))
    if level != NO_GC:
        atomic_add(counts, level, 1)


def bases_before(starts: Numbers, ends: Numbers, places: Numbers) -> Numbers:
    """Return how many bases of some intervals lie before each place."""
    whole = ends.searchsorted(places, "right")
    partly = np.maximum(places - np.append(starts, places.max())[whole], 0)
    before: Numbers = np.append(0, (ends - starts).cumsum())[whole] + partly
    return before


class Layout:
    """A header's contigs as tiles, on the host. Without the genome, no base counts as N."""

    def __init__(
        self, header: pysam.AlignmentHeader, genome: PlacedGenome | None, targets: Targets | None
    ) -> None:
        self.lengths, none = np.array(header.lengths, np.int64), np.zeros(0, np.int64)
        self.origins = np.append(0, (-(-self.lengths // TILE)).cumsum()) * TILE  # and the end
        self.tiles = int(self.origins[-1]) // TILE
        self.bin_tiles, self.gc_step = self.tiles // MOST_BINS + 1, self.tiles // MOST_GC_TILES + 1
        self.bins = -(-self.tiles // self.bin_tiles)
        self.knows_genome = genome is not None
        self.unknown = self._unknown(header, genome) if genome else (none, none)
        shifts = self.origins[targets.contigs] if targets else none
        self.regions = (shifts + targets.starts, shifts + targets.ends) if targets else (none, none)
        self.targets = united(*self.regions)

    def _unknown(self, header: pysam.AlignmentHeader, genome: PlacedGenome) -> tuple[Numbers, Numbers]:
        gaps = genome.gaps[np.isin(genome.gaps.letter, NO_CALLS)]
        firsts = np.array([contig.start for contig in genome.contigs], np.int64)
        owners = firsts.searchsorted(gaps["start"], "right") - 1
        numbers = np.array([header.get_tid(contig.name) for contig in genome.contigs])[owners]
        starts = self.origins[numbers] + gaps["start"] - firsts[owners]
        return united(starts[numbers >= 0], (starts + gaps["length"])[numbers >= 0])

    def _place(self, contig: int, position: int) -> int:
        return int(self.origins[contig] + min(max(position, 0), self.lengths[contig : contig + 1].sum()))

    def places_of(self, slab: SortedSlab) -> range:
        """Return a slab's own range."""
        return range(self._place(*slab.first_position), self._place(*slab.stop_position))

    def known_between(self, places: Numbers) -> Numbers:
        """Return how many bases that are not N lie between each two of the ascending places."""
        starts = self.origins[:-1]
        return np.diff(
            bases_before(starts, starts + self.lengths, places) - bases_before(*self.unknown, places)
        )

    def placed(self, device: Device, contigs: HeaderContigs) -> Tiling:
        unknown, targets = place_intervals(device, *self.unknown), place_intervals(device, *self.targets)
        origins = device.upload(self.origins)
        return Tiling(contigs, origins, len(self.lengths), unknown, targets, self.bin_tiles, self.gc_step)

    def gc_tiles(self, device: Device, tiling: Tiling) -> Numbers:
        """Return how many tiles stand for each GC content."""
        device.launch(
            count_gc, -(-self.tiles // self.gc_step), tiling, counts := device.zeros(i64, GC_LEVELS)
        )
        return device.download(counts)
