"""Draw one of its equally good places for each read, as bwa's `bwa_aln2seq_core` does.

bwa draws from one `drand48` stream, read after read, and how many numbers a read uses depends on those
numbers. So this one step is sequential, on the host; it takes nanoseconds a read.
"""

import numpy as np
from numpy.typing import NDArray

from index.filling import FILLING_SEED, INCREMENT, MULTIPLIER, SEED_SUFFIX
from kernelkit.devices.cpu import Cpu, borrow
from kernelkit.language import Array, host_kernel, i64, inline
from mapper.aln.hits import AlnHit

STATE_BITS, HALF_BITS = 48, 24
STATE_MASK, HALF_MASK = (1 << STATE_BITS) - 1, (1 << HALF_BITS) - 1


@inline
def next_fraction(state: Array[i64]) -> float:
    """Advance the generator and return its next number, as `drand48` does."""
    low, high = state[0] & HALF_MASK, state[0] >> HALF_BITS
    state[0] = ((high * MULTIPLIER & HALF_MASK) << HALF_BITS) + low * MULTIPLIER + INCREMENT & STATE_MASK
    return state[0] / (1 << STATE_BITS)


@host_kernel
def draw_places(
    _item: int, hits: Array[AlnHit], starts: Array[i64], reads: int, state: Array[i64], drawn: Array[i64]
) -> None:
    """Draw a place for each read. Each best hit takes over with the chance of its share of places so far."""
    for number in range(reads):
        before = 0
        for at in range(starts[number], starts[number + 1]):
            size = hits[at].size
            if hits[at].score > hits[starts[number]].score:
                break
            if next_fraction(state) * (before + size) > before:
                drawn[number] = before + int(size * next_fraction(state))
            before += size


class Draws:
    """The random stream, which must see the reads in input order."""

    def __init__(self) -> None:
        self._host, self._state = Cpu(1), np.array([FILLING_SEED << 16 | SEED_SUFFIX])

    def take(self, hits: NDArray[np.void], starts: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return, for each of the next reads, the number of a place among those of its hits."""
        drawn = np.zeros(len(starts) - 1, np.int64)
        arguments = borrow(hits), borrow(starts), len(drawn), borrow(self._state), borrow(drawn)
        self._host.launch(draw_places, 1, *arguments)
        return drawn
