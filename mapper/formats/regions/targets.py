"""Reading the regions of --targets: BED as vendors ship it, Picard's interval lists, and GATK's."""

import codecs
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pysam

from kernelkit.host.errors import InputError
from kernelkit.host.files import open_stored, reading, unpacked
from kernelkit.sorting.intervals import Numbers
from mapper.formats.sam.read_groups import some_of

SKIPPED = re.compile(r"#|(track|browser)(\s|$)|$")
TITLES = re.compile(r"(?i)\S+\s+\S*(start|begin)")  # of the columns
WIDE_MARKS = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE
BY_COLON = re.compile(r"(\S+):([0-9][0-9,]*)(?:-([0-9][0-9,]*))?")
NUMBER = re.compile(r"[0-9]{1,12}")
LIST_SUFFIXES = {".interval_list", ".ilist"}


class Targets(NamedTuple):
    """Regions in the order of the header's contigs and of their starts, which count from 0."""

    contigs: Numbers
    starts: Numbers
    ends: Numbers
    names: list[str]  # empty for a region without one


def text_of(path: Path) -> str:
    with reading(path), open_stored(path) as stored, unpacked(stored) as file:
        data: bytes = file.read()
    return data.decode("utf-16" if data.startswith(WIDE_MARKS) else "utf-8", "replace").replace("\ufeff", "")


def bare(contig: str) -> str:
    """Return what the usual spellings of a contig's name share."""
    name = contig.lower().removeprefix("chr")
    return "m" if name == "mt" else name


def other_spelling(name: str, header: pysam.AlignmentHeader) -> str | None:
    """Return what the reference calls a contig that it lacks under this name."""
    return next((own for own in header.references if bare(own) == bare(name)), None)


def unknown_contig(place: str, name: str, header: pysam.AlignmentHeader) -> InputError:
    if own := other_spelling(name, header):
        return InputError(f"{place}: it says {name!r} where the reference says {own!r}; rename the contigs")
    return InputError(f"{place}: the reference has no contig {name!r}; it has {some_of(header.references)}")


def region_in(line: str, is_list: bool) -> tuple[str, int, int, str] | None:
    """Return a line's contig, start, end and name, or None if it has no region."""
    if found := BY_COLON.fullmatch(line):
        first, last = (int(number.replace(",", "")) for number in (found[2], found[3] or found[2]))
        return found[1], first - 1, last, ""
    cells = [cell.strip().strip('"') for cell in (line.split("\t") if "\t" in line else line.split())]
    if len(cells) < 3 or not all(map(NUMBER.fullmatch, cells[1:3])):
        return None
    return cells[0], int(cells[1]) - is_list, int(cells[2]), "".join(cells[3 + is_list : 4 + is_list])


def read_targets(path: Path, header: pysam.AlignmentHeader) -> Targets:
    """Return the regions, or raise InputError if they are not of this reference."""
    numbers, lengths = {name: number for number, name in enumerate(header.references)}, header.lengths
    regions, is_list = list[tuple[int, int, int, str]](), bool(LIST_SUFFIXES & set(path.suffixes))
    for number, line in enumerate(map(str.strip, re.split(r"\r\n?|\n", text_of(path))), 1):
        is_list |= line.startswith("@")
        if SKIPPED.match(line) or line.startswith("@"):
            continue
        place = f"{path}, line {number:,}"
        region = (line, 0, lengths[numbers[line]], "") if line in numbers else region_in(line, is_list)
        if not region:
            if not regions and TITLES.match(line):
                continue
            raise InputError(f"{place}: {line[:60]!r} is not a contig, a start and an end, parted by tabs")
        contig, start, end, name = region
        if contig not in numbers:
            raise unknown_contig(place, contig, header)
        if not 0 <= start <= end:
            raise InputError(f"{place}: the region ends before it starts, or starts before its contig")
        if end > (length := lengths[numbers[contig]]):
            raise InputError(
                f"{place}: the region ends at {end:,}, but {contig} has only {length:,} bases; "
                "are the targets for another build of the genome?"
            )
        regions.append((numbers[contig], start, end, name))
    if not any(start < end for _, start, end, _ in regions):
        raise InputError(f"{path} has no region with a base in it")
    regions.sort(key=lambda region: region[:2])
    contigs, starts, ends = np.array([region[:3] for region in regions], np.int64).T
    return Targets(contigs, starts, ends, [region[3] for region in regions])
