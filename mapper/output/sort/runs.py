"""A run is a sorted list of strings, stored end to end. Marks let a range of keys be read from it.

    key difference | read difference | size | string | key difference | ...

The three numbers are varints, and the differences are from the string before.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelkit.devices.cpu import Cpu, borrow
from kernelkit.language import WORD_BYTES, Array, Record, dtype_of, host_kernel, i64, stack, u8
from mapper.formats.sam.sink import Sink
from mapper.formats.varints import LONGEST_VARINT, folded, put_varint, unfolded, varint_at
from mapper.output.sort.store import SortStore
from mapper.output.sort.strings import HOST_MEMORY, Bytes, SortEntry, Strings, copy_string

MARK_BYTES = 16 << 10  # a run has a mark after about so many
USUAL_HEADER = 6  # bytes


class Bound(NamedTuple):
    """A place in the sorted order. The strings of one read and key are never parted."""

    key: int
    read: int = 0


class Mark(Record):
    """One string of a run. A run's last mark is its end, with the key and read of its last string."""

    key: i64
    read: i64
    start: i64  # as in `Stored`
    number: i64  # of strings before it


MARK = dtype_of(Mark)
Marks = NDArray[np.void]


class Run(NamedTuple):
    marks: Marks
    held: Bytes | None  # None if it is in the temporary file


@host_kernel
def write_run(
    _item: int,
    memory: Array[u8],
    entries: Array[SortEntry],
    count: int,
    interval: int,
    data: Array[u8],
    marks: Array[Mark],
) -> None:
    sink, marked, key, read = stack(Sink, 1)[0], 0, entries[0].key, entries[0].read
    sink.data, sink.at, sink.writing = data, 0, True
    for number in range(count):
        entry = entries[number]
        if not marked or sink.at >= marks[marked - 1].start + interval:
            mark, marked = marks[marked], marked + 1
            mark.key, mark.read, mark.start, mark.number = entry.key, entry.read, sink.at, number
        put_varint(sink, entry.key - key)
        put_varint(sink, folded(entry.read - read))
        put_varint(sink, entry.size)
        copy_string(memory, entries, count, number, data + sink.at)
        sink.at, key, read = sink.at + entry.size, entry.key, entry.read
    mark = marks[marked]
    mark.key, mark.read, mark.start, mark.number = key, read, sink.at, count


def run_of(host: Cpu, store: SortStore, strings: Strings) -> Run:
    """Store strings that are in order, of which there must be some."""
    entries = strings.entries
    most = int(entries["size"].sum()) + 3 * LONGEST_VARINT * len(entries)
    data, marks = np.empty(most + WORD_BYTES, np.uint8), np.zeros(most // MARK_BYTES + 2, MARK)
    given = HOST_MEMORY, borrow(entries), len(entries), MARK_BYTES
    host.launch(write_run, 1, *given, borrow(data), borrow(marks))
    marks = marks[: marks["number"].argmax() + 1].copy()
    data.resize(marks["start"][-1] + WORD_BYTES, refcheck=False)
    stored = store.keep(data)
    marks["start"] += stored.start
    return Run(marks, stored.held)


@host_kernel
def list_strings(
    _item: int,
    memory: Array[u8],
    pieces: Array[Mark],
    count: int,
    low: Bound,
    high: Bound,
    entries: Array[SortEntry],
    found: Array[i64],
) -> None:
    """List the strings from `low` up to `high` in pieces of runs, and leave their count in `found`.

    A piece is the mark of its first string, with that string's address and with its own number of strings.
    """
    listed = 0
    for piece in range(count):
        key, read, at = pieces[piece].key, pieces[piece].read, pieces[piece].start
        for number in range(pieces[piece].number):
            key_step, at = varint_at(memory, at)
            read_step, at = varint_at(memory, at)
            size, at = varint_at(memory, at)
            if number:
                key, read = key + key_step, read + unfolded(read_step)
            if (key, read) >= (high.key, high.read):
                break
            entry = entries[listed]
            entry.key, entry.address, entry.size, entry.read = key, at, size, read
            listed, at = listed + ((key, read) >= (low.key, low.read)), at + size
    found[0] = listed
