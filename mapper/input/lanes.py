"""A lane: one file of reads, or two of mates, with its read group."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mapper.formats.sam.header import HeaderLine


class Lane(NamedTuple):
    reads: Sequence[Path]
    read_group: HeaderLine | None

    @property
    def sample(self) -> str:
        """The SM of its read group, or nothing."""
        return self.read_group.fields.get("SM", "") if self.read_group else ""

    @property
    def is_stored(self) -> bool:
        """Whether all its files are regular ones, which can be closed and opened again."""
        return all(str(path) != "-" and path.is_file() for path in self.reads)
