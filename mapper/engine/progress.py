"""How far a job has got."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from mapper.formats.sam.encoder import EncodedBatch
from mapper.input.trimming.totals import TrimTotals

OnProgress = Callable[[str, str, float | None], None]  # the phase, any details, and its share done if known


@dataclass
class Summary:
    """The counts of reads so far, and the time since they began to be read."""

    device: str
    started: float  # once the kernels are loaded; a first run's compiling would make its rate meaningless
    is_paired: bool = False
    reads: int = 0
    mapped: int = 0
    properly_paired: int = 0
    duplicates: int | None = None  # among the examined reads
    examined: int = 0  # the mapped reads, as Picard counts them
    adapter_share: float = 0  # of a lane's first reads, if they are not trimmed
    release: Mapping[str, Any] | None = None  # the chief numbers of the statistics, if any were collected
    trimming: TrimTotals | None = None  # of the lanes that have ended
    seconds: float = 0.0

    def count(self, encoded: EncodedBatch) -> None:
        self.reads += encoded.reads
        self.mapped += encoded.mapped
        self.properly_paired += encoded.properly_paired
        self.is_paired |= encoded.properly_paired > 0  # in BAM or CRAM, only the records tell

    def add_trimming(self, totals: TrimTotals | None) -> None:
        if totals:
            self.trimming = self.trimming or TrimTotals()
            self.trimming.add(totals)

    def reads_in_input(self) -> int:
        return self.trimming.numbers()["reads"] if self.trimming else self.reads

    def dropped(self) -> int:
        return self.reads_in_input() - self.trimming.numbers()["passed"] if self.trimming else 0

    def ended(self) -> Self:
        self.seconds = time.perf_counter() - self.started
        return self

    def duplicate_rate(self) -> float:
        """Return Picard's PERCENT_DUPLICATION over all libraries, as a fraction."""
        return (self.duplicates or 0) / max(self.examined, 1)

    def rate(self) -> str:
        return f"{self.reads / self.seconds:,.0f} reads/s"

    def progress(self) -> str:
        return f"{self.reads:,} reads, {self.ended().rate()}"
