"""A BAM or CRAM file as chunks of reads. One thread lists the records, and others restore the reads."""

import logging
import re
from collections.abc import Generator, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kernelkit.devices.cpu import Cpu, borrow
from kernelkit.host.background import Background
from kernelkit.host.buffers import recycled
from kernelkit.host.errors import InputError
from kernelkit.host.input_file import InputFile
from kernelkit.language import WORD_BYTES, Kernels, dtype_of
from mapper.formats.fastq import reader as fastq
from mapper.formats.reads import READ, ReadChunk
from mapper.formats.sam.magic import CRAM_MAGIC
from mapper.formats.sam.reader import NO_END_BLOCK, BamReader, Inflate, UnreadableError
from mapper.formats.text_block import TextBlock, continued
from mapper.input.bam.collation import Collator
from mapper.input.bam.groups import list_groups, wrap_records
from mapper.input.bam.lists import HostRecordList
from mapper.input.bam.neighbours import BY_FLAGS, NOBODY, Walk, WalkRules, walk_records
from mapper.input.bam.old_records import (
    MALFORMED,
    NOT_TEXT,
    RestoringResult,
    RestoringTables,
    code_pairs,
    restore_reads,
)
from mapper.input.bam.old_tags import alignment_types
from mapper.input.options import InputOptions

log = logging.getLogger("sphyra")

SORTED_BY_COORDINATE = re.compile(r"@HD\t.*\bSO:coordinate")
FAULTS = fastq.FAULTS | {
    MALFORMED: "the file is truncated or damaged",
    NOT_TEXT: "it is not valid SAM: a name or a tag holds a blank, a line end or a byte that SAM forbids",
}
BAM_KERNELS: Kernels = walk_records, restore_reads, wrap_records, list_groups

Restored = tuple[ReadChunk, int, int]  # with the position in the file, and how many reads are hard-clipped


def lacks_reference(file: InputFile, error: UnreadableError) -> bool:
    return bool(CRAM_MAGIC.match(file.head)) and "reference" in error.reason.lower()


def reference_for(file: InputFile, options: InputOptions) -> Path | None:
    """Return the FASTA to decode a CRAM file with: that of the options, unless htslib finds the file's own.

    The file may have been made with another build than the one that it is now mapped to.
    """
    if not options.reference or not CRAM_MAGIC.match(file.head):
        return None
    if not file.size or str(file.path) == "-":  # it can be read only once
        return options.pipes_reference
    try:
        with InputFile(file.path) as again, BamReader(again) as trial:
            next(trial.blocks(), None)
    except UnreadableError as error:
        return options.reference if lacks_reference(file, error) else None
    return None


class UnalignedReader:
    """The reads of a BAM or CRAM file. `roles` is as in `ReadFile`, and `stack` closes the file."""

    def __init__(
        self,
        input_file: InputFile,
        host: Cpu,
        longest_read: int,
        roles: int | None,
        options: InputOptions,
        stack: ExitStack,
    ) -> None:
        self._input_file, self._host, self._options = input_file, host, options
        try:
            self._bam = stack.enter_context(BamReader(input_file, reference_for(input_file, options)))
        except UnreadableError as error:
            raise InputError(f"{input_file.label}: {self._problem(error, 'the header')}") from None
        self.header = self._bam.text
        is_sorted = bool(SORTED_BY_COORDINATE.match(self.header))
        self._rules = WalkRules(BY_FLAGS if roles is None else roles, is_sorted, longest_read)
        self._state = np.zeros(1, dtype_of(Walk))
        self._state["waiting"] = NOBODY
        self._collator: Collator | None = None

    def _problem(self, error: UnreadableError, part: str) -> str:
        if error.reason == NO_END_BLOCK:
            return error.reason
        if lacks_reference(self._input_file, error):
            return (
                "the reference that this CRAM was made with is not found, or the file is truncated or "
                "damaged; name its FASTA with --reference, or decode it with: samtools view -u -T FASTA"
            )
        return f"{part} is truncated or damaged"

    def _refusal(self, number: int, fault: int) -> InputError:
        problem = FAULTS[fault].format(longest=self._rules.longest_read)
        return InputError(f"{self._input_file.label}, record {number:,}: {problem}")

    def _walk(
        self, data: NDArray[np.uint8], position: int, is_last: bool, stack: ExitStack
    ) -> HostRecordList:
        """Return the reads that the data completes, and give the collator the records that are set aside."""
        reads, aside = HostRecordList(data, position), HostRecordList(data, position)
        state = borrow(self._state)
        self._host.launch(
            walk_records, 1, len(data), is_last, self._rules, state, reads.for_kernels, aside.for_kernels
        )
        if aside:
            label, temp_dir = self._input_file.label, self._options.temp_dir
            self._collator = self._collator or Collator(label, self._host, temp_dir, stack)
            self._collator.add(aside)
        return reads

    def _unfinished(self, data: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Return the record that waits for its mate and the bytes not walked, and move the walk there."""
        walk = self._state[0]
        rest, walk["at"] = data[walk["at"] :], 0
        if (start := walk["waiting"]) == NOBODY:
            return rest
        walk["waiting"], walk["at"] = 0, 4 + int.from_bytes(data[start : start + 4].tobytes(), "little")
        return np.concatenate([data[start : start + walk["at"]], rest])

    def _lists(self, texts: Generator[TextBlock]) -> Iterator[HostRecordList]:
        """Yield the records in the order of their reads. Those that had to be collated come last."""
        rest, walk, position = np.empty(0, np.uint8), self._state[0], 0
        with ExitStack() as stack, closing(texts):
            try:
                for block in texts:
                    data, position = continued(rest, block), block.position
                    yield self._walk(data, position, False, stack)
                    if walk["fault"]:
                        raise self._refusal(walk["passed"] + 1, walk["fault"])
                    rest = self._unfinished(data)
            except UnreadableError as error:
                place = f"{self._input_file.label}, record {walk['passed'] + 1:,} or later"
                raise InputError(f"{place}: {self._problem(error, 'the file')}") from None
            if len(rest) > walk["at"]:
                raise self._refusal(walk["passed"] + 1, MALFORMED)
            self._walk(rest, position, True, stack)
            if self._collator:
                yield from self._collator.lists(self._options.block_bytes, position)

    def _restore(self, records: HostRecordList) -> Restored:
        text, reads = recycled(records.text_room + WORD_BYTES), recycled(len(records), READ)
        tables = RestoringTables(borrow(code_pairs()), borrow(alignment_types()))
        outcome = np.zeros(1, dtype_of(RestoringResult))
        given = borrow(records.data), borrow(records.items), len(records), tables
        self._host.launch(restore_reads, 1, *given, borrow(text), borrow(reads), borrow(outcome))
        count, fault, hard_clipped = outcome.item()
        if fault:
            raise self._refusal(records.items["number"][count], fault)
        return ReadChunk(text, reads), records.position, hard_clipped

    def _jobs(self, inflate: Inflate) -> Iterator[Future[Restored]]:
        for records in filter(None, self._lists(self._bam.texts(inflate, self._options.block_bytes))):
            yield self._host.submit_aside(self._restore, records)

    def chunks(self, inflate: Inflate, ahead: int) -> Iterator[tuple[ReadChunk, int]]:
        """Yield chunks that never part two mates, each with how many bytes of the file have been read."""
        self._host.load(BAM_KERNELS)
        clipped = failed = 0
        with Background(self._jobs(inflate), ahead) as jobs:
            for job in jobs:
                chunk, position, hard_clipped = job.result()
                clipped += hard_clipped
                if self._rules.roles != BY_FLAGS:  # bwa aln takes a read without its flags
                    failed += int(chunk.reads["failed_qc"].sum())
                    chunk.reads["failed_qc"] = False
                yield chunk, position
        for count, message in (
            (clipped, "%s has %s reads that are hard-clipped; they are mapped without those bases"),
            (failed, "%s flags %s reads as failing quality checks; the output does not"),
            (
                self._collator and self._collator.alone,
                "%s lacks the mates of %s reads, which are mapped as single reads",
            ),
        ):
            if count:
                log.warning(message, self._input_file.label, f"{count:,}")
