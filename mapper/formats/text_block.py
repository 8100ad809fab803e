"""A block of a file's text, on its way from reading or decompressing to a parser."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelkit.host.buffers import recycled

HEADROOM = 1 << 15  # for gzip's window, or for the start of a record that the block before cut off


class TextBlock(NamedTuple):
    """The next bytes of a file, which are buffer[HEADROOM:]. The receiver may write to the whole buffer."""

    buffer: NDArray[np.uint8]
    position: int  # how many bytes, as stored, have been read


def text_block(text: bytes, position: int) -> TextBlock:
    buffer = recycled(HEADROOM + len(text))
    buffer[HEADROOM:] = np.frombuffer(text, np.uint8)
    return TextBlock(buffer, position)


def continued(rest: NDArray[np.uint8], block: TextBlock) -> NDArray[np.uint8]:
    """Return the unparsed `rest` followed by the block's text, with no copy if it fits the headroom."""
    if len(rest) > HEADROOM:
        return np.concatenate([rest, block.buffer[HEADROOM:]])
    text = block.buffer[HEADROOM - len(rest) :]
    text[: len(rest)] = rest
    return text
