"""Sorts buckets of suffixes. One thread sorts a small bucket; many partition a large one, as in quicksort."""

from typing import NamedTuple

from index.suffixes.order import Suffix, SuffixText, comes_first
from kernelkit.devices.device import Device
from kernelkit.language import Array, Record, atomic_add, i32, i64, inline, kernel, popcount

SMALL = 24  # suffixes
TILE = 32
PARTITION_COUNT, TILE_COUNT = range(2)
GOLDEN_RATIO = 0x9E3779B9  # as a fraction of 2**32; it scatters the pivots


class Partition(Record):
    """A range that is being partitioned around a pivot. Its two sides fill from the ends inwards."""

    start: i64
    stop: i64
    pivot: i64
    first_tile: i64


class SortRound(NamedTuple):
    """The ranges that one round of the quicksort partitions, cut into tiles of TILE suffixes."""

    suffixes: Array[Suffix]  # the array in which its ranges lie
    partitions: Array[Partition]
    placed: Array[i64]  # for each partition, how many went to the left and to the right
    owners: Array[i32]  # each tile's partition
    totals: Array[i64]


@inline
def insertion_sort(text: SuffixText, source: Array[Suffix], target: Array[Suffix], count: int) -> None:
    for done in range(count):
        key, tail, at = source[done].key, source[done].tail, done
        while at and comes_first(text, key, tail, target[at - 1]):
            target[at] = target[at - 1]
            at -= 1
        target[at].key, target[at].tail = key, tail


@inline
def choose_pivot(text: SuffixText, suffixes: Array[Suffix], start: int, stop: int) -> int:
    """Return the place of the median of one suffix from each third, so that neither side is empty."""
    third = (stop - start) // 3
    low = start + (suffixes[start].tail >> 2 & 0x7FFFFFFF) * GOLDEN_RATIO // 256 % third
    middle, high = low + third, low + 2 * third
    if comes_first(text, suffixes[middle].key, suffixes[middle].tail, suffixes[low]):
        low, middle = middle, low
    if not comes_first(text, suffixes[high].key, suffixes[high].tail, suffixes[middle]):
        return middle
    return low if comes_first(text, suffixes[high].key, suffixes[high].tail, suffixes[low]) else high


@inline
def sort_or_defer(text: SuffixText, start: int, stop: int, coming: SortRound, result: Array[Suffix]) -> None:
    """Sort a small range into the result, or list a large one for the coming round."""
    if stop - start <= SMALL:
        insertion_sort(text, coming.suffixes + start, result + start, stop - start)
        return
    number, tiles = atomic_add(coming.totals, PARTITION_COUNT, 1), (stop - start + TILE - 1) // TILE
    partition = coming.partitions[number]
    partition.start, partition.stop = start, stop
    partition.pivot = choose_pivot(text, coming.suffixes, start, stop)
    partition.first_tile = first_tile = atomic_add(coming.totals, TILE_COUNT, tiles)
    coming.placed[2 * number] = coming.placed[2 * number + 1] = 0
    for tile in range(first_tile, first_tile + tiles):
        coming.owners[tile] = number


@kernel
def sort_bucket(bucket: int, text: SuffixText, starts: Array[i64], coming: SortRound) -> None:
    sort_or_defer(text, starts[bucket], starts[bucket + 1], coming, coming.suffixes)


@kernel
def split_tile(tile: int, text: SuffixText, current: SortRound, target: Array[Suffix]) -> None:
    """Copy each suffix of one tile to its side of the pivot, in `target`."""
    number = current.owners[tile]
    partition = current.partitions[number]
    first = partition.start + (tile - partition.first_tile) * TILE
    suffixes, count, lesser = current.suffixes + first, min(TILE, partition.stop - first), 0
    for at in range(count):
        lesser |= (
            comes_first(text, suffixes[at].key, suffixes[at].tail, current.suffixes[partition.pivot]) << at
        )
    left = partition.start + atomic_add(current.placed, 2 * number, popcount(lesser))
    right = partition.stop - 1 - atomic_add(current.placed, 2 * number + 1, count - popcount(lesser))
    for at in range(count):
        goes_left = lesser >> at & 1
        target[left if goes_left else right] = suffixes[at]
        left, right = left + goes_left, right - 1 + goes_left


@kernel
def sort_side(
    side: int, text: SuffixText, current: SortRound, coming: SortRound, result: Array[Suffix]
) -> None:
    """Sort or defer one side of a finished partition. Odd items take the right side."""
    partition = current.partitions[side >> 1]
    middle = partition.start + current.placed[side & ~1]
    start, stop = middle if side & 1 else partition.start, partition.stop if side & 1 else middle
    sort_or_defer(text, start, stop, coming, result)


def new_round(device: Device, suffixes: Array[Suffix]) -> SortRound:
    most = len(suffixes) // SMALL
    lists = device.empty(Partition, most), device.empty(i64, 2 * most), device.empty(i32, 2 * most)
    return SortRound(suffixes, *lists, device.zeros(i64, 2))


def sort_buckets(
    device: Device, text: SuffixText, suffixes: Array[Suffix], starts: Array[i64], spare: Array[Suffix]
) -> None:
    """Sort each suffixes[starts[b]:starts[b + 1]] in place. `spare` is as long."""
    current, coming = new_round(device, suffixes), new_round(device, spare)
    device.launch(sort_bucket, len(starts) - 1, text, starts, current)
    while (totals := device.download(current.totals)).any():
        coming = coming._replace(totals=device.zeros(i64, 2))
        device.launch(split_tile, int(totals[TILE_COUNT]), text, current, coming.suffixes)
        device.launch(sort_side, 2 * int(totals[PARTITION_COUNT]), text, current, coming, suffixes)
        current, coming = coming, current
