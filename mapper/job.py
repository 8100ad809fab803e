"""What a run is asked to do, and how far it has got."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from mapper.formats.sam.encoder import EncodedBatch
from mapper.input.read_file import BLOCK_BYTES
from mapper.output.options import OutputOptions

OnProgress = Callable[[str, float | None], None]  # what is going on, and the share that is done if known


@dataclass(frozen=True)
class Job:
    """Where the records go, and what makes them."""

    output: Path | None = None  # standard output, as SAM
    output_options: OutputOptions = field(default_factory=OutputOptions)
    command: Sequence[str] = ("sphyra",)
    device: str = "auto"
    gpu_bytes: int = 0  # the most to take; 0 is no bound
    threads: int = 1
    # None of these changes a record:
    through_pysam: bool = False
    limits: Mapping[str, int] = field(default_factory=dict)  # in place of the device's own `Limits`
    block_bytes: int = BLOCK_BYTES


@dataclass
class Summary:
    device: str
    started: float  # once the kernels are loaded; a first run's compiling would make its rate meaningless
    is_paired: bool = False
    reads: int = 0
    mapped: int = 0
    properly_paired: int = 0
    duplicates: int | None = None
    seconds: float = 0.0

    def count(self, encoded: EncodedBatch) -> None:
        self.reads += encoded.reads
        self.mapped += encoded.mapped
        self.properly_paired += encoded.properly_paired
        self.is_paired |= encoded.properly_paired > 0  # in BAM or CRAM, only the records tell

    def ended(self) -> Self:
        self.seconds = time.perf_counter() - self.started
        return self

    def rate(self) -> str:
        return f"{self.reads / self.seconds:,.0f} reads/s"

    def progress(self) -> str:
        return f"{self.reads:,} reads, {self.ended().rate()}"
