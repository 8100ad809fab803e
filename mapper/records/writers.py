"""Writing encoded batches, in order, to a SAM or BAM file."""

import struct
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import BinaryIO

import pysam

from mapper.records import bgzf

Write = Callable[[memoryview], object]
BLOCKS_PER_JOB = 32
JOBS_PER_THREAD = 8
MOST_DEFLATERS = 6  # more only queue for the interpreter's lock, and hold up the launches of kernels


@contextmanager
def sam_writer(file: BinaryIO, header: pysam.AlignmentHeader) -> Iterator[Write]:
    file.write(str(header).encode())
    yield file.write


def bam_header(header: pysam.AlignmentHeader) -> bytes:
    def sized(data: bytes) -> bytes:
        return struct.pack("<i", len(data)) + data

    contigs = zip(header.references, header.lengths, strict=True)
    table = b"".join(sized(name.encode() + b"\0") + struct.pack("<i", length) for name, length in contigs)
    return b"BAM\1" + sized(str(header).encode()) + struct.pack("<i", header.nreferences) + table


@contextmanager
def bam_writer(file: BinaryIO, header: pysam.AlignmentHeader, threads: int) -> Iterator[Write]:
    """Takes BAM records. A run that fails leaves out the end-of-file block, so that readers notice."""
    pending: deque[Future[bytes]] = deque()
    threads = min(threads, MOST_DEFLATERS)
    with ThreadPoolExecutor(threads, "deflate") as pool:

        def write(data: memoryview) -> None:
            step = BLOCKS_PER_JOB * bgzf.BLOCK_BYTES
            for start in range(0, len(data), step):
                pending.append(pool.submit(bgzf.compress, data[start : start + step]))
                while len(pending) > JOBS_PER_THREAD * threads:
                    file.write(pending.popleft().result())

        write(memoryview(bam_header(header)))
        yield write
        file.writelines(job.result() for job in pending)
    file.write(bgzf.END_OF_FILE)


@contextmanager
def pysam_writer(file: BinaryIO, header: pysam.AlignmentHeader, threads: int, bam: bool) -> Iterator[Write]:
    """Takes SAM lines, and leaves the encoding of each record to htslib."""
    with pysam.AlignmentFile(file, "wb" if bam else "w", header=header, threads=threads) as output:

        def write(data: memoryview) -> None:
            for line in bytes(data).split(b"\n")[:-1]:  # pysam miscounts a str that is not ASCII
                output.write(pysam.AlignedSegment.fromstring(line, header))  # type: ignore[arg-type]

        yield write
