"""From the counts to empirical qualities (GATK's `RecalDatum`), and on to the qualities that bases get."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kernelkit.devices.device import pieces
from kernelkit.sorting.intervals import Numbers
from mapper.output.recalibration.counting import BASES, ERRORS, SIDES
from mapper.output.recalibration.covariates import CONTEXTS, NO_CONTEXT, QUALITIES

CANDIDATES = np.arange(1, 61)  # a quality of 0 would leave no room for the right base that smoothing adds
PRIOR_WEIGHT, FARTHEST = 2, 40  # a normal prior with a deviation of 0.5, which is flat from so far on
MOST_TRIALS = (1 << 31) - 2  # more are scaled down, which gives the prior more weight
REPORTED_PLACES = 4
CELLS_AT_A_TIME = 1 << 14
REPORTED = np.arange(QUALITIES)
ERROR_RATES = 10.0 ** (REPORTED / -10)


def most_probable(counts: Numbers, priors: NDArray[Any]) -> Numbers:
    errors, trials = counts[:, ERRORS, None] + 1, counts[:, BASES, None] + 2
    errors = np.where(trials > MOST_TRIALS, np.floor(errors * (MOST_TRIALS / trials) + 0.5), errors)
    trials, rates = np.minimum(trials, MOST_TRIALS), ERROR_RATES[CANDIDATES]
    distances = np.minimum(np.abs(np.trunc(CANDIDATES - priors[:, None])), FARTHEST)
    posteriors = errors * np.log(rates) + (trials - errors) * np.log1p(-rates) - PRIOR_WEIGHT * distances**2
    best: Numbers = CANDIDATES[posteriors.argmax(1)]
    return best


def empirical_qualities(counts: Numbers, priors: ArrayLike) -> Numbers:
    """Return each cell's most probable quality. A cell without bases keeps its prior."""
    spread = np.broadcast_to(priors, counts.shape[:-1])
    qualities, seen = spread.astype(np.int64), counts[..., BASES] > 0
    counts, spread = counts[seen], spread[seen]
    parts = (slice(own.start, own.stop) for own in pieces(len(counts), CELLS_AT_A_TIME))
    qualities[seen] = np.concatenate(
        [qualities[seen][:0], *(most_probable(counts[own], spread[own]) for own in parts)]
    )
    return qualities


class Model:
    """The counts of each cell, of each unit's qualities, and of each unit."""

    def __init__(self, units: Sequence[str], totals: Numbers) -> None:
        self.units, self.by_cell = units, totals.reshape(len(units), QUALITIES, -1, SIDES)
        self.cycles = (self.by_cell.shape[2] - CONTEXTS) // 2
        self.by_quality: Numbers = self.by_cell[:, :, :CONTEXTS].sum(2)
        self.by_unit: Numbers = self.by_quality.sum(1)

    def reported(self) -> NDArray[np.float64]:
        """Return the quality of each unit's expected errors, rounded as in the table."""
        bases, expected = self.by_unit[:, BASES], (self.by_quality[..., BASES] * ERROR_RATES).sum(1)
        rates = np.divide(expected, bases, np.ones(len(bases)), where=bases > 0)
        rounded: NDArray[np.float64] = (-10 * np.log10(rates)).round(REPORTED_PLACES)
        return rounded

    def terms(self) -> NDArray[np.int16]:
        """Return a table in which a base's context and its cycle add up to its new quality.

        As in `BQSRReadTransformer`, each level's estimate is the prior of the next. A unit without counts
        keeps its qualities.
        """
        of_units = empirical_qualities(self.by_unit, self.reported())
        priors = np.where(self.by_unit[:, BASES, None] > 0, of_units[:, None], REPORTED)
        of_qualities = empirical_qualities(self.by_quality, priors)[..., None]
        terms = empirical_qualities(self.by_cell, of_qualities)
        terms[..., NO_CONTEXT:CONTEXTS] = of_qualities
        terms[..., CONTEXTS:] -= of_qualities
        return terms.astype(np.int16, order="C").ravel()
