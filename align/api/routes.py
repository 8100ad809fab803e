"""Chooses each pair's route, the kind of kernel that aligns it, and groups the pairs into launches."""

from typing import NamedTuple

import numpy as np

from align.api.errors import SequenceError
from align.api.layout import Numbers
from align.api.recipe import LONGEST, PairwiseOptions
from align.api.short_pairs import IN_NARROW_LANES, IN_TINY_LANES, IN_WIDE_LANES
from align.kernels.rules import UNBANDED
from align.kernels.strip import WIDEST, holds_codes, score_limit
from kernelkit.language import NARROW, TINY, WIDE

AS_WAVEFRONT, AS_EXTENSION, AS_EMPTY = range(IN_WIDE_LANES + 1, IN_WIDE_LANES + 4)
CPU_LANE_CELLS, GPU_LANE_CELLS = 1 << 22, 1 << 19  # a larger matrix takes a wavefront
NARROW_DIAGONALS = 1 << NARROW - 3  # so that places in a band can be compared
SIZE_STEPS = 128 * 4 ** np.arange(11)  # lengths between two of these share a launch, and so a size of scratch
STEP_COUNT = len(SIZE_STEPS) + 1


class LaunchGroup(NamedTuple):
    """Pairs that share a launch. The largest come first, and pairs of like shape are neighbours."""

    route: int
    numbers: Numbers
    longest: tuple[int, int]  # the lengths of their longest query and their longest target


def score_bounds(options: PairwiseOptions, columns: Numbers, rows: Numbers) -> Numbers:
    """Return a bound on each pair's scores and penalties, whatever their sign."""
    scoring, shorter = options.substitutions.scoring, np.minimum(columns, rows)
    step = scoring.match + scoring.mismatch + scoring.deletion_open + scoring.deletion_extend
    sizes: Numbers = shorter * scoring.match
    if options.extension:
        sizes = 2 * columns * scoring.match + (options.extension.start_score + options.extension.end_bonus)
    elif not options.is_local:
        fall = 2 * scoring.deletion_open + (columns + rows) * scoring.deletion_extend
        if options.band != UNBANDED:  # the band may leave no way around the mismatches
            fall += shorter * scoring.mismatch
        sizes = np.maximum(sizes, fall)
    return sizes + step


def suits_tiny_lanes(options: PairwiseOptions) -> bool:
    """Return whether the options allow 8-bit lanes, for pairs whose scores fit them."""
    scoring = options.substitutions.scoring
    return (
        options.is_local
        and options.band == UNBANDED
        and not (options.substitutions.is_tabled or options.traced or options.second_best)
        and holds_codes(TINY, WIDEST, True, scoring)
        and scoring.deletion_open + scoring.deletion_extend <= 1 << TINY - 1
    )


def routes_of(
    options: PairwiseOptions, columns: Numbers, rows: Numbers, on_gpu: bool, numbers: Numbers
) -> Numbers:
    """Return the route for each shape of pair. Refuse, by its number, a pair whose scores could overflow."""
    sizes, limit = score_bounds(options, columns, rows), score_limit(WIDE, WIDEST, options.is_local)
    if sizes.max() >= limit:
        problem = f"its scores could reach ±{sizes.max():,}, and the limit is {limit - 1:,}; use smaller ones"
        raise SequenceError("pair", int(numbers[sizes.argmax()]), problem)
    if options.extension:
        return np.full(len(rows), AS_EXTENSION)
    routes, scoring = np.full(len(rows), IN_WIDE_LANES), options.substitutions.scoring
    if options.substitutions.is_tabled or holds_codes(NARROW, WIDEST, options.is_local, scoring):
        fits = sizes < score_limit(NARROW, WIDEST, options.is_local)
        if options.band != UNBANDED:
            fits &= columns + rows < NARROW_DIAGONALS
        routes[fits] = IN_NARROW_LANES
    if not on_gpu and suits_tiny_lanes(options):
        routes[np.minimum(columns, rows) * scoring.match < 1 << TINY] = IN_TINY_LANES
    cells = np.maximum(columns, WIDEST) * np.maximum(rows, WIDEST)
    routes[cells > (GPU_LANE_CELLS if on_gpu else CPU_LANE_CELLS)] = AS_WAVEFRONT
    routes[(columns == 0) | (rows == 0)] = AS_EMPTY
    return routes


def launch_groups(
    options: PairwiseOptions, columns: Numbers, rows: Numbers, on_gpu: bool, first_number: int
) -> list[LaunchGroup]:
    """Group the pairs by route and size.

    A million pairs usually have few distinct shapes, so all but the sorting is done once for each shape.
    """
    for role, lengths in (("query", columns), ("target", rows)):
        if lengths.max() > LONGEST:
            raise SequenceError(
                role, first_number + int(lengths.argmax()), f"it has over {LONGEST:,} letters"
            )
    strips, rest = divmod(columns + (WIDEST - 1), WIDEST)
    keys = (strips * (LONGEST + 1) + rows) * WIDEST + rest
    order = keys.argsort()[::-1]
    firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    columns, rows, counts = columns[order[firsts]], rows[order[firsts]], np.diff(firsts, append=len(order))
    routes = routes_of(options, columns, rows, on_gpu, first_number + order[firsts])
    steps = SIZE_STEPS.searchsorted(columns, "right") * STEP_COUNT + SIZE_STEPS.searchsorted(rows, "right")
    kinds = routes * STEP_COUNT**2 + np.where(routes == AS_WAVEFRONT, 0, steps)
    return [
        LaunchGroup(
            int(routes[own][0]), order[own.repeat(counts)], (int(columns[own].max()), int(rows[own].max()))
        )
        for own in (kinds == kind for kind in np.unique(kinds))
    ]
