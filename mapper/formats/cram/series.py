"""CRAM's data series, and how a kernel writes to them.

A slice has a block for each series, and then one for each tag. Each thread takes a share of a slice's
records, and has a cursor in every block. It puts them twice: to count their bytes, and then to write them.
"""

from typing import NamedTuple

from kernelkit.language import Array, i64, inline, u8
from mapper.formats.cram.integers import itf8_code

SERIES_KEYS = b"BF CF RI RL AP RG RN MF NS NP TS NF TL FN FC FP DL BA QS BS IN SC HC PD RS MQ".split()
(
    BAM_FLAGS, CRAM_FLAGS, CONTIGS, READ_LENGTHS, POSITIONS, READ_GROUPS, NAMES, MATE_FLAGS, MATE_CONTIGS,
    MATE_POSITIONS, TEMPLATE_LENGTHS, MATE_DISTANCES, TAG_LINES, FEATURE_COUNTS, FEATURE_CODES,
    FEATURE_POSITIONS, DELETIONS, BASES, QUALITIES, SUBSTITUTIONS, INSERTIONS, SOFT_CLIPS, HARD_CLIPS,
    PADDINGS, SKIPS, MAPPING_QUALITIES, FIRST_TAG,
) = range(len(SERIES_KEYS) + 1)  # fmt: skip
ENDED_BY_ZERO = NAMES, INSERTIONS, SOFT_CLIPS


class SeriesWriter(NamedTuple):
    data: Array[u8]
    cursors: Array[i64]  # the thread's, of which that of block b is at b * stride
    stride: int  # as many as a slice has threads
    writing: bool


@inline
def reserve(writer: SeriesWriter, series: int, size: int) -> tuple[Array[u8], int]:
    """Reserve `size` bytes. Return their place, and how many to write: all, or none while counting."""
    at = writer.cursors[series * writer.stride]
    writer.cursors[series * writer.stride] = at + size
    return writer.data + (at if writer.writing else 0), size if writer.writing else 0


@inline
def put_byte(writer: SeriesWriter, series: int, byte: int) -> None:
    place, count = reserve(writer, series, 1)
    if count:
        place[0] = byte


@inline
def put_integer(writer: SeriesWriter, series: int, value: int) -> None:
    code, size = itf8_code(value)
    place, count = reserve(writer, series, size)
    for at in range(count):
        place[at] = code >> 8 * (size - 1 - at)


@inline
def put_array(writer: SeriesWriter, series: int, source: Array[u8], size: int) -> None:
    place, count = reserve(writer, series, size)
    for at in range(count):
        place[at] = source[at]
