"""Writing encoded batches, in order, to a SAM or BAM file."""

import struct
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

import pysam

from mapper.formats.gzip import bgzf

Write = Callable[[memoryview], object]


@contextmanager
def plain_writer(file: BinaryIO, header: bytes) -> Iterator[Write]:
    file.write(header)
    yield file.write


def bam_header(header: pysam.AlignmentHeader) -> bytes:
    def sized(data: bytes) -> bytes:
        return struct.pack("<i", len(data)) + data

    contigs = zip(header.references, header.lengths, strict=True)
    table = b"".join(sized(name.encode() + b"\0") + struct.pack("<i", length) for name, length in contigs)
    return b"BAM\1" + sized(str(header).encode()) + struct.pack("<i", header.nreferences) + table


@contextmanager
def bam_writer(file: BinaryIO, header: pysam.AlignmentHeader) -> Iterator[Write]:
    """Takes BGZF blocks. A run that fails leaves out the end-of-file block, so that readers notice."""
    file.write(bgzf.compress(memoryview(bam_header(header))))
    yield file.write
    file.write(bgzf.END_OF_FILE)


@contextmanager
def pysam_writer(file: BinaryIO, header: pysam.AlignmentHeader, threads: int, bam: bool) -> Iterator[Write]:
    """Takes SAM lines, and leaves the encoding of each record to htslib.

    htslib writes to a temporary file, as it would hide why a write failed, and end a failed BAM as whole.
    """
    with tempfile.TemporaryFile(buffering=0) as encoded:

        def pass_on() -> None:
            encoded.seek(0)
            file.write(encoded.read())
            encoded.seek(0)
            encoded.truncate()

        with pysam.AlignmentFile(encoded, "wb" if bam else "w", header=header, threads=threads) as output:

            def write(data: memoryview) -> None:
                for line in bytes(data).split(b"\n")[:-1]:  # pysam miscounts a str that is not ASCII
                    output.write(pysam.AlignedSegment.fromstring(line, header))  # type: ignore[arg-type]
                output.flush()
                pass_on()

            yield write
        pass_on()
