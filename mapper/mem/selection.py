"""Choose which hits become records and which go in XA, as bwa's `mem_reg2sam` and `mem_gen_alt` do."""

from typing import NamedTuple

from index.reference import Reference
from kernelkit.collectives import sizes_to_starts, work_of
from kernelkit.language import Array, Record, i32, i64, inline, kernel, popcount, trailing_zeros, u8
from kernelkit.teamwork import append_place, meet, team_sum, value_of, votes
from mapper.input.batch import Reads
from mapper.mem.context import Context
from mapper.mem.hits import NOT_SECONDARY, UNSCORED, MemHit, MemHits, hits_of
from mapper.mem.insert_sizes import InsertRanges
from mapper.mem.mapq import paired_mapq, single_mapq
from mapper.mem.options import Options, share_of
from mapper.mem.pairing import PairingResult
from mapper.mem.ranking import Ranked
from mapper.mem.window_search import TANDEM_PASS, WindowSearch, WindowSearches, add_tandem_search, run_pass

UNREPORTED, AS_PRIMARY, AS_SUPPLEMENTARY, AS_SECONDARY = range(4)
SPLIT_AS_SECONDARY = 4  # under -M: supplementary in all but its flag
UNLISTED = -1
LISTABLE, LISTABLE_ALT = 1, 1 << 32  # a hit's tally counts the hits that could be in its XA, and the ALT ones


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
def roles_of(
    ranked: Ranked, number: int, at: int, pairing: PairingResult, tallies: Array[i64], options: Options
) -> tuple[bool, bool]:
    """Return whether a hit gets a record, and whether it is in XA. An XA that is too long is left out."""
    hits, primary_count = hits_of(ranked.hits, number)[0], ranked.primary_counts[number]
    reported, head = is_reported(hits, at, primary_count, pairing, options), hits[at].listed_under
    if options.report_all or not is_listable(hits, hits[at], options):
        return reported, False
    listable, has_alt = tallies[head] % LISTABLE_ALT, tallies[head] >= LISTABLE_ALT
    fits = listable <= options.xa_hits_with_alt and (has_alt or listable <= options.xa_hits_without_alt)
    return reported, fits and is_reported(hits, head, primary_count, pairing, options)


@kernel
def count_alignments(
    thread: int,
    ranked: Ranked,
    pairings: Array[PairingResult],
    options: Options,
    all_tallies: Array[i64],
    counts: Array[i64],
) -> None:
    """Fill in the tallies of one read's hits, and count the hits that its output mentions."""
    number, team = work_of(ranked.order, thread)
    (hits, count), tallies = hits_of(ranked.hits, number), all_tallies + ranked.hits.starts[number]
    for first in range(0, count, team.size):
        hit = hits[min(first + team.member, count - 1)]
        head = (
            hit.listed_under if first + team.member < count and is_listable(hits, hit, options) else UNLISTED
        )
        waiting = votes(team, head != UNLISTED)
        while waiting:
            shared = value_of(team, trailing_zeros(waiting), head)
            alike, alts = votes(team, head == shared), votes(team, head == shared and hit.is_alt)
            if team.member == 0:
                tallies[shared] += popcount(alike) * LISTABLE + popcount(alts) * LISTABLE_ALT
            waiting ^= alike
    meet(team)
    mentioned = 0
    for at in range(team.member, count, team.size):
        reported, listed = roles_of(ranked, number, at, pairings[number], tallies, options)
        mentioned += reported or listed
    counts[number] = team_sum(team, mentioned)


@kernel
def list_alignments(
    thread: int,
    ranked: Ranked,
    pairings: Array[PairingResult],
    reference: Reference,
    options: Options,
    all_tallies: Array[i64],
    alignments: MemAlignments,
    searches: WindowSearches,
) -> None:
    """Write one read's alignments, and ask for the tandem scores that their MAPQs lack."""
    number, team = work_of(ranked.order, thread)
    (hits, count), offset = hits_of(ranked.hits, number), ranked.hits.starts[number]
    filled = alignments.starts[number]
    for first in range(0, count, team.size):
        at, reported, listed = first + team.member, False, False
        if at < count:
            reported, listed = roles_of(ranked, number, at, pairings[number], all_tallies + offset, options)
        place, filled = append_place(team, filled, reported or listed)
        if reported or listed:
            alignment, hit = alignments.items[place], hits[at]
            alignment.read, alignment.hit, alignment.mapq = number, offset + at, 0
            alignment.listed_under = offset + hit.listed_under if listed else UNLISTED
            alignment.kind = AS_SECONDARY if reported else UNREPORTED
            if hit.secondary_to == NOT_SECONDARY and hit.tandem_score == UNSCORED:
                add_tandem_search(searches, number, offset + at, hit, reference)
        if filled == alignments.starts[number + 1]:
            break


@kernel
def rate_alignments(
    number: int, hits: MemHits, pairings: Array[PairingResult], options: Options, alignments: MemAlignments
) -> None:
    """Give their kinds and MAPQs to those of one read's records that are not secondary."""
    pairing, primary_mapq = pairings[number], -1
    for at in range(alignments.starts[number], alignments.starts[number + 1]):
        alignment = alignments.items[at]
        hit = hits.items[alignment.hit]
        if alignment.kind == UNREPORTED or hit.secondary_to != NOT_SECONDARY:
            continue
        is_chosen = (
            pairing.paired and pairing.proper and alignment.hit == hits.starts[number] + pairing.chosen
        )
        alignment.mapq = paired_mapq(hit, pairing.mapq, options) if is_chosen else single_mapq(hit, options)
        if primary_mapq < 0:
            alignment.kind, primary_mapq = AS_PRIMARY, alignment.mapq
            continue
        alignment.kind = (
            SPLIT_AS_SECONDARY if options.split_as_secondary and not pairing.paired else AS_SUPPLEMENTARY
        )
        if not (hit.is_alt or options.keep_split_mapq or options.five_prime_primary):
            alignment.mapq = min(alignment.mapq, primary_mapq)


def select(
    context: Context, reads: Reads, ranked: Ranked, pairings: Array[PairingResult], inserts: InsertRanges
) -> MemAlignments:
    """Return the alignments that the output mentions. They have no CIGARs yet."""
    device, _, reference, options = context
    starts, tallies = device.empty(i64, reads.size + 1), device.zeros(i64, len(ranked.hits.items))
    device.launch(count_alignments, ranked.order.threads, ranked, pairings, options, tallies, starts)
    count = sizes_to_starts(device, starts)
    alignments = MemAlignments(device.empty(MemAlignment, count), starts)
    items, costs, total = device.empty(WindowSearch, count), device.empty(i32, count), device.zeros(i64, 1)
    searches = WindowSearches(items, costs, total, ranked.hits.items, device.empty(u8, 0))
    device.launch(
        list_alignments,
        ranked.order.threads,
        ranked,
        pairings,
        reference,
        options,
        tallies,
        alignments,
        searches,
    )
    if asked := device.item(total):
        run_pass(context, reads, searches, asked, inserts.widest, TANDEM_PASS)
    device.launch(rate_alignments, reads.size, ranked.hits, pairings, options, alignments)
    return alignments
