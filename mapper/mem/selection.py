"""Choose which hits become records and which go in XA, as bwa's `mem_reg2sam` and `mem_gen_alt` do."""

from typing import NamedTuple

from kernelkit.collectives import sizes_to_starts
from kernelkit.language import Array, Record, i32, i64, inline, kernel
from mapper.input.batch import Reads
from mapper.mem.context import Context
from mapper.mem.hits import NOT_SECONDARY, MemHit, hits_of
from mapper.mem.mapq import single_mapq
from mapper.mem.options import Options, share_of
from mapper.mem.pairing import PairingResult
from mapper.mem.ranking import Ranked

UNREPORTED, AS_PRIMARY, AS_SUPPLEMENTARY, AS_SECONDARY = range(4)
SPLIT_AS_SECONDARY = 4  # under -M: supplementary in all but its flag
UNLISTED = -1


class MemAlignment(Record):
    """A hit that the output mentions, in a record or in XA (bwa's `mem_aln_t`)."""

    read: i32
    hit: i32  # the hit's number in the batch
    kind: i32
    mapq: i32
    listed_under: i32  # the hit, in the batch, whose XA has this one; or UNLISTED
    # Set with the CIGAR:
    position: i32  # on the contig, from 0
    ref_length: i32
    clipped_before: i32  # along the forward strand
    clipped_after: i32
    edits: i32
    operation_count: i32  # without the clips
    operations_at: i64
    reverse: bool


class MemAlignments(NamedTuple):
    """A batch's alignments. Read r has items[starts[r]:starts[r + 1]], with its records in output order."""

    items: Array[MemAlignment]
    starts: Array[i64]


class HitTally(Record):
    """Whether a hit gets a record, and how many hits score well enough for that record's XA."""

    listable: i32
    listable_alt: i32  # how many of those are ALT hits
    reported: bool


@inline
def is_reported(
    hits: Array[MemHit], at: int, primary_count: int, pairing: PairingResult, options: Options
) -> bool:
    """Return whether the hit gets a record of its own."""
    hit = hits[at]
    if pairing.paired and at != primary_count:  # hits[primary_count] is the best ALT hit
        return at == pairing.chosen
    if hit.score < options.min_score or hit.secondary_to == NOT_SECONDARY:
        return hit.score >= options.min_score
    if hit.is_alt or not options.report_all:
        return False
    return hit.score >= share_of(hits[hit.secondary_to].score, options.drop_ratio)


@inline
def is_listable(hits: Array[MemHit], hit: MemHit, options: Options) -> bool:
    """Return whether the hit is secondary to another, and scores well enough for that one's XA."""
    return hit.listed_under != NOT_SECONDARY and hit.score >= hits[hit.listed_under].score * options.xa_ratio


@inline
def is_listed(hits: Array[MemHit], hit: MemHit, tallies: Array[HitTally], options: Options) -> bool:
    """Return whether the hit appears in an XA tag. A list that would be too long is left out whole."""
    if options.report_all or not is_listable(hits, hit, options):
        return False
    tally = tallies[hit.listed_under]
    return (
        tally.reported
        and tally.listable <= options.xa_hits_with_alt
        and (tally.listable_alt > 0 or tally.listable <= options.xa_hits_without_alt)
    )


@kernel
def count_alignments(
    item: int,
    ranked: Ranked,
    pairings: Array[PairingResult],
    options: Options,
    all_tallies: Array[HitTally],
    counts: Array[i64],
) -> None:
    """Fill in the tallies of one read's hits, and count the hits that its output mentions."""
    number = ranked.order.items[item]
    (hits, count), tallies = hits_of(ranked.hits, number), all_tallies + ranked.hits.starts[number]
    for at in range(count):
        tallies[at].reported = is_reported(hits, at, ranked.primary_counts[number], pairings[number], options)
        tallies[at].listable = tallies[at].listable_alt = 0
    for at in range(count):
        if is_listable(hits, hits[at], options):
            tallies[hits[at].listed_under].listable += 1
            tallies[hits[at].listed_under].listable_alt += hits[at].is_alt
    mentioned = 0
    for at in range(count):
        mentioned += tallies[at].reported or is_listed(hits, hits[at], tallies, options)
    counts[number] = mentioned


@kernel
def list_alignments(
    item: int,
    ranked: Ranked,
    pairings: Array[PairingResult],
    options: Options,
    all_tallies: Array[HitTally],
    alignments: MemAlignments,
) -> None:
    """Write one read's alignments, each with its kind and its MAPQ."""
    number = ranked.order.items[item]
    hits, count = hits_of(ranked.hits, number)
    offset = ranked.hits.starts[number]
    pairing = pairings[number]
    tallies, place, primary_mapq = all_tallies + offset, alignments.starts[number], -1
    for at in range(count):
        hit, listed = hits[at], is_listed(hits, hits[at], tallies, options)
        if not listed and not tallies[at].reported:
            continue
        alignment = alignments.items[place]
        place += 1
        alignment.read, alignment.hit, alignment.mapq = number, offset + at, 0
        alignment.listed_under = offset + hit.listed_under if listed else UNLISTED
        if not tallies[at].reported or hit.secondary_to != NOT_SECONDARY:
            alignment.kind = AS_SECONDARY if tallies[at].reported else UNREPORTED
            continue
        alignment.mapq = (
            pairing.mapq if pairing.paired and at == pairing.chosen else single_mapq(hit, options)
        )
        if primary_mapq < 0:
            alignment.kind, primary_mapq = AS_PRIMARY, alignment.mapq
            continue
        alignment.kind = (
            SPLIT_AS_SECONDARY if options.split_as_secondary and not pairing.paired else AS_SUPPLEMENTARY
        )
        if not (hit.is_alt or options.keep_split_mapq or options.five_prime_primary):
            alignment.mapq = min(alignment.mapq, primary_mapq)


def select(context: Context, reads: Reads, ranked: Ranked, pairings: Array[PairingResult]) -> MemAlignments:
    """Return the alignments that the output mentions. They have no CIGARs yet."""
    device, options = context.device, context.options
    starts, tallies = device.empty(i64, reads.size + 1), device.empty(HitTally, len(ranked.hits.items))
    device.launch(count_alignments, reads.size, ranked, pairings, options, tallies, starts)
    alignments = MemAlignments(device.empty(MemAlignment, sizes_to_starts(device, starts)), starts)
    device.launch(list_alignments, reads.size, ranked, pairings, options, tallies, alignments)
    return alignments
