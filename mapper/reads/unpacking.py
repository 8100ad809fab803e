"""bzip2, xz and zstd, of any number of streams end to end.

Python's files for the first two, and so xopen's, take a damaged later stream for the end of the data.
"""

import bz2
import lzma
import re
import sys
import zlib
from collections.abc import Callable
from typing import Any

from mapper.reads.inlet import Inlet

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

PACKED_BYTES = 1 << 17  # read at a time
LONG_WINDOW = {int(zstd.DecompressionParameter.window_log_max): 31}  # as from zstd --long=31
DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    rb"BZh[1-9]": bz2.BZ2Decompressor,
    rb"\xfd7zXZ\0": lambda: lzma.LZMADecompressor(lzma.FORMAT_XZ),
    # pzstd starts with a frame that is to be skipped.
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": lambda: zstd.ZstdDecompressor(options=LONG_WINDOW),
}


class Unpacker:
    """Raises EOFError if a stream is cut, and what `reading` expects if it is damaged."""

    def __init__(self, inlet: Inlet, make_decompressor: Callable[[], Any]) -> None:
        self._inlet, self._make_decompressor = inlet, make_decompressor
        self._decompressor, self._has_ended = make_decompressor(), False

    def readinto(self, place: memoryview) -> int:
        filled = 0
        while filled < len(place) and not self._has_ended:
            packed = self._next_input()
            try:
                text = b"" if self._has_ended else self._decompressor.decompress(packed, len(place) - filled)
            except zstd.ZstdError as error:
                raise zlib.error(error) from None
            place[filled : filled + len(text)] = text
            filled += len(text)
        return filled

    def _next_input(self) -> bytes:
        if self._decompressor.eof:
            packed: bytes = self._decompressor.unused_data.lstrip(b"\0")  # zeros may pad a stream
            while not packed and (more := self._inlet.read(PACKED_BYTES)):
                packed = more.lstrip(b"\0")
            self._decompressor, self._has_ended = self._make_decompressor(), not packed
            return packed
        if not self._decompressor.needs_input:
            return b""
        if not (packed := self._inlet.read(PACKED_BYTES)):
            raise EOFError
        return packed


def unpacker_for(inlet: Inlet) -> Unpacker | None:
    makers = (make for magic, make in DECOMPRESSORS.items() if re.match(magic, inlet.head))
    return next((Unpacker(inlet, make) for make in makers), None)
