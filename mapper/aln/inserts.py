"""Estimate a window's insert sizes from its confidently placed pairs, as bwa's `infer_isize` does."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelkit.arithmetic import rounded
from kernelkit.devices.device import Device
from kernelkit.language import Array, Record, i32, i64, kernel
from mapper.aln.options import AlnOptions
from mapper.aln.placing import ACROSS_STRANDS, PHRED_PER_NAT, Placement
from mapper.formats.reads import FIRST_MATE
from mapper.input.batch import Reads

CONFIDENT_MAPQ, LONGEST_COUNTED, FEWEST_PAIRS = 20, 100_000, 20
UNCOUNTED = -1
OUTLIER_RANGES = 2  # beyond the quartiles
FEWEST_DEVIATIONS, MOST_DEVIATIONS, DEVIATION_STEP = 1.0, 10.0, 0.01
CHIMERA_SHARE = 0.01  # of the pairs that lie too far apart
HOPELESS = 1 << 31  # the penalty where a size has no chance


class Fit(NamedTuple):
    """The estimated distribution of a window's insert sizes."""

    mean: float
    deviation: float
    farthest: int  # beyond it, a chimera is the likelier cause
    chimera_rate: float


NO_PAIR_FITS = Fit(-1, -1, 0, 0)  # if the usual sizes are below the longest read


@dataclass(frozen=True)
class InsertModel(Record):
    """The distribution of insert sizes, in the form that kernels read."""

    is_fitted: bool  # if not, sizes carry no penalty and no mate is rescued
    farthest: int
    mean: float = 0.0
    deviation: float = 0.0
    chimera_penalty: float = 0.0


class InsertPenalties(NamedTuple):
    """A window's insert model, with a table of what each size adds to a pair's penalty."""

    model: InsertModel
    penalties: Array[i64]  # by size


@kernel
def measure_insert(
    number: int, reads: Reads, lengths: Array[i32], placements: Array[Placement], sizes: Array[i32]
) -> None:
    """Set a pair's insert size, or UNCOUNTED.

    It runs from the start of the left read to the end of the right one, whatever their strands and contigs.
    """
    sizes[number] = UNCOUNTED
    if reads.items[number].role != FIRST_MATE:
        return
    one, two = placements[number].position, placements[number + 1].position
    is_first = one != ACROSS_STRANDS and (one < two or two == ACROSS_STRANDS)
    size = two + lengths[number + 1] - one if is_first else one + lengths[number] - two
    if min(placements[number].mapq, placements[number + 1].mapq) >= CONFIDENT_MAPQ and size < LONGEST_COUNTED:
        sizes[number] = size


def insert_sizes(
    device: Device, reads: Reads, lengths: Array[i32], placements: Array[Placement]
) -> NDArray[np.int32]:
    """Return the insert sizes of the batch's confidently placed pairs."""
    measured = device.empty(i32, reads.size)
    device.launch(measure_insert, reads.size, reads, lengths, placements, measured)
    sizes = device.download(measured)
    return np.asarray(sizes[sizes > UNCOUNTED])


def tail(deviations: float) -> float:
    """Return the chance that a normal variable lies more than so many deviations above its mean."""
    return 0.5 * math.erfc(deviations * math.sqrt(0.5))


def fit(sizes: NDArray[np.int32], longest_read: int, genome: int, options: AlnOptions) -> Fit | None:
    """Return the distribution of the sizes, or None if they give no estimate."""
    if len(sizes) < FEWEST_PAIRS:
        return None
    sizes = np.sort(sizes).astype(np.int64)
    lower, upper = (int(sizes[int(share * len(sizes) + 0.5)]) for share in (0.25, 0.75))
    low = max(lower - OUTLIER_RANGES * (upper - lower), longest_read)
    high = upper + OUTLIER_RANGES * (upper - lower)
    if low > high:
        return NO_PAIR_FITS
    if not len(usual := sizes[(sizes >= low) & (sizes <= high)]):
        return None
    mean = int(usual.sum()) / len(usual)
    if (squares := np.cumsum(np.append(-1, (usual - mean) ** 2))[-1]) < 0:  # bwa sums in order, from -1
        return None
    deviation, deviations = math.sqrt(squares / len(usual)), FEWEST_DEVIATIONS
    chimeras_per_base = options.chimera_rate / genome
    while deviations < MOST_DEVIATIONS and tail(deviations) >= chimeras_per_base * (
        deviations * deviation + mean
    ):
        deviations += DEVIATION_STEP
    farthest = rounded(deviations * deviation + mean)
    seen_rate = CHIMERA_SHARE * (int((sizes > farthest).sum()) + CHIMERA_SHARE) / len(sizes)
    return Fit(mean, deviation, farthest, max(seen_rate, options.chimera_rate))


def size_penalty(fitted: Fit, size: int) -> int:
    """Return the phred-scaled chance of an insert size at least this far to one side of the mean."""
    chance = tail(abs(size - fitted.mean) / fitted.deviation) if fitted.deviation else 0
    return rounded(-PHRED_PER_NAT * math.log(chance)) if chance else HOPELESS


def place_inserts(device: Device, fitted: Fit | None, genome: int, options: AlnOptions) -> InsertPenalties:
    """Upload the model and its penalties. Without an estimate, sizes are only limited, not penalised."""
    if fitted is None or fitted is NO_PAIR_FITS:
        model = InsertModel(False, fitted.farthest if fitted else options.max_insert)
        return InsertPenalties(device.constant(model), device.empty(i64, 0))
    chimera_penalty = -PHRED_PER_NAT * math.log(fitted.chimera_rate / genome)
    model = InsertModel(True, fitted.farthest, fitted.mean, fitted.deviation, chimera_penalty)
    penalties = np.array([size_penalty(fitted, size) for size in range(fitted.farthest + 1)], np.int64)
    return InsertPenalties(device.constant(model), device.upload(penalties))
