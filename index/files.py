"""BWA's five index files: reading, checking and writing them. docs/index.md gives their layout."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelkit.errors import InputError
from kernelkit.files import map_bytes, reading
from kernelkit.outputs import replacing_all

SUFFIXES = ("amb", "ann", "bwt", "pac", "sa")
FILLING_SEED = 11
SAMPLE_INTERVAL = 32
NO_DESCRIPTION = "(null)"
SYMBOLS_PER_WORD = 16
SYMBOLS_PER_GROUP = 128
COUNT_WORDS = 8  # four 64-bit counts lead each group
GROUP_WORDS = COUNT_WORDS + SYMBOLS_PER_GROUP // SYMBOLS_PER_WORD
BWT_HEADER, SA_HEADER = 5, 7  # 64-bit words


class Contig(NamedTuple):
    name: str
    description: str
    start: int
    length: int
    gap_count: int


class Gap(NamedTuple):
    """A run of one ambiguous letter."""

    start: int
    length: int
    letter: str


@dataclass(frozen=True)
class IndexFiles:
    """The text is the contigs and then their reverse complement. Row 0 is its empty suffix."""

    contigs: list[Contig]
    gaps: list[Gap]
    packed: NDArray[np.uint8]  # the contigs, four bases a byte, the first in the high bits
    primary: int  # the row of the whole text; the transform leaves out its symbol
    cumulative: list[int]  # how many bases of the text are at most A, C, G and T
    transform: NDArray[np.uint32]
    sample_interval: int
    samples: NDArray[np.int64]  # where the suffix of every sample_interval-th row starts

    @property
    def length(self) -> int:
        return self.cumulative[-1] // 2


def transform_words(symbols: int) -> int:
    return -(-symbols // SYMBOLS_PER_WORD) + (-(-symbols // SYMBOLS_PER_GROUP) + 1) * COUNT_WORDS


def as_bytes(lines: list[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode(errors="surrogateescape")


def write_index(prefix: Path, index: IndexFiles) -> None:
    totals = f"{index.length} {len(index.contigs)}"
    annotations = [f"{totals} {FILLING_SEED}"]
    for contig in index.contigs:
        annotations.append(f"0 {contig.name} {contig.description or NO_DESCRIPTION}")
        annotations.append(f"{contig.start} {contig.length} {contig.gap_count}")
    gaps = [f"{totals} {len(index.gaps)}", *(f"{gap.start} {gap.length} {gap.letter}" for gap in index.gaps)]
    header = np.array([index.primary, *index.cumulative, index.sample_interval, 2 * index.length])
    left_over = index.length % 4
    contents: dict[str, list[bytes | memoryview]] = {
        "amb": [as_bytes(gaps)],
        "ann": [as_bytes(annotations)],
        "bwt": [header[:BWT_HEADER].data, index.transform.data],
        "pac": [index.packed.data, bytes([left_over] if left_over else [0, 0])],
        "sa": [header.data, index.samples[1:].data],
    }
    with replacing_all([Path(f"{prefix}.{suffix}") for suffix in contents]) as files:
        for file, parts in zip(files, contents.values(), strict=True):
            file.writelines(parts)


def damaged(path: Path | str, problem: str) -> InputError:
    return InputError(f"{path}: the index is damaged: {problem}; build it again with 'sphyra index'")


@contextmanager
def lines_of(path: Path) -> Iterator[list[str]]:
    with reading(path):
        text = path.read_bytes().decode(errors="surrogateescape")
    if not text.endswith("\n"):
        raise damaged(path, "this file is truncated")
    try:
        yield [line.removesuffix("\r") for line in text[:-1].split("\n")]
    except ValueError:
        raise damaged(path, "this file is truncated or malformed") from None


def read_contigs(path: Path) -> list[Contig]:
    contigs, end = [], 0
    with lines_of(path) as (totals, *lines):
        length, count, _seed = map(int, totals.split())
        for title, numbers in zip(lines[::2], lines[1::2], strict=True):
            _number, name, *rest = title.split(" ", 2)
            start, size, gap_count = map(int, numbers.split())
            if start != end or size < 0:
                raise damaged(path, f"the contig {name} does not start where the one before ends")
            description = "".join(rest)
            contigs.append(
                Contig(name, "" if description == NO_DESCRIPTION else description, start, size, gap_count)
            )
            end += size
    if (end, len(contigs)) != (length, count) or not length:
        raise damaged(path, "its contigs do not add up to the stated total")
    return contigs


def read_gaps(path: Path, length: int, contig_count: int) -> list[Gap]:
    with lines_of(path) as (totals, *lines):
        gaps = [
            Gap(int(start), int(size), letter)
            for start, size, letter in (line.split(" ", 2) for line in lines)
        ]
        if list(map(int, totals.split())) != [length, contig_count, len(gaps)]:
            raise damaged(path, "this file is truncated or belongs to another reference")
    return gaps


def read_numbers(path: Path, kind: type[np.integer], expected: int | None) -> NDArray[np.integer]:
    with reading(path):
        found, wanted = path.stat().st_size, (expected or 0) * np.dtype(kind).itemsize
        if expected is not None and found != wanted:
            raise damaged(path, f"this file has {found:,} bytes instead of {wanted:,}")
        return map_bytes(path)[: found - found % np.dtype(kind).itemsize].view(kind)


def file_of(prefix: Path, suffix: str) -> Path:
    """An index at PREFIX.64, where `index -6` puts it, is preferred."""
    return Path(f"{prefix}{'.64' * Path(f'{prefix}.64.bwt').exists()}.{suffix}")


def locate_files(prefix: Path) -> dict[str, Path]:
    paths = {suffix: file_of(prefix, suffix) for suffix in SUFFIXES}
    missing = [str(path) for path in paths.values() if not path.exists()]
    if len(missing) == len(paths):
        raise InputError(f"no index at {prefix}: {paths['bwt']} is missing; build one with 'sphyra index'")
    if missing:
        raise InputError(f"the index lacks {', '.join(missing)}; build it again with 'sphyra index'")
    return paths


def read_index(prefix: Path) -> IndexFiles:
    """The files' contents, mapped into memory, with their sizes and headers checked against each other."""
    paths = locate_files(prefix)
    contigs = read_contigs(paths["ann"])
    length = contigs[-1].start + contigs[-1].length
    gaps = read_gaps(paths["amb"], length, len(contigs))
    packed = read_numbers(paths["pac"], np.uint8, length // 4 + 2)[: (length + 3) // 4]

    words = read_numbers(paths["bwt"], np.uint32, 2 * BWT_HEADER + transform_words(2 * length))
    primary, *cumulative = words[: 2 * BWT_HEADER].view(np.int64).tolist()
    if (
        cumulative[-1] != 2 * length
        or sorted([0, *cumulative]) != [0, *cumulative]
        or not 0 < primary <= 2 * length
    ):
        raise damaged(paths["bwt"], "its header does not fit this reference")

    stored = read_numbers(paths["sa"], np.int64, None)
    header = stored[:SA_HEADER].tolist()
    interval = header[BWT_HEADER] if len(header) == SA_HEADER else 0
    if header != [primary, *cumulative, interval, 2 * length] or interval < 1 or interval.bit_count() != 1:
        raise damaged(paths["sa"], f"its header does not match that of {paths['bwt'].name}")
    samples = stored[SA_HEADER - 1 :]  # the header ends with the text's length, which is row 0's sample
    if len(samples) != 2 * length // interval + 1:
        raise damaged(paths["sa"], "this file is truncated or too long")
    return IndexFiles(
        contigs,
        gaps,
        packed.view(np.uint8),
        primary,
        cumulative,
        words[2 * BWT_HEADER :].view(np.uint32),
        interval,
        samples.view(np.int64),
    )
