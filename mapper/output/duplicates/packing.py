"""Read ends as short strings for the sorter. An end has only the fields that its kind needs, as varints."""

import numpy as np
from numpy.typing import NDArray

from kernelkit.collectives import sizes_to_starts
from kernelkit.devices.cpu import Cpu, borrow
from kernelkit.devices.device import Device
from kernelkit.host.buffers import recycled
from kernelkit.language import WORD_BYTES, Array, dtype_of, host_kernel, i64, kernel, prefetch, stack, u8
from mapper.formats.sam.sink import Sink
from mapper.formats.varints import folded, put_varint, unfolded, varint_at
from mapper.output.duplicates.read_ends import FOLLOWER, LEADER, NO_READ, ReadEnd
from mapper.output.sort.strings import HOST_MEMORY, PREFETCHED, SortEntry, Strings, strings_in

# The bits of the first number: the kind, the mate's step plus 1, the first mate's strand, then the group.
STEP_SHIFT, STRAND_SHIFT, HAS_UMI, GROUP_SHIFT = 2, 4, 1 << 5, 6


@kernel
def pack_end(
    number: int,
    ends: Array[ReadEnd],
    entries: Array[SortEntry],
    starts: Array[i64],
    writing: bool,
    data: Array[u8],
) -> None:
    """Write an end and complete its entry, or, unless `writing`, put its size in `starts`."""
    sink, end, entry = stack(Sink, 1)[0], ends[number], entries[number]
    sink.data, sink.at, sink.writing = data, starts[number] if writing else 0, writing
    if entry.read != NO_READ:
        has_umi = end.umi != 0 or end.pair_umi != 0
        flags = end.kind | end.mate_step + 1 << STEP_SHIFT | end.first_mate_is_reverse << STRAND_SHIFT
        put_varint(sink, flags | HAS_UMI * has_umi | end.group << GROUP_SHIFT)
        if has_umi:
            put_varint(sink, end.umi)
            put_varint(sink, end.umi ^ end.pair_umi if end.kind == LEADER else 0)
        if end.kind != FOLLOWER:
            for value in (end.mate_key, end.place, end.score, end.tile, end.x, end.y):
                put_varint(sink, folded(value))
    if writing:
        entry.address, entry.size = starts[number], sink.at - starts[number]
    else:
        starts[number] = sink.at


def packed_ends(device: Device, ends: Array[ReadEnd], entries: Array[SortEntry]) -> Strings:
    """Return the ends of the mapped reads, on the host."""
    starts = device.empty(i64, len(ends) + 1)
    device.launch(pack_end, len(ends), ends, entries, starts, False, device.empty(u8, 0))
    data = device.empty(u8, sizes_to_starts(device, starts) + WORD_BYTES)
    device.launch(pack_end, len(ends), ends, entries, starts, True, data)
    listed = device.download(entries)
    return strings_in(device.download(data), listed.take(np.flatnonzero(listed["read"] != NO_READ)))


@host_kernel
def unpack_ends(
    _item: int, memory: Array[u8], entries: Array[SortEntry], count: int, ends: Array[ReadEnd]
) -> None:
    values = stack(int, 6)
    for number in range(count):
        prefetch(memory, entries[min(number + 2 * PREFETCHED, count - 1)].address)
        end, (flags, at) = ends[number], varint_at(memory, entries[number].address)
        end.kind, end.mate_step, end.group = flags & 3, (flags >> STEP_SHIFT & 3) - 1, flags >> GROUP_SHIFT
        end.first_mate_is_reverse, umi, change = flags >> STRAND_SHIFT & 1 != 0, 0, 0
        if flags & HAS_UMI:
            umi, at = varint_at(memory, at)
            change, at = varint_at(memory, at)
        end.umi, end.pair_umi = umi, umi ^ change
        if end.kind != FOLLOWER:
            for field in range(6):
                value, at = varint_at(memory, at)
                values[field] = unfolded(value)
            end.mate_key, end.place, end.score = values[0], values[1], values[2]
            end.tile, end.x, end.y = values[3], values[4], values[5]


def ends_in(host: Cpu, strings: Strings) -> NDArray[np.void]:
    """Return the ends. A follower has only its kind, its group and its UMI."""
    entries = strings.entries
    ends = recycled(len(entries), dtype_of(ReadEnd))
    host.launch(unpack_ends, 1, HOST_MEMORY, borrow(entries), len(entries), borrow(ends))
    return ends
