"""Checks that the text and the transform hold the same k-mers, for an index too large to walk through.

One changed base changes the k-mers over it. A sum of their hashes can be taken in one pass over the text, and
again from the table of k-mers, whose intervals say how often each occurs.
"""

from index.fm import FmIndex, kmer_interval, kmers_shorter_than
from index.reference import WINDOW_BASES, Reference, other_strand, window_at
from kernelkit.devices.device import Device
from kernelkit.language import Array, atomic_add, i64, inline, kernel

KMERS_PER_WINDOW = 16
LONGEST_KMER = WINDOW_BASES - KMERS_PER_WINDOW + 1
KMERS_PER_ITEM = 1024
SUM_MASK = (1 << 31) - 1  # sums are compared in so many bits, which keeps products from overflowing
PARTIAL_SUMS = 1024  # atomics on one address would wait for each other
HASH_OFFSET, HASH_SHIFT = 0x9E3779B9 >> 2, 27


@inline
def hash_of(kmer: int, twin: int) -> int:
    """Hash a k-mer and its reverse complement alike, so that half of the text stands for all of it."""
    product = ((kmer + HASH_OFFSET) & SUM_MASK) * ((twin + HASH_OFFSET) & SUM_MASK)
    return (product ^ product >> HASH_SHIFT) & SUM_MASK


@kernel
def sum_text(item: int, reference: Reference, length: int, count: int, sums: Array[i64]) -> None:
    """Add the hashes of this item's k-mers of the text, twice each for the two strands."""
    total, mask = 0, (1 << 2 * length) - 1
    for start in range(item * KMERS_PER_ITEM, min((item + 1) * KMERS_PER_ITEM, count), KMERS_PER_WINDOW):
        bases = window_at(reference, start)
        twins = other_strand(bases, WINDOW_BASES)
        bases >>= 2 * (WINDOW_BASES - KMERS_PER_WINDOW + 1 - length)
        for offset in range(min(KMERS_PER_WINDOW, count - start)):
            total += hash_of(bases >> 2 * (KMERS_PER_WINDOW - 1 - offset) & mask, twins >> 2 * offset & mask)
    atomic_add(sums, item % PARTIAL_SUMS, 2 * total & SUM_MASK)


@kernel
def sum_table(item: int, index: FmIndex, length: int, first: int, sums: Array[i64]) -> None:
    """Subtract the hashes of this item's k-mers of the table, once for each occurrence.

    A k-mer's number in the table has its first base lowest, so the complement of that number spells its
    reverse complement.
    """
    total, count = 0, 1 << 2 * length
    for number in range(item * KMERS_PER_ITEM, min((item + 1) * KMERS_PER_ITEM, count)):
        twin, occurrences = count - 1 - number, kmer_interval(index, first + number).size
        total += hash_of(other_strand(twin, length), twin) * (occurrences & SUM_MASK) & SUM_MASK
    atomic_add(sums, item % PARTIAL_SUMS, -total & SUM_MASK)


def kmers_agree(device: Device, index: FmIndex, reference: Reference) -> bool:
    """Return whether the two sums of hashes are equal."""
    length = (min(index.kmer_length, LONGEST_KMER) - 1) | 1  # odd, so that no k-mer is its own twin
    if length < 1:
        return True
    sums, half = device.zeros(i64, PARTIAL_SUMS), reference.length - length // 2
    device.launch(sum_text, -(-half // KMERS_PER_ITEM), reference, length, half, sums)
    device.launch(
        sum_table, -(-(4**length) // KMERS_PER_ITEM), index, length, kmers_shorter_than(length), sums
    )
    return not device.download(sums).sum() & SUM_MASK
