"""What a run is to leave beside, or make of, its records."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

MEMORY_SHARE = 4  # the default --sort-memory is this part of the host's
GROUPS = Path("/sys/fs/cgroup")
UNMAPPED_ENDINGS = "_single.fq.gz", "_1.fq.gz", "_2.fq.gz"  # by role


def usable_memory() -> int:
    """The host's, or less if a control group says so, as under Slurm or in a container."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            group = Path(line.split(":", 2)[2].lstrip("/"))
            for folder in (group, *group.parents):
                for file in (
                    GROUPS / folder / "memory.max",
                    GROUPS / "memory" / folder / "memory.limit_in_bytes",
                ):
                    with suppress(OSError, ValueError):
                        limits.append(int(file.read_text()))
    return min(limits)


@dataclass(frozen=True)
class Wishes:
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
