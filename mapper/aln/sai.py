"""Write and read the .sai file, in which bwa's `bwa_aln_core` leaves the hits for samse or sampe.

After a header of aln's options, each read that has bases gets a 32-bit count, and three 64-bit words for each
hit: its counts, its first row and its last.
"""

import struct
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelkit.devices.cpu import Cpu, borrow
from kernelkit.host.errors import InputError
from kernelkit.host.files import label_of, open_stored, reading
from kernelkit.language import Array, host_kernel, i64, inline, kernel, load_word, stack, u8, unsigned_shift
from mapper.aln.hits import INSERTED, AlnHit, AlnHits, gap_bases_in, hits_of, inserted_in
from mapper.aln.options import MOST_EDITS, AlnOptions
from mapper.formats.reads import Read
from mapper.formats.sam.encoder import EncoderOutput, close_read, open_read
from mapper.formats.sam.sink import Sink, put_binary
from mapper.input.batch import Reads

MAGIC = b"SAI\1"
HEADER = struct.Struct("<4s7if8i")
SHORT_GAPS, COMPLEMENTS, LOG_MARGIN, CHASTE_ONLY, EXHAUSTIVE = 1, 2, 4, 8, 16  # bits of its mode
FROM_BAM, ROLE_SHIFT, PHRED64, BARCODE_SHIFT = 32, 6, 512, 24  # a bit for each role, in their order
ALL_ROLES = 7
COUNT_BYTES, WORD_BYTES, HIT_BYTES = 4, 8, 24
SCORE_AT, INSERTED_AT, DELETED_AT = 24, 44, 54  # bits of a hit's counts, which start as `edits` do
READ_BYTES = 1 << 20


class Header(NamedTuple):
    """What a .sai file says about the run of aln that made it."""

    options: AlnOptions
    from_bam: bool
    roles: int  # a bit for each role of read that was taken from a BAM file; 0 means all


def packed_header(header: Header) -> bytes:
    """Return the bytes that start a .sai file: the magic number and bwa's `gap_opt_t`."""
    options = header.options
    mode = COMPLEMENTS | SHORT_GAPS * (not options.long_gaps) | LOG_MARGIN * options.log_margin
    mode |= EXHAUSTIVE * options.exhaustive | PHRED64 * options.phred64
    mode |= FROM_BAM * header.from_bam | header.roles << ROLE_SHIFT
    return HEADER.pack(
        *(MAGIC, options.mismatch, options.gap_open, options.gap_extend, mode, options.gap_margin),
        *(options.deletion_occurrences, options.max_entries, options.missed_share, options.max_differences),
        *(options.max_opens, options.max_extensions, options.seed_differences, options.seed_length),
        *(1, options.max_best_hits, options.trim_quality),  # one thread, so that no file depends on -t
    )


def unpacked_header(name: str, data: bytes) -> Header:
    """Parse and check a header. It keeps only the options that still matter to samse and sampe."""
    if len(data) < HEADER.size or not data.startswith(MAGIC):
        cause = "it is empty, so aln may have failed" if not data else "check the order of the arguments"
        raise InputError(f"{name} is not a .sai file of bwa 0.7; {cause}")
    _, mismatch, _, _, mode, _, _, _, share, count, *_, max_best_hits, trim_quality = HEADER.unpack(data)
    if mode & CHASTE_ONLY or mode >> BARCODE_SHIFT:
        raise InputError(f"{name} was made with -Y or -B, which Sphyra does not have; use the real bwa")
    if not (0 < share < 1 or 0 <= count <= MOST_EDITS):
        raise InputError(f"{name} is damaged, or was made with an -n that Sphyra does not take")
    options = AlnOptions(
        share,
        count,
        mismatch=mismatch,
        max_best_hits=max_best_hits,
        trim_quality=trim_quality,
        phred64=mode & PHRED64 != 0,
    )
    return Header(options, mode & FROM_BAM != 0, mode >> ROLE_SHIFT & ALL_ROLES)


@kernel
def pack_hits(number: int, reads: Reads, hits: AlnHits, output: EncoderOutput) -> None:
    """Write one read's record of a .sai file."""
    sink, (own, count) = stack(Sink, 1)[0], hits_of(hits, number)
    open_read(sink, output, number)
    if reads.items[number].length:
        put_binary(sink, count, COUNT_BYTES)
    for at in range(count):
        hit, inserted = own[at], inserted_in(own[at].edits)
        gaps = inserted << INSERTED_AT | (gap_bases_in(hit.edits) - inserted) << DELETED_AT
        put_binary(sink, hit.edits & INSERTED - 1 | hit.score << SCORE_AT | gaps, WORD_BYTES)
        put_binary(sink, hit.first, WORD_BYTES)
        put_binary(sink, hit.first + hit.size - 1, WORD_BYTES)
    close_read(sink, output, number, count > 0, False)


@inline
def unpack_hit(hit: AlnHit, stored: Array[u8], rows: int, length: int) -> bool:
    """Fill in a hit from its stored bytes, and return whether a read of that length could have it."""
    counts = load_word(stored, 0)
    first = load_word(stored, WORD_BYTES)
    last = load_word(stored, 2 * WORD_BYTES)
    inserted = counts >> INSERTED_AT & (1 << DELETED_AT - INSERTED_AT) - 1
    deleted = unsigned_shift(counts, DELETED_AT)
    hit.edits = counts & INSERTED - 1 | (inserted & 0xFF) * INSERTED
    hit.score = (counts & (1 << INSERTED_AT) - 1) >> SCORE_AT
    is_valid = (
        0 <= first <= last < rows
        and inserted + deleted == gap_bases_in(counts)
        and inserted <= min(length, 0xFF)
    )
    hit.first, hit.size = (first, last - first + 1) if is_valid else (0, 1)
    return is_valid


@host_kernel
def find_ends(
    _item: int, data: Array[u8], size: int, reads: Array[Read], count: int, ends: Array[i64]
) -> None:
    """Set ends[r + 1] to where read r's record ends. If the data run out, the last end exceeds `size`."""
    end = 0
    for number in range(count):
        if reads[number].length and end + COUNT_BYTES <= size:
            hits = data[end] | data[end + 1] << 8 | data[end + 2] << 16 | data[end + 3] << 24
            end += HIT_BYTES * hits
        end += COUNT_BYTES if reads[number].length else 0
        ends[number + 1] = end


class SaiFile:
    """A .sai file that is open for reading. The path "-" is standard input."""

    def __init__(self, path: Path, closing: ExitStack) -> None:
        self.path, self.name = path, label_of(path)
        with reading(self.name):
            self._file = closing.enter_context(open_stored(path))
            self.header = unpacked_header(self.name, self._file.read(HEADER.size))
        self._data = np.empty(0, np.uint8)

    def _read_on(self) -> bool:
        with reading(self.name):
            more = self._file.read(max(READ_BYTES, len(self._data)))
        self._data = np.append(self._data, np.frombuffer(more, np.uint8))
        return bool(more)

    def take(
        self, host: Cpu, reads: NDArray[np.void], of: str
    ) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
        """Return the records of the next reads, and their offsets. `of` names the file of reads."""
        ends = np.zeros(len(reads) + 1, np.int64)
        while True:
            host.launch(
                find_ends, 1, borrow(self._data), len(self._data), borrow(reads), len(reads), borrow(ends)
            )
            if ends[-1] <= len(self._data):
                records, self._data = self._data[: ends[-1]], self._data[ends[-1] :]
                return records, ends
            if not self._read_on():
                raise InputError(
                    f"{self.name} ends before {of}: it is truncated, or was made from other reads"
                )

    def check_end(self, of: str) -> None:
        """Raise an error if any record is left once the file of reads `of` has ended."""
        if len(self._data) or self._read_on():
            raise InputError(f"{self.name} has more reads than {of}: it was made from other reads")
