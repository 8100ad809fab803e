"""Building each block's three Huffman codes from the counts of its symbols."""

from typing import NamedTuple

from kernelkit.devices.device import Device
from kernelkit.language import Array, Scratch, i32, inline, kernel, u16
from mapper.formats.gzip.deflate.bits import Bits
from mapper.formats.gzip.deflate.symbols import FIRST_CODE_LENGTH, FIRST_DISTANCE, SYMBOLS

LONGEST_CODE, LONGEST_LENGTH_CODE = 15, 7
SIZE_BITS = 4  # a stored code has its size in the lowest bits
FEWEST_SYMBOLS = 2  # decoders want a complete code, so an alphabet's first two symbols always have codes
MOST_NODES = 2 * FIRST_DISTANCE


class CodeAlphabet(NamedTuple):
    """One of DEFLATE's alphabets, as a range among a block's SYMBOLS."""

    first: int
    size: int
    longest_code: int


ALPHABETS = (  # the last is counted while the others' codes are made
    CodeAlphabet(0, FIRST_DISTANCE, LONGEST_CODE),
    CodeAlphabet(FIRST_DISTANCE, FIRST_CODE_LENGTH - FIRST_DISTANCE, LONGEST_CODE),
    CodeAlphabet(FIRST_CODE_LENGTH, SYMBOLS - FIRST_CODE_LENGTH, LONGEST_LENGTH_CODE),
)


@inline
def code_of(codes: Array[i32], symbol: int) -> Bits:
    """Return a symbol's code, from the `codes` of one block."""
    code = codes[symbol]
    return Bits(code >> SIZE_BITS, code & (1 << SIZE_BITS) - 1)


@inline
def weight_of(counts: Array[i32], symbol: int) -> int:
    return max(counts[symbol], int(symbol < FEWEST_SYMBOLS))


@kernel
def rank_symbol(item: int, alphabet: CodeAlphabet, counts: Array[i32], order: Array[u16]) -> None:
    """Put one symbol at its rank in `order`, which lists an alphabet's symbols from the rarest up."""
    first, symbol = item // alphabet.size * SYMBOLS + alphabet.first, item % alphabet.size
    weight, rank = weight_of(counts + first, symbol), 0
    for other in range(alphabet.size):
        rank += weight_of(counts + first, other) < weight + (other < symbol)
    order[first + rank] = symbol


@inline
def build_tree(nodes: Scratch, leaves: int) -> None:
    """Turn the first rows from ascending weights into depths. No leaf ends up deeper than the first.

    Inner nodes follow the leaves, and arise in ascending order too. A row holds its node's weight, then its
    parent, and last its depth.
    """
    leaf, inner, root = 0, leaves, 2 * leaves - 2
    for parent in range(leaves, root + 1):
        weight = 0
        for _ in range(2):
            takes_leaf = leaf < leaves and (inner == parent or nodes[leaf, 0] <= nodes[inner, 0])
            child = leaf if takes_leaf else inner
            leaf, inner = leaf + takes_leaf, inner + (not takes_leaf)
            weight += nodes[child, 0]
            nodes[child, 0] = parent
        nodes[parent, 0] = weight
    nodes[root, 0] = 0
    for node in range(root - 1, -1, -1):
        nodes[node, 0] = nodes[nodes[node, 0], 0] + 1


@inline
def find_code_lengths(
    alphabet: CodeAlphabet, counts: Array[i32], order: Array[u16], nodes: Scratch, sizes: Array[i32]
) -> None:
    """Find each symbol's code length. While one is too long, raise the least weight and try again."""
    unused = 0
    while not weight_of(counts, order[unused]):
        unused += 1
    leaves, least_weight = alphabet.size - unused, 1
    while least_weight == 1 or nodes[0, 0] > alphabet.longest_code:
        for leaf in range(leaves):
            nodes[leaf, 0] = max(counts[order[unused + leaf]], least_weight)
        build_tree(nodes, leaves)
        least_weight *= 2
    for rank in range(alphabet.size):
        sizes[order[rank]] = nodes[rank - unused, 0] if rank >= unused else 0


@inline
def reversed_bits(code: int, size: int) -> int:
    """Return a code's bits in reverse, as Huffman codes alone are packed most significant bit first."""
    result = 0
    for bit in range(size):
        result = result << 1 | code >> bit & 1
    return result


@kernel
def make_code(
    block: int,
    alphabet: CodeAlphabet,
    counts: Array[i32],
    order: Array[u16],
    rows: Scratch,
    codes: Array[i32],
) -> None:
    """Make a block's canonical Huffman code for one alphabet (RFC 1951, section 3.2.2)."""
    first = block * SYMBOLS + alphabet.first
    find_code_lengths(alphabet, counts + first, order + first, rows, codes + first)
    for size in range(LONGEST_CODE + 1):
        rows[size, 0] = 0
    for symbol in range(first, first + alphabet.size):
        rows[codes[symbol], 0] += 1
    next_code = 0
    for size in range(LONGEST_CODE + 1):  # a row turns from the count of a size into its next code
        count = rows[size, 0]
        if alphabet.first != FIRST_CODE_LENGTH:
            counts[block * SYMBOLS + FIRST_CODE_LENGTH + size] += count
        rows[size, 0] = next_code
        next_code = (next_code + count) << 1 if size else 0
    for symbol in range(first, first + alphabet.size):
        size = codes[symbol]
        codes[symbol] = reversed_bits(rows[size, 0], size) << SIZE_BITS | size
        rows[size, 0] += 1


def make_codes(device: Device, counts: Array[i32]) -> Array[i32]:
    """Return SYMBOLS codes for each block, for `code_of` to read."""
    blocks = len(counts) // SYMBOLS
    order, codes = device.empty(u16, len(counts)), device.empty(i32, len(counts))
    for alphabet in ALPHABETS:
        device.launch(rank_symbol, blocks * alphabet.size, alphabet, counts, order)
        device.launch(make_code, blocks, alphabet, counts, order, Scratch(MOST_NODES), codes)
    return codes
