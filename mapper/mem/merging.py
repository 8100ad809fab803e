"""Drop redundant hits and join colinear ones, as bwa's `mem_sort_dedup_patch` and `mem_patch_reg` do."""

from align.kernels.banded import align_globally, score_rows
from align.kernels.sequence import Sequence
from index.reference import Reference
from kernelkit.arithmetic import rounded
from kernelkit.collectives import Order
from kernelkit.introsort import Keyed, set_keys, sort
from kernelkit.language import Array, Scratch, function, i64, inline, kernel, single
from mapper.input.batch import Reads, bases_of
from mapper.mem.chains import Chains
from mapper.mem.context import Context
from mapper.mem.hits import MemHit, MemHits, gather_hits
from mapper.mem.options import Options, scoring_of, share_of
from mapper.mem.seed_choice import lies_within
from mapper.mem.whole_alignment import BAND_MARGIN, WIDEST, on_forward_strand, ungapped_score, usable_band

REDUNDANT_SHARE = 0.95  # of the shorter hit, on both the read and the reference
# The slant of two hits is the difference between their gaps on the read and on the reference, each as a share
# of their joint span. Hits that overlap may have twice as much.
LARGEST_SLANT = 0.05
LEAST_JOINED_SHARE = 0.9  # of the score that the parts predict
DROPPED = -1
QUERY_BITS = 16


@inline
def is_redundant(earlier: MemHit, later: MemHit) -> bool:
    """Return whether two hits nearly coincide. `earlier` must not end after `later` on the reference."""
    on_reference = earlier.ref_end - later.ref_start
    if on_reference <= share_of(
        min(earlier.ref_end - earlier.ref_start, later.ref_end - later.ref_start), REDUNDANT_SHARE
    ):
        return False
    if earlier.query_start < later.query_start:
        on_read = earlier.query_end - later.query_start
    else:
        on_read = later.query_end - earlier.query_start
    shorter = min(earlier.query_end - earlier.query_start, later.query_end - later.query_start)
    return on_read > share_of(shorter, REDUNDANT_SHARE)


@inline
def could_join(left: MemHit, right: MemHit, reference: Reference, options: Options) -> bool:
    """Return whether two hits are in order and close enough to one diagonal to try aligning them as one."""
    if left.ref_start < reference.length <= right.ref_start or left.query_start >= right.query_start:
        return False
    if (
        left.ref_start >= right.ref_start
        or left.ref_end >= right.ref_end
        or left.query_end >= right.query_end
    ):
        return False
    on_reference, on_read = left.ref_end - right.ref_start, left.query_end - right.query_start
    slant = on_reference / (right.ref_end - left.ref_start) - on_read / (right.query_end - left.query_start)
    lenience = 2 if min(on_reference, on_read) >= 0 else 1
    return abs(on_reference - on_read) <= 2 * lenience * options.band and abs(slant) < share_of(
        lenience, LARGEST_SLANT
    )


@inline
def join(
    left: MemHit, right: MemHit, bases: Sequence, reference: Reference, options: Options, scratch: Scratch
) -> bool:
    """Make `right` span both hits, if one alignment over both scores about what they predict.

    Return whether it did.
    """
    query, target = on_forward_strand(
        bases, reference, left.query_start, right.query_end, left.ref_start, right.ref_end
    )
    if abs(query.length - target.length) > bases.length * options.match:  # no score is left after such a gap
        return False
    shift = abs((left.ref_end - right.ref_start) - (left.query_end - right.query_start))
    wanted = min(shift + left.band + right.band, WIDEST * options.band)
    band = usable_band(query.length, target.length, wanted, options)
    if band:
        score = align_globally(query, target, band, scoring_of(options), scratch, False)
    else:
        score = ungapped_score(query, target, options)
    on_read = query.length / (left.query_end - left.query_start + right.query_end - right.query_start)
    on_reference = target.length / (left.ref_end - left.ref_start + right.ref_end - right.ref_start)
    predicted = rounded(max(on_read, on_reference) * (left.score + right.score))
    if score <= 0 or score / predicted < single(LEAST_JOINED_SHARE):
        return False
    right.query_start, right.ref_start, right.band = left.query_start, left.ref_start, wanted
    right.score = right.path_score = score
    right.seed_cover = max(left.seed_cover, right.seed_cover)
    return True


@inline
def rank_key(hit: MemHit) -> tuple[int, int]:
    """Return the keys that sort hits by falling score, then by their starts on the reference and the read."""
    return -hit.score, hit.ref_start << QUERY_BITS | hit.query_start


@inline
def sort_by_end(hits: Array[MemHit], entries: Array[Keyed], count: int) -> None:
    """Sort the entries by their hits' ends on the reference. The minor key is then free to mark DROPPED."""
    for at in range(count):
        entries[at].major, entries[at].minor = hits[entries[at].item].ref_end, 0
    sort(entries, count)


@inline
def are_far_apart(earlier: MemHit, later: MemHit, options: Options) -> bool:
    return earlier.contig != later.contig or later.ref_start >= earlier.ref_end + options.max_chain_gap


@inline
def drop_worse(hits: Array[MemHit], earlier: Keyed, later: Keyed) -> None:
    """Mark the entry with the lower score as DROPPED, or the earlier one in a tie."""
    if hits[later.item].score < hits[earlier.item].score:
        later.minor = DROPPED
    else:
        earlier.minor = DROPPED


@inline
def rank_survivors(hits: Array[MemHit], entries: Array[Keyed], count: int) -> int:
    """Sort the entries that are not DROPPED by `rank_key`, keep one of each key, and return their count."""
    staying = 0
    for at in range(count):
        if entries[at].minor != DROPPED:
            major, minor = rank_key(hits[entries[at].item])
            set_keys(entries[staying], entries[at].item, major, minor)
            staying += 1
    sort(entries, staying)
    distinct = min(staying, 1)
    for at in range(1, staying):
        if (
            entries[at].major != entries[distinct - 1].major
            or entries[at].minor != entries[distinct - 1].minor
        ):
            entries[distinct] = entries[at]
            distinct += 1
    return distinct


@function
def deduplicate(hits: Array[MemHit], entries: Array[Keyed], count: int, options: Options) -> int:
    """Drop the entries of redundant hits, sort the rest by `rank_key`, and return their count."""
    sort_by_end(hits, entries, count)
    for at in range(1, count):
        later = hits[entries[at].item]
        for before in range(at - 1, -1, -1):
            earlier = hits[entries[before].item]
            if earlier.ref_end <= later.ref_start or are_far_apart(earlier, later, options):
                break
            if entries[before].minor != DROPPED and is_redundant(earlier, later):
                drop_worse(hits, entries[before], entries[at])
                if entries[at].minor == DROPPED:
                    break
    return rank_survivors(hits, entries, count)


@function
def deduplicate_and_join(
    hits: Array[MemHit],
    entries: Array[Keyed],
    count: int,
    bases: Sequence,
    reference: Reference,
    options: Options,
    scratch: Scratch,
) -> int:
    """Do as `deduplicate` does, and also join hits that continue each other, which changes the later one."""
    sort_by_end(hits, entries, count)
    for at in range(1, count):
        later = hits[entries[at].item]
        for before in range(at - 1, -1, -1):
            earlier = hits[entries[before].item]
            if are_far_apart(earlier, later, options):
                break
            if entries[before].minor == DROPPED:
                continue
            if is_redundant(earlier, later):
                drop_worse(hits, entries[before], entries[at])
                if entries[at].minor == DROPPED:
                    break
            elif could_join(earlier, later, reference, options) and join(
                earlier, later, bases, reference, options, scratch
            ):
                entries[before].minor = DROPPED
    return rank_survivors(hits, entries, count)


@inline
def seed_cover(chains: Chains, chain: int, hit: MemHit) -> int:
    """Return the total length of the chain's seeds that lie within the hit (bwa's `seedcov`)."""
    cover, seeds = 0, chains.seeds + chains.seed_starts[chain]
    for at in range(chains.items[chain].seed_count):
        cover += seeds[at].length if lies_within(seeds[at], hit) else 0
    return cover


@kernel
def merge_hits(
    item: int,
    order: Order,
    reads: Reads,
    chains: Chains,
    hits: Array[MemHit],
    reference: Reference,
    options: Options,
    workspace: Array[Keyed],
    offsets: Array[i64],
    counts: Array[i64],
    scratch: Scratch,
) -> None:
    """List the hits of one read's accepted seeds in its entries, then deduplicate and join them."""
    number, count = order.items[item], 0
    offsets[number] = chains.seed_starts[chains.starts[number]]
    entries = workspace + offsets[number]
    for chain in range(chains.starts[number], chains.starts[number + 1]):
        first = chains.seed_starts[chain]
        for seed in range(first, first + chains.items[chain].seed_count):
            if chains.seeds[seed].accepted:
                if options.mapq_length <= 0:
                    hits[seed].seed_cover = seed_cover(chains, chain, hits[seed])
                entries[count].item = seed
                count += 1
    if count > 1:
        bases = bases_of(reads, number)
        count = deduplicate_and_join(hits, entries, count, bases, reference, options, scratch)
    counts[number] = count


def merge(context: Context, reads: Reads, order: Order, chains: Chains, hits: Array[MemHit]) -> MemHits:
    """Return each read's distinct hits, the best first."""
    device, _, reference, options = context
    entries, offsets = device.empty(Keyed, len(hits)), device.empty(i64, reads.size)
    counts = device.zeros(i64, reads.size + 1)
    scratch = Scratch(score_rows(reads.longest * options.match + BAND_MARGIN))
    device.launch(
        merge_hits,
        order.size,
        order,
        reads,
        chains,
        hits,
        reference,
        options,
        entries,
        offsets,
        counts,
        scratch,
    )
    return gather_hits(device, hits, entries, offsets, counts)
