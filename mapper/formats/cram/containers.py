"""A CRAM 3.0 file: its header, a container for each slice, its end, and its index."""

import struct
import zlib
from collections.abc import Sequence
from typing import BinaryIO, NamedTuple

import pysam

from mapper.formats.cram.blocks import (
    COMPRESSION_HEADER,
    CORE,
    FILE_HEADER,
    GZIP,
    SLICE_HEADER,
    content_id,
    framed,
    raw_block,
    with_crc,
)
from mapper.formats.cram.encodings import as_map
from mapper.formats.cram.integers import itf8, itf8_array, ltf8
from mapper.formats.cram.reference import CramReference
from mapper.formats.cram.slices import UNPLACED
from mapper.formats.gzip.bgzf import AS_GZIP

FILE_DEFINITION = b"CRAM\3\0" + bytes(20)  # Picard and GATK read no later version
HEADER_LEVEL = 4  # of zlib
NO_MD5, NO_EMBEDDED_REFERENCE = bytes(16), -1


class Extent(NamedTuple):
    contig: int
    start: int = 0  # counted from 1
    span: int = 0


class Slice(NamedTuple):
    """All of a slice that does not depend on its place in the file."""

    extent: Extent
    indexed: list[Extent]  # on each of its contigs, if the file is sorted
    md5: bytes
    records: int
    bases: int
    compression_header: bytes
    block_count: int
    blocks: memoryview


def container_header(
    size: int, extent: Extent, blocks: int, landmarks: Sequence[int] = (), counts: Sequence[int] = (0, 0, 0)
) -> bytes:
    """`counts` are those of its records, of the records before it, and of its bases."""
    described = itf8(*extent, counts[0]) + ltf8(counts[1]) + ltf8(counts[2])
    return with_crc(struct.pack("<i", size), described, itf8(blocks), itf8_array(landmarks))


def header_text(header: pysam.AlignmentHeader, reference: CramReference) -> bytes:
    """Return the header with each contig's M5 and UR, from which a reader finds and checks the reference."""
    path, names, lines = reference.fasta and str(reference.fasta.absolute()), iter(header.references), []
    for line in str(header).rstrip("\n").split("\n"):
        if line.startswith("@SQ\t"):
            md5 = reference.md5_of(next(names))
            line += "" if "\tM5:" in line else f"\tM5:{md5}"
            line += f"\tUR:{path}" if path and path.isprintable() and "\tUR:" not in line else ""
        lines.append(f"{line}\n")
    return "".join(lines).encode()


class CramFile:
    """Writes the header, and then each slice. Readers notice a file that lacks its `end`."""

    def __init__(self, file: BinaryIO, header: pysam.AlignmentHeader, reference: CramReference) -> None:
        self._file, self._size, self._records, self._index = file, 0, 0, list[bytes]()
        self._waiting, text = list[bytes | memoryview](), header_text(header, reference)
        stored = zlib.compress(struct.pack("<i", len(text)) + text, HEADER_LEVEL, AS_GZIP)
        block = framed(GZIP, FILE_HEADER, 0, stored, 4 + len(text))
        self._write(FILE_DEFINITION, container_header(len(block), Extent(0), 1, [0]), block)

    def _write(self, *parts: bytes | memoryview) -> None:
        self._waiting += parts
        self._size += sum(map(len, parts))

    def flush(self) -> None:
        """Write what has been added. One call for many slices spares waiting for the interpreter's lock."""
        self._file.write(b"".join(self._waiting))
        self._waiting.clear()

    def add(self, own: Slice) -> None:
        contents = itf8(own.block_count + 1) + itf8_array(
            [content_id(block) for block in range(own.block_count)]
        )
        described = (
            itf8(*own.extent, own.records) + ltf8(self._records) + contents + itf8(NO_EMBEDDED_REFERENCE)
        )
        start = raw_block(SLICE_HEADER, described + own.md5) + raw_block(CORE, b"")
        landmark, size = len(own.compression_header), len(start) + len(own.blocks)
        self._index.append(
            b"".join(
                b"%d\t%d\t%d\t%d\t%d\t%d\n" % (*extent, self._size, landmark, size) for extent in own.indexed
            )
        )
        counts = own.records, self._records, own.bases
        header = container_header(landmark + size, own.extent, own.block_count + 3, [landmark], counts)
        self._write(header + own.compression_header + start, own.blocks)
        self._records += own.records

    def end(self) -> None:
        block = raw_block(COMPRESSION_HEADER, 3 * as_map([]))
        self._write(container_header(len(block), Extent(UNPLACED, int.from_bytes(b"EOF")), 1), block)
        self.flush()

    def index(self) -> bytes:
        """Return the contents of the .crai."""
        return zlib.compress(b"".join(self._index), wbits=AS_GZIP)
