"""What a file's @PG line says about the window (-K) that it was mapped with."""

import re

from mapper.engine.option_values import SUFFIXES
from mapper.mem.options import Options

BWA_BASES_PER_THREAD = 10_000_000
FLAGS = "[15qpaMCSPVYju]*"  # may be clustered before a letter that takes a value


def last_value(command: str, letter: str, long: str) -> tuple[float, str]:
    """Return the number that an option was last given, or 0, and its suffix."""
    found = re.findall(rf"(?<!\S)(?:-{FLAGS}{letter}\s*|--{long}[= ])(\d+\.?\d*)([kmgKMG]?)", command)
    return (float(found[-1][0]), found[-1][1].lower()) if found else (0, "")


def window_of(header: str) -> int | None:
    """Return the window in bases, or None unless bwa mem or Sphyra made the file."""
    for line in reversed(re.findall(r"^@PG\t.*", header, re.MULTILINE)):
        program = re.search(r"\tPN:(bwa|bwa-mem2|sphyra)(?!\S)", line)
        command = line.partition("\tCL:")[2]
        bases, suffix = last_value(command, "K", "window")
        if program and program[1] == "sphyra":
            return round(bases * SUFFIXES[suffix]) or Options.window_bases
        if program and "mem" in command.split():  # bwa reads 100M as 100
            return int(bases) or BWA_BASES_PER_THREAD * max(int(last_value(command, "t", "threads")[0]), 1)
    return None


def window_warning(header: str, other_header: str) -> str:
    """Return a warning if two files were mapped with different windows, and otherwise ""."""
    one, other = window_of(header), window_of(other_header)
    if one is None or other is None or one == other:
        return ""
    return (
        f"the @PG lines imply different -K windows, of {one:,} and {other:,} bases. Insert sizes are "
        "estimated per window, so on pairs even bwa then disagrees with itself; give both runs the same -K"
    )
