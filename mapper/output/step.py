"""The protocol of an output step. A new output is a new `Step`, listed in `mapper.output.pipeline`."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import pysam

from kernelkit.devices.cpu import Cpu
from kernelkit.devices.device import Device
from kernelkit.language import Kernels
from mapper.engine.progress import OnProgress, Summary
from mapper.formats.cram.reference import CramReference
from mapper.formats.sam.contigs import HeaderContigs, PlacedGenome
from mapper.formats.sam.encoder import EncodedBatch, OutputFormat, Records
from mapper.output.files import OutputFiles
from mapper.output.options import OutputOptions
from mapper.output.sort.slabs import SortedRecords, SortedSlab

log = logging.getLogger("sphyra")

F = TypeVar("F")  # what a step finds in a batch
T = TypeVar("T")


class Stopwatch:
    """The seconds that each phase of a job took."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._since = time.perf_counter()

    def end_phase(self, name: str) -> None:
        now = time.perf_counter()
        self.seconds[name], self._since = round(now - self._since, 3), now


class StepContext(NamedTuple):
    """What all steps of a job share."""

    device: Device
    host: Cpu  # with workers of its own, for the steps' host kernels
    header: pysam.AlignmentHeader  # that of the output
    genome: PlacedGenome | None  # a merge has one only if it was given the index or the FASTA
    contigs: HeaderContigs | None  # if the job sorts or writes CRAM
    cram_reference: CramReference | None
    sorting: SortedRecords | None
    command: Sequence[str]
    threads: int
    files: OutputFiles
    stack: ExitStack  # it closes before the files get their names
    steps: Sequence["Step[Any]"]
    summary: Summary  # during `take`, it counts the reads before the batch
    statistics: dict[str, Any]  # entries that steps add to --stats
    stopwatch: Stopwatch
    on_progress: OnProgress


class Step(ABC, Generic[F]):
    """Something that a job does with its records: it may count them, change them, or write a file.

    A step overrides the methods that it needs. They are called in the order below, and each is called for
    all steps, in the order of their list, before the next. Only those marked "on a worker" run at the same
    time as others, and they must change no state of the step.

        before the device opens    paths, reports, prepare
        before the first batch     start, batch_format
        for each batch             inspect (on a worker), take (in input order)
        after the last batch       end_input
        for each sorted slab       edit_sorted and inspect_sorted (on workers), take_sorted (in order)
        at last                    finish

    The sorted slabs come during the `end_input` of the step that sorts, if there is one. A step listed before
    it may also go through them by itself, in its own `end_input`, with `each_sorted`. A step cleans up
    through `context.stack`, since after a failure no further method is called.
    """

    inspects = False  # whether it overrides `inspect`, for which SAM text must also be encoded as BAM

    def __init__(self, options: OutputOptions) -> None:
        self.options = options

    @abstractmethod
    def is_wanted(self) -> bool:
        """Return whether the options ask for this step. If not, nothing else is called."""

    def kernels(self) -> Kernels:
        """Return all the kernels that it may launch, so that they are compiled before mapping starts."""
        return ()

    def paths(self, header: pysam.AlignmentHeader) -> Mapping[str, Path]:
        """Return the files that it writes, each under a kind of its own. They are opened for it."""
        return {}

    def reports(self) -> Mapping[str, Path]:
        """Return, likewise, the files whose text it gives to `files.report`. Their failure costs no other."""
        return {}

    def prepare(self, files: OutputFiles, header: pysam.AlignmentHeader) -> None:
        """Raise InputError for whatever is sure to fail later."""

    def start(self, context: StepContext) -> None:
        """Set up what it needs on the device. An override calls this first."""
        self.context = context

    def batch_format(self) -> OutputFormat | None:
        """Return how it wants a batch's data, if it is the one step that takes that."""
        return None

    def inspect(self, records: Records) -> F | None:
        """Return what it finds in a batch that is on the device as BAM.

        If memory runs out, this is called again, perhaps for parts of the batch.
        """
        return None

    def take(self, batch: EncodedBatch, found: F) -> None:
        """Take the next batch, with what `inspect` found in it."""

    def end_input(self) -> None:
        """Do what needs all the batches and must precede the sorted records."""

    def edit_sorted(self, slab: SortedSlab) -> None:
        """Change the records in place or by `replace_records`, but move none. Each pass has new ones."""

    def inspect_sorted(self, slab: SortedSlab) -> Any:
        """Return what it finds in the final records. If memory runs out, this too is called again."""

    def take_sorted(self, found: Any) -> None:
        """Take what `inspect_sorted` found in the next slab."""

    def finish(self) -> None:
        """Complete its files."""

    @property
    def sorting(self) -> SortedRecords:
        """The records of a job that sorts."""
        assert self.context.sorting
        return self.context.sorting

    def each_sorted(self, phase: str, work: Callable[[SortedSlab], T]) -> Iterator[T]:
        """Yield what `work` finds in each sorted slab, as the steps before this one have edited it."""
        editors = self.context.steps[: self.context.steps.index(self)]

        def edit(slab: SortedSlab) -> None:
            for step in editors:
                step.edit_sorted(slab)

        return self.sorting.each(work, edit, phase, self.context.on_progress)

    def warn(self, sentence: str) -> None:
        """Log a sentence about the job's output, which is worded for a report."""
        log.warning("%s: %s", self.options.path or self.options.name, sentence[0].lower() + sentence[1:-1])
