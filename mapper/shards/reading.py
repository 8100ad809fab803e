"""Checking that shards belong to one run, and reading them in that run's order."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pysam
from numpy.typing import NDArray

from kernelkit.devices.cpu import Cpu, borrow
from kernelkit.host.background import Background
from kernelkit.host.errors import InputError
from kernelkit.host.input_file import InputFile
from kernelkit.language import Array, host_kernel, i64, prefetch, u8
from mapper.formats.gzip.inflate.members import bgzf_texts
from mapper.formats.reads import FIRST_MATE, SECOND_MATE
from mapper.formats.sam.bam_record import (
    NAME_AT,
    flag_of,
    record_size,
    role_of,
)
from mapper.formats.sam.flags import (
    NOT_PRIMARY,
)
from mapper.formats.sam.header import SHARD_MARK, parse_line, program_line
from mapper.formats.sam.reader import BamReader
from mapper.formats.text_block import continued
from mapper.shards.manifest import manifest_in

SHOWN_MISSING = 10
DAMAGED = -1
PREFETCHED_BYTES = 2 << 10


class ShardBatch(NamedTuple):
    """Whole templates, as BAM records that are not yet checked."""

    shard: "ShardFile"
    parts: list[NDArray[np.uint8]]
    starts: NDArray[np.int64]  # of each read's records, and their end
    are_merged: bool


@host_kernel
def find_reads(
    _item: int,
    data: Array[u8],
    size: int,
    is_all: bool,
    most: int,
    enough_bytes: int,
    starts: Array[i64],
    found: Array[i64],
) -> None:
    """Find where each read's records start, for up to `most` reads. Set `found` to their count, or DAMAGED.

    A read is a primary record and the others that follow it. Only templates that are surely whole count.
    """
    at, reads, awaits_mate = 0, 0, False
    while at + NAME_AT <= size and at + record_size(data + at) <= size:
        record = data + at
        is_read = not flag_of(record) & NOT_PRIMARY
        is_out_of_turn = (role_of(record) == SECOND_MATE) != awaits_mate if is_read else not reads
        if record_size(record) < NAME_AT or is_out_of_turn or (is_read and reads == most and awaits_mate):
            found[0] = DAMAGED
            return
        if is_read:
            starts[reads] = at
            if not awaits_mate:
                found[0] = reads
            if reads == most or (at >= enough_bytes and not awaits_mate):
                return
            reads, awaits_mate = reads + 1, role_of(record) == FIRST_MATE
        at += record_size(record)
        prefetch(data, min(at + PREFETCHED_BYTES, size - 1))
    if is_all:
        found[0], starts[reads] = DAMAGED if awaits_mate or at < size else reads, at


class ShardFile:
    def __init__(self, path: Path, reference: Path | None, stack: ExitStack) -> None:
        self.name, self.stream = str(path), stack.enter_context(BamReader(InputFile(path), reference))
        self.manifest = manifest_in(self.stream.text, self.name)
        if re.match(r"@HD\t.*\bSO:(coordinate|queryname)", self.stream.text):
            raise InputError(f"{path} has been sorted; merge needs a shard as it was written")
        self._data, self._is_all, self._taken = np.empty(0, np.uint8), False, 0

    def start(self, host: Cpu, threads: int, block_bytes: int, stack: ExitStack) -> None:
        """Start to inflate the records with about so many threads."""
        texts = self.stream.texts(partial(bgzf_texts, host, threads), block_bytes)
        self._host, self._texts = host, stack.enter_context(Background(texts, 0))

    def _read_on(self) -> None:
        block = next(self._texts, None)
        self._data, self._is_all = continued(self._data, block) if block else self._data, not block

    def changed(self) -> InputError:
        return InputError(
            f"{self.name} does not hold the records that it was written with; map that shard again"
        )

    def _next_reads(self, most: int, enough_bytes: int) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
        """Return the records of some reads, and where each read's end."""
        while True:
            data, found = self._data, np.zeros(1, np.int64)
            starts = np.empty(min(most, len(data) // NAME_AT) + 1, np.int64)
            self._host.launch(
                find_reads,
                1,
                borrow(data),
                len(data),
                self._is_all,
                most,
                enough_bytes,
                borrow(starts),
                borrow(found),
            )
            if (count := int(found[0])) > 0:
                self._data, self._taken = data[starts[count] :], self._taken + starts[count]
                return data[: starts[count]], starts[1 : count + 1]
            if count == DAMAGED or self._is_all:
                raise self.changed()
            self._read_on()

    def take(self, reads: int, batch_bytes: int, are_merged: bool) -> Iterator[ShardBatch]:
        while reads:
            parts, starts, size = [], [np.zeros(1, np.int64)], 0
            while reads and size < batch_bytes:
                part, ends = self._next_reads(reads, batch_bytes - size)
                parts.append(part)
                starts.append(size + ends)
                reads, size = reads - len(ends), size + len(part)
            yield ShardBatch(self, parts, np.concatenate(starts), are_merged)

    def check_end(self) -> None:
        while not len(self._data) and not self._is_all:
            self._read_on()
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


def batches_in_order(shards: Sequence[ShardFile], batch_bytes: int) -> Iterator[ShardBatch]:
    """Yield the batches of shards that have been started."""
    merged = set(shards[0].manifest.merged_windows)
    for window, reads in enumerate(shards[0].manifest.windows):
        yield from shards[window % len(shards)].take(reads, batch_bytes, window in merged)
    for shard in shards:
        shard.check_end()
