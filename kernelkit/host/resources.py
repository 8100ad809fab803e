"""The cores and memory that this process may use, within the limits of a container or a Slurm job.

Such limits are those of the process's control group and of the groups above it, in version 1 or 2 of cgroups.
"""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

PROC, CONTROL_GROUPS = Path("/proc"), Path("/sys/fs/cgroup")


def group_folders(controller: str) -> Iterator[Path]:
    """Yield the folders in which a controller, such as "cpu", may limit this process."""
    with suppress(OSError):
        for line in (PROC / "self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):  # version 2 names no controllers
                mount, group = CONTROL_GROUPS / (controllers and controller), Path(name.lstrip("/"))
                yield from (mount / folder for folder in (group, *group.parents))


def numbers_in(*files: Path) -> list[int]:
    """Return the numbers that the files hold, or none if a file is missing or says that there is no limit."""
    try:
        numbers = [int(word) for file in files for word in file.read_text().split()]
    except (OSError, ValueError):
        return []
    return numbers if all(number > 0 for number in numbers) else []


def usable_cores() -> int:
    """Return the number of cores in the affinity mask, or the CPU quota rounded up if that is less."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for folder in group_folders("cpu"):
        match numbers_in(folder / "cpu.max") or numbers_in(
            folder / "cpu.cfs_quota_us", folder / "cpu.cfs_period_us"
        ):
            case [quota, period]:
                limits.append(math.ceil(quota / period))
    return min(limits)


def usable_memory() -> int:
    """Return the host's memory in bytes, or the memory limit if that is less."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for folder in group_folders("memory"):
        limits += numbers_in(folder / "memory.max") + numbers_in(folder / "memory.limit_in_bytes")
    return min(limits)


def stated_bytes(file: Path, name: str) -> int:
    """Return the size on a line such as "MemFree: 12 kB" of a file in /proc, or 0 if there is none."""
    with suppress(OSError):
        if line := re.search(rb"(?m)^%s:\s*(\d+) kB" % name.encode(), file.read_bytes()):
            return int(line[1]) << 10
    return 0


def allocated_memory() -> int:
    """Return the bytes that this process holds, apart from mapped files, which Linux can take back."""
    return stated_bytes(PROC / "self/status", "RssAnon")


def available_memory() -> int:
    """Return the bytes that the host could hand out now, the page cache included."""
    return stated_bytes(PROC / "meminfo", "MemAvailable")
