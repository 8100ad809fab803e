"""What a run needs to know of the rules that it follows: those of `map`, or of `aln`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from index.gaps import Gaps
from index.loading import Index
from mapper.engine.budget import Allowance
from mapper.formats.reads import Reads
from mapper.formats.sam.encoder import Encoded, Form
from mapper.formats.sam.labels import Labels
from mapper.input.mates import Piece
from mapper.input.read_file import ReadFile
from mapper.input.windows import Window

H = TypeVar("H")  # a batch's hits
S = TypeVar("S")  # what its window must know of them
W = TypeVar("W")  # what the window's batches share


class Setting(NamedTuple):
    loaded: Index
    gaps: Gaps
    labels: Labels
    allowance: Allowance  # and its device
    form: Form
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
    def make_records(self, reads: Reads, hits: H, window: W) -> list[Encoded]: ...


class Method(ABC):
    options: object  # all that can change a record
    longest_read: int
    interleaved: bool
    ignores_alt = False
    gains_from_tables = True  # of k-mers, and of a denser suffix array
    batch_divisor = 1  # slower rules take smaller batches, to keep every worker busy and progress showing
    outcome = "mapped"  # what the summary says of the reads that `Encoded` counts so
    other_inputs: Sequence[Path] = ()
    preamble = b""  # if there is one, the output is no SAM and has this for a header

    def roles_from_bam(self, file: int) -> int | None:
        """For `ReadFile`."""
        return None

    def prepared(self, pieces: Iterator[Piece], files: Sequence[ReadFile]) -> Iterator[Piece]:
        return pieces

    @abstractmethod
    def window(self, may_have_pairs: bool) -> Window: ...

    @abstractmethod
    def pipeline(self, setting: Setting) -> Pipeline[Any, Any, Any]: ...
