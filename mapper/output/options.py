"""Which outputs a job is to write."""

from dataclasses import dataclass
from pathlib import Path

from kernelkit.host.outputs import is_plain_file
from kernelkit.host.resources import usable_memory

BAM, CRAM, SAM = ".bam", ".cram", ".sam"
MEMORY_SHARE = 4  # the default --sort-memory is the host's memory divided by this


@dataclass(frozen=True)
class OutputOptions:
    path: Path | None = None  # of the records; without one, SAM goes to standard output
    reference: Path | None = None  # the FASTA, for CRAM
    through_pysam: bool = False  # whether htslib encodes each record; this changes none
    preamble: bytes = b""  # as in `Algorithm`
    sort: bool = False
    sort_bytes: int = 0  # 0 suits the host
    temp_dir: Path | None = None
    mark_duplicates: bool = False
    metrics: Path | None = None
    unmapped: Path | None = None  # a prefix
    stats: Path | None = None
    report: Path | None = None

    @property
    def format(self) -> str:
        """BAM, CRAM or SAM, by the suffix of the records' file."""
        suffix = self.path.suffix.lower() if self.path else SAM
        return suffix if suffix in (BAM, CRAM) else SAM

    @property
    def name(self) -> str:
        """What messages and reports call the records' file."""
        return self.path.name if self.path else "standard output"

    @property
    def plain_file(self) -> Path | None:
        """The records' file if others can go beside it, as they cannot beside a pipe or a device."""
        return self.path if self.path and is_plain_file(self.path) else None

    def sort_memory(self) -> int:
        return self.sort_bytes or usable_memory() // MEMORY_SHARE
