"""Fewer qualities: the bins that a user names, and those that GATK's table suggests (`QualQuantizer`)."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from mapper.output.recalibration.covariates import LEAST_USABLE, QUALITIES
from mapper.output.recalibration.model import ERROR_RATES

LEVELS = 16
MOST_ERRORS = (1 << 31) - 1  # GATK holds a quality's in an int


def binned_qualities(bins: Sequence[int]) -> NDArray[np.uint8]:
    """Return for each quality the bin with the nearest error rate, as --static-quantized-quals does.

    Unless there is only one bin, the lowest usable quality is one too. Qualities below all bins are kept.
    """
    mapped, lowest = np.arange(QUALITIES, dtype=np.uint8), min([LEAST_USABLE, *bins])
    if len(bins) == 1:
        mapped[LEAST_USABLE:] = bins[0]
    elif bins:
        levels = np.unique([lowest, *bins])
        mapped[lowest:] = levels[np.abs(ERROR_RATES[lowest:, None] - ERROR_RATES[levels]).argmin(1)]
    return mapped


def suggested_levels(counts: Sequence[int]) -> list[int]:
    """Return a level for each quality, from the bases of each. Neighbours are joined, the cheapest first."""
    rates = ERROR_RATES.tolist()
    errors = [min(int(count * rate), MOST_ERRORS) for count, rate in zip(counts, rates, strict=True)]

    def joint_rate(first: int, stop: int) -> float:
        bases = sum(counts[first:stop])
        return bases and (sum(errors[first:stop]) + 1) / (bases + 1)

    @cache
    def penalty(first: int, stop: int) -> float:
        rate, own = joint_rate(first, stop), range(max(first, LEAST_USABLE + 1), stop)
        return rate and math.fsum(abs(math.log10(rates[at]) - math.log10(rate)) * counts[at] for at in own)

    def level(first: int, stop: int) -> int:
        if stop == first + 1:
            return first
        rate = joint_rate(first, stop)
        return min(max(int(0.5 - 10 * math.log10(rate)), 1), QUALITIES - 1) if rate else QUALITIES - 1

    bounds = list(range(QUALITIES + 1))
    while len(bounds) > LEVELS + 1:
        del bounds[min(range(1, len(bounds) - 1), key=lambda at: penalty(bounds[at - 1], bounds[at + 1]))]
    return [level(first, stop) for first, stop in pairwise(bounds) for _ in range(first, stop)]
