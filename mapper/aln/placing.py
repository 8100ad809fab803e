"""Give each read a place and a MAPQ without its mate, as bwa's `bwa_cal_pac_pos_core` does."""

from typing import NamedTuple

from index.locating import locate
from index.reference import Reference, mirrored
from kernelkit.arithmetic import log
from kernelkit.language import Array, Record, i32, i64, inline, kernel, u8
from mapper.aln.hits import AlnHits, extensions_in, hits_of, mismatches_in, opens_in, shift_of
from mapper.aln.options import AlnContext
from mapper.formats.reads import SECOND_MATE, SINGLE
from mapper.input.batch import Reads

UNPLACED, UNIQUE, REPEATED, RESCUED = range(4)  # kinds, in the order of XT's letters
ACROSS_STRANDS = -1  # the position of a row whose text runs from one strand's end into the other
ALONE_MAPQ, AT_LIMIT_MAPQ, SUBOPTIMAL_MAPQ = 37, 25, 23
PHRED_PER_NAT, MOST_SUBOPTIMAL = 4.343, 255


class Placement(Record):
    """Where a read is reported, with what its record says of that. Pairing and rescue may change it."""

    position: i64  # on the forward strand, of all contigs end to end
    best_places: i64
    other_places: i64
    mismatches: i32
    opens: i32
    extensions: i32
    shift: i32  # of the drawn hit. As in bwa, it stays if pairing picks another.
    kind: u8
    mapq: u8
    own_mapq: u8  # without the mate's help
    reverse: bool
    proper: bool


class Drawn(NamedTuple):
    """The results of `Draws.take` for a window's single reads, and then for its pairs.

    If `size` is 0, every read takes its first place.
    """

    places: Array[i64]
    size: int
    singles: int


@inline
def suboptimal_penalty(suboptimal: int) -> int:
    """Return what so many suboptimal places take from a MAPQ."""
    return int(PHRED_PER_NAT * log(min(suboptimal, MOST_SUBOPTIMAL)) + 0.5)


@inline
def forward_place(reference: Reference, start: int, span: int) -> tuple[int, bool]:
    """Return the position and strand of a read whose reverse complement starts there in the text."""
    if start < reference.length:
        return (start, True) if start + span <= reference.length else (ACROSS_STRANDS, False)
    return max(mirrored(reference, start) - span + 1, 0), False


@inline
def take_edits(placement: Placement, edits: int) -> None:
    placement.mismatches, placement.opens = mismatches_in(edits), opens_in(edits)
    placement.extensions = extensions_in(edits)


@inline
def own_mapq_of(placement: Placement, allowed: int) -> int:
    """Return the MAPQ of a read without regard to its mate."""
    if placement.best_places != 1:
        return 0
    if placement.mismatches == allowed:
        return AT_LIMIT_MAPQ
    return (
        max(SUBOPTIMAL_MAPQ - suboptimal_penalty(placement.other_places), 0)
        if placement.other_places
        else ALONE_MAPQ
    )


@kernel
def choose_row(
    number: int, reads: Reads, hits: AlnHits, drawn: Drawn, placements: Array[Placement], rows: Array[i64]
) -> None:
    """Find the row of one read's drawn place, and count its best and its suboptimal places."""
    (own, count), read, placement = hits_of(hits, number), reads.items[number], placements[number]
    turn = read.rank if read.role == SINGLE else drawn.singles + 2 * read.rank + (read.role == SECOND_MATE)
    chosen, best, others = drawn.places[turn] if drawn.size else 0, 0, 0
    for at in range(count):
        hit = own[at]
        if hit.score > own[0].score:
            others += hit.size
            continue
        if best <= chosen < best + hit.size:
            rows[number], placement.shift = hit.first + chosen - best, shift_of(hit.edits)
            take_edits(placement, hit.edits)
        best += hit.size
    placement.best_places, placement.other_places = best, others


@kernel
def place_read(
    number: int,
    lengths: Array[i32],
    allowed: Array[u8],
    reference: Reference,
    starts: Array[i64],
    placements: Array[Placement],
) -> None:
    """Set one read's position and MAPQ. A read across the strands stays unplaced, but keeps its MAPQ."""
    placement, length = placements[number], lengths[number]
    if not placement.best_places:
        return
    placement.mapq = placement.own_mapq = own_mapq_of(placement, allowed[length])
    placement.position, placement.reverse = forward_place(reference, starts[number], length + placement.shift)
    if placement.position != ACROSS_STRANDS:
        placement.kind = UNIQUE if placement.best_places == 1 else REPEATED


def place_reads(context: AlnContext, reads: Reads, hits: AlnHits, drawn: Drawn) -> Array[Placement]:
    """Return each read's placement, before pairing."""
    device, size = context.device, reads.size
    placements, rows = device.zeros(Placement, size), device.zeros(i64, size)
    device.launch(choose_row, size, reads, hits, drawn, placements, rows)
    locate(device, context.fm, rows)
    device.launch(place_read, size, hits.lengths, context.allowed, context.reference, rows, placements)
    return placements
