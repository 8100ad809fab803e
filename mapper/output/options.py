"""What a run is to leave beside, or make of, its records."""

from dataclasses import dataclass
from pathlib import Path

from kernelkit.host.resources import usable_memory

MEMORY_SHARE = 4  # the default --sort-memory is this part of the host's
UNMAPPED_ENDINGS = "_single.fq.gz", "_1.fq.gz", "_2.fq.gz"  # by role


@dataclass(frozen=True)
class OutputOptions:
    reference: Path | None = None  # for CRAM
    sort: bool = False
    mark_duplicates: bool = False
    metrics: Path | None = None
    sort_bytes: int = 0  # 0 suits the host
    temp_dir: Path | None = None
    unmapped: Path | None = None  # a prefix
    stats: Path | None = None
    report: Path | None = None

    def sort_memory(self) -> int:
        return self.sort_bytes or usable_memory() // MEMORY_SHARE

    def unmapped_files(self) -> list[Path]:
        return [Path(f"{self.unmapped}{ending}") for ending in UNMAPPED_ENDINGS] if self.unmapped else []
