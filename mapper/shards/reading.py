"""Checking that shards belong to one run, and reading them in that run's order."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pysam
from numpy.typing import NDArray

from kernelkit.devices.cpu import Cpu, borrow
from kernelkit.host.errors import InputError
from kernelkit.host.input_file import InputFile
from kernelkit.language import Array, Record, dtype_of, host_kernel, i64, inline, u8
from mapper.formats.reads import FIRST_MATE, SECOND_MATE
from mapper.formats.sam.bam_record import (
    CONTIG_AT,
    NAME_AT,
    POSITION_AT,
    flag_of,
    is_sound,
    record_size,
    role_of,
    signed,
)
from mapper.formats.sam.flags import (
    NOT_PRIMARY,
    PROPER_PAIR,
    UNMAPPED,
)
from mapper.formats.sam.header import SHARD_MARK, parse_line, program_line
from mapper.formats.sam.reader import BamReader
from mapper.shards.manifest import manifest_in

SHOWN_MISSING = 10


class ShardBatch(NamedTuple):
    """Whole templates, as BAM records."""

    data: NDArray[np.uint8]
    starts: NDArray[np.int64]  # of each read's records, and their end
    mapped: int
    properly_paired: int


class ReadsFound(Record):
    reads: i64
    mapped: i64
    proper: i64
    is_damaged: i64


@inline
def is_on_contig(record: Array[u8], lengths: Array[i64]) -> bool:
    contig, position = signed(record, CONTIG_AT, 4), signed(record, POSITION_AT, 4)
    return (
        0 <= position < lengths[contig] if contig >= 0 else position == -1 and flag_of(record) & UNMAPPED != 0
    )


@host_kernel
def find_reads(
    _item: int,
    data: Array[u8],
    size: int,
    is_all: bool,
    lengths: Array[i64],
    contigs: int,
    most: int,
    starts: Array[i64],
    results: Array[ReadsFound],
) -> None:
    """Find where each read's records start, for up to `most` reads.

    A read is a primary record and the others that follow it. Only templates that are surely whole count.
    """
    found, at, reads, mapped, proper, awaits_mate = results[0], 0, 0, 0, 0, False
    while at + 4 <= size and at + record_size(data + at) <= size:
        record = data + at
        is_read = is_sound(record, contigs) and not flag_of(record) & NOT_PRIMARY
        is_out_of_turn = (role_of(record) == SECOND_MATE) != awaits_mate if is_read else not reads
        if not is_sound(record, contigs) or is_out_of_turn or not is_on_contig(record, lengths):
            found.is_damaged = 1
            return
        if is_read:
            starts[reads] = at
            if not awaits_mate:
                found.reads, found.mapped, found.proper = reads, mapped, proper
            if reads == most:
                found.is_damaged = awaits_mate
                return
            mapped, proper = (
                mapped + (not flag_of(record) & UNMAPPED),
                proper + (flag_of(record) & PROPER_PAIR != 0),
            )
            reads, awaits_mate = reads + 1, role_of(record) == FIRST_MATE
        at += record_size(record)
    if is_all:
        found.reads, found.mapped, found.proper, found.is_damaged = (
            reads,
            mapped,
            proper,
            awaits_mate or at < size,
        )
        starts[reads] = at


class ShardFile:
    def __init__(self, path: Path, reference: Path | None, stack: ExitStack) -> None:
        self.name, self.stream = str(path), stack.enter_context(BamReader(InputFile(path), reference))
        self.manifest = manifest_in(self.stream.text, self.name)
        if re.match(r"@HD\t.*\bSO:(coordinate|queryname)", self.stream.text):
            raise InputError(f"{path} has been sorted; merge needs a shard as it was written")
        self._blocks = self.stream.blocks()
        self._data, self._is_all, self._taken = np.empty(0, np.uint8), False, 0

    def _fill(self, size: int) -> None:
        parts, held = [self._data], len(self._data)
        while held < size and not self._is_all:
            parts.append(np.frombuffer(next(self._blocks, b""), np.uint8))
            held, self._is_all = held + len(parts[-1]), not len(parts[-1])
        self._data = np.concatenate(parts) if len(parts) > 1 else self._data

    def changed(self) -> InputError:
        return InputError(
            f"{self.name} does not hold the records that it was written with; map that shard again"
        )

    def take(
        self, host: Cpu, reads: int, lengths: NDArray[np.int64], batch_bytes: int
    ) -> Iterator[ShardBatch]:
        size = batch_bytes
        while reads:
            self._fill(size)
            data, found = self._data[:size], np.zeros(1, dtype_of(ReadsFound))
            starts, is_all = (
                np.empty(min(reads, len(data) // NAME_AT) + 1, np.int64),
                self._is_all and len(self._data) <= size,
            )
            looking = (
                borrow(data),
                len(data),
                is_all,
                borrow(lengths),
                len(lengths),
                reads,
                borrow(starts),
                borrow(found),
            )
            host.launch(find_reads, 1, *looking)
            count, mapped, proper, is_damaged = found[0].tolist()
            if is_damaged or (is_all and not count):
                raise self.changed()
            if count:
                yield ShardBatch(data[: starts[count]], starts[: count + 1], mapped, proper)
                self._data, self._taken = self._data[starts[count] :], self._taken + starts[count]
            reads, size = reads - count, batch_bytes if count else 2 * size

    def check_end(self) -> None:
        self._fill(1)
        if len(self._data) or self._taken != self.manifest.size:
            raise self.changed()


def open_shards(paths: Sequence[Path], reference: Path | None, stack: ExitStack) -> list[ShardFile]:
    """Return the shards in the order of their numbers. All of one run must be there, each once."""
    shards: dict[int, ShardFile] = {}
    files = [ShardFile(path, reference, stack) for path in paths]
    first = files[0].manifest
    for file in files:
        own = file.manifest
        differences = {
            f"it is one of {own.shards} shards, not of {first.shards}": own.shards != first.shards,
            "it has other options, another index or another version": own.setup != first.setup,
            "it was mapped from other reads": (own.reads, own.windows) != (first.reads, first.windows),
            "its contigs differ": file.stream.contigs != files[0].stream.contigs,
        }
        if reason := next((text for text, differs in differences.items() if differs), None):
            raise InputError(f"{file.name} is not of the same run as {files[0].name}: {reason}")
        if (earlier := shards.setdefault(own.number, file)) is not file:
            raise InputError(
                f"shard {own.number}/{own.shards} is given twice: {earlier.name} and {file.name}"
            )
    if len(shards) < first.shards:
        numbers = range(1, min(first.shards, len(shards) + SHOWN_MISSING) + 1)
        missing = ", ".join(f"{number}/{first.shards}" for number in numbers if number not in shards)
        raise InputError(f"{first.shards - len(shards)} of {first.shards} shards missing: {missing}")
    return [shards[number] for number in sorted(shards)]


def merged_header(first: ShardFile, command: Sequence[str]) -> pysam.AlignmentHeader:
    lines = [
        line
        for line in first.stream.text.encode(errors="replace").decode().rstrip("\n").split("\n")
        if not line.startswith(SHARD_MARK)
    ]
    programs = [parse_line(line, f"the header of {first.name}") for line in lines if line.startswith("@PG")]
    return pysam.AlignmentHeader.from_text("\n".join([*lines, program_line(command, programs).text, ""]))


def batches_in_order(
    host: Cpu, shards: Sequence[ShardFile], lengths: Sequence[int], batch_bytes: int
) -> Iterator[ShardBatch]:
    for window, reads in enumerate(shards[0].manifest.windows):
        yield from shards[window % len(shards)].take(host, reads, np.array(lengths, np.int64), batch_bytes)
    for shard in shards:
        shard.check_end()
