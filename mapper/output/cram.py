"""The step that writes CRAM, in input order or sorted, and the index of a sorted file."""

from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future
from pathlib import Path

import pysam

from kernelkit.language import Kernels, kernels_in
from mapper.formats.cram.containers import CramFile, Slice
from mapper.formats.cram.encoder import CRAM_KERNELS, CramEncoder
from mapper.formats.cram.reference import check_reference
from mapper.formats.sam import placements
from mapper.formats.sam.encoder import ONLY_FINDINGS, EncodedBatch, OutputFormat, Records
from mapper.formats.sam.placements import listed
from mapper.output.files import OutputFiles
from mapper.output.sort.slabs import SortedSlab
from mapper.output.step import Step, StepContext

Slices = list[Future[Slice]]


class WriteCram(Step[Slices]):
    """The header needs the contigs' MD5 sums. Until those are ready, the slices wait in memory."""

    inspects = True

    def is_wanted(self) -> bool:
        return self.options.is_own_cram

    def kernels(self) -> Kernels:
        return (*kernels_in(placements), *CRAM_KERNELS)

    def paths(self, header: pysam.AlignmentHeader) -> Mapping[str, Path]:
        path, is_indexed = self.options.path, self.options.sort and self.options.plain_file
        assert path
        return {"records": path, "index": Path(f"{path}.crai")} if is_indexed else {"records": path}

    def prepare(self, files: OutputFiles, header: pysam.AlignmentHeader) -> None:
        if self.options.reference:
            check_reference(self.options.reference, header)

    def start(self, context: StepContext) -> None:
        super().start(context)
        assert context.contigs and context.cram_reference
        self.reference, self.waiting = context.cram_reference, deque[Slice]()
        self.file: CramFile | None = None
        self.encoder = CramEncoder(
            context.device, context.host, context.header, context.contigs, self.reference, self.options.sort
        )

    def batch_format(self) -> OutputFormat | None:
        return None if self.options.sort else ONLY_FINDINGS

    def inspect(self, records: Records) -> Slices:
        return [] if self.options.sort else self.encoder.slices_of(listed(self.context.device, records)[0])

    def take(self, batch: EncodedBatch, found: Slices) -> None:
        if found:
            self.take_sorted(found)

    def inspect_sorted(self, slab: SortedSlab) -> Slices:
        return self.encoder.slices_of(slab.records)

    def take_sorted(self, found: Slices) -> None:
        self.waiting += (job.result() for job in found)
        if self.file or self.reference.is_ready():
            self.write_waiting()

    def write_waiting(self) -> CramFile:
        self.file = self.file or CramFile(self.context.files["records"], self.context.header, self.reference)
        while self.waiting:
            self.file.add(self.waiting.popleft())
        self.file.flush()
        return self.file

    def finish(self) -> None:
        file = self.write_waiting()
        file.end()
        if "index" in self.paths(self.context.header):
            self.context.files["index"].write(file.index())
