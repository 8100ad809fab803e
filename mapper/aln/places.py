"""Locate all the places of the reads that need them for pairing or XA, as bwa's `bwa_cal_pac_pos_pe` does."""

from typing import NamedTuple

from index.locating import locate
from kernelkit.collectives import sizes_to_starts
from kernelkit.host.errors import OutOfDeviceMemoryError
from kernelkit.language import Array, i32, i64, inline, kernel
from mapper.aln.hits import AlnHits, hits_of
from mapper.aln.options import AlnContext, AlnOptions
from mapper.aln.placing import UNPLACED, Placement
from mapper.formats.reads import SINGLE
from mapper.input.batch import Reads, mate_of


class Places(NamedTuple):
    """A batch's places. Read r has those from starts[r] to starts[r + 1], in the order of hits and rows."""

    texts: Array[i64]  # where each starts in the text
    hits: Array[i32]  # its hit, in the batch
    owners: Array[i32]  # its read
    starts: Array[i64]


@inline
def places_of(placement: Placement) -> int:
    """Return how many places the read's hits have in all."""
    return placement.best_places + placement.other_places


@inline
def are_placed(reads: Reads, placements: Array[Placement], number: int) -> bool:
    """Return whether the read has a mate, and both have a place."""
    if reads.items[number].role == SINGLE:
        return False
    return placements[number].kind != UNPLACED and placements[mate_of(reads, number)].kind != UNPLACED


@inline
def are_too_common(reads: Reads, placements: Array[Placement], number: int, options: AlnOptions) -> bool:
    """Return whether either mate has more places than sampe's -o. They then get neither pairing nor XA."""
    most = max(places_of(placements[number]), places_of(placements[mate_of(reads, number)]))
    return most > options.max_occurrences


@kernel
def count_places(
    number: int, reads: Reads, placements: Array[Placement], options: AlnOptions, counts: Array[i64]
) -> None:
    """Count the places of one read that must be located, which is all of them or none."""
    count = places_of(placements[number])
    if are_placed(reads, placements, number):
        counts[number] = 0 if are_too_common(reads, placements, number, options) else count
    else:
        counts[number] = count if count <= options.xa_hits + 1 else 0


@kernel
def list_rows(number: int, hits: AlnHits, places: Places) -> None:
    """List the rows of one read's hits, if its places are needed."""
    (own, count), place = hits_of(hits, number), places.starts[number]
    for at in range(count if place < places.starts[number + 1] else 0):
        for row in range(own[at].first, own[at].first + own[at].size):
            places.texts[place] = row
            places.hits[place] = hits.starts[number] + at
            places.owners[place] = number
            place += 1


def locate_places(
    context: AlnContext, reads: Reads, hits: AlnHits, placements: Array[Placement], most: int
) -> Places:
    """Return the places that pairing and XA need.

    More than `most` of them count as a lack of memory, unless the batch is too small to halve.
    """
    device, starts = context.device, context.device.empty(i64, reads.size + 1)
    device.launch(count_places, reads.size, reads, placements, context.options, starts)
    if (total := sizes_to_starts(device, starts)) > most and reads.size > 2:
        raise OutOfDeviceMemoryError(f"a batch has {total:,} places")
    places = Places(device.empty(i64, total), device.empty(i32, total), device.empty(i32, total), starts)
    device.launch(list_rows, reads.size, hits, places)
    locate(device, context.fm, places.texts)
    return places
