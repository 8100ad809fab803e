"""What a run needs to know of the rules that it follows: those of `map`, or of `aln`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from index.gaps import Gaps
from index.loading import DeviceIndex
from mapper.engine.budget import MemoryBudget
from mapper.formats.sam.encoder import EncodedBatch, OutputFormat
from mapper.formats.sam.labels import Labels
from mapper.input.batch import Reads
from mapper.input.mates import PairedChunk
from mapper.input.read_file import ReadFile
from mapper.input.windows import Window

H = TypeVar("H")  # a batch's hits
S = TypeVar("S")  # what its window must know of them
W = TypeVar("W")  # what the window's batches share


class LaneSetup(NamedTuple):
    loaded: DeviceIndex
    gaps: Gaps
    labels: Labels
    budget: MemoryBudget  # and its device
    output_format: OutputFormat
    has_tags: bool  # whether the reads' comments are the tags of a BAM or CRAM file


class Pipeline(ABC, Generic[H, S, W]):
    """One thread calls `note` and `close_window`, in the order of the input. Workers call the rest."""

    @abstractmethod
    def find_hits(self, reads: Reads) -> H: ...

    @abstractmethod
    def bytes_of(self, hits: H) -> int: ...

    @abstractmethod
    def survey(self, reads: Reads, hits: H) -> S: ...

    @abstractmethod
    def note(self, survey: S) -> None: ...

    @abstractmethod
    def close_window(self, singles: int, pairs: int) -> W: ...

    @abstractmethod
    def make_records(self, reads: Reads, hits: H, window: W) -> list[EncodedBatch]: ...


class Algorithm(ABC):
    options: object  # all that can change a record
    longest_read: int
    interleaved: bool
    ignores_alt = False
    gains_from_tables = True  # of k-mers, and of a denser suffix array
    batch_divisor = 1  # slower rules take smaller batches, to keep every worker busy and progress showing
    outcome = "mapped"  # what the summary says of the reads that `EncodedBatch` counts so
    other_inputs: Sequence[Path] = ()
    preamble = b""  # if there is one, the output is no SAM and has this for a header

    def roles_from_bam(self, file: int) -> int | None:
        """For `ReadFile`."""
        return None

    def prepared(
        self, paired_chunks: Iterator[PairedChunk], files: Sequence[ReadFile]
    ) -> Iterator[PairedChunk]:
        return paired_chunks

    @abstractmethod
    def window(self, may_have_pairs: bool) -> Window: ...

    @abstractmethod
    def pipeline(self, setup: LaneSetup) -> Pipeline[Any, Any, Any]: ...
