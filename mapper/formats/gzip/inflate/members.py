"""Inflating BGZF in parallel. Its blocks state their sizes, so threads can take them with no guessing."""

import struct
from collections.abc import Generator, Iterator
from io import BytesIO

from isal import igzip

from kernelkit.devices.cpu import Cpu
from kernelkit.host.background import Background
from kernelkit.host.buffers import recycled
from kernelkit.host.input_file import InputFile
from mapper.formats.gzip.bgzf import END_OF_FILE, LARGEST_BLOCK, NOT_BGZF, START, block_size
from mapper.formats.text_block import HEADROOM, TextBlock

STORED_BYTES, TEXT_BYTES = 1 << 20, (4 << 20) - 2 * LARGEST_BLOCK  # the most for one thread at a time


def groups_of_blocks(file: InputFile) -> Iterator[tuple[bytes, int, int]]:
    """Yield whole blocks as they are stored, with the size of their text and the file's position."""
    data = b""
    while data := data + file.read(STORED_BYTES - len(data)):
        at = size = 0
        while at + len(END_OF_FILE) <= len(data) and size < TEXT_BYTES:
            if not START.match(data, at) or block_size(data, at) < len(END_OF_FILE):
                raise OSError(NOT_BGZF)
            if (end := at + block_size(data, at)) > len(data):
                break
            at, size = end, size + min(struct.unpack_from("<I", data, end - 4)[0], LARGEST_BLOCK)
        if not at:
            raise EOFError
        yield data[:at], size, file.position
        data = data[at:]


def inflated(stored: bytes, size: int, position: int) -> TextBlock:
    buffer = recycled(HEADROOM + size + 1)  # the spare byte makes it read on, and check the last block
    if igzip.IGzipFile(fileobj=BytesIO(stored)).readinto(buffer[HEADROOM:].data) != size:
        raise OSError(NOT_BGZF)
    return TextBlock(buffer[:-1], position)


def bgzf_texts(host: Cpu, threads: int, file: InputFile) -> Generator[TextBlock]:
    """Yield the text of the rest of a BGZF file, which so many threads inflate ahead."""
    jobs = (host.submit_aside(inflated, *group) for group in groups_of_blocks(file))
    with Background(jobs, threads) as started:
        yield from (job.result() for job in started)
