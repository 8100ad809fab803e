"""Reading the table of a sample sheet, however a spreadsheet or a pipeline has saved it."""

import csv
import io
import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from kernelkit.host.errors import InputError
from kernelkit.host.files import BYTE_ORDER_MARK, open_stored, reading

log = logging.getLogger("sphyra")

DELIMITERS = "\t,;"
LARGEST_SHEET = 64 << 20  # bytes
GROUP_FIELDS = "ID", "SM", "LB", "PL", "PU", "BC", "CN", "DS", "DT", "PI", "PM"
COLUMNS = {  # by their names in lower case, without blanks or punctuation
    **dict.fromkeys(("r1", "read1", "read1file", "fastq1", "fq1"), "r1"),
    **dict.fromkeys(("r2", "read2", "read2file", "fastq2", "fq2"), "r2"),
    **dict.fromkeys(("readgroup", "rg"), "ID"),
    **dict.fromkeys(("sample", "sampleid", "samplename"), "SM"),
    **dict.fromkeys(("library", "libraryid"), "LB"),
    **dict.fromkeys(("platform", "seqplatform"), "PL"),
    **dict.fromkeys(("unit", "unitname", "platformunit"), "PU"),
    "seqcenter": "CN",
    **{prefix + field.lower(): field for field in GROUP_FIELDS for prefix in ("", "rg")},
    **{name: name for name in ("lane", "patient", "bam", "cram")},
}
FIRST_FILES = "r1", "bam", "cram"  # the columns that can name a lane's reads
READS_NAME = re.compile(r"(?i)\.(f(ast)?[aq]|bam|cram)(\.(b?gz|bz2|xz|zst))?$")


class Row(NamedTuple):
    place: str  # for messages, such as "line 3"
    cells: dict[str, str]  # those that are not empty, by their columns' names in COLUMNS


def column_of(title: str) -> str | None:
    return COLUMNS.get(re.sub(r"[\W_]", "", title.lower()))


def text_of(sheet: Path) -> str:
    with reading(sheet), open_stored(sheet) as file:
        data = file.read(LARGEST_SHEET + 1)
    if len(data) > LARGEST_SHEET:
        raise InputError(f"{sheet} is no sample sheet: it is larger than {LARGEST_SHEET >> 20} MiB")
    try:
        return data.decode().replace(BYTE_ORDER_MARK.decode(), "")  # joined sheets have several
    except UnicodeDecodeError:
        raise InputError(f"{sheet} is not UTF-8 text; save it as 'CSV UTF-8'") from None


def records_in(sheet: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the cells of each row that is not empty, with the line on which it starts."""
    reader, line = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True), 1
    try:
        for record in reader:
            if any(cells := [cell.strip() for cell in record]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{sheet}, line {line}: {error}; is a quote not closed?") from None


def names_reads(sheet: Path, cells: Sequence[str]) -> bool:
    """Return whether a cell looks like the name of a file of reads, so that its row may be a lane."""
    return any(READS_NAME.search(cell) or os.path.isfile(sheet.parent / cell) for cell in cells)  # noqa: PTH113


def refuse_swallowed_rows(sheet: Path, line: int, cells: Sequence[str], delimiter: str) -> None:
    """Raise InputError if a quote that is never closed, or only rows later, has made rows part of a cell."""
    for text in (text for cell in cells for text in cell.splitlines()[1:] if delimiter in text):
        if names_reads(sheet, [part.strip(' "') for part in text.split(delimiter)]):
            raise InputError(f"{sheet}, line {line}: a quote is not closed, so it swallows the rows below")


def table_in(sheet: Path) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """Return the column names, and the rows below them with their lines. Only titles may stand above."""
    text = text_of(sheet)
    for delimiter in DELIMITERS:
        records = list(records_in(sheet, text, delimiter))
        at = next((at for at, (_, cells) in enumerate(records) if is_header(cells)), None)
        if at is not None:
            break
    else:
        hint = "; is a quote not closed?" if text.count('"') % 2 else ""
        raise InputError(f"{sheet} is no sample sheet: it needs a row of column names, with r1{hint}")
    for line, cells in records:
        refuse_swallowed_rows(sheet, line, cells, delimiter)
    for line, cells in records[:at]:
        if names_reads(sheet, cells):
            raise InputError(f"{sheet}, line {line}: this lane stands above the column names; put them first")
        if not cells[0].startswith("sep="):  # Excel's note of the delimiter
            log.warning("%s, line %d: a row above the column names is not used", sheet, line)
    return records[at][1], records[at + 1 :]


def is_header(cells: Sequence[str]) -> bool:
    """Return whether a row holds column names. A title or a lane may have one such word by chance."""
    names = set(map(column_of, cells)) - {None}
    return bool(names & set(FIRST_FILES)) and (len(names) > 1 or ("r1" in names and len(cells) == 1))


def names_of(source: object, titles: Sequence[str]) -> list[str | None]:
    """Return each column's name in COLUMNS, or None for one that is not used."""
    names = list(map(column_of, titles))
    if repeated := [name for name in names if name and names.count(name) > 1]:
        twins = " and ".join(title for title, name in zip(titles, names, strict=True) if name == repeated[0])
        raise InputError(f"{source} has two columns for {repeated[0]}, {twins}; remove or rename one")
    if unused := [title for title, name in zip(titles, names, strict=True) if title and not name]:
        log.warning("%s has columns that are not used: %s", source, ", ".join(map(repr, unused)))
    return names


def check_stray_files(where: str, named: Sequence[tuple[str | None, str]], used: Mapping[str, str]) -> None:
    """Name a file of reads that stands in another column of a row without r2, as when a cell is missing."""
    own = {Path(used[name]).name for name in FIRST_FILES if name in used}
    for name, cell in named if "r2" not in used else ():
        if name not in FIRST_FILES and READS_NAME.search(cell) and Path(cell).name not in own:
            if name:
                raise InputError(
                    f"{where}: {cell} stands in the column for {name}; is a cell missing before it?"
                )
            log.warning("%s: %s is not mapped, since its column is neither r1 nor r2", where, cell)


def rows_of(sheet: Path) -> Iterator[Row]:
    """Yield the sheet's rows. Only empty rows and repeats of the column names are passed over in silence."""
    titles, records = table_in(sheet)
    names = names_of(sheet, titles)
    for line, cells in records:
        where = f"{sheet}, line {line}"
        if [cell for cell in cells if cell] == [title for title in titles if title]:  # sheets joined by cat
            continue
        if cells[0].startswith("#"):
            raise InputError(f"{where}: a sheet has no comments; delete the row, or its '#'")
        if any(cells[len(names) :]):
            raise InputError(f"{where}: it has more cells than there are columns")
        named = list(zip(names, cells, strict=False))
        used = {name: cell for name, cell in named if name and cell}
        check_stray_files(where, named, used)
        if used:
            yield Row(f"line {line}", used)
        else:
            log.warning("%s: the row is not used, since it has nothing in the columns that are", where)
