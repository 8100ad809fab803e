"""Grow a seed's hit by one side at a time: to the left first, and then from that score to the right."""

from typing import NamedTuple

from align.kernels.extend import Extension, slack_of
from align.kernels.gapless import extend_without_gaps, wide_drift
from align.kernels.sequence import backwards, part
from index.reference import Reference
from kernelkit.language import Array, inline, stack
from mapper.input.batch import Reads, bases_of
from mapper.mem.chains import Chains
from mapper.mem.hits import MemHit, text_between
from mapper.mem.options import Options, scoring_of

LEFT, RIGHT, SIDES = range(3)
LENGTH_STEP, SCORE_STEP = 8, 16
SCORE_AS_SLACK = 32  # a row is about as wide for a score as for so much more slack


class ExtensionJob(NamedTuple):
    """What the extensions of a batch share. A seed's hit has the same number as the seed."""

    reads: Reads
    chains: Chains
    reference: Reference
    hits: Array[MemHit]


@inline
def hit_from_seed(job: ExtensionJob, number: int, options: Options) -> None:
    seed, hit = job.chains.seeds[number], job.hits[number]
    chain = job.chains.items[seed.chain]
    hit.ref_start, hit.ref_end = seed.ref_start, seed.ref_start + seed.length
    hit.query_start, hit.query_end = seed.query_start, seed.query_start + seed.length
    hit.score = hit.path_score = seed.length * options.match
    hit.contig, hit.is_alt = chain.contig, job.reference.is_alt[chain.contig] != 0
    hit.band = options.band
    hit.repeat_fraction = chain.repeat_fraction
    hit.tandem_score = hit.seed_cover = 0
    hit.is_joined = False


@inline
def set_up_task(task: Extension, job: ExtensionJob, number: int, side: int, options: Options) -> None:
    """Fill in the task that extends a seed's hit to one side."""
    hit, chain = job.hits[number], job.chains.items[job.chains.seeds[number].chain]
    bases = bases_of(job.reads, chain.read)
    task.start_score, task.band = hit.score, options.band
    if side == LEFT:
        task.query, task.clip_penalty = backwards(part(bases, 0, hit.query_start)), options.left_clip
        task.target = backwards(text_between(job.reference, chain.window_start, hit.ref_start))
    else:
        task.query, task.clip_penalty = part(bases, hit.query_end, bases.length), options.right_clip
        task.target = text_between(job.reference, hit.ref_end, chain.window_end)


@inline
def needs_wider_band(task: Extension, side: int) -> bool:
    """Return whether the path strayed too far and, on the right, also gained."""
    return task.drift >= wide_drift(task) and (side == LEFT or task.score != task.start_score)


@inline
def grow_hit(hit: MemHit, task: Extension, side: int) -> None:
    """Add a finished extension to the hit."""
    if side == LEFT:
        hit.query_start -= task.query_used
        hit.ref_start -= task.target_used
    else:
        hit.query_end += task.query_used
        hit.ref_end += task.target_used
    hit.path_score += task.path_score - task.start_score
    hit.score, hit.band = task.score, max(hit.band, task.band)


@inline
def cost_of(task: Extension, options: Options) -> int:
    """Return a key that puts similar tasks together, and is at least the query's length.

    Tasks of similar length are ordered by the width of their rows, which the slack or the score limits.
    """
    slack = min(slack_of(task, scoring_of(options)), task.score + SCORE_AS_SLACK * options.match)
    width = min(slack // (SCORE_STEP * options.match), LENGTH_STEP - 1)
    return (task.query.length + LENGTH_STEP - 1) // LENGTH_STEP * LENGTH_STEP + width


@inline
def grow_without_gaps(job: ExtensionJob, number: int, first_side: int, options: Options) -> tuple[int, int]:
    """Finish the sides from this one on, as long as they need no matrix.

    Return the first side that does need one and its cost, or SIDES and 0.
    """
    task = stack(Extension, 1)[0]
    for side in range(first_side, SIDES):
        set_up_task(task, job, number, side, options)
        if task.query.length:
            if not extend_without_gaps(task, scoring_of(options), options.z_drop):
                return side, cost_of(task, options)
            if needs_wider_band(task, side):
                task.band *= 2
            grow_hit(job.hits[number], task, side)
    return SIDES, 0
