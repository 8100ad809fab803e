"""Extend the chosen seeds into hits, as bwa's `mem_chain2aln` does with `ksw_extend2`."""

from itertools import count

from align.kernels.cells import mappers_cells
from align.kernels.extend import Extension, extend
from align.kernels.gapless import assure
from align.kernels.sequence import part
from kernelkit.collectives import Order, order_by_cost
from kernelkit.devices.device import Device
from kernelkit.language import Array, Scratch, i32, i64, kernel, lane_count, stack
from mapper.input.batch import Reads
from mapper.mem.chains import Chains
from mapper.mem.context import Context
from mapper.mem.hits import MemHit
from mapper.mem.options import Options, scoring_of
from mapper.mem.seed_choice import SEED_TOTAL, Requests, Walks, order_seeds, request_ahead, walk_cluster
from mapper.mem.sides import (
    LEFT,
    RIGHT,
    ExtensionJob,
    grow_hit,
    grow_without_gaps,
    needs_wider_band,
    set_up_task,
)

LAZY_ROUNDS = 3  # later rounds extend ahead of need, so that a tandem repeat does not take one for each seed


@kernel
def extend_sides(
    group: int,
    job: ExtensionJob,
    seeds: Array[i32],
    side: int,
    order: Order,
    options: Options,
    cells: Scratch,
) -> None:
    """Run one banded extension in each lane, and repeat it with twice the band if it strayed too far."""
    tasks, first = stack(Extension, lane_count()), group * lane_count()
    for lane in range(lane_count()):
        set_up_task(tasks[lane], job, seeds[order.items[min(first + lane, order.size - 1)]], side, options)
        assure(tasks[lane], scoring_of(options), options.z_drop)
        if first + lane >= order.size:
            tasks[lane].query = part(tasks[lane].query, 0, 0)
    for attempt in range(2):
        extend(tasks, scoring_of(options), options.z_drop, mappers_cells(cells))
        for lane in range(lane_count()):
            task = tasks[lane]
            if task.query.length and not attempt and needs_wider_band(task, side):
                task.band *= 2
            elif task.query.length:
                grow_hit(job.hits[seeds[order.items[first + lane]]], task, side)
                task.query = part(task.query, 0, 0)


@kernel
def turn_right(request: int, job: ExtensionJob, requests: Requests, options: Options) -> None:
    """Go on with a seed whose left side has just been extended, and set the cost of its right side."""
    if requests.left_costs[request]:
        requests.right_costs[request] = grow_without_gaps(job, requests.seeds[request], RIGHT, options)[1]


def extend_side(
    device: Device, job: ExtensionJob, seeds: Array[i32], side: int, costs: Array[i32], options: Options
) -> None:
    order = order_by_cost(device, costs)
    groups, cells = device.lane_groups(extend_sides, order.size), Scratch(order.cost_bound + 1, on_chip=True)
    device.launch(extend_sides, groups, job, seeds, side, order, options, cells)


def extend_seeds(context: Context, reads: Reads, chains: Chains) -> Array[MemHit]:
    """Return an array with room for a hit for each seed. Only the hits of accepted seeds count."""
    device, _, reference, options = context
    job = ExtensionJob(reads, chains, reference, device.empty(MemHit, len(chains.seeds)))
    seeds, left_costs, right_costs = (device.empty(i32, len(chains.seeds)) for _ in range(3))
    clusters, unsettled = device.empty(i32, 0), len(chains.items)
    device.launch(order_seeds, len(chains.items), reads, chains, reference, options)
    for round_number in count():
        walks = Walks(clusters, round_number == 0)
        clusters = device.empty(i32, unsettled)
        requests = Requests(seeds, left_costs, right_costs, clusters, device.zeros(i64, 2))
        device.launch(walk_cluster, unsettled, job, walks, options, requests)
        requested, unsettled = device.download(requests.totals).tolist()
        if not requested:
            break
        if round_number >= LAZY_ROUNDS:
            device.launch(request_ahead, requested * device.team_threads, job, options, requests)
            requested = device.item(requests.totals, SEED_TOTAL)
        extend_side(device, job, seeds, LEFT, left_costs.part(0, requested), options)
        device.launch(turn_right, requested, job, requests, options)
        extend_side(device, job, seeds, RIGHT, right_costs.part(0, requested), options)
    return job.hits
