"""A batch's records in two passes of a kernel: one that measures each read's, and one that writes them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelkit.collectives import sizes_to_starts
from kernelkit.devices.device import Device
from kernelkit.language import WORD_BYTES, Array, atomic_add, i64, inline, u8
from mapper.formats.gzip.deflate.blocks import compress
from mapper.formats.sam.sink import Sink

MAPPED_COUNT, PROPER_COUNT = range(2)


class Records(NamedTuple):
    """Those of read r lie from starts[r] to starts[r + 1], its primary one first. Mates are neighbours."""

    data: Array[u8]
    size: int
    starts: Array[i64]
    reads: int
    are_merged: bool = False  # whether each read is two merged mates


class OutputFormat(NamedTuple):
    """How a batch's records leave the device."""

    binary: bool  # as BAM, not as text
    compressed: bool  # in BGZF blocks
    inspect: Callable[[Records], Any] | None = None  # gets them as BAM before that
    is_kept: bool = True  # if not, only what `inspect` finds leaves it
    are_merged: bool = False  # for `inspect`


SAM_TEXT, BAM_BLOCKS = OutputFormat(False, False), OutputFormat(True, True)
ONLY_FINDINGS = OutputFormat(True, False, is_kept=False)


class EncodedBatch(NamedTuple):
    """A batch's records on the host, with its counts of reads."""

    data: NDArray[np.uint8]
    reads: int
    mapped: int
    properly_paired: int
    findings: Any  # of `inspect`


class EncoderOutput(NamedTuple):
    data: Array[u8]
    starts: Array[i64]  # of each read's records; until it is writing, their sizes
    counts: Array[i64]
    writing: bool
    binary: bool


@inline
def open_read(sink: Sink, output: EncoderOutput, number: int) -> None:
    sink.data, sink.at = output.data, output.starts[number] if output.writing else 0
    sink.writing, sink.binary = output.writing, output.binary


@inline
def close_read(sink: Sink, output: EncoderOutput, number: int, is_mapped: bool, is_proper: bool) -> None:
    if output.writing:
        return
    output.starts[number] = sink.at
    if is_mapped:
        atomic_add(output.counts, MAPPED_COUNT, 1)
    if is_proper:
        atomic_add(output.counts, PROPER_COUNT, 1)


def packaged(
    device: Device, output_format: OutputFormat, records: Records, as_bam: Records, mapped: int, proper: int
) -> EncodedBatch:
    as_bam = as_bam._replace(are_merged=output_format.are_merged)
    findings = output_format.inspect(as_bam) if output_format.inspect else None
    text, size = records.data, records.size * output_format.is_kept
    data = compress(device, text, size) if output_format.compressed else device.download(text.part(0, size))
    return EncodedBatch(data, records.reads, mapped, proper, findings)


def encode_in_bulk(
    device: Device, reads: int, output_format: OutputFormat, launch: Callable[[EncoderOutput], None]
) -> EncodedBatch:
    def encoded(binary: bool, counts: Array[i64]) -> Records:
        starts = device.empty(i64, reads + 1)
        launch(EncoderOutput(device.empty(u8, 0), starts, counts, False, binary))
        total = sizes_to_starts(device, starts)
        data = device.empty(u8, total + WORD_BYTES)
        launch(EncoderOutput(data, starts, counts, True, binary))
        return Records(data, total, starts, reads)

    records = encoded(output_format.binary, counts := device.zeros(i64, 2))
    as_bam = (
        encoded(True, device.zeros(i64, 2)) if output_format.inspect and not output_format.binary else records
    )
    return packaged(device, output_format, records, as_bam, *device.download(counts).tolist())
