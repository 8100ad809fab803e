"""Searching numbers that are in order."""

from kernelkit.language import Array, i64, inline


@inline
def count_up_to(numbers: Array[i64], size: int, limit: int) -> int:
    """Return how many of the ascending numbers are at most the limit."""
    low, high = 0, size
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if numbers[middle] <= limit else (low, middle)
    return low
