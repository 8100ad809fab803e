"""A batch's records in two passes of a kernel: one that measures each read's, and one that writes them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelkit.collectives import sizes_to_starts
from kernelkit.device import Device
from kernelkit.language import Array, atomic_add, i64, inline, u8
from mapper.records.deflate.blocks import compress
from mapper.records.deflate.text import WORD_BYTES, Text
from mapper.records.sink import Sink

MAPPED_COUNT, PROPER_COUNT = range(2)


class Encoded(NamedTuple):
    data: NDArray[np.uint8]
    reads: int
    mapped: int
    properly_paired: int


class Output(NamedTuple):
    data: Array[u8]
    starts: Array[i64]  # of each read's records; until it is writing, their sizes
    counts: Array[i64]
    writing: bool
    binary: bool


@inline
def open_read(sink: Sink, output: Output, number: int) -> None:
    sink.data, sink.at = output.data, output.starts[number] if output.writing else 0
    sink.writing, sink.binary = output.writing, output.binary


@inline
def close_read(sink: Sink, output: Output, number: int, is_mapped: bool, is_proper: bool) -> None:
    if output.writing:
        return
    output.starts[number] = sink.at
    if is_mapped:
        atomic_add(output.counts, MAPPED_COUNT, 1)
    if is_proper:
        atomic_add(output.counts, PROPER_COUNT, 1)


def encode_in_bulk(device: Device, reads: int, binary: bool, launch: Callable[[Output], None]) -> Encoded:
    """If `binary`, the data are BGZF blocks."""
    starts, counts = device.empty(i64, reads + 1), device.zeros(i64, 2)
    launch(Output(device.empty(u8, 0), starts, counts, False, binary))
    total = sizes_to_starts(device, starts)
    data = device.empty(u8, total + WORD_BYTES)
    launch(Output(data, starts, counts, True, binary))
    output = compress(device, Text(data, total)) if binary else device.download(data.part(0, total))
    return Encoded(output, reads, *device.download(counts).tolist())


def one_after_another(parts: Sequence[Encoded]) -> Encoded:
    data, *counts = zip(*parts, strict=True)
    return Encoded(np.concatenate(data) if len(data) > 1 else data[0], *map(sum, counts))
