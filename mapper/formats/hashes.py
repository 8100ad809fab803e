"""A quick hash of some bytes, in a kernel. Shards store sums of it, so it must not change."""

from kernelkit.arithmetic import scramble
from kernelkit.language import Array, inline, load_word, u8, unsigned_shift, wrapping_add


@inline
def mixed(state: int, text: Array[u8], size: int) -> int:
    for at in range(0, size - 7, 8):
        state = wrapping_add(state << 7 | unsigned_shift(state, 57), load_word(text, at))
    for at in range(size & ~7, size):
        state = wrapping_add(state << 7 | unsigned_shift(state, 57), text[at])
    return scramble(state)
