"""The symbols' frequencies for a block of rANS 4x8: counting them, and the tables that a reader gets."""

from typing import NamedTuple

import numpy as np

from kernelkit.language import Array, Record, function, i32, i64, inline, stack, u8, u16
from kernelkit.teamwork import Team, add_in_team, meet, sum_before, team_sum
from mapper.formats.sam.sink import Sink, put

CODERS, SYMBOLS = 4, 256
NO_CONTEXT = -1  # the row of order 0
FREQUENCY_BITS = 12
TOTAL = (1 << FREQUENCY_BITS) - 1  # of a context's frequencies, as the specification asks
LIMIT_SHIFT = 19  # a state sheds bytes until it is below its next symbol's frequency, shifted by this
RECIPROCAL_BITS = 2 * FREQUENCY_BITS + LIMIT_SHIFT  # with so many, a product gives the exact quotient
CELLS_PER_SYMBOL = 4  # order 1 is tried if its tables have at most so many, for each symbol of the block
COST_UNIT = 1 << 11  # for a byte
COSTS = np.ceil(-np.log2(np.arange(TOTAL + 1).clip(1) / (TOTAL + 1)) * COST_UNIT / 8).astype(np.int32)


class Code(Record):
    """What follows from a symbol's frequency, and where its range starts."""

    reciprocal: i64
    limit: i32
    others: u16  # the frequency of all other symbols
    start: u16


class Model(NamedTuple):
    """Tables with a row of `width` symbols for each context below that. That of NO_CONTEXT precedes them."""

    counts: Array[i32]  # with room for CODERS tables
    contexts: Array[i32]  # the total of each
    codes: Array[Code]
    costs: Array[i32]  # of a symbol, by its frequency
    width: int


def most_cells(size: int) -> int:
    """Return how large a table of order 1 can be for a block of this size."""
    return min(SYMBOLS * SYMBOLS, CELLS_PER_SYMBOL * size)


@inline
def count_pairs(team: Team, text: Array[u8], size: int, model: Model) -> None:
    """Count the symbols in each context. Each quarter has a table, so that few counts wait for another."""
    counts, width, quarter, found = model.counts, model.width, size // CODERS, stack(int, CODERS)
    cells = width * width
    for cell in range(team.member, CODERS * cells, team.size):
        counts[cell] = 0
    meet(team)
    for at in range(1 + team.member, quarter, team.size):
        for coder in range(CODERS):
            found[coder] = text[coder * quarter + at - 1] * width + text[coder * quarter + at]
        for coder in range(CODERS):
            add_in_team(team, counts, coder * cells + found[coder], 1)
    for coder in range(team.member, CODERS, team.size):
        add_in_team(team, counts, text[coder * quarter], 1)
    for at in range(CODERS * quarter + team.member, size, team.size):
        add_in_team(team, counts, text[at - 1] * width + text[at], 1)
    meet(team)
    for context in range(width):
        total = 0
        for symbol in range(team.member, width, team.size):
            count = 0
            for coder in range(CODERS):
                count += counts[coder * cells + context * width + symbol]
            counts[context * width + symbol], total = count, total + count
            counts[NO_CONTEXT * width + symbol] += count
        model.contexts[context] = team_sum(team, total)


@inline
def count_symbols(team: Team, text: Array[u8], size: int, model: Model) -> bool:
    """Count for order 0, and return whether order 1 was counted too. The text has at least CODERS symbols."""
    plain, has_pairs = model.counts + NO_CONTEXT * model.width, model.width**2 <= CELLS_PER_SYMBOL * size
    for symbol in range(team.member, model.width, team.size):
        plain[symbol] = 0
    meet(team)
    if has_pairs:
        count_pairs(team, text, size, model)
    else:
        for at in range(team.member, size, team.size):
            add_in_team(team, plain, text[at], 1)
    meet(team)
    return has_pairs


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
def scaled(count: int, total: int, present: int) -> int:
    return max(count * (TOTAL - present) // total, 1) if count else 0


@function
def put_context(sink: Sink, model: Model, context: int) -> int:
    """Write a context's frequencies, and if so make its codes. Return the cost of its symbols."""
    width = model.width
    counts, codes = model.counts + context * width, model.codes + context * width
    if context != NO_CONTEXT:
        put_listed(sink, model.contexts, width, context)
    total = present = commonest = 0
    for symbol in range(width):
        total, present = total + counts[symbol], present + (counts[symbol] > 0)
        commonest = symbol if counts[symbol] > counts[commonest] else commonest
    left = TOTAL
    for symbol in range(width):
        left -= scaled(counts[symbol], total, present)
    start = cost = 0
    for symbol in range(width):
        if counts[symbol]:
            code, frequency = codes[symbol], scaled(counts[symbol], total, present)
            frequency += left * (symbol == commonest)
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
def put_tables(team: Team, model: Model, order: int, output: Array[u8], writing: bool) -> tuple[int, int]:
    """Return the size of an order's tables, and about that of the symbols. Writing also makes the codes."""
    sink, end, cost = stack(Sink, 1)[0], 0, 0
    for first in range(0 if order else NO_CONTEXT, model.width * order, team.size):
        context, sink.data, sink.at, sink.writing = first + team.member, output, 0, False
        is_used = context < model.width and model.contexts[context] > 0 if order else team.member == 0
        cost += put_context(sink, model, context) if is_used else 0
        sink.at, sink.writing, end = end + sum_before(team, sink.at), True, end + team_sum(team, sink.at)
        if is_used and writing:
            put_context(sink, model, context)
    if order and writing:
        output[end] = 0
    meet(team)
    return end + order, team_sum(team, cost) // COST_UNIT
