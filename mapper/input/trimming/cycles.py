"""Counting the reads' bases and qualities by cycle, for the curves of fastp's report."""

import numpy as np
from numpy.typing import NDArray

from align.kernels.sequence import N
from kernelkit.devices.device import Device
from kernelkit.language import Array, atomic_add, i64, inline, kernel, team_threads
from kernelkit.teamwork import team_max, whole_team
from mapper.formats.reads import PHRED_OFFSET, SECOND_MATE
from mapper.input.batch import Reads

# A cycle has a count of each base, the counts of Q20 and Q30, and a sum of qualities for each base.
Q20, Q30, SUMS, COLUMNS = N + 1, N + 2, N + 3, 2 * N + 4
SUM_BITS = 15
STRIPES = 5  # teams that share the cycles
GROUP = 254  # reads; with so few, a count fits a byte, and a sum fits SUM_BITS

Cycles = NDArray[np.int64]  # by cycle, mate and column


@inline
def count_cycle(reads: Reads, first: int, cycle: int, is_second: bool, columns: Array[i64]) -> None:
    counts = sums = sum_of_n = 0
    for number in range(first, min(first + GROUP, reads.size)):
        read = reads.items[number]
        if cycle < read.length and (read.role == SECOND_MATE) == is_second:
            base = reads.text[read.bases + cycle]
            quality = (reads.text[read.qualities + cycle] - PHRED_OFFSET) * read.has_qualities
            counts += 1 << 8 * base | (quality >= 20) << 8 * Q20 | (quality >= 30) << 8 * Q30
            sums += 0 if base == N else quality << SUM_BITS * base
            sum_of_n += quality if base == N else 0
    for column in range(COLUMNS if counts else 0):
        value = counts >> 8 * column & 0xFF if column < SUMS else sum_of_n
        if SUMS <= column < SUMS + N:
            value = sums >> SUM_BITS * (column - SUMS) & (1 << SUM_BITS) - 1
        if value:
            atomic_add(columns, column, value)


@kernel
def count_cycles(thread: int, reads: Reads, cycles: Array[i64]) -> None:
    """A team takes one mate of a group of reads. Each member adds up a cycle at a time, in its registers."""
    team, number, longest = whole_team(), thread // team_threads(), 0
    first, mate, stripe = number // (2 * STRIPES) * GROUP, number % 2, number // 2 % STRIPES
    for read in range(first + team.member, min(first + GROUP, reads.size), team.size):
        longest = max(longest, reads.items[read].length)
    for cycle in range(stripe * team.size + team.member, team_max(team, longest), STRIPES * team.size):
        count_cycle(reads, first, cycle, mate == 1, cycles + (2 * cycle + mate) * COLUMNS)


def no_cycles() -> Cycles:
    return np.zeros((0, 2, COLUMNS), np.int64)


def cycles_of(device: Device, reads: Reads, first: int, stop: int) -> Cycles:
    """Return the counts of some of the reads. Single reads count as first mates."""
    own = reads._replace(items=reads.items.part(first, stop - first), size=stop - first)
    if not own.size:
        return no_cycles()
    cycles = device.zeros(i64, 2 * COLUMNS * reads.longest)
    device.launch(count_cycles, -(-own.size // GROUP) * 2 * STRIPES * device.team_threads, own, cycles)
    return device.download(cycles).reshape(-1, 2, COLUMNS)
