"""Estimate a window's insert sizes for each of the four orientations, as bwa's `mem_pestat` does."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from index.reference import Reference, mirrored
from kernelkit.arithmetic import rounded
from kernelkit.devices.device import Device
from kernelkit.language import Array, Record, atomic_add, dtype_of, f64, i32, i64, inline, kernel
from mapper.formats.reads import FIRST_MATE
from mapper.input.batch import Reads
from mapper.mem.context import Context
from mapper.mem.hits import MemHit, MemHits, hits_of, hits_overlap
from mapper.mem.options import Options

FF, FR, RF, RR = range(4)
ORIENTATIONS = ("FF", "FR", "RF", "RR")
LARGEST_INSERT = 10_000
TALLY_SHAPE = len(ORIENTATIONS), LARGEST_INSERT + 1
UNIQUE_RATIO = 0.8  # a read counts if its suboptimal score is at most this share of its best
FEWEST_PAIRS, LEAST_SHARE = 10, 0.05  # an orientation needs so many pairs, and this share of the commonest
OUTLIER_RANGES, PROPER_RANGES, PROPER_DEVIATIONS = 2, 3, 4  # ranges are interquartile
SCORE_PER_NAT = 0.721  # 1 / log(4)
HOPELESS = -1e9


class Distribution(NamedTuple):
    """The insert sizes of one orientation. A pair is proper if its size is from `low` to `high`."""

    mean: float
    deviation: float
    low: int
    high: int


class ProperRange(Record):
    """The proper insert sizes of one orientation. The range is empty if the orientation is not in use."""

    low: i64
    high: i64
    scores_at: i64  # a distance has its score at scores[scores_at + distance]


class InsertRanges(NamedTuple):
    """A window's insert size distributions, in the form that kernels read."""

    ranges: Array[ProperRange]  # by orientation
    scores: Array[f64]  # what each proper distance adds to a pair's score; tabulated, so devices round alike
    used: int  # how many orientations are in use
    farthest: int  # the largest proper distance
    widest: int  # the largest high - low


@inline
def infer_orientation(reference: Reference, position: int, other: int) -> tuple[int, int]:
    """Return the orientation of two hits and the distance between their starts, seen from the first."""
    same_strand = (position < reference.length) == (other < reference.length)
    offset = (other if same_strand else mirrored(reference, other)) - position
    if offset > 0:
        return FF if same_strand else FR, offset
    return RR if same_strand else RF, -offset


@inline
def is_in_use(inserts: InsertRanges, orientation: int) -> bool:
    return inserts.ranges[orientation].low <= inserts.ranges[orientation].high


@inline
def is_proper(inserts: InsertRanges, orientation: int, distance: int) -> bool:
    return inserts.ranges[orientation].low <= distance <= inserts.ranges[orientation].high


@inline
def is_unique(hits: Array[MemHit], count: int, options: Options) -> bool:
    """Return whether a read has a best hit that clearly beats any hit that overlaps it."""
    suboptimal = options.min_seed_length * options.match
    for other in range(1, count):
        if hits_overlap(hits[0], hits[other], options):
            suboptimal = hits[other].score
            break
    return count > 0 and suboptimal <= UNIQUE_RATIO * hits[0].score


@kernel
def tally_insert(
    number: int, reads: Reads, hits: MemHits, reference: Reference, options: Options, tally: Array[i32]
) -> None:
    """Count a pair's insert size, if both mates have a unique hit on the same contig."""
    if reads.items[number].role != FIRST_MATE:
        return
    (one, count), (other, other_count) = hits_of(hits, number), hits_of(hits, number + 1)
    if (
        is_unique(one, count, options)
        and is_unique(other, other_count, options)
        and one[0].contig == other[0].contig
    ):
        orientation, distance = infer_orientation(reference, one[0].ref_start, other[0].ref_start)
        if 0 < distance <= LARGEST_INSERT:
            atomic_add(tally, orientation * (LARGEST_INSERT + 1) + distance, 1)


def tally_inserts(context: Context, reads: Reads, hits: MemHits) -> NDArray[np.int32]:
    """Return how many uniquely placed pairs have each orientation (rows) and distance (columns)."""
    device = context.device
    tally = device.zeros(i32, math.prod(TALLY_SHAPE))
    device.launch(tally_insert, reads.size, reads, hits, context.reference, context.options, tally)
    return device.download(tally).reshape(TALLY_SHAPE)


def fit(counts: NDArray[np.integer]) -> Distribution:
    """Return the distribution of one orientation, from its count of pairs at each distance."""
    sizes, reached = np.arange(len(counts)), counts.cumsum()
    lower, upper = (
        int(reached.searchsorted(rounded(share * reached[-1]), "right")) for share in (0.25, 0.75)
    )
    spread = upper - lower
    usual = counts * ((sizes >= lower - OUTLIER_RANGES * spread) & (sizes <= upper + OUTLIER_RANGES * spread))
    mean = int((sizes * usual).sum()) / int(usual.sum())
    squares = np.repeat((sizes - mean) ** 2, usual)
    deviation = math.sqrt(np.cumsum(squares, out=squares)[-1] / len(squares))  # summed in order, as bwa does
    low = min(lower - PROPER_RANGES * spread, rounded(mean - PROPER_DEVIATIONS * deviation))
    high = max(upper + PROPER_RANGES * spread, rounded(mean + PROPER_DEVIATIONS * deviation))
    return Distribution(mean, deviation, max(low, 1), high)


def estimate(tally: NDArray[np.integer], options: Options) -> list[Distribution | None]:
    """Return each orientation's distribution, or None where it has too few pairs. -I overrides the tally."""
    if options.insert_mean > 0:
        given = Distribution(
            options.insert_mean, options.insert_deviation, options.insert_min, options.insert_max
        )
        return [given if orientation == FR else None for orientation in range(len(ORIENTATIONS))]
    pairs = tally.sum(axis=1)
    needed = max(FEWEST_PAIRS, pairs.max() * LEAST_SHARE)
    return [fit(counts) if total >= needed else None for counts, total in zip(tally, pairs, strict=True)]


def distance_score(distribution: Distribution, distance: int, match: int) -> float:
    """Return the log of the chance of a distance at least this far from the mean, as an alignment score."""
    if not distribution.deviation:
        return HOPELESS
    chance = 2 * math.erfc(abs((distance - distribution.mean) / distribution.deviation) * math.sqrt(0.5))
    return SCORE_PER_NAT * math.log(chance) * match if chance else HOPELESS


def place_inserts(
    device: Device, distributions: Sequence[Distribution | None], options: Options
) -> InsertRanges:
    """Upload the proper ranges, with a table of the score of each proper distance."""
    ranges: list[tuple[int, int, int]] = []
    scores: list[float] = []
    for distribution in distributions:
        low, high = distribution[2:] if distribution else (1, 0)
        ranges.append((low, high, len(scores) - low))
        if distribution:
            scores += (
                distance_score(distribution, distance, options.match) for distance in range(low, high + 1)
            )
    return InsertRanges(
        device.upload(np.array(ranges, dtype_of(ProperRange))),
        device.upload(np.array(scores, np.float64)),
        used=sum(low <= high for low, high, _ in ranges),
        farthest=max(high for _, high, _ in ranges),
        widest=max(high - low for low, high, _ in ranges),
    )
