"""Reads, checks and writes bwa's five index files.

bwa writes them in `bns_dump`, `bns_fasta2bntseq`, `bwt_dump_bwt` and `bwt_dump_sa`.
docs/reference/index-files.md gives their layout.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from index.filling import FILLING_SEED
from index.gaps import Gaps, gap_lines, gaps_fit, gaps_per_contig, parse_gaps
from index.limits import LONGEST_CONTIG, LONGEST_TO_MAP, MOST_CONTIGS, WIDEST_SAMPLE_INTERVAL
from kernelkit.host.errors import InputError
from kernelkit.host.files import reading
from kernelkit.host.mapped import map_bytes
from kernelkit.host.outputs import replacing_all

SUFFIXES = ("amb", "ann", "bwt", "pac", "sa")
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


@dataclass(frozen=True)
class IndexFiles:
    """The contents of the five files.

    The indexed text is the contigs and then their reverse complement. Row 0 is its empty suffix.
    """

    contigs: list[Contig]
    gaps: Gaps
    packed: NDArray[np.uint8]  # the contigs, four bases a byte, the first in the high bits
    primary: int  # the row of the whole text; the transform leaves out its symbol
    cumulative: list[int]  # how many bases of the text are at most A, C, G and T
    transform: NDArray[np.uint32]
    sample_interval: int
    samples: NDArray[np.int64]  # where the suffix of every sample_interval-th row starts

    @property
    def length(self) -> int:
        return self.cumulative[-1] // 2

    @property
    def nbytes(self) -> int:
        return self.transform.nbytes + self.packed.nbytes + self.samples.nbytes


def transform_words(symbols: int) -> int:
    """Return how many 32-bit words follow the header of a .bwt file, counts included."""
    return -(-symbols // SYMBOLS_PER_WORD) + (-(-symbols // SYMBOLS_PER_GROUP) + 1) * COUNT_WORDS


def pac_ending(length: int) -> bytes:
    """Return the bytes that end a .pac file, which tell how many bases its last byte holds."""
    return bytes([length % 4] if length % 4 else [0, 0])


def as_bytes(lines: list[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode(errors="surrogateescape")


def write_index(prefix: Path, index: IndexFiles) -> None:
    """Write the five files. They replace earlier ones only once all are complete."""
    totals = f"{index.length} {len(index.contigs)}"
    annotations = [f"{totals} {FILLING_SEED}"]
    for contig in index.contigs:
        annotations.append(f"0 {contig.name} {contig.description or NO_DESCRIPTION}")
        annotations.append(f"{contig.start} {contig.length} {contig.gap_count}")
    header = np.array([index.primary, *index.cumulative, index.sample_interval, 2 * index.length])
    contents: dict[str, list[bytes | memoryview]] = {
        "amb": [as_bytes([f"{totals} {len(index.gaps)}"]), *gap_lines(index.gaps)],
        "ann": [as_bytes(annotations)],
        "bwt": [header[:BWT_HEADER].data, index.transform.data],
        "pac": [index.packed.data, pac_ending(index.length)],
        "sa": [header.data, index.samples[1:].data],
    }
    with replacing_all([Path(f"{prefix}.{suffix}") for suffix in contents]) as files:
        for file, parts in zip(files, contents.values(), strict=True):
            file.writelines(parts)


def damaged(path: Path | str, problem: str) -> InputError:
    return InputError(f"{path}: the index is damaged: {problem}; build it again with 'sphyra index'")


def mismatched(path: Path, *others: Path) -> InputError:
    """Return the error for files that disagree. It names them all, since any could be the stray one."""
    names = " and ".join(other.name for other in others)
    return damaged(path, f"this file does not match {names}, as when files come from different builds")


@contextmanager
def text_of(path: Path) -> Iterator[tuple[list[int], bytes]]:
    """Yield the numbers in a file's first line, and its other lines. A ValueError is reported as damage."""
    with reading(path):
        text = path.read_bytes()
    if not text.endswith(b"\n"):
        raise damaged(path, "this file is truncated")
    totals, _, lines = text.partition(b"\n")
    try:
        yield list(map(int, totals.split())), lines
    except ValueError:
        raise damaged(path, "this file is truncated or malformed") from None


def check_limit(path: Path, what: str, number: int, limit: int) -> None:
    if number > limit:
        raise InputError(f"{path}: {what} is {number:,}, above the limit of {limit:,}")


def read_contigs(path: Path) -> list[Contig]:
    contigs, end = [], 0
    with text_of(path) as ((length, count, _seed), text):
        check_limit(path, "the number of bases", length, LONGEST_TO_MAP)
        check_limit(path, "the number of contigs", count, MOST_CONTIGS)
        lines = text.decode(errors="surrogateescape").split("\n")[:-1]
        for title, numbers in zip(lines[::2], lines[1::2], strict=True):
            _number, name, *rest = title.removesuffix("\r").split(" ", 2)
            start, size, gap_count = map(int, numbers.split())
            if start != end or size < 0:
                raise damaged(path, f"the contig {name} does not start where the one before ends")
            check_limit(path, "the length of a contig", size, LONGEST_CONTIG)
            description = "".join(rest)
            contigs.append(
                Contig(name, "" if description == NO_DESCRIPTION else description, start, size, gap_count)
            )
            end += size
    if (end, len(contigs)) != (length, count) or not length:
        raise damaged(path, "its contigs do not add up to the stated total")
    return contigs


def read_gaps(paths: dict[str, Path], contigs: list[Contig], length: int) -> Gaps:
    with text_of(paths["amb"]) as ((stated_length, contig_count, count), lines):
        gaps = parse_gaps(lines)
    if len(gaps) != count:
        raise damaged(paths["amb"], "this file is truncated or too long")
    bounds = [*(contig.start for contig in contigs), length]
    if (
        (stated_length, contig_count) != (length, len(contigs))
        or not gaps_fit(gaps, bounds)
        or gaps_per_contig(gaps, bounds).tolist() != [contig.gap_count for contig in contigs]
    ):
        raise mismatched(paths["amb"], paths["ann"])
    return gaps


def read_numbers(path: Path, kind: type[np.integer], expected: int | None) -> NDArray[np.integer]:
    """Map a file into memory as integers, and check their count if one is `expected`."""
    with reading(path):
        found, wanted = path.stat().st_size, (expected or 0) * np.dtype(kind).itemsize
        if expected is not None and found != wanted:
            raise damaged(path, f"this file has {found:,} bytes instead of {wanted:,}")
        return map_bytes(path)[: found - found % np.dtype(kind).itemsize].view(kind)


def file_of(prefix: Path, suffix: str) -> Path:
    """Return the path of one index file. Like `bwa_idx_infer_prefix`, prefer an index at PREFIX.64."""
    return Path(f"{prefix}{'.64' * Path(f'{prefix}.64.bwt').exists()}.{suffix}")


def all_files(prefix: Path) -> list[Path]:
    """Return the paths that an index may take up, with its prefix, which often names its FASTA."""
    return [prefix, *(file_of(prefix, suffix) for suffix in (*SUFFIXES, "alt"))]


def locate_files(prefix: Path) -> dict[str, Path]:
    paths = {suffix: file_of(prefix, suffix) for suffix in SUFFIXES}
    missing = [str(path) for path in paths.values() if not path.is_file()]
    if len(missing) == len(paths):
        raise InputError(f"no index at {prefix}: {paths['bwt']} is missing; build one with 'sphyra index'")
    if missing:
        raise InputError(f"the index lacks {', '.join(missing)}; build it again with 'sphyra index'")
    return paths


def read_index(prefix: Path) -> IndexFiles:
    """Map the files into memory, and check their sizes and headers against each other."""
    paths = locate_files(prefix)
    contigs = read_contigs(paths["ann"])
    length = contigs[-1].start + contigs[-1].length
    gaps = read_gaps(paths, contigs, length)
    packed, ending = np.split(read_numbers(paths["pac"], np.uint8, length // 4 + 2), [(length + 3) // 4])
    if ending.tobytes() != pac_ending(length):
        raise mismatched(paths["pac"], paths["ann"])

    words = read_numbers(paths["bwt"], np.uint32, 2 * BWT_HEADER + transform_words(2 * length))
    primary, *cumulative = words[: 2 * BWT_HEADER].view(np.int64).tolist()
    if (
        cumulative[-1] != 2 * length
        or sorted([0, *cumulative]) != [0, *cumulative]
        or not 0 < primary <= 2 * length
    ):
        raise mismatched(paths["bwt"], paths["ann"])

    stored = read_numbers(paths["sa"], np.int64, None)
    header = stored[:SA_HEADER].tolist()
    if len(header) < SA_HEADER:
        raise damaged(paths["sa"], "this file is truncated")
    interval = header[BWT_HEADER]
    if header != [primary, *cumulative, interval, 2 * length] or interval < 1 or interval.bit_count() != 1:
        raise mismatched(paths["sa"], paths["bwt"])
    check_limit(paths["sa"], "the interval between samples", interval, WIDEST_SAMPLE_INTERVAL)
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
