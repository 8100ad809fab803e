"""The bytes to compress, cut into blocks, and each block into segments that a thread takes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelkit.devices.device import Device
from kernelkit.language import Array, i64, inline, u8
from mapper.formats.gzip.bgzf import BLOCK_BYTES

SEGMENTS_PER_BLOCK = 64
SEGMENT_BYTES = BLOCK_BYTES // SEGMENTS_PER_BLOCK  # must divide the block
WORD_BITS = 64


class DeflateInput(NamedTuple):
    """Blocks of at most BLOCK_BYTES. WORD_BYTES of any value must follow, so that words load anywhere."""

    data: Array[u8]
    spans: Array[i64]  # each block's start and end
    blocks: int


def with_blocks(
    device: Device, data: Array[u8], starts: NDArray[np.int64], ends: NDArray[np.int64] | int
) -> DeflateInput:
    """Return the blocks that start there. Each is full, unless it reaches the end of its text."""
    spans = np.column_stack([starts, np.minimum(starts + BLOCK_BYTES, ends)])
    return DeflateInput(data, device.upload(spans), len(starts))


@inline
def block_bounds(text: DeflateInput, block: int) -> tuple[int, int]:
    return text.spans[2 * block], text.spans[2 * block + 1]


@inline
def segment_bounds(text: DeflateInput, segment: int) -> tuple[int, int]:
    start, end = block_bounds(text, segment // SEGMENTS_PER_BLOCK)
    start += segment % SEGMENTS_PER_BLOCK * SEGMENT_BYTES
    return min(start, end), min(start + SEGMENT_BYTES, end)
