"""aln in bwa's two steps: one writes the hits to a .sai file, and the other makes records from such files.

In the second, a read's stored hits take the place of its comment, and so go wherever the read goes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from align.kernels.sequence import letter, other_strand, part
from index.locating import locate
from index.reference import Reference, base_at
from kernelkit.collectives import sizes_to_starts
from kernelkit.devices.cpu import borrow
from kernelkit.host.errors import InputError
from kernelkit.language import Array, atomic_max, host_kernel, i32, i64, inline, kernel, u8
from mapper.aln.hits import AlnHit, AlnHits, hits_of, mismatches_in, opens_in
from mapper.aln.kernels import RECORD_KERNELS, SEARCH_KERNELS
from mapper.aln.options import AlnOptions
from mapper.aln.pipeline import Aln, AlnPipeline, make_context
from mapper.aln.sai import (
    ALL_ROLES,
    COUNT_BYTES,
    HIT_BYTES,
    Header,
    SaiFile,
    find_ends,
    pack_hits,
    packed_header,
    unpack_hit,
)
from mapper.aln.search import Searcher
from mapper.aln.trimming import trimmed_lengths
from mapper.engine.algorithm import LaneSetup, Pipeline
from mapper.formats.reads import SECOND_MATE, Read, ReadChunk
from mapper.formats.sam.encoder import EncodedBatch, EncoderOutput, OutputFormat, encode_in_bulk
from mapper.input.batch import Reads, bases_of
from mapper.input.mates import PairedChunk
from mapper.input.read_file import ReadFile
from mapper.input.windows import Window

READS_AT_A_TIME = 4096  # keeps a chunk's text within 32 bits, however many hits they have


class SaiPipeline(Pipeline[AlnHits, None, None]):
    def __init__(self, options: AlnOptions, setup: LaneSetup) -> None:
        self.context, self.budget = make_context(options, setup), setup.budget

    def find_hits(self, reads: Reads) -> AlnHits:
        return Searcher(self.context, reads, self.budget.limits.queue_bytes).find_hits()

    def bytes_of(self, hits: AlnHits) -> int:
        return hits.items.nbytes

    def summarize(self, reads: Reads, hits: AlnHits) -> None:
        """Return nothing, since no read depends on its window."""

    def add_to_window(self, summary: None) -> None: ...

    def close_window(self, singles: int, pairs: int) -> None: ...

    def make_records(self, reads: Reads, hits: AlnHits, window: None) -> list[EncodedBatch]:
        def launch(output: EncoderOutput) -> None:
            self.context.device.launch(pack_hits, reads.size, reads, hits, output)

        return [encode_in_bulk(self.context.device, reads.size, OutputFormat(False, False), launch)]


class FirstStep(Aln):
    """bwa aln: search for the reads, and write their hits as a .sai file."""

    outcome = "with hits"
    kernels = (*SEARCH_KERNELS, pack_hits)

    def __init__(self, header: Header) -> None:
        super().__init__(header.options)
        self.header, self.preamble = header, packed_header(header)

    def roles_from_bam(self, file: int) -> int:
        return self.header.roles or ALL_ROLES

    def window(self, may_have_pairs: bool) -> Window:
        return super().window(False)

    def pipeline(self, setup: LaneSetup) -> Pipeline[Any, Any, Any]:
        return SaiPipeline(self.options, setup)


@inline
def append(text: Array[u8], filled: int, source: Array[u8], size: int) -> int:
    for at in range(size):
        text[filled + at] = source[at]
    return filled + size


@host_kernel
def attach_records(
    _item: int,
    old: Array[u8],
    reads: Array[Read],
    count: int,
    records: Array[u8],
    ends: Array[i64],
    text: Array[u8],
) -> None:
    """Copy the reads to a new text, each with its stored hits in place of its comment."""
    filled = 0
    for number in range(count):
        read, first = reads[number], min(ends[number] + COUNT_BYTES, ends[number + 1])
        read.comment_length = ends[number + 1] - first
        read.name, filled = filled, append(text, filled, old + read.name, read.name_length)
        read.comment, filled = filled, append(text, filled, records + first, read.comment_length)
        read.bases, filled = filled, append(text, filled, old + read.bases, read.length)
        if read.has_qualities:
            read.qualities, filled = filled, append(text, filled, old + read.qualities, read.length)
        else:
            read.qualities = read.bases


def with_hits(chunk: ReadChunk, file: ReadFile, sai: SaiFile) -> ReadChunk:
    reads = chunk.reads.copy()
    records, ends = sai.take(file.host, reads, file.name)
    text = np.empty(len(chunk.used_text()) + len(records), np.uint8)
    file.host.launch(
        attach_records,
        1,
        borrow(chunk.text),
        borrow(reads),
        len(reads),
        borrow(records),
        borrow(ends),
        borrow(text),
    )
    return ReadChunk(text, reads)


@kernel
def count_stored(number: int, reads: Reads, counts: Array[i64]) -> None:
    counts[number] = reads.items[number].comment_length // HIT_BYTES


@kernel
def unpack_stored(
    number: int, reads: Reads, hits: AlnHits, rows: int, firsts: Array[i64], fault: Array[i32]
) -> None:
    """Unpack a read's stored hits, and put a row of the first in `firsts`."""
    (own, count), stored = hits_of(hits, number), reads.text + reads.items[number].comment
    for at in range(count):
        if not unpack_hit(own[at], stored + at * HIT_BYTES, rows, hits.lengths[number]):
            atomic_max(fault, 0, reads.size - number)
    firsts[number] = own[0].first if count else 0


@kernel
def check_stored(
    number: int, reads: Reads, hits: AlnHits, reference: Reference, starts: Array[i64], fault: Array[i32]
) -> None:
    """Check that a read's first hit, if it has no gap, has exactly the mismatches that it states."""
    own, count = hits_of(hits, number)
    if not count or opens_in(own[0].edits):
        return
    bases, mismatches = other_strand(part(bases_of(reads, number), 0, hits.lengths[number])), 0
    for at in range(bases.length):
        position = starts[number] + at
        mismatches += position >= 2 * reference.length or letter(bases, at) != base_at(reference, position)
    if mismatches != mismatches_in(own[0].edits):
        atomic_max(fault, 0, reads.size - number)


class StoredPipeline(AlnPipeline):
    def __init__(self, options: AlnOptions, setup: LaneSetup, names: Sequence[str]) -> None:
        super().__init__(options, setup)
        self.names = names

    def find_hits(self, reads: Reads) -> AlnHits:
        (device, index, reference, _, _), size = self.context, reads.size
        starts, rows, fault = device.empty(i64, size + 1), device.empty(i64, size), device.zeros(i32, 1)
        device.launch(count_stored, size, reads, starts)
        hits = AlnHits(
            device.empty(AlnHit, sizes_to_starts(device, starts)),
            starts,
            trimmed_lengths(self.context, reads),
        )
        device.launch(unpack_stored, size, reads, hits, 2 * reference.length + 1, rows, fault)
        locate(device, index, rows)
        device.launch(check_stored, size, reads, hits, reference, rows, fault)
        if from_end := device.item(fault):
            chunk = ReadChunk(
                device.download(reads.text), device.download(reads.items.part(size - from_end, 1))
            )
            raise InputError(
                f"the hits in {self.names[int(chunk.reads['role'][0] == SECOND_MATE)]} do not fit the read "
                f"{chunk.name(0)!r}: the file is damaged, or was made from other reads or another index"
            )
        return hits


class SecondStep(Aln):
    """bwa samse or sampe. As in bwa, the last .sai file's header gives the options of the search."""

    kernels = (*RECORD_KERNELS, find_ends, attach_records, count_stored, unpack_stored, check_stored)

    def __init__(self, options: AlnOptions, sai_files: Sequence[SaiFile]) -> None:
        first, last = sai_files[0].header.options, sai_files[-1].header.options
        searched = {
            name: getattr(last, name)
            for name in ("missed_share", "max_differences", "mismatch", "max_best_hits")
        }
        super().__init__(
            replace(options, **searched, trim_quality=first.trim_quality, mate_trim_quality=last.trim_quality)
        )
        self.sai_files, self.phred64 = sai_files, [first.phred64, last.phred64]
        self.other_inputs = [sai.path for sai in sai_files]

    def roles_from_bam(self, file: int) -> int:
        return self.sai_files[file].header.roles or ALL_ROLES

    def prepared(
        self, paired_chunks: Iterator[PairedChunk], files: Sequence[ReadFile]
    ) -> Iterator[PairedChunk]:
        sources = list(zip(files, self.sai_files, strict=True))
        for paired in super().prepared(paired_chunks, files):
            for first in range(0, len(paired[0].reads), READS_AT_A_TIME):
                chunks = (chunk.part(first, first + READS_AT_A_TIME) for chunk in paired)
                yield tuple(with_hits(chunk, *source) for chunk, source in zip(chunks, sources, strict=True))
        for file, sai in sources:
            sai.check_end(file.name)

    def window(self, may_have_pairs: bool) -> Window:
        return super().window(len(self.sai_files) == 2)

    def pipeline(self, setup: LaneSetup) -> Pipeline[Any, Any, Any]:
        return StoredPipeline(self.options, setup, [sai.name for sai in self.sai_files])
