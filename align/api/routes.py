"""Which way each pair takes, and in which company."""

from typing import NamedTuple

import numpy as np

from align.api.errors import SequenceError
from align.api.layout import Numbers
from align.api.recipe import LONGEST, Recipe
from align.api.short_pairs import IN_NARROW_LANES, IN_TINY_LANES, IN_WIDE_LANES
from align.kernels.rules import UNBANDED
from align.kernels.strip import WIDEST, holds_codes, score_limit
from kernelkit.language import NARROW, TINY, WIDE

AS_WAVEFRONT, AS_EXTENSION, AS_EMPTY = range(IN_WIDE_LANES + 1, IN_WIDE_LANES + 4)
CPU_LANE_CELLS, GPU_LANE_CELLS = 1 << 22, 1 << 19  # a larger matrix takes a wavefront
NARROW_DIAGONALS = 1 << NARROW - 3  # so that places in a band can be compared
SIZE_STEPS = 128 * 4 ** np.arange(11)  # lengths between two of these share a launch, and so a size of scratch
STEP_COUNT = len(SIZE_STEPS) + 1


class Company(NamedTuple):
    """Pairs that share a launch: the largest first, and each beside its likes."""

    route: int
    numbers: Numbers
    longest: tuple[int, int]  # of their queries and of their targets


def magnitudes(recipe: Recipe, columns: Numbers, rows: Numbers) -> Numbers:
    """A bound on each pair's scores and penalties, whatever their sign."""
    scoring, shorter = recipe.substitutions.scoring, np.minimum(columns, rows)
    step = scoring.match + scoring.mismatch + scoring.deletion_open + scoring.deletion_extend
    sizes: Numbers = shorter * scoring.match
    if recipe.extending:
        sizes = 2 * columns * scoring.match + (recipe.extending.start_score + recipe.extending.end_bonus)
    elif not recipe.is_local:
        fall = 2 * scoring.deletion_open + (columns + rows) * scoring.deletion_extend
        if recipe.band != UNBANDED:  # the band may leave no way around the mismatches
            fall += shorter * scoring.mismatch
        sizes = np.maximum(sizes, fall)
    return sizes + step


def suits_tiny_lanes(recipe: Recipe) -> bool:
    scoring = recipe.substitutions.scoring
    return (
        recipe.is_local
        and recipe.band == UNBANDED
        and not (recipe.substitutions.is_tabled or recipe.traced or recipe.second_best)
        and holds_codes(TINY, WIDEST, True, scoring)
        and scoring.deletion_open + scoring.deletion_extend <= 1 << TINY - 1
    )


def routes_of(recipe: Recipe, columns: Numbers, rows: Numbers, on_gpu: bool, numbers: Numbers) -> Numbers:
    """Refuses, by its number, a pair that has none."""
    sizes, limit = magnitudes(recipe, columns, rows), score_limit(WIDE, WIDEST, recipe.is_local)
    if sizes.max() >= limit:
        problem = f"its scores could reach ±{sizes.max():,}, and the limit is {limit - 1:,}; use smaller ones"
        raise SequenceError("pair", int(numbers[sizes.argmax()]), problem)
    if recipe.extending:
        return np.full(len(rows), AS_EXTENSION)
    routes, scoring = np.full(len(rows), IN_WIDE_LANES), recipe.substitutions.scoring
    if recipe.substitutions.is_tabled or holds_codes(NARROW, WIDEST, recipe.is_local, scoring):
        fits = sizes < score_limit(NARROW, WIDEST, recipe.is_local)
        if recipe.band != UNBANDED:
            fits &= columns + rows < NARROW_DIAGONALS
        routes[fits] = IN_NARROW_LANES
    if not on_gpu and suits_tiny_lanes(recipe):
        routes[np.minimum(columns, rows) * scoring.match < 1 << TINY] = IN_TINY_LANES
    cells = np.maximum(columns, WIDEST) * np.maximum(rows, WIDEST)
    routes[cells > (GPU_LANE_CELLS if on_gpu else CPU_LANE_CELLS)] = AS_WAVEFRONT
    routes[(columns == 0) | (rows == 0)] = AS_EMPTY
    return routes


def companies_of(
    recipe: Recipe, columns: Numbers, rows: Numbers, on_gpu: bool, first_number: int
) -> list[Company]:
    """A million pairs usually have few distinct shapes, and all but the sorting is done for those."""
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
    routes = routes_of(recipe, columns, rows, on_gpu, first_number + order[firsts])
    steps = SIZE_STEPS.searchsorted(columns, "right") * STEP_COUNT + SIZE_STEPS.searchsorted(rows, "right")
    kinds = routes * STEP_COUNT**2 + np.where(routes == AS_WAVEFRONT, 0, steps)
    return [
        Company(
            int(routes[own][0]), order[own.repeat(counts)], (int(columns[own].max()), int(rows[own].max()))
        )
        for own in (kinds == kind for kind in np.unique(kinds))
    ]
