"""A block of a file's text, on its way from reading or decompressing to a parser."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

HEADROOM = 1 << 15  # for gzip's window, or for the start of a record that the block before cut off


class TextBlock(NamedTuple):
    """The next bytes of a file, which are buffer[HEADROOM:]. The receiver may write to the whole buffer."""

    buffer: NDArray[np.uint8]
    position: int  # how many bytes, as stored, have been read
