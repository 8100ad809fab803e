"""Hits, which bwa calls alignment regions (`mem_alnreg_t`), and the functions that the stages share."""

from typing import NamedTuple

from align.kernels.sequence import COMPLEMENTED, PACKED, Sequence
from index.reference import Reference, mirrored
from kernelkit.collectives import sizes_to_starts
from kernelkit.devices.device import Device
from kernelkit.introsort import Keyed
from kernelkit.language import Array, Record, f32, i32, i64, inline, kernel
from mapper.mem.options import Options, share_of

NOT_SECONDARY = -1
SECONDARY_ALT = 2**31 - 1  # marks an ALT hit that is secondary to any other hit


class MemHit(Record):
    """Part of a read aligned to part of the text, with a score but no CIGAR yet."""

    ref_start: i64
    ref_end: i64
    query_start: i32
    query_end: i32
    contig: i32
    score: i32  # the best local score
    path_score: i32  # the score of the whole span, which may run on to the read's end at a loss (`truesc`)
    band: i32
    seed_cover: i32
    repeat_fraction: f32
    tandem_score: i32  # the second best score in the window that the hit was rescued from (`csub`)
    # Set by ranking:
    suboptimal_score: i32  # the score of the best hit that is secondary to this one (`sub`)
    suboptimal_count: i32  # how many of its secondary hits score within one edit of it (`sub_n`)
    alt_score: i32  # the score of an ALT hit that this one would be secondary to (`alt_sc`)
    secondary_to: i32  # a hit's number within the read, NOT_SECONDARY or SECONDARY_ALT (`secondary`)
    listed_under: i32  # the hit, ALT or not, in whose XA this may appear, or NOT_SECONDARY (`secondary_all`)
    is_alt: bool


class MemHits(NamedTuple):
    """A batch's hits. Read r has items[starts[r]:starts[r + 1]], the best first."""

    items: Array[MemHit]
    starts: Array[i64]


@inline
def hits_of(hits: MemHits, number: int) -> tuple[Array[MemHit], int]:
    """Return a read's hits and their count."""
    return hits.items + hits.starts[number], hits.starts[number + 1] - hits.starts[number]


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


@kernel
def copy_hits(
    number: int, pool: Array[MemHit], entries: Array[Keyed], offsets: Array[i64], hits: MemHits
) -> None:
    """Copy the hits that one read's entries name, in the entries' order."""
    own, count = hits_of(hits, number)
    for rank in range(count):
        own[rank] = pool[entries[offsets[number] + rank].item]


def gather_hits(
    device: Device, pool: Array[MemHit], entries: Array[Keyed], offsets: Array[i64], counts: Array[i64]
) -> MemHits:
    """Return the hits in a compact array. Read r gets those named by counts[r] entries from offsets[r] on.

    `counts` is overwritten, and becomes the result's `starts`.
    """
    hits = MemHits(device.empty(MemHit, sizes_to_starts(device, counts)), counts)
    device.launch(copy_hits, len(counts) - 1, pool, entries, offsets, hits)
    return hits
