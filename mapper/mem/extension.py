"""Extend the chosen seeds into hits, as bwa's `mem_chain2aln` does with `ksw_extend2`.

A seed is extended to the left first, and then from that score to the right.
"""

from itertools import count
from typing import NamedTuple

from align.kernels.cells import mappers_cells
from align.kernels.extend import Extension, extend, extend_without_gaps
from align.kernels.sequence import backwards, part
from index.reference import Reference
from kernelkit.collectives import Order, order_by_cost
from kernelkit.language import Array, Scratch, i32, i64, inline, kernel, lane_count, stack
from mapper.input.batch import Reads, bases_of
from mapper.mem.chains import Chains
from mapper.mem.context import Context
from mapper.mem.hits import MemHit, text_between
from mapper.mem.options import Options, scoring_of
from mapper.mem.seed_choice import Requests, order_seeds, walk_cluster

LEFT, RIGHT = range(2)
LENGTH_STEP, SCORE_STEP = 8, 12
LAZY_ROUNDS = 3  # later rounds extend ahead of need, so that a tandem repeat does not take one for each seed


class ExtensionJob(NamedTuple):
    """The extensions of the requested seeds to one side. A seed's hit has the same number as the seed."""

    reads: Reads
    chains: Chains
    reference: Reference
    hits: Array[MemHit]
    seeds: Array[i32]
    side: int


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
    hit.tandem_score = 0
    hit.seed_cover = 0


@inline
def set_up_task(task: Extension, job: ExtensionJob, number: int, options: Options) -> None:
    """Fill in the task that extends a seed's hit to the job's side."""
    hit, chain = job.hits[number], job.chains.items[job.chains.seeds[number].chain]
    bases = bases_of(job.reads, chain.read)
    task.start_score, task.band = hit.score, options.band
    if job.side == LEFT:
        task.query, task.clip_penalty = backwards(part(bases, 0, hit.query_start)), options.left_clip
        task.target = backwards(text_between(job.reference, chain.window_start, hit.ref_start))
    else:
        task.query, task.clip_penalty = part(bases, hit.query_end, bases.length), options.right_clip
        task.target = text_between(job.reference, hit.ref_end, chain.window_end)


@inline
def needs_wider_band(task: Extension, side: int) -> bool:
    """Return whether the path strayed over three quarters of the band and, on the right, also gained."""
    return task.drift >= (task.band >> 1) + (task.band >> 2) and (
        side == LEFT or task.score != task.start_score
    )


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

    Tasks of similar length are ordered by their start score, which sets the width of a row.
    """
    width = min(task.start_score // (SCORE_STEP * options.match), LENGTH_STEP - 1)
    return (task.query.length + LENGTH_STEP - 1) // LENGTH_STEP * LENGTH_STEP + width


@kernel
def extend_easy_sides(item: int, job: ExtensionJob, options: Options, costs: Array[i32]) -> None:
    """Finish an extension that is empty or needs no gap. Give any other its cost, for `extend_sides`."""
    number, task = job.seeds[item], stack(Extension, 1)[0]
    if job.side == LEFT:
        hit_from_seed(job, number, options)
    set_up_task(task, job, number, options)
    costs[item] = cost_of(task, options) if task.query.length else 0
    if task.query.length and extend_without_gaps(task, scoring_of(options), options.z_drop):
        if needs_wider_band(task, job.side):
            task.band *= 2
        grow_hit(job.hits[number], task, job.side)
        costs[item] = 0


@kernel
def extend_sides(group: int, job: ExtensionJob, order: Order, options: Options, cells: Scratch) -> None:
    """Run one banded extension in each lane, and repeat it with twice the band if it strayed too far."""
    tasks, first = stack(Extension, lane_count()), group * lane_count()
    for lane in range(lane_count()):
        set_up_task(tasks[lane], job, job.seeds[order.items[min(first + lane, order.size - 1)]], options)
        if first + lane >= order.size:
            tasks[lane].query = part(tasks[lane].query, 0, 0)
    for attempt in range(2):
        extend(tasks, scoring_of(options), options.z_drop, mappers_cells(cells))
        for lane in range(lane_count()):
            task = tasks[lane]
            if task.query.length and not attempt and needs_wider_band(task, job.side):
                task.band *= 2
            elif task.query.length:
                grow_hit(job.hits[job.seeds[order.items[first + lane]]], task, job.side)
                task.query = part(task.query, 0, 0)


def extend_seeds(context: Context, reads: Reads, chains: Chains) -> Array[MemHit]:
    """Return an array with room for a hit for each seed. Only the hits of accepted seeds count."""
    device, _, reference, options = context
    hits, seeds = device.empty(MemHit, len(chains.seeds)), device.empty(i32, len(chains.seeds))
    device.launch(order_seeds, len(chains.items), reads, chains, reference, options)
    for round_number in count():
        requests, eager = Requests(seeds, device.zeros(i64, 1)), round_number >= LAZY_ROUNDS
        device.launch(walk_cluster, len(chains.items), reads, chains, hits, options, eager, requests)
        if not (requested := device.item(requests.total)):
            break
        for side in (LEFT, RIGHT):
            job = ExtensionJob(reads, chains, reference, hits, seeds, side)
            costs = device.empty(i32, requested)
            device.launch(extend_easy_sides, requested, job, options, costs)
            order = order_by_cost(device, costs)
            cells = Scratch(order.cost_bound + 1, on_chip=True)
            device.launch(
                extend_sides, device.lane_groups(extend_sides, order.size), job, order, options, cells
            )
    return hits
