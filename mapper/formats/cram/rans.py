"""CRAM's rANS 4x8 codec, of order 0 or 1, on the host.

Four coders take turns and share one stream of bytes, which is written backwards. In order 0 they take every
fourth symbol. In order 1 each takes a quarter of the symbols, with the symbol before as the context.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelkit.devices.cpu import Cpu, borrow
from kernelkit.language import Array, Record, host_kernel, i32, i64, inline, stack, u8
from mapper.formats.sam.sink import Sink, put, put_binary

CODERS, SYMBOLS = 4, 256
FREQUENCY_BITS, LOWEST_STATE = 12, 1 << 23
TOTAL = (1 << FREQUENCY_BITS) - 1  # of a context's frequencies, as the specification asks
LIMIT_SHIFT = 19  # a state sheds bytes until it is below its next symbol's frequency, shifted by this
RECIPROCAL_BITS = 2 * FREQUENCY_BITS + LIMIT_SHIFT  # with so many, a product gives the exact quotient
NO_CONTEXT = SYMBOLS  # the row of order 0 in the tables
HEADER_BYTES, STATE_BYTES = 9, 4
COST_UNIT = 1 << 11  # for a byte
COSTS = np.ceil(-np.log2(np.arange(TOTAL + 1).clip(1) / (TOTAL + 1)) * COST_UNIT / 8).astype(np.int32)
SLACK = 1 << 10  # bytes


class Code(Record):
    reciprocal: i64
    frequency: i32
    start: i32


class Model(NamedTuple):
    """For each context, a row with each symbol's count and code. Between blocks, all counts are zero."""

    counts: Array[i32]
    codes: Array[Code]
    costs: Array[i32]  # of a symbol, by its frequency


@inline
def count_symbols(text: Array[u8], size: int, counts: Array[i32]) -> None:
    quarter, contexts = size // CODERS, stack(int, CODERS)
    for coder in range(CODERS):
        contexts[coder] = 0
    for at in range(quarter):
        for coder in range(CODERS):
            symbol = text[coder * quarter + at]
            counts[contexts[coder] * SYMBOLS + symbol] += 1
            counts[NO_CONTEXT * SYMBOLS + symbol] += 1
            contexts[coder] = symbol
    for at in range(CODERS * quarter, size):
        counts[text[at - 1] * SYMBOLS + text[at]] += 1
        counts[NO_CONTEXT * SYMBOLS + text[at]] += 1


@inline
def put_listed(sink: Sink, present: Array[i32], symbol: int) -> None:
    """Write the next symbol of a list. The second of a run is followed by the number of those left out."""
    if not symbol or not present[symbol - 1]:
        put(sink, symbol)
    elif symbol == 1 or not present[symbol - 2]:
        last = symbol
        while last + 1 < SYMBOLS and present[last + 1]:
            last += 1
        put(sink, symbol)
        put(sink, last - symbol)


@inline
def put_context(sink: Sink, model: Model, context: int) -> int:
    """Make a context's codes and write its frequencies. Return the cost of its symbols."""
    counts, codes = model.counts + context * SYMBOLS, model.codes + context * SYMBOLS
    total = present = commonest = 0
    for symbol in range(SYMBOLS):
        total, present = total + counts[symbol], present + (counts[symbol] > 0)
        commonest = symbol if counts[symbol] > counts[commonest] else commonest
    left = TOTAL
    for symbol in range(SYMBOLS):
        if counts[symbol]:
            codes[symbol].frequency = max(counts[symbol] * (TOTAL - present) // total, 1)
            left -= codes[symbol].frequency
    codes[commonest].frequency += left
    start = cost = 0
    for symbol in range(SYMBOLS):
        if counts[symbol]:
            code, frequency = codes[symbol], codes[symbol].frequency
            code.start, code.reciprocal = start, ((1 << RECIPROCAL_BITS) + frequency - 1) // frequency
            start, cost = start + frequency, cost + counts[symbol] * model.costs[frequency]
            put_listed(sink, counts, symbol)
            if frequency >> 7:
                put(sink, 0x80 | frequency >> 8)
            put(sink, frequency)
    put(sink, 0)
    return cost


@inline
def put_tables(sink: Sink, model: Model, order: int, contexts: Array[i32]) -> int:
    """Write the frequencies of an order, and return about how many bytes the whole block will take."""
    sink.at, cost = HEADER_BYTES, 0
    for context in range(0 if order else NO_CONTEXT, SYMBOLS + (not order)):
        if not order or contexts[context]:
            if order:
                put_listed(sink, contexts, context)
            cost += put_context(sink, model, context)
    if order:
        put(sink, 0)
    return sink.at + cost // COST_UNIT + CODERS * STATE_BYTES


@inline
def encoded(state: int, code: Code, stream: Array[u8], at: int) -> tuple[int, int]:
    """Return a coder's state after a symbol, and the new start of the stream."""
    limit = code.frequency << LIMIT_SHIFT
    shed = (state >= limit) + (state >> 8 >= limit)
    stream[at - 1], stream[at - 2] = state, state >> 8
    state >>= 8 * shed
    quotient = state * code.reciprocal >> RECIPROCAL_BITS
    return state + code.start + quotient * (TOTAL + 1 - code.frequency), at - shed


@inline
def encode_backwards(
    text: Array[u8], size: int, codes: Array[Code], order: int, stream: Array[u8], at: int
) -> int:
    """Encode the text into the stream before `at`, and return where that starts."""
    quarter, states, plain = size // CODERS, stack(int, CODERS), codes + NO_CONTEXT * SYMBOLS
    for coder in range(CODERS):
        states[coder] = LOWEST_STATE
    if order:
        for place in range(size - 1, CODERS * quarter - 1, -1):
            code = codes[text[place - 1] * SYMBOLS + text[place]]
            states[CODERS - 1], at = encoded(states[CODERS - 1], code, stream, at)
        for turn in range(quarter - 1, -1, -1):
            for coder in range(CODERS - 1, -1, -1):
                place = coder * quarter + turn
                code = codes[(text[place - 1] if turn else 0) * SYMBOLS + text[place]]
                states[coder], at = encoded(states[coder], code, stream, at)
    else:
        for first in range(CODERS * quarter, -1, -CODERS):
            for coder in range(CODERS - 1, -1, -1):
                if first + coder < size:
                    states[coder], at = encoded(states[coder], plain[text[first + coder]], stream, at)
    for coder in range(CODERS):
        for byte in range(STATE_BYTES):
            stream[at - STATE_BYTES * (CODERS - coder) + byte] = states[coder] >> 8 * byte
    return at - STATE_BYTES * CODERS


@inline
def better_order(sink: Sink, model: Model, size: int, contexts: Array[i32]) -> tuple[int, int]:
    """Return the order to use and about its size, and say in `contexts` which of order 1 occur."""
    symbols, present = model.counts + NO_CONTEXT * SYMBOLS, 0
    for context in range(SYMBOLS):
        contexts[context], present = 0, present + (symbols[context] > 0)
        for symbol in range(SYMBOLS if symbols[context] or not context else 0):
            contexts[context] |= model.counts[context * SYMBOLS + symbol]
    plain = put_tables(sink, model, 0, contexts)
    paired = put_tables(sink, model, 1, contexts) if present > 1 and present * present <= size else plain
    return int(paired < plain), min(paired, plain)


@host_kernel
def encode_blocks(
    _item: int,
    data: Array[u8],
    bounds: Array[i64],
    count: int,
    model: Model,
    output: Array[u8],
    sizes: Array[i64],
) -> None:
    """Encode, end to end, each block that this makes smaller than its size in `sizes`. The others get 0."""
    sink, contexts = stack(Sink, 1)[0], stack(i32, SYMBOLS)
    sink.data = output
    for block in range(count):
        text, size, sink.writing = data + bounds[block], bounds[block + 1] - bounds[block], False
        if size <= HEADER_BYTES + CODERS * STATE_BYTES:
            sizes[block] = 0
            continue
        count_symbols(text, size, model.counts)
        (order, expected), rival, sizes[block] = better_order(sink, model, size, contexts), sizes[block], 0
        if expected < rival:
            sink.writing, end = True, 2 * size + SLACK
            put_tables(sink, model, order, contexts)
            for at in range(encode_backwards(text, size, model.codes, order, sink.data, end), end):
                put(sink, sink.data[at])
            sizes[block], sink.at = sink.at, 0
            put_binary(sink, order | sizes[block] - HEADER_BYTES << 8, 5)
            put_binary(sink, size, 4)
            sink.data = sink.data + sizes[block]
        for context in range(SYMBOLS + 1):
            for symbol in range(SYMBOLS if context == NO_CONTEXT or contexts[context] else 0):
                model.counts[context * SYMBOLS + symbol] = 0


def rans_blocks(
    host: Cpu, data: NDArray[np.uint8], bounds: NDArray[np.int64], rivals: list[int]
) -> list[memoryview]:
    """Return the code of each block between the bounds, or no bytes where its rival's size is no larger."""
    cells, sizes = (SYMBOLS + 1) * SYMBOLS, np.array(rivals, np.int64)
    model = Model(host.zeros(i32, cells), host.empty(Code, cells), borrow(COSTS))
    output = host.empty(u8, 2 * int(bounds[-1] - bounds[0]) + SLACK)
    host.launch(encode_blocks, 1, borrow(data), borrow(bounds), len(sizes), model, output, borrow(sizes))
    codes, ends = host.download(output).data, sizes.cumsum().tolist()
    return [codes[start:end] for start, end in zip([0, *ends], ends, strict=False)]
