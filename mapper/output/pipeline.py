"""Taking a run's batches in order, and leaving all that was wished for.

The optional parts are imported as they are needed, so that a plain run compiles none of their kernels.
"""

import json
import shlex
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pysam

from index.files import IndexFiles
from kernelkit.devices.cpu import Cpu
from kernelkit.devices.device import Device
from kernelkit.language import device_kernels
from mapper import __version__
from mapper.formats.gzip import bgzf
from mapper.formats.sam.bins import layout_for
from mapper.formats.sam.cram import check_reference, index_cram
from mapper.formats.sam.encoder import EncodedBatch, OutputFormat, Records
from mapper.formats.sam.header import printable, sorted_header
from mapper.formats.sam.writers import Write, bam_writer, converting_writer, plain_writer, pysam_writer
from mapper.job import OnProgress
from mapper.output.duplicates.metrics import LibraryMetrics, metrics_text
from mapper.output.files import BAM, CRAM, SAM, OutputFiles
from mapper.output.options import OutputOptions

if TYPE_CHECKING:
    from mapper.output.qc.statistics import Statistics
    from mapper.output.sort.step import Sorting

MOST_SORTING_THREADS = 12  # each holds some slabs, and more would wait for the device


class OutputPipeline:
    """Made before the device is opened; then `begin`, `take` for each batch, and `finish`."""

    def __init__(
        self,
        output: Path | None,
        output_options: OutputOptions,
        inputs: Sequence[Path],
        header: pysam.AlignmentHeader,
        threads: int,
        stack: ExitStack,
        stored: IndexFiles | None = None,
    ) -> None:
        self.output_options, self.threads, self.stack = output_options, threads, stack
        self.files = OutputFiles(output, output_options, inputs, layout_for(header.lengths).suffix, stack)
        if self.files.format == CRAM and output_options.reference:
            check_reference(output_options.reference, header, stored)
        self.spill = self.files.temporary() if output_options.sort else None
        self.sorting: Sorting | None = None
        self.statistics: Statistics | None = None
        self.inspectors: dict[str, Callable[[Records], Any]] = {}
        self.seconds: dict[str, float] = {}
        self._writing, self._since = stack.enter_context(ExitStack()), time.perf_counter()

    def passed(self, stage: str) -> None:
        now = time.perf_counter()
        self.seconds[stage], self._since = now - self._since, now

    def prepare(self, device: Device, header: pysam.AlignmentHeader) -> None:
        self.header, self.device_name = sorted_header(header) if self.spill else header, device.name
        if self.spill:
            from mapper.output.sort.step import Sorting

            host = self.stack.enter_context(Cpu(min(self.threads, MOST_SORTING_THREADS)))
            self.sorting = Sorting(device, host, header, self.output_options, self.spill)
            self.inspectors["keys"] = self.sorting.inspect
        if "stats" in self.files or "report" in self.files:
            from mapper.output.qc.statistics import Statistics

            self.statistics = Statistics(device, header)
            self.inspectors["counts"] = self.statistics.inspect
        if self.output_options.unmapped:
            from mapper.output.unmapped import unmapped_blocks

            self.inspectors["unmapped"] = partial(unmapped_blocks, device)
        device.load(device_kernels())
        device.synchronize()

    def block_writer(self, header: pysam.AlignmentHeader) -> AbstractContextManager[Write]:
        """Takes BAM in BGZF blocks, whatever the output's format."""
        file = self.files["records"]
        if self.files.format == BAM:
            return bam_writer(file, header)
        reference = self.output_options.reference if self.files.format == CRAM else None
        return converting_writer(file, self.files.name, header, reference, self.threads)

    def begin(
        self, writer: AbstractContextManager[Write] | None = None, as_text: bool = False
    ) -> OutputFormat:
        """Returns the form that the batches must have. A given writer takes BGZF unless `as_text`."""
        if not self.sorting:
            self._write = self._writing.enter_context(writer or self.block_writer(self.header))
        inspectors = self.inspectors

        def inspect(records: Records) -> dict[str, Any]:
            return {kind: inspector(records) for kind, inspector in inspectors.items()}

        return OutputFormat(not as_text, not as_text and not self.sorting, inspect if inspectors else None)

    def begin_mapping(self, through_pysam: bool, preamble: bytes) -> OutputFormat:
        """Mapping can make SAM text itself."""
        file, kind = self.files["records"], self.files.format
        if self.sorting or kind == CRAM:
            return self.begin()
        if through_pysam:
            return self.begin(pysam_writer(file, self.header, self.threads, kind == BAM), as_text=True)
        if preamble or kind == SAM:
            return self.begin(plain_writer(file, preamble or str(self.header).encode()), as_text=True)
        return self.begin()

    def take(self, encoded: EncodedBatch) -> None:
        if self.sorting:
            self.sorting.take(encoded.data, encoded.findings["keys"], encoded.reads)
        else:
            self._write(encoded.data.data)
        if self.statistics:
            self.statistics.take(encoded.findings["counts"])
        for role, blocks in enumerate(encoded.findings["unmapped"] if self.output_options.unmapped else ()):
            self.files[f"unmapped {role}"].write(blocks.data)

    def _write_sorted(self, sorting: "Sorting", on_progress: OnProgress) -> None:
        from mapper.formats.sam.bai import moved, packed_index

        file, chunks, is_indexed = self.files["records"], [], "index" in self.files
        with self.block_writer(self.header) as write:
            for blocks, own, share in sorting.sorted_blocks():
                if is_indexed and self.files.format == BAM:
                    chunks.append(moved(own, file.tell()))
                write(blocks.data)
                on_progress("sorting", share)
        if is_indexed and self.files.format == BAM:
            self.files["index"].write(
                packed_index(chunks, self.header.nreferences, layout_for(self.header.lengths))
            )
        elif is_indexed:
            index_cram(file, self.files["index"], self.files.name)

    def _write_statistics(
        self, statistics: "Statistics", libraries: list[LibraryMetrics] | None, command: Sequence[str]
    ) -> None:
        stats = {
            "format": 1,
            "version": __version__,
            "name": printable(self.files.name),
            "command": shlex.join(map(printable, command)),
            "device": self.device_name,
            "seconds": {stage: round(seconds, 3) for stage, seconds in self.seconds.items()},
            "libraries": None if libraries is None else [library._asdict() for library in libraries],
            **statistics.results(sum(library.duplicate_reads for library in libraries or ())),
        }
        if "stats" in self.files:
            self.files["stats"].write(f"{json.dumps(stats)}\n".encode())
        if "report" in self.files:
            from mapper.output.qc.report import report_page

            self.files["report"].write(report_page(stats).encode())

    def finish(self, command: Sequence[str], on_progress: OnProgress) -> int | None:
        """Returns how many reads are duplicates, if they were marked."""
        self._writing.close()
        for role in range(len(self.output_options.unmapped_files())):
            self.files[f"unmapped {role}"].write(bgzf.END_OF_FILE)
        libraries = None
        if self.sorting and self.output_options.mark_duplicates:
            on_progress("marking duplicates", None)
            libraries = self.sorting.mark_duplicates()
            if "metrics" in self.files:
                self.files["metrics"].write(metrics_text(libraries, self.files.name).encode())
            self.passed("mark duplicates")
        if self.sorting:
            self._write_sorted(self.sorting, on_progress)
            self.passed("sort and write")
        if self.statistics:
            self._write_statistics(self.statistics, libraries, command)
        return None if libraries is None else sum(library.duplicate_reads for library in libraries)
