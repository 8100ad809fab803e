"""Turning the data series of slices into CRAM's external blocks, each by its best method, on a device."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelkit.devices.device import Device
from kernelkit.language import Array, Record, dtype_of, i64, inline, kernel, stack, team_threads, u8, u32
from kernelkit.teamwork import Team, copy_as_team, share_of, value_of, whole_team
from mapper.formats.cram.blocks import EXTERNAL, GZIP, RANS, RAW, content_id
from mapper.formats.cram.integers import itf8_code, itf8_sizes
from mapper.formats.cram.rans import rans_blocks
from mapper.formats.gzip.crc import checksum_of, checksum_tables, joined_checksum
from mapper.formats.gzip.deflate.members import gzip_members
from mapper.formats.sam.sink import Sink, put, put_binary

SHORTEST_GZIPPED = 128  # bytes; the headers alone take most of that
FRAME_BYTES, CHECKSUM_BYTES = 2, 4  # besides the integers of a block's header
HEADER_INTEGERS = "content_id", "size", "raw_size"

Numbers = NDArray[np.int64]


class StoredBlock(Record):
    method: i64
    content_id: i64
    start: i64  # among the sources of its method
    size: i64
    raw_size: i64


class Sources(NamedTuple):
    raw: Array[u8]
    gzip: Array[u8]
    rans: Array[u8]


@inline
def put_itf8(sink: Sink, value: int) -> None:
    code, size = itf8_code(value)
    for at in range(size - 1, -1, -1):
        put(sink, code >> 8 * at)


@inline
def team_checksum(team: Team, tables: Array[u32], data: Array[u8], size: int) -> int:
    first, stop = share_of(team, team.member, size)
    own = checksum_of(tables, data, first, stop)
    checksum = value_of(team, 0, own)
    for member in range(1, team.size):
        first, stop = share_of(team, member, size)
        checksum = joined_checksum(checksum, value_of(team, member, own), stop - first)
    return checksum


@kernel
def frame_block(
    thread: int,
    blocks: Array[StoredBlock],
    sources: Sources,
    tables: Array[u32],
    starts: Array[i64],
    output: Array[u8],
) -> None:
    team, number, sink = whole_team(), thread // team_threads(), stack(Sink, 1)[0]
    block, sink.data, sink.at, sink.writing = blocks[number], output + starts[number], 0, team.member == 0
    put_binary(sink, block.method | EXTERNAL << 8, FRAME_BYTES)
    for value in (block.content_id, block.size, block.raw_size):
        put_itf8(sink, value)
    source = sources.rans if block.method == RANS else sources.gzip if block.method == GZIP else sources.raw
    copy_as_team(team, source + block.start, block.size, sink.data + sink.at)
    sink.at += block.size
    put_binary(sink, team_checksum(team, tables, sink.data, sink.at), CHECKSUM_BYTES)


def prefer(blocks: NDArray[np.void], chosen: Numbers, method: int, starts: Numbers, sizes: Numbers) -> None:
    """Give the chosen blocks the method, where it has a result that is smaller than theirs so far."""
    gains = (sizes > 0) & (sizes < blocks["size"][chosen])
    own = chosen[gains]
    blocks["method"][own], blocks["start"][own], blocks["size"][own] = method, starts[gains], sizes[gains]


def external_blocks(
    device: Device, data: Array[u8], bounds: Numbers, are_texts: NDArray[np.bool_]
) -> list[memoryview]:
    """Return the blocks of each slice, on the host. WORD_BYTES of any value must follow the data.

    A slice has a block for each item of `are_texts`, which says whether that is likely to gain from gzip.
    """
    blocks, numbers = np.zeros(len(bounds) - 1, dtype_of(StoredBlock)), np.arange(len(bounds) - 1)
    series, sizes = numbers % len(are_texts), np.diff(bounds)
    blocks["method"], blocks["content_id"] = RAW, content_id(0) + series
    blocks["start"], blocks["size"], blocks["raw_size"] = bounds[:-1], sizes, sizes
    texts = np.flatnonzero(are_texts[series] & (sizes >= SHORTEST_GZIPPED))
    members, member_bounds = gzip_members(device, data, bounds[texts], bounds[texts + 1])
    prefer(blocks, texts, GZIP, member_bounds[:-1], np.diff(member_bounds))
    codes, code_starts, code_sizes = rans_blocks(device, data, bounds, blocks["size"].copy())
    prefer(blocks, numbers, RANS, code_starts, code_sizes)

    frames = FRAME_BYTES + CHECKSUM_BYTES + sum(itf8_sizes(blocks[name]) for name in HEADER_INTEGERS)
    starts = np.append(0, (frames + blocks["size"]).cumsum())
    output, tables = device.empty(u8, int(starts[-1])), device.share(checksum_tables(0))
    given = device.share(blocks), Sources(data, members, codes), tables, device.share(starts)
    device.launch(frame_block, len(blocks) * device.team_threads, *given, output)
    framed = device.download(output).data
    return [framed[first:stop] for first, stop in pairwise(starts[:: len(are_texts)].tolist())]
