"""The parameters of `aln`, each with the letter and the default that bwa aln, samse or sampe gives it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from index.fm import FmIndex
from index.reference import Reference
from kernelkit.devices.device import Device
from kernelkit.language import Array, Record, f32, u8

LONGEST_READ = (1 << 14) - 1  # bwa's CIGARs hold no more
MOST_EDITS = 120  # of each kind, since the sum of two such counts must fit in a byte
LARGEST_PENALTY = 1000
ERROR_RATE = 0.02  # the rate that a fraction for -n assumes
LAST_TERM = 34  # of the Poisson sum. By then bwa's 32-bit factorial has wrapped to 0.


@dataclass(frozen=True)
class AlnOptions(Record):
    """The options of `aln`. Kernels read them as data, so a new value needs no new compilation."""

    # The search
    missed_share: f32 = 0.04  # -n as a fraction, if above 0
    max_differences: int = -1  # -n as a count
    max_opens: int = 1  # -o
    max_extensions: int = 6  # -e
    long_gaps: bool = False  # whether -e was given, so that extensions are no differences
    gap_margin: int = 5  # -i
    log_margin: bool = False  # -L: the margin grows with the logarithm of the gaps so far
    deletion_occurrences: int = 10  # -d
    seed_length: int = 32  # -l
    seed_differences: int = 2  # -k
    max_entries: int = 2_000_000  # -m
    mismatch: int = 3  # -M
    gap_open: int = 11  # -O
    gap_extend: int = 4  # -E
    max_best_hits: int = 30  # -R
    exhaustive: bool = False  # -N

    # Reads
    trim_quality: int = 0  # -q
    mate_trim_quality: int = 0  # for second mates, which may come from another run of aln
    phred64: bool = False  # -I
    interleaved: bool = False
    copy_comment: bool = False

    # samse and sampe
    xa_hits: int = 3  # -n
    discordant_xa_hits: int = 10  # -N
    max_insert: int = 500  # -a
    max_occurrences: int = 100_000  # -o
    chimera_rate: float = 1e-5  # -c
    skip_rescue: bool = False  # -s
    skip_insert_estimate: bool = False  # -A


class AlnContext(NamedTuple):
    """The device, index and options that every stage of `aln` needs."""

    device: Device
    fm: FmIndex
    reference: Reference
    options: AlnOptions  # placed on the device
    allowed: Array[u8]  # `allowed_differences`


def allowed_differences(options: AlnOptions) -> NDArray[np.uint8]:
    """Return how many differences a read of each length may have, as bwa's `bwa_cal_maxdiff` does.

    If -n is a fraction, that is the fewest that miss less than that share of the true places.
    """
    if options.missed_share <= 0:
        return np.full(LONGEST_READ + 1, options.max_differences, np.uint8)
    expected = np.arange(LONGEST_READ + 1) * ERROR_RATE
    none = np.exp(-expected)
    powers = np.cumprod(np.tile(expected, (LAST_TERM, 1)), axis=0)
    factorials = np.cumprod(np.arange(1, LAST_TERM + 1), dtype=np.int32)
    with np.errstate(divide="ignore", invalid="ignore"):
        chances = np.cumsum([none, *(none * powers / factorials[:, None])], axis=0)[1:]
    return np.asarray(np.argmax(1 - chances < float(np.float32(options.missed_share)), axis=0) + 1, np.uint8)
