"""Keeping chunks of reads in a temporary file, compressed, until their turn comes."""

from typing import NamedTuple

import numpy as np
from isal import isal_zlib

from kernelkit.host.outputs import ScratchFile
from kernelkit.language import WORD_BYTES
from mapper.formats.reads import READ, ReadChunk

LEVEL = 1


class WaitingChunk(NamedTuple):
    """Where a chunk lies in the file. It has its table, and then its text from the start."""

    start: int
    size: int
    reads: int


def put_aside(file: ScratchFile, chunk: ReadChunk) -> WaitingChunk:
    """Store a chunk whose first read starts its text."""
    data = isal_zlib.compress(b"".join([chunk.reads.data, chunk.used_text().data, bytes(WORD_BYTES)]), LEVEL)
    return WaitingChunk(file.append(memoryview(data)), len(data), len(chunk.reads))


def taken_back(file: ScratchFile, waiting: WaitingChunk) -> ReadChunk:
    file.read_into(stored := memoryview(bytearray(waiting.size)), waiting.start)
    data = np.frombuffer(bytearray(isal_zlib.decompress(stored)), np.uint8)
    table, text = np.split(data, [waiting.reads * READ.itemsize])
    return ReadChunk(text, table.view(READ))
