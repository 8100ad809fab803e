"""Reads that a Python program gives as strings and tuples. They are checked, and then read as files are."""

import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import Any

from kernelkit.host.outputs import DESCRIPTORS
from mapper.formats.fastq.scanner import LONGEST_NAME

Read = str | tuple[str, str] | tuple[str, str, str | None]  # bases; or a name, bases and perhaps qualities

MATE_SUFFIX = re.compile(r"[/.][12]$")


def parts_of(read: Read, name: str, longest: int) -> tuple[str, str, str | None]:
    """Return the read's name, bases and qualities. `name` is for a read that has none."""
    parts: Sequence[Any] = (name, read) if isinstance(read, str) else read
    if not isinstance(parts, tuple | list) or len(parts) not in (2, 3):
        raise TypeError(f"a read is a string, (name, bases) or (name, bases, qualities), not {read!r:.60}")
    name, bases, qualities = parts[0], parts[1], parts[2] if len(parts) == 3 else None
    if not re.fullmatch(f"[!-?A-~][!-~]{{0,{LONGEST_NAME - 1}}}", name):
        raise ValueError(f"{name!r:.60} cannot be a read's name in SAM")
    if not re.fullmatch("(?i)[ACGTURYSWKMBDHVN]*", bases) or len(bases) > longest:
        raise ValueError(
            f"read {name}: its bases are not up to {longest:,} IUPAC codes; for a file, use map_files"
        )
    if qualities is not None and (len(qualities) != len(bases) or not re.fullmatch("[!-~]*", qualities)):
        raise ValueError(f"read {name}: it needs one quality from '!' to '~' for each base")
    return name, bases, qualities


@contextmanager
def reads_as_files(reads: Iterable[Read], mates: Iterable[Read] | None, longest: int) -> Iterator[list[Path]]:
    """Give the paths of a nameless FASTQ or FASTA file for each side. Open them before leaving the block."""
    if isinstance(reads, Mapping) or isinstance(mates, Mapping):
        raise TypeError("give a mapping's items(), not the mapping")
    sides = [[side] if isinstance(side, str) else side for side in (reads, mates) if side is not None]
    with ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile("w+")) for _ in sides]
        kinds = set()
        for number, template in enumerate(zip_longest(*sides)):
            if None in template:
                raise ValueError(f"read {number} or its mate is missing")
            name = first_name = parts_of(template[0], str(number), longest)[0]
            for file, read in zip(files, template, strict=True):
                name, bases, qualities = parts_of(read, name, longest)
                if MATE_SUFFIX.sub("", name) != MATE_SUFFIX.sub("", first_name):
                    raise ValueError(f"read {first_name}: its mate is named {name!r}")
                file.write(
                    f">{name}\n{bases}\n" if qualities is None else f"@{name}\n{bases}\n+\n{qualities}\n"
                )
                kinds.add(qualities is None)
            if len(kinds) > 1:
                raise ValueError(f"read {name}: either all reads have qualities, or none has")
        for file in files:
            file.flush()
        yield [DESCRIPTORS / str(file.fileno()) for file in files]
