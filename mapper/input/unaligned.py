"""Reads from BAM or CRAM. Each record becomes FASTQ text with its tags as the comment, and is parsed as such.

Flags tell what FASTQ cannot: which reads are mates, which have no qualities, and which failed quality checks.
"""

import logging
import re
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from kernelkit.host.errors import InputError
from kernelkit.host.input_file import InputFile
from mapper.formats.fastq.reader import FastqReader
from mapper.formats.reads import FIRST_MATE, SECOND_MATE, SINGLE, ReadChunk, joined
from mapper.formats.sam.flags import NOT_PRIMARY, READ1, READ2
from mapper.formats.sam.magic import CRAM_MAGIC
from mapper.formats.sam.reader import NO_END_BLOCK, BamReader, UnreadableError
from mapper.formats.text_block import HEADROOM, TextBlock
from mapper.input.collation import Template, templates_of
from mapper.input.old_records import UnalignedRead, read_of
from mapper.input.options import InputOptions

log = logging.getLogger("sphyra")

SORTED_BY_COORDINATE = re.compile(r"@HD\t.*\bSO:coordinate")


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
        self, input_file: InputFile, roles: int | None, options: InputOptions, stack: ExitStack
    ) -> None:
        self._input_file, self._roles, self._options = input_file, roles, options
        try:
            self._bam = stack.enter_context(BamReader(input_file, reference_for(input_file, options)))
        except UnreadableError as error:
            raise InputError(f"{input_file.label}: {self._problem(error, 'the header')}") from None
        self.header = self._bam.text

    def _problem(self, error: UnreadableError, part: str) -> str:
        if error.reason == NO_END_BLOCK:
            return error.reason
        if lacks_reference(self._input_file, error):
            return (
                "the reference that this CRAM was made with is not found, or the file is truncated or "
                "damaged; name its FASTA with --reference, or decode it with: samtools view -u -T FASTA"
            )
        return f"{part} is truncated or damaged"

    def _takes(self, flag: int) -> bool:
        if self._roles is None:
            return not flag & NOT_PRIMARY
        own = bool(flag & READ1) << FIRST_MATE | bool(flag & READ2) << SECOND_MATE
        return (own or 1 << SINGLE) & self._roles != 0

    def _reads(self) -> Iterator[UnalignedRead]:
        """Yield the records that count as reads."""
        name, number, clipped = self._input_file.label, 1, 0
        try:
            with closing(self._bam.records()) as records:
                for record in records:
                    if self._takes(record.flag):
                        clipped += "H" in (record.cigarstring or "")
                        yield read_of(record)
                    number += 1
        except UnreadableError as error:
            raise InputError(f"{name}, record {number:,}: {self._problem(error, 'the file')}") from None
        except (ValueError, KeyError) as error:
            raise InputError(f"{name}, record {number:,}: it is not valid SAM: {error}") from None
        if clipped:
            log.warning(
                "%s has %s reads that are hard-clipped; they are mapped without those bases",
                name,
                f"{clipped:,}",
            )

    def _as_bwa_reads_them(self) -> Iterator[Template]:
        """Yield each read alone and without its flags, as bwa aln takes it."""
        failed = 0
        for read in self._reads():
            failed += read.failed_qc
            yield (read._replace(role=SINGLE, failed_qc=False),)
        if failed:
            name = self._input_file.label
            log.warning("%s flags %d reads as failing quality checks; the output does not", name, failed)

    def _blocks(self) -> Iterator[list[UnalignedRead]]:
        is_sorted = bool(SORTED_BY_COORDINATE.match(self.header))
        templates = (
            templates_of(self._reads(), self._input_file.label, is_sorted, self._options.temp_dir)
            if self._roles is None
            else self._as_bwa_reads_them()
        )
        block: list[UnalignedRead] = []
        size = 0
        for template in templates:
            block += template
            size += len(template) * (len(template[0].name) + len(template[0].rest))
            if size >= self._options.block_bytes:
                yield block
                block, size = [], 0
        if block:
            yield block

    def chunks(self, reader: FastqReader) -> Iterator[tuple[ReadChunk, int]]:
        """Yield chunks that never part two mates, each with how many bytes of the file have been read."""
        for block in self._blocks():
            text = "".join([f"@{read.name}{read.rest}" for read in block])
            buffer = np.frombuffer(bytearray(HEADROOM) + text.encode(), np.uint8)
            chunk = joined(*(chunk for chunk, _ in reader.chunks([TextBlock(buffer, 0)])))
            reads = chunk.reads
            _, _, reads["role"], reads["has_qualities"], reads["failed_qc"] = zip(*block, strict=True)
            yield chunk, self._input_file.position
