"""The decoder that follows the true stream on the host, and what decoders report."""

import zlib
from typing import Any, NamedTuple

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from kernelkit.devices.cpu import Cpu, borrow
from kernelkit.language import dtype_of
from mapper.formats.gzip.inflate import decoder
from mapper.formats.gzip.inflate.decoder import MEMBER, NOWHERE, OVERRUN, WINDOW
from mapper.formats.gzip.inflate.huffman import TABLE_SIZE

WRONG_CHECKSUM, WRONG_SIZE = "CRC check failed", "incorrect length of data produced"
FAULTS = {
    decoder.BAD_MEMBER: "what should be a gzip header is not",
    decoder.BAD_BLOCK: "invalid block header",
    decoder.BAD_SYMBOL: "invalid symbol",
    decoder.BAD_SIZE: WRONG_SIZE,
}


class CompressedChunk(NamedTuple):
    """A part of the compressed stream."""

    data: NDArray[np.uint8]  # its own bytes, then LOOKAHEAD of those that follow, or zeros
    size: int
    available: int  # how much of `data` is the stream's


class HostDecodeResult(NamedTuple):
    """A copy of `decoder.DecodeResult` in Python's integers."""

    size: int
    first_end: int
    first_checksum: int
    first_size: int
    last_end: int
    later_checksum: int
    reached: int

    def joined(self, later: "HostDecodeResult") -> "HostDecodeResult":
        """Return the result of one launch that decodes this text and the next."""
        size, last_end = self.size + later.size, self.size + later.last_end
        if later.first_end == NOWHERE:
            return self._replace(size=size)
        if self.first_end == NOWHERE:
            return later._replace(size=size, first_end=self.size + later.first_end, last_end=last_end)
        if later.first_size != self.size - self.last_end + later.first_end:
            raise zlib.error(WRONG_SIZE)
        checksum = isal_zlib.crc32_combine(self.later_checksum, later.first_checksum, later.first_size)
        checksum = isal_zlib.crc32_combine(checksum, later.later_checksum, later.last_end - later.first_end)
        return self._replace(size=size, last_end=last_end, later_checksum=checksum)


class DecoderCursor:
    """A decoder with its tables, at some place in a chunk. It starts before the first member."""

    def __init__(self, host: Cpu) -> None:
        self._host = host
        self._state, self._tables = (
            np.zeros(1, dtype_of(decoder.Decoder)),
            np.empty(2 * TABLE_SIZE, np.uint32),
        )
        self._state["phase"] = MEMBER

    @property
    def place(self) -> tuple[int, int]:
        """The decoder's phase, and its position in bits."""
        phase, position, *_ = self._state.item()
        return phase, position

    def take_over(self, state: NDArray[Any], tables: NDArray[np.uint32]) -> None:
        """Go on where another decoder has stopped."""
        self._state[:], self._tables[:] = state, tables

    def decode(
        self, chunk: CompressedChunk, goals: NDArray[np.int64], goal: int, buffer: NDArray[np.uint8]
    ) -> HostDecodeResult:
        """Decode into the buffer, which starts with the window, as `decoder.run_decoder` does."""
        outcome = np.zeros(1, dtype_of(decoder.DecodeResult))
        source = (
            borrow(self._state),
            borrow(self._tables),
            borrow(chunk.data),
            chunk.size,
            borrow(goals),
            goal,
        )
        room = len(buffer) - WINDOW - OVERRUN
        self._host.launch(decoder.decode, 1, *source, borrow(buffer), room, borrow(outcome))
        self.check(chunk)
        return HostDecodeResult(*outcome.item())

    def check(self, chunk: CompressedChunk) -> None:
        """Raise an error if the decoder has passed the stream's end or met invalid data."""
        phase, position = self.place
        if position > 8 * chunk.available and chunk.available < len(chunk.data):
            raise EOFError
        if phase in FAULTS:
            raise zlib.error(FAULTS[phase])

    def leave(self, chunk: CompressedChunk) -> None:
        """Count the position from the start of the next chunk."""
        self._state["position"] -= 8 * chunk.size
