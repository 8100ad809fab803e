"""Counting the reads' bases and qualities by cycle, for the curves of fastp's report."""

import numpy as np
from numpy.typing import NDArray

from align.kernels.sequence import N
from kernelkit.devices.device import Device
from kernelkit.language import Array, atomic_add, i64, inline, kernel, stack, team_threads
from kernelkit.teamwork import team_max, whole_team
from mapper.formats.reads import PHRED_OFFSET, SECOND_MATE
from mapper.input.batch import Reads

# A cycle has a count of each base, the counts of Q20 and Q30, and a sum of qualities for each base.
Q20, Q30, SUMS, COLUMNS = N + 1, N + 2, N + 3, 2 * N + 4
SUM_BITS = 15
STRIPES, AT_ONCE = 2, 4  # teams that share the cycles; cycles that a thread takes
GROUP = 254  # reads; with so few, a count fits a byte, and a sum fits SUM_BITS

Cycles = NDArray[np.int64]  # by cycle, mate and column


@inline
def count_some_cycles(reads: Reads, first: int, cycle: int, mate: int, cycles: Array[i64]) -> None:
    counts, sums, sums_of_n = stack(int, AT_ONCE), stack(int, AT_ONCE), stack(int, AT_ONCE)
    for step in range(AT_ONCE):
        counts[step] = sums[step] = sums_of_n[step] = 0
    for number in range(first, min(first + GROUP, reads.size)):
        read = reads.items[number]
        left = read.length - cycle if (read.role == SECOND_MATE) == mate else 0
        bases, qualities = reads.text + (read.bases + cycle), reads.text + (read.qualities + cycle)
        for step in range(AT_ONCE):
            if step < left:
                base, quality = bases[step], (qualities[step] - PHRED_OFFSET) * read.has_qualities
                counts[step] += 1 << 8 * base | (quality >= 20) << 8 * Q20 | (quality >= 30) << 8 * Q30
                sums[step] += 0 if base == N else quality << SUM_BITS * base
                sums_of_n[step] += quality if base == N else 0
    for step in range(AT_ONCE):
        for column in range(COLUMNS if counts[step] else 0):
            value = counts[step] >> 8 * column & 0xFF if column < SUMS else sums_of_n[step]
            if SUMS <= column < SUMS + N:
                value = sums[step] >> SUM_BITS * (column - SUMS) & (1 << SUM_BITS) - 1
            if value:
                atomic_add(cycles, (2 * (cycle + step) + mate) * COLUMNS + column, value)


@kernel
def count_cycles(thread: int, reads: Reads, cycles: Array[i64]) -> None:
    """A team takes one mate of a group of reads. Each member adds up a few cycles in its registers."""
    team, number, longest = whole_team(), thread // team_threads(), 0
    first, mate, stripe = number // (2 * STRIPES) * GROUP, number % 2, number // 2 % STRIPES
    for read in range(first + team.member, min(first + GROUP, reads.size), team.size):
        longest = max(longest, reads.items[read].length)
    own, step = AT_ONCE * (stripe * team.size + team.member), AT_ONCE * STRIPES * team.size
    for cycle in range(own, team_max(team, longest), step):
        count_some_cycles(reads, first, cycle, mate, cycles)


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
