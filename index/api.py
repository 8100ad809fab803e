"""The index for Python programs: building it, and asking it about exact matches."""

import operator
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from index.building import build_index
from index.destination import usual_prefix
from index.files import read_index
from index.fm import FmIndex, Interval, prepend
from index.loading import LOADING_KERNELS, load_index
from index.locating import locate, locate_rows
from index.text import BASES, ReferenceLetters
from kernelkit.devices.choice import open_named
from kernelkit.devices.cpu import Cpu, borrow
from kernelkit.host.resources import usable_cores
from kernelkit.language import Array, Kernels, host_kernel, i64, u8

CODES = bytes.maketrans(BASES, bytes(range(len(BASES))))
ROWS_AT_A_TIME = 1 << 22

Name = str | os.PathLike[str]


class Place(NamedTuple):
    """`start` counts from 0 on the forward strand, whichever strand matches."""

    contig: str
    start: int
    strand: Literal["+", "-"]


@host_kernel
def find_rows(
    _item: int, index: FmIndex, rows: int, bases: Array[u8], length: int, found: Array[i64]
) -> None:
    interval = Interval(0, 0, rows)
    for at in range(length - 1, -1, -1):
        interval = prepend(index, interval, bases[at])
    found[0], found[1] = interval.first, interval.first + interval.size


QUERY_KERNELS: Kernels = find_rows, locate_rows


class Index:
    """A reference in the host's memory, as `load` gives it.

    A pattern matches on either strand, within one contig and never over an ambiguous base.
    """

    def __init__(self, prefix: Name) -> None:
        stored = read_index(Path(prefix))
        with Cpu(usable_cores()) as host:
            host.load([*LOADING_KERNELS, *QUERY_KERNELS])
            self._fm, self._reference = load_index(host, Path(prefix), stored, is_lean=True)
        self._host = Cpu(1)
        self._names, self._text = [contig.name for contig in stored.contigs], ReferenceLetters(stored)
        self._starts = {contig.name: contig.start for contig in stored.contigs}
        self._lengths = {contig.name: contig.length for contig in stored.contigs}

    @property
    def contigs(self) -> Mapping[str, int]:
        """The contigs' lengths by name, in the reference's order."""
        return MappingProxyType(self._lengths)

    def _matches(self, pattern: str) -> Iterator[tuple[NDArray[np.int64], NDArray[np.bool_]]]:
        """Yield the matches' starts in the joined contigs, and their strands.

        The index also matches across contigs' ends and over N, so those rows are left out here.
        """
        if not isinstance(pattern, str):
            raise TypeError(f"a pattern is a str, not {type(pattern).__name__}")
        if not re.fullmatch("[ACGTacgt]+", pattern):
            raise ValueError(f"a pattern is one or more of A, C, G and T, not {pattern[:40]!r}")
        bases, rows = (
            np.frombuffer(pattern.upper().encode().translate(CODES), np.uint8),
            np.zeros(2, np.int64),
        )
        size, length, bounds = (
            len(bases),
            self._reference.length,
            self._host.download(self._reference.contig_starts),
        )
        self._host.launch(find_rows, 1, self._fm, 2 * length + 1, borrow(bases), size, borrow(rows))
        for first in range(rows[0], rows[1], ROWS_AT_A_TIME):
            places = np.arange(first, min(first + ROWS_AT_A_TIME, rows[1]))
            locate(self._host, self._fm, borrow(places))
            starts = np.where(is_reverse := places >= length, 2 * length - size - places, places)
            next_gaps = self._text.gap_starts[self._text.gap_ends.searchsorted(starts, "right")]
            is_whole = starts + size <= np.minimum(bounds[bounds.searchsorted(starts, "right")], next_gaps)
            yield starts[is_whole], is_reverse[is_whole]

    def count(self, pattern: str) -> int:
        """Return how many places `locate` would give. Each is checked, so many take longer."""
        return sum(len(starts) for starts, _ in self._matches(pattern))

    def locate(self, pattern: str) -> list[Place]:
        """Return every exact match, in the reference's order."""
        keys = np.sort(
            np.concatenate(
                [np.empty(0, np.int64), *(2 * starts + reverse for starts, reverse in self._matches(pattern))]
            )
        )
        bounds = self._host.download(self._reference.contig_starts)
        contigs = bounds.searchsorted(keys >> 1, "right") - 1
        found = zip(contigs.tolist(), (keys - 2 * bounds[contigs]).tolist(), strict=True)
        return [Place(self._names[contig], key >> 1, "-" if key & 1 else "+") for contig, key in found]

    def fetch(self, contig: str, start: int = 0, end: int | None = None) -> str:
        """Return the bases from `start` up to `end` or the contig's end, in upper case."""
        length, origin = self._lengths[contig], self._starts[contig]
        start, end = operator.index(start), max(length, start) if end is None else operator.index(end)
        if not 0 <= start <= end:
            raise ValueError(f"a range needs 0 ≤ start ≤ end, not {start} and {end}")
        return self._text.between(origin + min(start, length), origin + min(end, length)).decode("latin-1")


def build(
    fasta: Name,
    prefix: Name | None = None,
    *,
    device: str = "auto",
    threads: int | None = None,
    bisulfite: bool = False,
) -> Path:
    """Write the five files as `sphyra index` does, with the same default prefix, and return their prefix."""
    chosen = Path(prefix) if prefix else usual_prefix(Path(fasta), bisulfite)
    with open_named(device, threads) as opened:
        build_index(opened, Path(fasta), chosen, bisulfite=bisulfite)
    return chosen


def load(prefix: Name) -> Index:
    """Read and check an index that Sphyra or bwa built."""
    return Index(prefix)
