"""The tables that only make a search faster: the intervals of all k-mers, and a denser suffix array."""

from index.fm import (
    FmIndex,
    kmer_interval,
    kmers_shorter_than,
    narrowed_to,
    occ4_around,
    prefetch_row,
    store_three,
)
from kernelkit.devices.device import Device
from kernelkit.language import i64, kernel, walks_at_once

ROWS_PER_KMER = 16  # at least; rarer k-mers would mostly be absent
LONGEST_KMER = 14
KMER_BYTES = 16
GPU_BATCH_ROOM = 40 << 30
CPU_TABLE_BYTES = 3 << 30
CPU_SAMPLE_BYTES = 512 << 20
LEAN_TABLE_BYTES = 16 << 20


@kernel
def tabulate_kmers(item: int, index: FmIndex, first: int, count: int) -> None:
    """Fill in the four k-mers that are a base longer than one of the `count` from `first` on."""
    if walks_at_once() > 1:
        ahead = kmer_interval(index, first + min(item + walks_at_once() // 2, count - 1))
        prefetch_row(index, ahead.first)
        prefetch_row(index, ahead.first + ahead.size)
    shorter = kmer_interval(index, first + item)
    before, within = occ4_around(index, shorter.first, shorter.size)
    for base in range(4):
        longer = narrowed_to(index, shorter, before, within, base)
        store_three(index.kmers, 2 * (4 * (first + item) + 1 + base), longer.first, longer.twin, longer.size)


@kernel
def tabulate_empty_kmer(_item: int, index: FmIndex, rows: int) -> None:
    store_three(index.kmers, 0, 0, 0, rows)


def spare_bytes(device: Device, free: int) -> int:
    """Return how much of the memory beside a stored index is for the tables. The rest is left for batches."""
    return free - min(free * 2 // 3, GPU_BATCH_ROOM) if device.is_gpu else min(free // 3, CPU_TABLE_BYTES)


def kmer_length_for(rows: int, spare: int) -> int:
    """Return the length of the longest k-mers that are worth a table in half of the spare memory."""
    most = min(rows // ROWS_PER_KMER, spare // 2 // KMER_BYTES * 3 // 4)
    return min(max(most.bit_length() - 1, 0) // 2, LONGEST_KMER)


def sample_room(device: Device, index: FmIndex, spare: int) -> int:
    """Return the memory for a denser suffix array, once the index has its k-mers."""
    replaced = index.samples.nbytes if spare > LEAN_TABLE_BYTES else 0  # denser samples free these
    return spare - index.kmers.nbytes + replaced if device.is_gpu else min(spare, CPU_SAMPLE_BYTES)


def sample_shift_for(rows: int, room: int) -> int:
    return (8 * rows // (max(room, 0) + 1)).bit_length()


def with_kmers(device: Device, index: FmIndex, rows: int, length: int) -> FmIndex:
    """Return the index with a table of the intervals of all k-mers up to this length."""
    index = index._replace(kmers=device.empty(i64, 2 * kmers_shorter_than(length + 1)), kmer_length=length)
    device.launch(tabulate_empty_kmer, 1, index, rows)
    for level in range(length):
        device.launch(tabulate_kmers, 4**level, index, kmers_shorter_than(level), 4**level)
    return index
