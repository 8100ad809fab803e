"""What a team does together equals what one thread does. Only on a GPU does a team have several threads."""

import numpy as np
import pytest

from kernelkit.collectives import Order, order_by_cost, work_of
from kernelkit.language import Array, dtype_of, i64, kernel, take_number, team_threads
from kernelkit.sorting.entries import Keyed, Listing, group_at, listing_at, split_at_gaps
from kernelkit.sorting.introsort import sort, sort_exactly, sort_freely, sort_tied
from kernelkit.teamwork import max_so_far, sum_before, team_sum, whole_team

ALONE, TIED, EXACTLY, FREELY = range(4)
SIZES = [0, 1, 2, 3, 8, 9, 16, 17, 18, 31, 32, 33, 64, 65, 100, 129, 3000]


@kernel
def sort_lists(thread: int, listing: Listing, starts: Array[i64], way: int) -> None:
    team, number = whole_team(), thread // team_threads()
    own, count = listing_at(listing, starts[number]), starts[number + 1] - starts[number]
    if way == TIED:
        sort_tied(team, own, count)
    elif way == EXACTLY:
        sort_exactly(team, own, count)
    elif way == FREELY:
        sort_freely(team, own, count)
    elif team.member == 0:
        sort(own.entries, count)


@kernel
def find_groups(_thread: int, listing: Listing, count: int, reach: int, ends: Array[i64]) -> None:
    team = whole_team()
    groups = split_at_gaps(team, listing, count, reach)
    for group in range(team.member, groups, team.size):
        first, stop = group_at(listing, count, groups, group)
        ends[first] = stop


@kernel
def combine_values(thread: int, order: Order, values: Array[i64], results: Array[i64]) -> None:
    item, team = work_of(order, thread)
    own, value = results + 4 * thread, values[thread]
    own[0], own[1], own[2] = item, sum_before(team, value), team_sum(team, value)
    own[3] = max_so_far(team, value)


@kernel
def queue_up(item: int, queues: Array[i64], counters: Array[i64], numbers: Array[i64]) -> None:
    if queues[item] >= 0:
        numbers[item] = take_number(counters, queues[item])


def listing_of(device, majors, minors):
    entries = np.zeros(len(majors), dtype_of(Keyed))
    entries["major"], entries["minor"], entries["item"] = majors, minors, np.arange(len(majors))
    return Listing(device.upload(entries), device.empty(Keyed, len(entries)))


def sorted_items(device, lists, way):
    keys, starts = np.concatenate(lists), device.upload(np.cumsum([0, *map(len, lists)]))
    listing = listing_of(device, keys // 7, keys % 7)
    device.launch(sort_lists, len(lists) * device.team_threads, listing, starts, way)
    return device.download(listing.entries)["item"]


@pytest.fixture(scope="module")
def lists():
    rng = np.random.default_rng(1)
    drawn = [rng.integers(0, top, size) for size in SIZES for top in (1, 2, 30, size**2 + 1, 10**12)]
    in_order = [
        np.arange(3000) // repeats for repeats in (1, 3)
    ]  # too deep for partitions, so they are combed
    return [*drawn, *in_order, *(keys[::-1] for keys in in_order)]


@pytest.mark.parametrize("way", [ALONE, TIED, EXACTLY, FREELY])
def test_each_sort_orders_any_keys(device, lists, way):
    items, keys = sorted_items(device, lists, way), np.concatenate(lists)
    assert keys[items].tolist() == np.concatenate([np.sort(one) for one in lists]).tolist()
    assert sorted(items) == list(range(len(keys)))


@pytest.mark.parametrize("way", [TIED, EXACTLY])
def test_a_team_leaves_equal_keys_in_the_order_of_one_thread(device, lists, way):
    assert sorted_items(device, lists, way).tolist() == sorted_items(device, lists, ALONE).tolist()


@pytest.mark.parametrize("count", SIZES[1:])
def test_groups_end_where_no_earlier_span_is_within_reach(device, count):
    rng, reach = np.random.default_rng(count), 5
    starts = rng.integers(0, 12, count).cumsum()
    stops, ends = (
        starts + rng.choice([-4, 0, 3, 60], count, p=[0.3, 0.3, 0.35, 0.05]),
        device.zeros(i64, count),
    )
    device.launch(find_groups, device.team_threads, listing_of(device, starts, stops), count, reach, ends)
    reached = np.maximum.accumulate(np.maximum(starts, stops))
    cuts = [0, *np.flatnonzero(starts[1:] > reached[:-1] + reach) + 1, count]
    found = device.download(ends)
    assert (np.flatnonzero(found).tolist(), found[found > 0].tolist()) == (cuts[:-1], cuts[1:])


def test_costly_items_get_a_team_and_the_others_a_thread(device):
    rng = np.random.default_rng(1)
    costs = rng.permutation(70).astype(np.int32)
    order = order_by_cost(device, device.upload(costs), team_cost=60)
    values, results = rng.integers(-(10**12), 10**12, order.threads), device.empty(i64, 4 * order.threads)
    device.launch(combine_values, order.threads, order, device.upload(values), results)
    items, before, total, largest = device.download(results).reshape(-1, 4).T
    for item, cost in enumerate(costs):
        members = items == item
        own = values[members]
        assert len(own) == (device.team_threads if cost >= 60 else min(cost, 1))
        assert before[members].tolist() == (own.cumsum() - own).tolist()
        assert (total[members] == own.sum()).all()
        assert largest[members].tolist() == np.maximum.accumulate(own).tolist()


def test_each_number_of_a_counter_is_taken_once(device):
    queues = np.random.default_rng(1).choice([-1, 0, 0, 0, 1, 2], 5000)
    counters, numbers = device.zeros(i64, 3), device.zeros(i64, len(queues))
    device.launch(queue_up, len(queues), device.upload(queues), counters, numbers)
    for queue, count in enumerate(device.download(counters)):
        assert sorted(device.download(numbers)[queues == queue]) == list(range(count))
