"""Functions of numbers and words. They use only basic IEEE operations, so that both devices round alike."""

from math import log as host_log

from kernelkit.language import bit_length, byte_swap, function, inline, unsigned_shift, wrapping_add

LOG_2 = host_log(2)
SERIES_TERMS = 13


@inline
def rounded(value: float) -> int:
    """Round as bwa does, by adding 0.499 and truncating."""
    return int(value + 0.499)


@function
def log(number: int) -> float:
    """Return the natural logarithm of a positive integer, to within a few units in the last place."""
    exponent = bit_length(number + (number >> 1)) - 1
    ratio = (number - (1 << exponent)) / (number + (1 << exponent))  # within a fifth of 0
    series = 0.0
    for term in range(SERIES_TERMS - 1, -1, -1):
        series = series * (ratio * ratio) + 2 / (2 * term + 1)
    return exponent * LOG_2 + ratio * series


@inline
def scramble(key: int) -> int:
    """Return Thomas Wang's 64-bit hash of the key. bwa breaks ties with it, as `hash_64`."""
    key = wrapping_add(key, ~(key << 32))
    key ^= unsigned_shift(key, 22)
    key = wrapping_add(key, ~(key << 13))
    key ^= unsigned_shift(key, 8)
    key = wrapping_add(key, key << 3)
    key ^= unsigned_shift(key, 15)
    key = wrapping_add(key, ~(key << 27))
    return key ^ unsigned_shift(key, 31)


@inline
def reversed_pairs(word: int, count: int) -> int:
    """Return a word's lowest `count` pairs of bits, such as packed bases, in reverse order."""
    word = byte_swap(word)
    word = word >> 4 & 0x0F0F0F0F0F0F0F0F | (word & 0x0F0F0F0F0F0F0F0F) << 4
    word = word >> 2 & 0x3333333333333333 | (word & 0x3333333333333333) << 2
    return unsigned_shift(word, 64 - 2 * count)
