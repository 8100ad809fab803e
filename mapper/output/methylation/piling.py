"""Adding up the records' evidence at each cytosine. Where mates overlap, at most one of them counts.

A tile has a plane of cells for each context that gets a file. A cell has the methylated calls in its low
half, and the unmethylated above them.
"""

from typing import NamedTuple

from kernelkit.language import Array, atomic_add, i64, inline, kernel, u16
from mapper.output.methylation.evidence import (
    CONTEXT_SHIFT,
    METHYLATED,
    NOTHING,
    OF_TOP_STRAND,
    ON_CONTROL,
    OTHER_BASE,
    QUALITY_MASK,
    STATE_SHIFT,
    STATES,
    Calling,
)
from mapper.output.methylation.options import CHH, CONTEXTS
from mapper.output.pileup.footprints import Footprint
from mapper.output.pileup.layout import TILE, TILE_SHIFT
from mapper.output.pileup.tiles import Buckets, Tiles, rank_of

UNMETHYLATED_SHIFT = 32
NO_MATE = -1
TOTAL_COPIES, TOTAL_CELLS = 256, 2 * CONTEXTS * STATES  # outside the control contig, and then on it


class Pile(NamedTuple):
    items: Array[Footprint]
    details: Array[u16]
    buckets: Buckets
    tiles: Tiles
    planes: int


@inline
def site_width(calling: Calling, context: int) -> int:
    return context + 2 if calling.merges and context != CHH else 1


@inline
def mate_in(pile: Pile, number: int) -> int:
    """Return the number of a footprint's mate, if that counts and is of the same strand."""
    own = pile.items[number]
    bucket = pile.buckets.starts + (own.template & pile.buckets.mask)
    for member in range(bucket[0], bucket[1]):
        other = pile.items[pile.buckets.members[member]]
        is_mate = pile.buckets.members[member] != number and other.template == own.template
        if is_mate and not (own.kinds ^ other.kinds) & OF_TOP_STRAND:
            return pile.buckets.members[member]
    return NO_MATE


@inline
def quality_beside(own: int, other: int, wins_ties: bool) -> int:
    """Return a base's quality given its mate's, as MethylDackel's `cust_tweak_overlap_quality` does."""
    quality, others = own & QUALITY_MASK, other & QUALITY_MASK
    if own >> STATE_SHIFT != other >> STATE_SHIFT:
        return quality - others
    return quality * 6 // 5 if quality + wins_ties > others else 0


@kernel
def pile_up(number: int, pile: Pile, calling: Calling, totals: Array[i64]) -> None:
    own, used = pile.items[number], pile.tiles.used
    if own.end <= max(own.start, used.start):
        return
    mate = mate_in(pile, number)
    other = pile.items[number if mate == NO_MATE else mate]
    totals = totals + (
        number % TOTAL_COPIES * TOTAL_CELLS + CONTEXTS * STATES * (own.kinds & ON_CONTROL != 0)
    )
    for place in range(own.start, min(own.end, used.stop)):
        detail = pile.details[own.first_detail + place - own.start]
        state, context = detail >> STATE_SHIFT & 3, detail >> CONTEXT_SHIFT
        site = place + (site_width(calling, context) - 1 if own.kinds & OF_TOP_STRAND else 0)
        if state in (NOTHING, OTHER_BASE) or not used.start <= site < used.stop:
            continue
        is_shared = mate != NO_MATE and other.start <= place < other.end
        beside = pile.details[other.first_detail + place - other.start] if is_shared else NOTHING
        if quality_beside(detail, beside, number > mate) < calling.least_quality:
            continue
        if calling.has_statistics:
            atomic_add(totals, context * STATES + state - METHYLATED, 1)
        if calling.planes[context] >= 0:
            plane = rank_of(used, site >> TILE_SHIFT) * pile.planes + calling.planes[context]
            atomic_add(
                pile.tiles.cells, TILE * plane + site % TILE, 1 << UNMETHYLATED_SHIFT * (state != METHYLATED)
            )
