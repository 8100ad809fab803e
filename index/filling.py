"""The pseudo-random bases that bwa's `bns_fasta2bntseq` puts in place of ambiguous ones.

POSIX lrand48 steps x to x * MULTIPLIER + INCREMENT and yields x >> 17. Two bits of that make a base, so only
the low 19 bits of x matter, and the filling repeats after 2**19 bases.
"""

from kernelkit.language import inline

FILLING_SEED = 11
PERIOD_BITS = 19
STATE_MASK = (1 << PERIOD_BITS) - 1
MULTIPLIER, INCREMENT, SEED_SUFFIX = 0x5DEECE66D, 0xB, 0x330E
FIRST_STATE = (FILLING_SEED << 16 | SEED_SUFFIX) & STATE_MASK


@inline
def next_state(state: int) -> int:
    return (state * MULTIPLIER + INCREMENT) & STATE_MASK


@inline
def filled_base(state: int) -> int:
    return state >> (PERIOD_BITS - 2)


@inline
def state_after(bases: int) -> int:
    """Return the generator's state after so many filled bases.

    It jumps by doubling, since two steps of a linear generator are one step of another.
    """
    state, multiplier, increment = FIRST_STATE, MULTIPLIER & STATE_MASK, INCREMENT
    for bit in range(PERIOD_BITS):
        if bases >> bit & 1:
            state = (state * multiplier + increment) & STATE_MASK
        increment = (multiplier + 1) * increment & STATE_MASK
        multiplier = multiplier * multiplier & STATE_MASK
    return state
