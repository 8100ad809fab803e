"""Reads that a Python program gives as strings, tuples or records. They are checked, then read as files."""

import copy
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import IO, Any

import pysam

from kernelkit.host.outputs import DESCRIPTORS
from mapper.formats.fastq.scanner import LONGEST_NAME
from mapper.formats.sam.flags import NOT_PRIMARY, PAIRED, READ1, READ2
from mapper.input.bam.templates import NO_NAME, shared_length

# Bases; a name, bases and perhaps qualities; or a record.
Read = str | tuple[str, str] | tuple[str, str, str | None] | pysam.AlignedSegment | pysam.FastxRecord

MATE_SUFFIX = re.compile(r"[/.][12]$")


def parts_of(read: Read, name: str, longest: int) -> tuple[str, str, str | None]:
    """Return the read's name, bases and qualities. `name` is for a read that has none."""
    parts: Any = (name, read) if isinstance(read, str) else read
    if isinstance(read, pysam.FastxRecord):
        parts = read.name, read.sequence, read.quality
    if not isinstance(parts, tuple | list) or len(parts) not in (2, 3):
        raise TypeError(f"a read is a string, (name, bases) or (name, bases, qualities), not {read!r:.60}")
    name, bases, qualities = parts[0], parts[1], parts[2] if len(parts) == 3 else None
    if not re.fullmatch(f"[!-?A-~][!-~]{{0,{LONGEST_NAME - 1}}}", name):
        raise ValueError(f"{name!r:.60} cannot be a read's name in SAM")
    if not re.fullmatch("(?i)[ACGTURYSWKMBDHVN]*", bases) or len(bases) > longest:
        raise ValueError(
            f"read {name}: its bases are not up to {longest:,} IUPAC codes; for a file, use map_files"
        )
    if qualities is not None and (len(qualities) != len(bases) or not re.fullmatch("[!-~]*", qualities)):
        raise ValueError(f"read {name}: it needs one quality from '!' to '~' for each base")
    return name, bases, qualities


def write_text(sides: Sequence[Iterable[Read]], files: Sequence[IO[bytes]], longest: int) -> None:
    """Write each side's reads to its file, as FASTQ, or as FASTA if they have no qualities."""
    kinds = set()
    for number, template in enumerate(zip_longest(*sides)):
        if any(read is None for read in template):
            raise ValueError(f"read {number} or its mate is missing")
        name = first_name = parts_of(template[0], str(number), longest)[0]
        for file, read in zip(files, template, strict=True):
            name, bases, qualities = parts_of(read, name, longest)
            if MATE_SUFFIX.sub("", name) != MATE_SUFFIX.sub("", first_name):
                raise ValueError(f"read {first_name}: its mate is named {name!r}")
            title = " ".join([name, *(getattr(read, "comment", None) or "").splitlines()])
            text = f">{title}\n{bases}\n" if qualities is None else f"@{title}\n{bases}\n+\n{qualities}\n"
            file.write(text.encode())
            kinds.add(qualities is None)
        if len(kinds) > 1:
            raise ValueError(f"read {name}: either all reads have qualities, or none has")


def unplaced_copies(side: Iterable[Read], role: int) -> Iterator[pysam.AlignedSegment]:
    """Yield a copy of each primary record, on no contig. A `role` of READ1 or READ2 replaces its own."""
    for read in side:
        if not isinstance(read, pysam.AlignedSegment):
            raise TypeError(f"either all reads are pysam's records, or none is; this is {read!r:.60}")
        if not read.query_name:
            raise ValueError("a record has no query_name")
        if not read.flag & NOT_PRIMARY:
            record = copy.copy(read)
            record.reference_id = record.next_reference_id = -1
            record.flag = record.flag & ~(READ1 | READ2) | PAIRED | role if role else record.flag
            yield record


def header_of(records: Iterable[Read]) -> pysam.AlignmentHeader:
    """Return a header without contigs that has the other lines of all the records' headers."""
    headers = {
        id(header): header for record in records if (header := getattr(record, "header", None)) is not None
    }
    lines = dict.fromkeys(line for header in headers.values() for line in str(header).splitlines())
    order = next((line for line in lines if line.startswith("@HD")), "@HD\tVN:1.6")
    kept = (line for line in lines if line.startswith(("@RG", "@PG", "@CO")))
    return pysam.AlignmentHeader.from_references([], [], "\n".join([order, *kept, ""]))


def write_records(given: Sequence[Iterable[Read]], file: IO[bytes]) -> None:
    """Write the records as BAM."""
    sides = list(map(list, given))
    header = header_of(chain(*sides))
    copies = map(unplaced_copies, sides, (READ1, READ2) if len(sides) == 2 else (0,))
    with pysam.AlignmentFile(file, "wbu", header=header) as output:
        for number, template in enumerate(zip_longest(*copies)):
            if any(record is None for record in template):
                raise ValueError(f"read {number} or its mate is missing")
            first, last = (str(template[at].query_name).encode() for at in (0, -1))
            if shared_length(first, len(first), last, len(last)) == NO_NAME:  # type: ignore[arg-type]
                raise ValueError(
                    f"read {template[0].query_name}: its mate is named {template[1].query_name!r}"
                )
            for record in template:
                output.write(record)


@contextmanager
def reads_as_files(reads: Iterable[Read], mates: Iterable[Read] | None, longest: int) -> Iterator[list[Path]]:
    """Give the paths of nameless files that hold the reads. Open them before leaving the block."""
    if isinstance(reads, Mapping) or isinstance(mates, Mapping):
        raise TypeError("give a mapping's items(), not the mapping")
    sides = [
        iter([side] if isinstance(side, str | pysam.AlignedSegment | pysam.FastxRecord) else side)
        for side in (reads, mates)
        if side is not None
    ]
    start = list(islice(sides[0], 1))
    sides[0] = chain(start, sides[0])
    with ExitStack() as stack:
        if start and isinstance(start[0], pysam.AlignedSegment):
            files = [stack.enter_context(tempfile.TemporaryFile())]
            write_records(sides, files[0])
        else:
            files = [stack.enter_context(tempfile.TemporaryFile()) for _ in sides]
            write_text(sides, files, longest)
        for file in files:
            file.flush()
        yield [DESCRIPTORS / str(file.fileno()) for file in files]
