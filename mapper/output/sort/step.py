"""Taking a run's records, and giving them back sorted, with their duplicates marked."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pysam

from kernelkit.devices.cpu import Cpu, borrow
from kernelkit.devices.device import Device
from kernelkit.host.outputs import ScratchFile
from kernelkit.language import Array, host_kernel, i64, u8
from mapper.formats.sam.bai import IndexChunks, chunks_in, find_chunks
from mapper.formats.sam.bam_record import FLAG_AT
from mapper.formats.sam.bins import layout_for
from mapper.formats.sam.encoder import Records
from mapper.formats.sam.flags import (
    DUPLICATE,
)
from mapper.formats.sam.header import read_group_fields
from mapper.output.duplicates.marking import find_duplicates, is_marked, mark_at_key
from mapper.output.duplicates.metrics import LibraryMetrics, library_metrics
from mapper.output.duplicates.read_ends import COUNTS, UNKNOWN_LIBRARY, Ends, describe_ends, place_groups
from mapper.output.options import OutputOptions
from mapper.output.sort.keys import NO_READ, contig_origins, largest_key, sort_entries
from mapper.output.sort.pool import (
    Bytes,
    Slab,
    SortEntries,
    SortEntry,
    gather_strings,
    gathered,
    take_entries,
)
from mapper.output.sort.sorter import Sorter, compressed

log = logging.getLogger("sphyra")

ENDS_SHARE = 4  # of the memory, the read ends get this part


class Keys(NamedTuple):
    entries: SortEntries
    ends: Ends | None


class Sorted(NamedTuple):
    blocks: Bytes
    chunks: IndexChunks
    share_done: float


@host_kernel
def flag_duplicates(
    _item: int, text: Array[u8], entries: Array[SortEntry], count: int, marks: Array[i64]
) -> None:
    at = 0
    for number in range(count):
        if entries[number].read != NO_READ and is_marked(marks, entries[number].read):
            text[at + FLAG_AT + 1] |= DUPLICATE >> 8
        at += entries[number].size


class Sorting:
    def __init__(
        self,
        device: Device,
        host: Cpu,
        header: pysam.AlignmentHeader,
        output_options: OutputOptions,
        spill: ScratchFile,
    ) -> None:
        origins, memory = contig_origins(header.lengths), output_options.sort_memory()
        for_ends = memory // ENDS_SHARE if output_options.mark_duplicates else 0
        self.device, self.host, self.origins = device, host, device.upload(origins)
        self.records = Sorter(device, host, largest_key(origins), memory - for_ends, spill)
        self.ends = (
            Sorter(device, host, largest_key(origins), for_ends, spill)
            if output_options.mark_duplicates
            else None
        )
        self.groups, self.libraries = place_groups(device, read_group_fields(header))
        self.examined, self.reads = np.zeros((len(self.libraries), COUNTS), np.int64), 0
        self.marks, self.depth = np.empty(0, np.int64), layout_for(header.lengths).depth
        host.load([take_entries, gather_strings, mark_at_key, flag_duplicates, find_chunks])

    def inspect(self, records: Records) -> Keys:
        device, libraries = self.device, len(self.libraries)
        ends = describe_ends(device, records, self.origins, self.groups, libraries) if self.ends else None
        return Keys(sort_entries(device, records, self.origins), ends)

    def take(self, text: Bytes, keys: Keys, reads: int) -> None:
        self.records.add(text, keys.entries, self.reads)
        if self.ends and keys.ends:
            self.ends.add(keys.ends.text, keys.ends.entries, self.reads)
            self.examined += keys.ends.counts
        self.reads += reads

    def mark_duplicates(self) -> list[LibraryMetrics]:
        """Returns the metrics of the libraries that the header or a record names."""
        assert self.ends
        self.marks, counts = find_duplicates(self.host, self.ends.slabs(), self.reads, len(self.libraries))
        rows = zip(self.libraries, self.examined.tolist(), counts.tolist(), strict=True)
        return [
            library_metrics(name, examined, found)
            for name, examined, found in rows
            if any(examined) or name != UNKNOWN_LIBRARY
        ]

    def _marked(self, slab: Slab) -> tuple[Bytes, int]:
        text, count = gathered(self.host, slab.entries), len(slab.entries)
        if len(self.marks):
            self.host.launch(
                flag_duplicates, 1, borrow(text), borrow(slab.entries), count, borrow(self.marks)
            )
        return text, count

    def _finished(self, marked: tuple[Bytes, int]) -> tuple[Bytes, IndexChunks, int]:
        (text, count), blocks = marked, compressed(self.device, marked[0])
        return blocks, chunks_in(self.host, text, count, blocks, self.depth), count

    def sorted_blocks(self) -> Iterator[Sorted]:
        slabs, done = self.records.slabs(), 0
        if self.records.runs:
            log.info("merging %d sorted runs; more --sort-memory would make fewer", self.records.runs)
        for blocks, chunks, count in self.device.in_order(
            self._finished, self.host.in_order(self._marked, slabs)
        ):
            done += count
            yield Sorted(blocks, chunks, done / self.records.size)
