"""Steps on the FM-index in memory, which match bwa's `bwt_occ4`, `bwt_invPsi` and `bwt_extend`.

A block is four 64-bit words for 64 symbols of the transform. Its three counts say how many earlier symbols
are at least C, at least G, and T:

    word 0: count of C, G and T (42 bits), and the low 22 bits of the count of T
    word 1: count of G and T (42 bits), and the high bits of the count of T
    word 2: the symbols' low bits
    word 3: the symbols' high bits
"""

from typing import NamedTuple

from kernelkit.language import Array, i64, inline, load_pair, popcount, prefetch, unsigned_shift

BLOCK_SHIFT, BLOCK_MASK, BLOCK_WORDS = 6, 63, 4
NUMBER_BITS = 42  # of a row or a count
NUMBER_MASK = (1 << NUMBER_BITS) - 1
EVERY_SECOND_BIT = 0x5555555555555555
SPARE_BITS = 64 - NUMBER_BITS

Counts = tuple[int, int, int, int]


class FmIndex(NamedTuple):
    """The FM-index of both strands, in a device's memory."""

    blocks: Array[i64]
    first_rows: Array[i64]  # of the suffixes that start with each base
    primary: int
    kmers: Array[i64]  # packed intervals, numbered by `kmer_number`
    kmer_length: int
    samples: Array[i64]  # the text position of every row that is a multiple of 2**sample_shift
    sample_shift: int
    is_proven: bool  # whether every row was found to agree with the samples and the text


class Interval(NamedTuple):
    """The rows that start with a pattern: bwa's `bwtintv_t`.

    `twin` is the first row of the pattern's reverse complement.
    """

    first: int
    twin: int
    size: int


class OccBlock(NamedTuple):
    """One block of the transform, with its counts unpacked."""

    from_c: int
    from_g: int
    from_t: int
    low: int
    high: int


@inline
def store_three(words: Array[i64], at: int, first: int, second: int, third: int) -> None:
    """Pack three 42-bit numbers into two words. The third is split over the bits that the others leave."""
    words[at] = first | third << NUMBER_BITS
    words[at + 1] = second | third >> SPARE_BITS << NUMBER_BITS


@inline
def load_three(words: Array[i64], at: int) -> tuple[int, int, int]:
    one, two = load_pair(words, at)
    third = unsigned_shift(one, NUMBER_BITS) | unsigned_shift(two, NUMBER_BITS) << SPARE_BITS
    return one & NUMBER_MASK, two & NUMBER_MASK, third


@inline
def symbols_before(index: FmIndex, row: int) -> int:
    """Return how many symbols the transform has before a row. The primary row has no symbol."""
    return row - 1 if row > index.primary else row


@inline
def block_at(index: FmIndex, symbol: int) -> OccBlock:
    at = (symbol >> BLOCK_SHIFT) * BLOCK_WORDS
    from_c, from_g, from_t = load_three(index.blocks, at)
    low, high = load_pair(index.blocks, at + 2)
    return OccBlock(from_c, from_g, from_t, low, high)


@inline
def prefetch_row(index: FmIndex, row: int) -> None:
    prefetch(index.blocks, (symbols_before(index, row) >> BLOCK_SHIFT) * BLOCK_WORDS)


@inline
def occ4(block: OccBlock, symbol: int) -> Counts:
    """Return how many symbols before this one are at least A, at least C, at least G, and T."""
    before = (1 << (symbol & BLOCK_MASK)) - 1
    low, high = block.low & before, block.high & before
    return (
        symbol,
        block.from_c + popcount(low | high),
        block.from_g + popcount(high),
        block.from_t + popcount(low & high),
    )


@inline
def equal_and_above(counts: Counts, base: int) -> tuple[int, int]:
    """Return how many of the counted symbols equal the base, and how many are greater.

    It selects with masks, since a CPU could not predict the branches.
    """
    from_a, from_c, from_g, from_t = counts
    upper, odd = -(base >> 1), -(base & 1)
    least = from_a ^ (from_a ^ from_g) & upper
    middle = from_c ^ (from_c ^ from_t) & upper
    most = from_g & ~upper
    above = middle ^ (middle ^ most) & odd
    return (least ^ (least ^ middle) & odd) - above, above


@inline
def base_in(block: OccBlock, symbol: int) -> int:
    bit = symbol & BLOCK_MASK
    return (block.low >> bit & 1) | (block.high >> bit & 1) << 1


@inline
def step_back(index: FmIndex, row: int) -> tuple[int, int]:
    """Take an LF step: return the row of the suffix that is one base longer, and that base.

    The primary row leads to row 0. As long as the counts fit the symbols this permutes the rows, whatever
    else is wrong with an index.
    """
    if row == index.primary:
        return 0, 0
    symbol = symbols_before(index, row)
    block = block_at(index, symbol)
    base = base_in(block, symbol)
    equal = (block.low ^ (base & 1) - 1) & (block.high ^ (base >> 1) - 1) & (1 << (symbol & BLOCK_MASK)) - 1
    earlier = symbol & ~BLOCK_MASK, block.from_c, block.from_g, block.from_t
    return index.first_rows[base] + equal_and_above(earlier, base)[0] + popcount(equal), base


@inline
def preceding_row(index: FmIndex, row: int) -> int:
    return step_back(index, row)[0]


@inline
def occ4_around(index: FmIndex, first: int, size: int) -> tuple[Counts, Counts]:
    """Return `occ4` at the first of `size` rows and after the last, like bwa's `bwt_2occ4`."""
    start, stop = symbols_before(index, first), symbols_before(index, first + size)
    opening = block_at(index, start)
    closing = opening if start >> BLOCK_SHIFT == stop >> BLOCK_SHIFT else block_at(index, stop)
    return occ4(opening, start), occ4(closing, stop)


@inline
def narrowed_to(index: FmIndex, interval: Interval, before: Counts, within: Counts, base: int) -> Interval:
    """Return what `prepend` would, from the two counts that `occ4_around` gave for the interval."""
    equal_before, above_before = equal_and_above(before, base)
    equal_within, above_within = equal_and_above(within, base)
    holds_primary = interval.size - (within[0] - before[0])
    twin = interval.twin + holds_primary + above_within - above_before
    return Interval(index.first_rows[base] + equal_before, twin, equal_within - equal_before)


@inline
def prepend(index: FmIndex, interval: Interval, base: int) -> Interval:
    """Return the interval of the pattern with a base put in front: one step of backward search."""
    before, within = occ4_around(index, interval.first, interval.size)
    return narrowed_to(index, interval, before, within, base)


@inline
def reverse_complement(interval: Interval) -> Interval:
    return Interval(interval.twin, interval.first, interval.size)


@inline
def append(index: FmIndex, interval: Interval, base: int) -> Interval:
    """Return the interval of the pattern with a base added at its end.

    The text holds both strands, so this is a backward step on the other strand.
    """
    return reverse_complement(prepend(index, reverse_complement(interval), 3 - base))


@inline
def kmer_number(bases: int, length: int) -> int:
    """Return a k-mer's place in the table, from its bases with the first lowest. Shorter ones come first.

    Dropping the first base of k-mer n gives k-mer (n - 1) // 4. The empty k-mer has the number 0.
    """
    return (EVERY_SECOND_BIT & (1 << 2 * length) - 1) + bases


def kmers_shorter_than(length: int) -> int:
    """Return how many k-mers are shorter than `length`, which is the number of the first of that length."""
    return ((1 << 2 * length) - 1) // 3


@inline
def kmer_interval(index: FmIndex, kmer: int) -> Interval:
    first, twin, size = load_three(index.kmers, 2 * kmer)
    return Interval(first, twin, size)
