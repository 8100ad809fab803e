"""Kernels that let a test call one kernel function on its own."""

from index.fm import FmIndex, append, kmer_interval, load_three, prepend, store_three
from kernelkit.arithmetic import log
from kernelkit.language import (
    Array,
    atomic_or,
    byte_swap,
    f64,
    i32,
    i64,
    kernel,
    load_word,
    store_word,
    trailing_zeros,
    u8,
)
from mapper.mem.tags import printed_thousandths


@kernel
def search_outwards(item: int, index: FmIndex, patterns: Array[u8], length: int, results: Array[i64]) -> None:
    """The second half of a pattern forwards, then the first half backwards."""
    pattern, interval = patterns + item * length, kmer_interval(index, 0)
    for at in range(length // 2, length):
        interval = append(index, interval, pattern[at])
    for at in range(length // 2 - 1, -1, -1):
        interval = prepend(index, interval, pattern[at])
    results[3 * item], results[3 * item + 1], results[3 * item + 2] = interval


@kernel
def pack_numbers(item: int, numbers: Array[i64], words: Array[i64]) -> None:
    store_three(words, 2 * item, numbers[3 * item], numbers[3 * item + 1], numbers[3 * item + 2])


@kernel
def unpack_numbers(item: int, words: Array[i64], numbers: Array[i64]) -> None:
    numbers[3 * item], numbers[3 * item + 1], numbers[3 * item + 2] = load_three(words, 2 * item)


@kernel
def run_log(item: int, numbers: Array[i64], results: Array[f64]) -> None:
    results[item] = log(numbers[item])


@kernel
def run_thousandths(item: int, width: int, results: Array[i64]) -> None:
    results[item] = printed_thousandths(item % width + 1, item // width + 1)


@kernel
def number_items(item: int, numbers: Array[i64]) -> None:
    numbers[item] = item


@kernel
def inspect_word(at: int, text: Array[u8], swapped: Array[i64], zeros: Array[i32], seen: Array[i64]) -> None:
    word = load_word(text, at)
    store_word(swapped, at, byte_swap(word))
    zeros[at] = trailing_zeros(word)
    atomic_or(seen, 0, 1 << at)


@kernel
def list_range(_item: int, start: int, stop: int, step: int, numbers: Array[i64]) -> None:
    for number in range(start, stop, step):
        numbers[0] = number
        numbers = numbers + 1
