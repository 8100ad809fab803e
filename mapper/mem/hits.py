"""Hits, which bwa calls alignment regions (`mem_alnreg_t`), and the functions that the stages share."""

from typing import NamedTuple

from align.kernels.sequence import COMPLEMENTED, PACKED, Sequence
from index.reference import Reference, mirrored
from kernelkit.language import Array, Record, f32, i16, i32, i64, inline
from mapper.mem.options import Options, share_of

UNSCORED = -2  # marks a tandem score that is computed only if the output needs it
NOT_SECONDARY = -1
SECONDARY_ALT = 2**31 - 1  # marks an ALT hit that is secondary to any other hit


class MemHit(Record):
    """Part of a read aligned to part of the text, with a score but no CIGAR yet."""

    ref_start: i64
    ref_end: i64
    query_start: i16
    query_end: i16
    score: i16  # the best local score
    path_score: i16  # the score of the whole span, which may run on to the read's end at a loss (`truesc`)
    contig: i32
    is_alt: bool
    is_joined: bool  # it was made of two, and so may be redundant with a third
    tandem_score: (
        i16  # the second best score in the window that the hit was rescued from (`csub`), or UNSCORED
    )
    band: i32
    seed_cover: i32
    repeat_fraction: f32
    # Set by rescue, for a hit that is UNSCORED:
    window_offset: i32  # from the window's start to the hit's, on the strand that was searched
    window_length: i32  # negative if that is the other strand
    # Set by ranking:
    suboptimal_score: i16  # the score of the best hit that is secondary to this one (`sub`)
    alt_score: i16  # the score of an ALT hit that this one would be secondary to (`alt_sc`)
    suboptimal_count: i32  # how many of its secondary hits score within one edit of it (`sub_n`)
    secondary_to: i32  # a hit's number within the read, NOT_SECONDARY or SECONDARY_ALT (`secondary`)
    listed_under: i32  # the hit, ALT or not, in whose XA this may appear, or NOT_SECONDARY (`secondary_all`)


class HitPool(NamedTuple):
    """Hits by number, in two arrays: `size` that were found from seeds, and then those that were rescued."""

    seeded: Array[MemHit]
    size: int
    rescued: Array[MemHit]


class MemHits(NamedTuple):
    """A batch's hits. Read r has items[starts[r]:starts[r + 1]], the best first."""

    items: Array[MemHit]
    starts: Array[i64]


@inline
def hits_of(hits: MemHits, number: int) -> tuple[Array[MemHit], int]:
    """Return a read's hits and their count."""
    return hits.items + hits.starts[number], hits.starts[number + 1] - hits.starts[number]


@inline
def hit_in(pool: HitPool, number: int) -> MemHit:
    return pool.seeded[number] if number < pool.size else pool.rescued[number - pool.size]


@inline
def text_between(reference: Reference, start: int, end: int) -> Sequence:
    """Return a view of a range of the text, which must lie on one strand."""
    if start < reference.length:
        return Sequence(reference.packed, start, 1, end - start, PACKED)
    return Sequence(reference.packed, mirrored(reference, start), -1, end - start, PACKED | COMPLEMENTED)


@inline
def overlap_on_read(start: int, end: int, other_start: int, other_end: int, options: Options) -> bool:
    """Return whether two spans of a read overlap by at least the share -X of the shorter one."""
    shared = min(end, other_end) - max(start, other_start)
    return shared > 0 and shared >= share_of(min(end - start, other_end - other_start), options.mask_level)


@inline
def hits_overlap(one: MemHit, other: MemHit, options: Options) -> bool:
    return overlap_on_read(one.query_start, one.query_end, other.query_start, other.query_end, options)
