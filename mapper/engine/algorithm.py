"""What a mapping algorithm, such as BWA-MEM or aln, must offer. It turns batches of reads into records."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from index.gaps import Gaps
from index.growth import GrowingTables
from index.loading import DeviceIndex
from kernelkit.language import Kernels
from mapper.engine.budget import MemoryBudget
from mapper.formats.sam.encoder import EncodedBatch, OutputFormat
from mapper.formats.sam.labels import Labels
from mapper.input.batch import Reads
from mapper.input.conversion import Conversion
from mapper.input.mates import PairedChunk
from mapper.input.qualities import rescale_qualities
from mapper.input.read_file import ReadFile
from mapper.input.windows import Window

H = TypeVar("H")  # a batch's hits, on the device
S = TypeVar("S")  # a summary of them on the host, such as the counts of insert sizes
W = TypeVar("W")  # what all batches of a window share, such as the estimated insert sizes


class LaneSetup(NamedTuple):
    """What a pipeline is given for one lane."""

    tables: DeviceIndex
    growth: GrowingTables  # of its FM-index
    gaps: Gaps
    labels: Labels
    budget: MemoryBudget  # which also has the device
    output_format: OutputFormat
    copies_comments: bool  # whether the reads' comments become tags, with -C or without


class Pipeline(ABC, Generic[H, S, W]):
    """An algorithm's stages for one lane, in two halves. A batch waits between them for its window to close.

    Device workers call `find_hits`, `summarize` and `make_records`, for several batches at once. Each of them
    may raise OutOfDeviceMemoryError; the scheduler then calls it again on parts of the batch, so no result
    may depend on their state. One other thread calls `add_to_window` and `close_window`, in input order.
    """

    @abstractmethod
    def find_hits(self, reads: Reads) -> H:
        """Return each read's hits. They depend on that read alone, so that they can be found again."""

    @abstractmethod
    def bytes_of(self, hits: H) -> int:
        """Return the device memory that the hits take while they wait for their window."""

    def load_of(self, hits: H) -> float:
        """Return what share of a batch's working memory it took to find the hits. It sizes later batches."""
        return 0

    @abstractmethod
    def summarize(self, reads: Reads, hits: H) -> S:
        """Return what the window must know of the batch. This must not change the hits."""

    @abstractmethod
    def add_to_window(self, summary: S) -> None:
        """Take the next batch's summary. How the window was cut into batches must not affect the result."""

    @abstractmethod
    def close_window(self, singles: int, pairs: int) -> W:
        """Return what the window's batches share, ready on the device, and start the next window.

        The counts are those of the whole window, also where another shard maps it and no batch was added.
        """

    @abstractmethod
    def make_records(self, reads: Reads, hits: H, window: W) -> list[EncodedBatch]:
        """Return the records of all the reads, in order, in one or more parts. This may change the hits."""


class Algorithm(ABC):
    """A mapping algorithm with its options. It holds no device, and may serve any number of jobs."""

    options: object  # all that can change a record
    kernels: Kernels  # all that its pipeline may launch
    longest_read: int
    interleaved: bool
    phred64: Sequence[bool]  # for each file, whether its qualities are converted from Phred+64
    converts_bam = True  # whether that also holds for a BAM or CRAM file
    copies_comments: bool  # as -C asks
    conversion = Conversion()
    ignores_alt = False
    counts_damage = False  # whether it is for ancient DNA, so that the statistics count that
    gains_from_tables = True  # whether a k-mer table and a denser suffix array make it faster
    batch_divisor = 1  # a slower algorithm takes smaller batches, so that every worker stays busy
    outcome = "mapped"  # the summary's word for the reads that a batch counts as mapped
    other_inputs: Sequence[Path] = ()  # files that no output may overwrite
    preamble = b""  # if not empty, the output is not SAM, and starts with this in place of a header

    def roles_from_bam(self, file: int) -> int | None:
        """Return the `roles` of the `ReadFile` with that number."""
        return None

    def prepared(self, chunks: Iterator[PairedChunk], files: Sequence[ReadFile]) -> Iterator[PairedChunk]:
        """Yield the parsed reads with any changes that the algorithm makes on the host."""
        for paired in chunks:
            for chunk, file, is_phred64 in zip(paired, files, self.phred64, strict=False):
                if is_phred64 and (self.converts_bam or not file.unaligned):
                    rescale_qualities(file, chunk)
            yield paired

    @abstractmethod
    def window(self, may_have_pairs: bool) -> Window:
        """Return where a window of reads closes."""

    @abstractmethod
    def pipeline(self, setup: LaneSetup) -> Pipeline[Any, Any, Any]:
        """Return a new pipeline, which maps a lane as if it were the only input."""
