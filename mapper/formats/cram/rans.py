"""CRAM's rANS 4x8 codec, of order 0 or 1. A team encodes a block.

Four coders take turns and share one stream of bytes, which is written backwards. In order 0 they take every
fourth symbol. In order 1 each takes a quarter of the symbols, with the symbol before as the context.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelkit.devices.device import Device
from kernelkit.language import WARP, Array, i32, i64, inline, kernel, popcount, stack, team_threads, u8
from kernelkit.teamwork import (
    Team,
    copy_as_team,
    meet,
    share_of,
    take_as_team,
    team_max,
    value_of,
    votes,
    whole_team,
)
from mapper.formats.cram.frequencies import (
    CODERS,
    COSTS,
    LIMIT_SHIFT,
    NO_CONTEXT,
    RECIPROCAL_BITS,
    SYMBOLS,
    TOTAL,
    Code,
    Model,
    count_symbols,
    most_cells,
    put_tables,
)
from mapper.formats.sam.sink import Sink, put_binary

LOWEST_STATE, STATE_MASK = 1 << 23, (1 << 31) - 1  # the mask lets a compiler use 32 bits
HEADER_BYTES, STATE_BYTES = 9, 4
LEAST_BYTES = HEADER_BYTES + CODERS * STATE_BYTES
SLACK = 64  # bytes of room for a block, besides twice its size
TURNS = WARP // CODERS  # that a warp takes at once
GPU_TEAMS = 64  # each needs up to 2 MB for its tables

Numbers = NDArray[np.int64]


class Block(NamedTuple):
    text: Array[u8]
    size: int
    model: Model
    order: int


@inline
def advanced(state: int, reciprocal: int, others: int, start: int) -> int:
    """Return a coder's state after a symbol. It must have shed enough bytes."""
    return state + start + (state * reciprocal >> RECIPROCAL_BITS) * others


@inline
def encoded(state: int, code: Code, stream: Array[u8], at: int) -> tuple[int, int]:
    """Return a coder's state after a symbol, and the new start of the stream."""
    reciprocal, limit, others, start = code.reciprocal, code.limit, code.others, code.start
    while state >> 8 >= limit:  # only for a rare symbol
        stream[at - 1], state, at = state, state >> 8, at - 1
    stream[at - 1], sheds = state, state >= limit
    return advanced(state >> 8 if sheds else state, reciprocal, others, start), at - sheds


@inline
def put_state(stream: Array[u8], at: int, coder: int, state: int) -> None:
    for byte in range(STATE_BYTES):
        stream[at - STATE_BYTES * (CODERS - coder) + byte] = state >> 8 * byte


@inline
def encode_alone(block: Block, stream: Array[u8], at: int) -> int:
    """Encode the text into the stream before `at`, and return where that starts. The states go before it."""
    text, size, codes, width = block.text, block.size, block.model.codes, block.model.width
    quarter, states = size // CODERS, stack(int, CODERS)
    for coder in range(CODERS):
        states[coder] = LOWEST_STATE
    if block.order:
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
                    code = codes[NO_CONTEXT * width + text[first + coder]]
                    states[coder], at = encoded(states[coder], code, stream, at)
    for coder in range(CODERS):
        put_state(stream, at, coder, states[coder])
    return at


@inline
def cell_at(block: Block, coder: int, turn: int) -> int:
    """Return where the code of a coder's symbol is. A turn before the first counts as the first."""
    turn, width = max(turn, 0), block.model.width
    place = coder * (block.size // CODERS) + turn if block.order else CODERS * turn + coder
    before = block.text[max(place - 1, 0)]
    return (before * (turn > 0) if block.order else NO_CONTEXT) * width + block.text[place]


@inline
def words_of(code: Code) -> tuple[int, int]:
    return code.reciprocal, code.others << 16 | code.start


@inline
def take_turns(
    team: Team, state: int, words: tuple[int, int], is_given: bool, stream: Array[u8], at: int
) -> tuple[int, int]:
    """Encode the symbol of each member that gives one, and return the state and the stream's new start.

    Every member follows its coder through all the turns, and then writes what its own symbol has shed.
    """
    reciprocals, rests = stack(int, TURNS), stack(int, TURNS)
    for turn in range(TURNS):  # ahead of the states, each of which must wait for the one before
        giver = CODERS * turn + team.member % CODERS
        reciprocals[turn], rests[turn] = (
            value_of(team, giver, words[0]),
            value_of(team, giver, words[1] * is_given),
        )
    shed = count = 0
    for turn in range(TURNS):
        others, start, state = rests[turn] >> 16 & TOTAL, rests[turn] & TOTAL, state & STATE_MASK
        limit = (TOTAL + 1 - others << LIMIT_SHIFT) - 1 & STATE_MASK
        bits = 16 if state >> 8 > limit else 8 if state > limit else 0
        if turn == team.member // CODERS:
            shed, count = state, bits >> 3
        state = advanced(state >> bits, reciprocals[turn], others, start)
    bytes_shed = votes(team, count > 0) << WARP | votes(team, count > 1)
    own = at - popcount(bytes_shed & ((1 << team.member) - 1) * (1 << WARP | 1))
    for byte in range(2):
        if byte < count:
            stream[own - 1 - byte] = shed >> 8 * byte
    return state, at - popcount(bytes_shed)


@inline
def encode_as_warp(team: Team, block: Block, stream: Array[u8], at: int) -> int:
    """Do as `encode_alone` does. The members take the symbols in the stream's order, and load them ahead."""
    coder, quarter, state = CODERS - 1 - team.member % CODERS, block.size // CODERS, LOWEST_STATE
    codes = block.model.codes
    for extra in range(block.size % CODERS - 1, -1, -1):
        owner, turn = (CODERS - 1, quarter + extra) if block.order else (extra, quarter)
        words = words_of(codes[cell_at(block, owner, turn)])
        state, at = take_turns(team, state, words, team.member == CODERS - 1 - owner, stream, at)
    turn = quarter - 1 - team.member // CODERS
    words, cell = words_of(codes[cell_at(block, coder, turn)]), cell_at(block, coder, turn - TURNS)
    for _ in range(0, quarter, TURNS):
        following, cell = words_of(codes[cell]), cell_at(block, coder, turn - 2 * TURNS)
        state, at = take_turns(team, state, words, turn >= 0, stream, at)
        words, turn = following, turn - TURNS
    if team.member < CODERS:
        put_state(stream, at, coder, state)
    return at


@inline
def encode_block(team: Team, text: Array[u8], size: int, tables: Model, rival: int, room: Array[u8]) -> int:
    """Encode a block in its better order, at the end of its room, and return its size.

    That is 0 if it would not be below the rival's.
    """
    (first, stop), highest = share_of(team, team.member, size), 0
    for at in range(first, stop):
        highest = max(highest, text[at])
    model = Model(tables.counts, tables.contexts, tables.codes, tables.costs, team_max(team, highest) + 1)
    best, order = rival - LEAST_BYTES, -1
    for tried in range(1 + count_symbols(team, text, size, model)):
        listed, coded = put_tables(team, model, tried, room, False)
        if listed + coded < best:
            best, order = listed + coded, tried
    if order < 0:
        return 0
    listed, end = put_tables(team, model, order, room, True)[0], 2 * size + SLACK
    if team_threads() == 1:
        start = encode_alone(Block(text, size, model, order), room, end) - LEAST_BYTES - listed
    else:
        start = encode_as_warp(team, Block(text, size, model, order), room, end) - LEAST_BYTES - listed
    copy_as_team(team, room, listed, room + (start + HEADER_BYTES))
    sink = stack(Sink, 1)[0]
    sink.data, sink.at, sink.writing = room, start, team.member == 0
    put_binary(sink, order | end - start - HEADER_BYTES << 8, 5)
    put_binary(sink, size, 4)
    return end - start


@inline
def room_at(bound: int, block: int) -> int:
    return 2 * bound + SLACK * block


@kernel
def encode_blocks(
    thread: int,
    data: Array[u8],
    bounds: Array[i64],
    rivals: Array[i64],
    queue: Array[i64],
    tables: Model,
    cells: int,
    output: Array[u8],
    sizes: Array[i64],
) -> None:
    """The queue starts with the number of its blocks that are left, and those are taken from its end."""
    team, own = whole_team(), thread // team_threads()
    counts, codes = tables.counts + (own * CODERS * cells + SYMBOLS), tables.codes + (own * cells + SYMBOLS)
    model = Model(counts, tables.contexts + own * SYMBOLS, codes, tables.costs, tables.width)
    left = take_as_team(team, queue, 0, -1)
    while left > 0:
        block = queue[left]
        start, room = bounds[block], output + room_at(bounds[block], block)
        sizes[block] = encode_block(team, data + start, bounds[block + 1] - start, model, rivals[block], room)
        meet(team)
        left = take_as_team(team, queue, 0, -1)


def rans_blocks(
    device: Device, data: Array[u8], bounds: Numbers, rivals: Numbers
) -> tuple[Array[u8], Numbers, Numbers]:
    """Encode the blocks between the bounds, and return the codes with the start and the size of each.

    A rival is at most the block's own size. Where the code would not be below it, the size is 0.
    """
    hopeful = np.flatnonzero(rivals > LEAST_BYTES)
    queue = device.upload(np.append(len(hopeful), hopeful[np.diff(bounds)[hopeful].argsort()]))
    teams, cells = (
        min(len(hopeful), GPU_TEAMS if device.is_gpu else 1),
        SYMBOLS + most_cells(int(np.diff(bounds).max())),
    )
    counts, contexts = device.empty(i32, teams * CODERS * cells), device.empty(i32, teams * SYMBOLS)
    tables = Model(counts, contexts, device.empty(Code, teams * cells), device.share(COSTS), SYMBOLS)
    ends = 2 * bounds[1:] + SLACK * np.arange(1, len(bounds))
    output, placed = device.empty(u8, int(ends[-1])), device.zeros(i64, len(rivals))
    given = data, device.share(bounds), device.share(rivals), queue, tables, cells
    device.launch(encode_blocks, teams * device.team_threads, *given, output, placed)
    sizes = device.download(placed)
    return output, ends - sizes, sizes
