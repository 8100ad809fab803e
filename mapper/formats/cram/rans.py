"""CRAM's rANS 4x8 codec, of order 0 or 1, on the host.

Four coders take turns and share one stream of bytes, which is written backwards. In order 0 they take every
fourth symbol. In order 1 each takes a quarter of the symbols, with the symbol before as the context.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelkit.devices.cpu import Cpu, borrow
from kernelkit.language import Array, Record, host_kernel, i32, i64, inline, stack, u8, u16
from mapper.formats.sam.sink import Sink, put, put_binary, put_bytes

CODERS, SYMBOLS = 4, 256
FREQUENCY_BITS, LOWEST_STATE = 12, 1 << 23
TOTAL = (1 << FREQUENCY_BITS) - 1  # of a context's frequencies, as the specification asks
LIMIT_SHIFT = 19  # a state sheds bytes until it is below its next symbol's frequency, shifted by this
RECIPROCAL_BITS = 2 * FREQUENCY_BITS + LIMIT_SHIFT  # with so many, a product gives the exact quotient
CELLS_PER_SYMBOL = 4  # order 1 is tried if its tables have at most so many, for each symbol of the block
HEADER_BYTES, STATE_BYTES = 9, 4
COST_UNIT = 1 << 11  # for a byte
COSTS = np.ceil(-np.log2(np.arange(TOTAL + 1).clip(1) / (TOTAL + 1)) * COST_UNIT / 8).astype(np.int32)
SLACK = 1 << 10  # bytes


class Code(Record):
    """What follows from a symbol's frequency, and where its range starts."""

    reciprocal: i64
    limit: i32
    others: u16  # the frequency of all other symbols
    start: u16


class Model(NamedTuple):
    """Tables with a row of `width` symbols for each context below that, and then a row for order 0."""

    counts: Array[i32]  # with room for CODERS tables
    codes: Array[Code]
    costs: Array[i32]  # of a symbol, by its frequency
    width: int


@inline
def count_pairs(text: Array[u8], size: int, counts: Array[i32], width: int) -> None:
    """Count the symbols in each context. Each quarter has a table, so that few counts wait for another."""
    quarter, cells, rows = size // CODERS, (width + 1) * width, stack(int, CODERS)
    for cell in range(CODERS * cells):
        counts[cell] = 0
    for coder in range(CODERS):
        rows[coder] = coder * cells
    for at in range(quarter):
        for coder in range(CODERS):
            symbol = text[coder * quarter + at]
            counts[rows[coder] + symbol] += 1
            rows[coder] = coder * cells + symbol * width
    for at in range(CODERS * quarter, size):
        counts[text[at - 1] * width + text[at]] += 1
    for cell in range(cells):
        for coder in range(1, CODERS):
            counts[cell] += counts[coder * cells + cell]


@inline
def count_symbols(text: Array[u8], size: int, model: Model, contexts: Array[i32]) -> bool:
    """Count for order 0. Return whether order 1 was counted too, with each context's total in `contexts`."""
    width, plain = model.width, model.counts + model.width * model.width
    if width * width > CELLS_PER_SYMBOL * size:
        for symbol in range(width):
            plain[symbol] = 0
        for at in range(size):
            plain[text[at]] += 1
        return False
    count_pairs(text, size, model.counts, width)
    for context in range(width):
        total = 0
        for symbol in range(width):
            plain[symbol] += model.counts[context * width + symbol]
            total += model.counts[context * width + symbol]
        contexts[context] = total
    return True


@inline
def put_listed(sink: Sink, present: Array[i32], width: int, symbol: int) -> None:
    """Write the next symbol of a list. The second of a run is followed by the number of those left out."""
    if not symbol or not present[symbol - 1]:
        put(sink, symbol)
    elif symbol == 1 or not present[symbol - 2]:
        last = symbol
        while last + 1 < width and present[last + 1]:
            last += 1
        put(sink, symbol)
        put(sink, last - symbol)


@inline
def put_context(sink: Sink, model: Model, context: int) -> int:
    """Make a context's codes and write its frequencies. Return the cost of its symbols."""
    width = model.width
    counts, codes = model.counts + context * width, model.codes + context * width
    total = present = commonest = 0
    for symbol in range(width):
        total, present = total + counts[symbol], present + (counts[symbol] > 0)
        commonest = symbol if counts[symbol] > counts[commonest] else commonest
    left, frequencies = TOTAL, stack(int, SYMBOLS)
    for symbol in range(width):
        if counts[symbol]:
            frequencies[symbol] = max(counts[symbol] * (TOTAL - present) // total, 1)
            left -= frequencies[symbol]
    frequencies[commonest] += left
    start = cost = 0
    for symbol in range(width):
        if counts[symbol]:
            code, frequency = codes[symbol], frequencies[symbol]
            if sink.writing:
                code.start, code.others, code.limit = start, TOTAL + 1 - frequency, frequency << LIMIT_SHIFT
                code.reciprocal = ((1 << RECIPROCAL_BITS) + frequency - 1) // frequency
            start, cost = start + frequency, cost + counts[symbol] * model.costs[frequency]
            put_listed(sink, counts, width, symbol)
            if frequency >> 7:
                put(sink, 0x80 | frequency >> 8)
            put(sink, frequency)
    put(sink, 0)
    return cost


@inline
def put_tables(sink: Sink, model: Model, order: int, contexts: Array[i32]) -> int:
    """Write the frequencies of an order, and return about how many bytes the whole block will take."""
    sink.at, cost = HEADER_BYTES, 0
    if order:
        for context in range(model.width):
            if contexts[context]:
                put_listed(sink, contexts, model.width, context)
                cost += put_context(sink, model, context)
        put(sink, 0)
    else:
        cost = put_context(sink, model, model.width)
    return sink.at + cost // COST_UNIT + CODERS * STATE_BYTES


@inline
def encoded(state: int, code: Code, stream: Array[u8], at: int) -> tuple[int, int]:
    """Return a coder's state after a symbol, and the new start of the stream."""
    reciprocal, limit, others, start = code.reciprocal, code.limit, code.others, code.start
    while state >> 8 >= limit:  # only for a rare symbol
        stream[at - 1], state, at = state, state >> 8, at - 1
    stream[at - 1], sheds = state, state >= limit
    state = state >> 8 if sheds else state
    return state + start + (state * reciprocal >> RECIPROCAL_BITS) * others, at - sheds


@inline
def encode_backwards(text: Array[u8], size: int, model: Model, order: int, stream: Array[u8], at: int) -> int:
    """Encode the text into the stream before `at`, and return where that starts."""
    quarter, states, codes, width = size // CODERS, stack(int, CODERS), model.codes, model.width
    for coder in range(CODERS):
        states[coder] = LOWEST_STATE
    if order:
        for place in range(size - 1, CODERS * quarter - 1, -1):
            code = codes[text[place - 1] * width + text[place]]
            states[CODERS - 1], at = encoded(states[CODERS - 1], code, stream, at)
        for turn in range(quarter - 1, 0, -1):
            for coder in range(CODERS - 1, -1, -1):
                place = coder * quarter + turn
                states[coder], at = encoded(
                    states[coder], codes[text[place - 1] * width + text[place]], stream, at
                )
        for coder in range(CODERS - 1, -1, -1):
            states[coder], at = encoded(states[coder], codes[text[coder * quarter]], stream, at)
    else:
        for first in range(CODERS * quarter, -1, -CODERS):
            for coder in range(CODERS - 1, -1, -1):
                if first + coder < size:
                    code = codes[width * width + text[first + coder]]
                    states[coder], at = encoded(states[coder], code, stream, at)
    for coder in range(CODERS):
        for byte in range(STATE_BYTES):
            stream[at - STATE_BYTES * (CODERS - coder) + byte] = states[coder] >> 8 * byte
    return at - STATE_BYTES * CODERS


@inline
def encode_block(text: Array[u8], size: int, tables: Model, rival: int, output: Array[u8]) -> int:
    """Encode a block in its better order and return its size, or 0 if that would not be below the rival's."""
    sink, contexts, highest = stack(Sink, 1)[0], stack(i32, SYMBOLS), 0
    for at in range(size):
        highest = max(highest, text[at])
    model, sink.data, sink.writing = (
        Model(tables.counts, tables.codes, tables.costs, highest + 1),
        output,
        False,
    )
    has_pairs = count_symbols(text, size, model, contexts)
    plain = put_tables(sink, model, 0, contexts)
    paired = put_tables(sink, model, 1, contexts) if has_pairs else plain
    if min(plain, paired) >= rival:
        return 0
    order, end, sink.writing = int(paired < plain), 2 * size + SLACK, True
    put_tables(sink, model, order, contexts)
    start = encode_backwards(text, size, model, order, output, end)
    put_bytes(sink, output + start, end - start)
    taken, sink.at = sink.at, 0
    put_binary(sink, order | taken - HEADER_BYTES << 8, 5)
    put_binary(sink, size, 4)
    return taken


@host_kernel
def encode_blocks(
    _item: int,
    data: Array[u8],
    bounds: Array[i64],
    count: int,
    tables: Model,
    output: Array[u8],
    sizes: Array[i64],
) -> None:
    """Encode the blocks end to end. `sizes` has their rivals' sizes at first, and then their own."""
    at = 0
    for block in range(count):
        text, size, rival = data + bounds[block], bounds[block + 1] - bounds[block], sizes[block]
        has_chance = rival > HEADER_BYTES + CODERS * STATE_BYTES
        sizes[block] = encode_block(text, size, tables, rival, output + at) if has_chance else 0
        at += sizes[block]


def rans_blocks(
    host: Cpu, data: NDArray[np.uint8], bounds: NDArray[np.int64], rivals: list[int]
) -> list[memoryview]:
    """Return the code of each block between the bounds, or no bytes where its rival's size is no larger."""
    cells, sizes = (SYMBOLS + 1) * SYMBOLS, np.array(rivals, np.int64)
    model = Model(host.empty(i32, CODERS * cells), host.empty(Code, cells), borrow(COSTS), SYMBOLS)
    output = host.empty(u8, 2 * int(bounds[-1] - bounds[0]) + SLACK)
    host.launch(encode_blocks, 1, borrow(data), borrow(bounds), len(sizes), model, output, borrow(sizes))
    codes, ends = host.download(output).data, sizes.cumsum().tolist()
    return [codes[start:end] for start, end in zip([0, *ends], ends, strict=False)]
