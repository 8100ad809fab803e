"""The steps that write the records, in input order or sorted, as SAM or BAM, or as CRAM through htslib."""

import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

import pysam

from kernelkit.host.errors import InputError
from kernelkit.host.outputs import STANDARD_OUTPUT
from kernelkit.language import Kernels
from mapper.formats.cram.reference import check_reference
from mapper.formats.gzip.deflate.kernels import DEFLATE_KERNELS
from mapper.formats.sam.encoder import BAM_BLOCKS, SAM_TEXT, EncodedBatch, OutputFormat
from mapper.formats.sam.writers import Write, bam_writer, converting_writer, plain_writer, pysam_writer
from mapper.output.files import OutputFiles
from mapper.output.options import BAM, CRAM, SAM
from mapper.output.sort.slabs import SortedSlab
from mapper.output.sort.strings import Bytes
from mapper.output.step import Step, StepContext

REFUSED_SUFFIXES = ".gz", ".bz2", ".xz", ".zst"


class RecordsFile(Step[None]):
    """The base of the steps that own the records' file. They take BAM in BGZF blocks, whatever they write."""

    def paths(self, header: pysam.AlignmentHeader) -> Mapping[str, Path]:
        path = self.options.path
        if path is None and sys.stdout is None:
            raise InputError("standard output is closed; name a file with --output")
        if path and path.suffix.lower() in REFUSED_SUFFIXES:
            raise InputError(
                f"cannot write {path}: the output is SAM, or BAM or CRAM if its name ends in .bam or .cram"
            )
        if self.options.format == CRAM and not self.options.reference:
            raise InputError(
                f"cannot write {path}: CRAM needs the reference's FASTA; name it with --reference"
            )
        return {"records": path or STANDARD_OUTPUT}

    def prepare(self, files: OutputFiles, header: pysam.AlignmentHeader) -> None:
        if self.options.format == CRAM and self.options.reference:
            check_reference(self.options.reference, header)

    def writer(self, header: pysam.AlignmentHeader) -> AbstractContextManager[Write]:
        file, options = self.context.files["records"], self.options
        if options.format == BAM:
            return bam_writer(file, header)
        reference = options.reference if options.format == CRAM else None
        return converting_writer(file, options.name, header, reference, self.context.threads)

    def open(self, header: pysam.AlignmentHeader) -> None:
        """Write the header. From now until `finish`, `write` takes the records."""
        self._writing = self.context.stack.enter_context(ExitStack())
        self.write = self._writing.enter_context(self.writer(header))

    def finish(self) -> None:
        self._writing.close()


class CopyRecords(RecordsFile):
    """Writes each batch as it comes, for batches that can only be had as BAM."""

    def is_wanted(self) -> bool:
        return not self.options.sort and not self.options.is_own_cram

    def kernels(self) -> Kernels:
        return DEFLATE_KERNELS

    def start(self, context: StepContext) -> None:
        super().start(context)
        self.open(context.header)

    def batch_format(self) -> OutputFormat:
        return BAM_BLOCKS

    def take(self, batch: EncodedBatch, found: None) -> None:
        self.write(batch.data.data)


class WriteRecords(CopyRecords):
    """Writes each batch as it comes. An algorithm can encode SAM text itself, which spares a conversion."""

    def takes_text(self) -> bool:
        options = self.options
        return options.format != CRAM and (
            options.format == SAM or options.through_pysam or bool(options.preamble)
        )

    def kernels(self) -> Kernels:
        return () if self.takes_text() else super().kernels()

    def batch_format(self) -> OutputFormat:
        return SAM_TEXT if self.takes_text() else super().batch_format()

    def writer(self, header: pysam.AlignmentHeader) -> AbstractContextManager[Write]:
        file, options = self.context.files["records"], self.options
        if not self.takes_text():
            return super().writer(header)
        if options.through_pysam:
            return pysam_writer(file, header, self.context.threads, options.format == BAM)
        return plain_writer(file, options.preamble or str(header).encode())


class WriteSorted(RecordsFile):
    """Writes the sorted records. Nothing is written until the last read is mapped."""

    def is_wanted(self) -> bool:
        return self.options.sort and not self.options.is_own_cram

    def kernels(self) -> Kernels:
        return DEFLATE_KERNELS

    def end_input(self) -> None:
        self.open(self.context.header)

    def inspect_sorted(self, slab: SortedSlab) -> Bytes:
        return slab.blocks()

    def take_sorted(self, found: Bytes) -> None:
        self.write(found.data)
