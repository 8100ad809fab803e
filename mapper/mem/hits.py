"""A hit is a stretch of a read aligned to a stretch of the text, with a score but not yet a CIGAR."""

from typing import NamedTuple

from align.kernels.sequence import COMPLEMENTED, PACKED, Sequence
from index.reference import Reference, mirrored
from kernelkit.collectives import sizes_to_starts
from kernelkit.devices.device import Device
from kernelkit.introsort import Keyed
from kernelkit.language import Array, Record, f32, i32, i64, inline, kernel
from mapper.mem.options import Options, share_of

NOT_SECONDARY = -1
SECONDARY_ALT = 2**31 - 1


class MemHit(Record):
    ref_start: i64
    ref_end: i64
    query_start: i32
    query_end: i32
    contig: i32
    score: i32  # the best local one
    path_score: i32  # of the whole stretch, which may run on to the read's end at a loss
    band: i32
    seed_cover: i32
    repeat_fraction: f32
    tandem_score: i32  # of a second alignment in the window that the hit was rescued from
    # Set by ranking:
    suboptimal_score: i32  # of the best hit that this one shadows
    suboptimal_count: i32
    alt_score: i32  # of an ALT hit that shadows this one
    secondary_to: i32  # on the primary assembly; UNSHADOWED, a hit's number within the read, or SHADOWED_ALT
    listed_under: i32  # the hit in whose XA this one may appear, ALT hits included; or UNSHADOWED
    is_alt: bool


class MemHits(NamedTuple):
    """Those of read r are items[starts[r]:starts[r + 1]], the best first."""

    items: Array[MemHit]
    starts: Array[i64]


@inline
def hits_of(hits: MemHits, number: int) -> tuple[Array[MemHit], int]:
    return hits.items + hits.starts[number], hits.starts[number + 1] - hits.starts[number]


@inline
def text_between(reference: Reference, start: int, end: int) -> Sequence:
    """The range must lie on one strand."""
    if start < reference.length:
        return Sequence(reference.packed, start, 1, end - start, PACKED)
    return Sequence(reference.packed, mirrored(reference, start), -1, end - start, PACKED | COMPLEMENTED)


@inline
def overlap_on_read(start: int, end: int, other_start: int, other_end: int, options: Options) -> bool:
    """Whether two spans share enough to be explanations of the same bases."""
    shared = min(end, other_end) - max(start, other_start)
    return shared > 0 and shared >= share_of(min(end - start, other_end - other_start), options.mask_level)


@inline
def hits_overlap(one: MemHit, other: MemHit, options: Options) -> bool:
    return overlap_on_read(one.query_start, one.query_end, other.query_start, other.query_end, options)


@kernel
def copy_hits(
    number: int, pool: Array[MemHit], entries: Array[Keyed], offsets: Array[i64], hits: MemHits
) -> None:
    own, count = hits_of(hits, number)
    for rank in range(count):
        own[rank] = pool[entries[offsets[number] + rank].item]


def gather_hits(
    device: Device, pool: Array[MemHit], entries: Array[Keyed], offsets: Array[i64], counts: Array[i64]
) -> MemHits:
    """Read r gets the hits that counts[r] entries from offsets[r] on stand for. `counts` is used up."""
    hits = MemHits(device.empty(MemHit, sizes_to_starts(device, counts)), counts)
    device.launch(copy_hits, len(counts) - 1, pool, entries, offsets, hits)
    return hits
