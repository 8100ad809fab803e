"""Writing encoded batches, in order, to a SAM, BAM or CRAM file."""

import struct
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, BinaryIO

import pysam

from mapper.formats.gzip import bgzf
from mapper.formats.sam.samtools import writing_through

Write = Callable[[memoryview], object]

# Picard and GATK read no later version. MD and NM are stored, as bwa's differ from htslib's over N.
CRAM_FORMAT = "cram,version=3.0,store_md=1,store_nm=1"


@contextmanager
def plain_writer(file: BinaryIO, header: bytes) -> Iterator[Write]:
    """Yield a function that takes the file's bytes as they are."""
    file.write(header)
    yield file.write


def bam_header(header: pysam.AlignmentHeader) -> bytes:
    def sized(data: bytes) -> bytes:
        return struct.pack("<i", len(data)) + data

    contigs = zip(header.references, header.lengths, strict=True)
    table = b"".join(sized(name.encode() + b"\0") + struct.pack("<i", length) for name, length in contigs)
    return b"BAM\1" + sized(str(header).encode()) + struct.pack("<i", header.nreferences) + table


@contextmanager
def bam_writer(file: IO[bytes], header: pysam.AlignmentHeader) -> Iterator[Write]:
    """Yield a function that takes BGZF blocks.

    A run that fails leaves out the end-of-file block, so that readers notice.
    """
    file.write(bgzf.compress(memoryview(bam_header(header))))
    yield file.write
    file.write(bgzf.END_OF_FILE)


@contextmanager
def pysam_writer(file: BinaryIO, header: pysam.AlignmentHeader, threads: int, bam: bool) -> Iterator[Write]:
    """Yield a function that takes SAM lines, and leaves the encoding of each record to htslib.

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


@contextmanager
def converting_writer(
    file: BinaryIO, name: str, header: pysam.AlignmentHeader, reference: Path | None, threads: int
) -> Iterator[Write]:
    """Yield a function that takes BAM in BGZF blocks, and writes CRAM if there is a reference, else SAM."""
    form = ["-O", CRAM_FORMAT, "-T", str(reference.absolute())] if reference else ["-h"]
    arguments = ["view", "--no-PG", "-@", str(threads), *form, "-"]
    with writing_through(arguments, file, name) as pipe, bam_writer(pipe, header) as write:
        yield write


def index_cram(file: BinaryIO, index: BinaryIO, name: str) -> None:
    """Have htslib write the .crai of a complete CRAM file."""
    file.flush()
    with writing_through(["index", "-o", "-", str(file.name)], index, f"the index of {name}"):
        pass
