"""Comparing two alignment files read by read.

Files in the same order are read side by side. At the first sign that they are not, both are sorted by name,
on disk, and the comparison starts again.
"""

import logging
import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pysam

from kernelkit.devices.cpu import Cpu, borrow
from kernelkit.host.errors import InputError
from kernelkit.host.input_file import InputFile
from kernelkit.host.outputs import scratch_folder
from kernelkit.language import dtype_of
from mapper.evaluate import differences as d
from mapper.evaluate.provenance import window_warning
from mapper.formats.sam.reader import BamReader, decoded_records

log = logging.getLogger("sphyra")

KIND_NAMES = {
    d.ONLY_IN_A: "missing from B",
    d.ONLY_IN_B: "missing from A",
    d.MAPPED_IN_ONE: "mapped in one only",
    d.POSITION: "position",
    d.STRAND: "strand",
    d.CIGAR: "CIGAR",
    d.MAPQ: "MAPQ",
    d.FLAGS: "flags",
    d.MATE: "mate fields",
    d.SEQUENCE: "bases or qualities",
    d.OTHER_RECORDS: "non-primary records",
}
MALFORMED = "a record is cut short or malformed"
LARGEST_READ_BYTES = 1 << 30  # a larger size can only be damage


class OutOfOrderError(Exception):
    """The files do not list the same reads, each whole, in the same order."""


class Example(NamedTuple):
    """One read's records in each file."""

    a: list[pysam.AlignedSegment]
    b: list[pysam.AlignedSegment]


class Kind(NamedTuple):
    name: str
    by_band: list[int]
    examples: list[Example]


@dataclass(frozen=True)
class Comparison:
    identical: list[int]  # by MAPQ band, of the higher of a read's two
    kinds: list[Kind]
    warnings: list[str]

    @property
    def reads(self) -> int:
        return sum(self.identical) + sum(sum(kind.by_band) for kind in self.kinds)

    @property
    def agreement(self) -> float:
        """The percentage of reads with identical records. Two files without reads agree."""
        return 100 * sum(self.identical) / self.reads if self.reads else 100.0


class StreamBuffer:
    """The part of a stream that the kernel has yet to take."""

    def __init__(self, stream: BamReader, contig_numbers: dict[bytes, int]) -> None:
        self.blocks, self.data, self.is_last = stream.blocks(), np.empty(0, np.uint8), False
        numbers = [contig_numbers.setdefault(name, len(contig_numbers)) for name in stream.contigs]
        self.contigs = np.array([-1, *numbers], np.int32)

    def refill(self, taken: int) -> None:
        block = next(self.blocks, b"")
        self.data = np.concatenate([self.data[taken:], np.frombuffer(block, np.uint8)])
        self.is_last = not block

    def for_kernel(self) -> d.RecordBuffer:
        return d.RecordBuffer(
            borrow(self.data), len(self.data), self.is_last, borrow(self.contigs), len(self.contigs) - 1
        )


def decoded(stream: BamReader, reads: Sequence[bytes]) -> list[list[pysam.AlignedSegment]]:
    """Return the records in each read's bytes, which come from the stream."""
    try:
        records = iter(list(decoded_records(stream.header, reads)))
    except (OSError, ValueError):
        raise stream.unreadable(MALFORMED) from None
    return [list(islice(records, record_count(read))) for read in reads]


def record_count(data: bytes) -> int:
    count = at = 0
    while at < len(data):
        count, at = count + 1, at + 4 + int.from_bytes(data[at : at + 4], "little")
    return count


def kind_name(outcome: int) -> str:
    if outcome in KIND_NAMES:
        return KIND_NAMES[outcome]
    letters = (outcome - d.TAG).to_bytes(2, "little").decode("latin-1")
    return "tag " + re.sub(r"\W", "?", letters)


def side_by_side(streams: Sequence[BamReader], by_name: bool) -> Comparison:
    contig_numbers: dict[bytes, int] = {}
    readers = [StreamBuffer(stream, contig_numbers) for stream in streams]
    counts = np.zeros((d.OUTCOMES, d.BANDS), np.int64)
    sides = np.zeros(2, dtype_of(d.ComparedFile))
    stop = np.zeros(2, np.int64)
    tally = d.Tally(borrow(counts), borrow(np.zeros(d.OUTCOMES, np.int64)))
    shown: list[tuple[int, list[bytes]]] = []
    with Cpu(1) as host:
        while stop[0] != d.ENDED:
            a, b = (reader.for_kernel() for reader in readers)
            host.launch(d.compare_reads, 1, a, b, borrow(sides), by_name, tally, borrow(stop))
            reason, detail = stop.tolist()
            if reason == d.OUT_OF_ORDER:
                raise OutOfOrderError
            if reason == d.HAS_EXAMPLE:
                spans = zip(readers, sides["start"], sides["end"], strict=True)
                shown.append((detail, [reader.data[start:end].tobytes() for reader, start, end in spans]))
            elif reason == d.DAMAGED or len(readers[detail].data) > LARGEST_READ_BYTES:
                raise streams[detail].unreadable(MALFORMED)
            elif reason == d.NEEDS_MORE:
                readers[detail].refill(sides["end"][detail])
                sides["end"][detail] = 0
    examples = list(
        map(Example, *(decoded(streams[side], [read[side] for _, read in shown]) for side in (0, 1)))
    )
    kinds = [
        Kind(
            kind_name(outcome),
            counts[outcome].tolist(),
            [one for one, (of, _) in zip(examples, shown, strict=True) if of == outcome],
        )
        for outcome in sorted({outcome for outcome, _ in shown})
    ]
    warning = window_warning(streams[0].text, streams[1].text) if counts.any() else "neither file has a read"
    return Comparison(counts[d.IDENTICAL].tolist(), kinds, [warning] if warning else [])


def compare_streams(paths: Sequence[Path], reference: Path | None, sort_in: Path | None) -> Comparison:
    with ExitStack() as stack:
        streams = [
            stack.enter_context(BamReader(InputFile(path), reference, sort_in and sort_in / f"{side}"))
            for side, path in enumerate(paths)
        ]
        return side_by_side(streams, by_name=sort_in is not None)


def compare_files(a: Path, b: Path, reference: Path | None = None) -> Comparison:
    try:
        return compare_streams([a, b], reference, None)
    except OutOfOrderError:
        if pipe := next((path for path in (a, b) if not path.is_file()), None):
            raise InputError(
                f"the reads differ in order or number, so {pipe} must be a file that can be sorted"
            ) from None
    with scratch_folder() as folder:
        log.info("the files do not list the same reads in the same order; sorting them by name in %s", folder)
        return compare_streams([a, b], reference, folder)
