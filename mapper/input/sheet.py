"""The sample sheet of --lanes: a row for each lane, with its files and its read group."""

import csv
import io
import logging
import re
from collections.abc import Sequence
from graphlib import TopologicalSorter
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from kernelkit.host.errors import InputError
from kernelkit.host.files import open_stored, reading
from mapper.formats.sam.header import HeaderLine, parse_line

log = logging.getLogger("sphyra")

DELIMITERS = "\t,;"
COLUMNS = {  # by their names in lower case, without blanks or punctuation
    **dict.fromkeys(("r1", "read1", "fastq1", "fq1"), "r1"),
    **dict.fromkeys(("r2", "read2", "fastq2", "fq2"), "r2"),
    **dict.fromkeys(("id", "readgroup", "rg"), "ID"),
    **dict.fromkeys(("sample", "sampleid", "samplename", "sm"), "SM"),
    **dict.fromkeys(("library", "libraryid", "lb"), "LB"),
    **dict.fromkeys(("platform", "pl"), "PL"),
    **dict.fromkeys(("unit", "platformunit", "pu"), "PU"),
    **{field.lower(): field for field in ("BC", "CN", "DS", "DT", "PI", "PM")},
    "lane": "lane",
}
EXPECTED = "it needs a row of column names with r1, and with id or lane"


class Lane(NamedTuple):
    reads: Sequence[Path]
    read_group: HeaderLine | None


def column_of(title: str) -> str | None:
    return COLUMNS.get(re.sub(r"[\W_]", "", title.lower()))


def rows_of(sheet: Path) -> list[tuple[int, dict[str, str]]]:
    """Return each row with its line number. Empty rows and those above the column names are left out."""
    with reading(sheet), open_stored(sheet) as file:
        data = file.read()
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{sheet} is not UTF-8 text; save it as 'CSV UTF-8'") from None
    for delimiter in DELIMITERS:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        try:
            titles = next((row for row in reader if "r1" in map(column_of, row)), [])
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            raise InputError(f"{sheet}, line {reader.line_num}: {error}") from None
        if {"ID", "lane"} & set(names := list(map(column_of, titles))):
            break
    else:
        raise InputError(f"{sheet} is no sample sheet: {EXPECTED}")
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"{sheet} has two columns for {repeated[0]}")
    if unused := [title for title, name in zip(titles, names, strict=True) if title.strip() and not name]:
        log.warning("%s has columns that are not used: %s", sheet, ", ".join(map(repr, unused)))
    for line, row in rows:
        if row and row[0].startswith("#"):
            raise InputError(f"{sheet}, line {line}: a sheet has no comments; delete the row, or its '#'")
        if any(row[len(names) :]):
            raise InputError(f"{sheet}, line {line}: it has more cells than there are columns")
    cells = [
        (line, {name: cell for name, cell in zip(names, row, strict=False) if name and cell})
        for line, row in rows
    ]
    return [(line, row) for line, row in cells if row]


def lane_of(sheet: Path, line: int, row: dict[str, str]) -> Lane:
    """Return a row's lane. Without an ID, its read group is named after its sample, library and lane."""
    where = f"{sheet}, line {line}"
    if "r1" not in row or not ("ID" in row or "lane" in row):
        raise InputError(f"{where}: it has no {'id or lane' if 'r1' in row else 'r1'}")
    if bad := [cell for cell in row.values() if re.search(r"[\x00-\x1f]", cell)]:
        raise InputError(f"{where}: {bad[0]!r} holds a tab, a line break or another control character")
    fields = {"ID": ".".join(row[name] for name in ("SM", "LB", "lane") if name in row)}
    fields |= {name: cell for name, cell in row.items() if name.isupper()}
    if not fields["ID"].isascii():
        raise InputError(
            f"{where}: SAM allows only ASCII in a read group's ID, not {fields['ID']!r}; give such an id"
        )
    group = parse_line("\t".join(["@RG", *map(":".join, fields.items())]), where)
    return Lane([sheet.parent / row[name] for name in ("r1", "r2") if name in row], group)


def read_lanes(sheet: Path) -> list[Lane]:
    """Return the sheet's lanes. A relative path in it starts from the sheet's folder."""
    lanes, seen = [], dict[object, int]()
    for line, row in rows_of(sheet):
        lanes.append(lane := lane_of(sheet, line, row))
        assert lane.read_group
        name = lane.read_group.fields["ID"]
        for key, what in [(name, f"the id {name!r}"), *((path.resolve(), str(path)) for path in lane.reads)]:
            if key in seen:
                raise InputError(f"{sheet}, line {line}: {what} stands on line {seen[key]} already")
            seen[key] = line
    if not lanes:
        raise InputError(f"{sheet} lists no lanes")
    return lanes


def sheet_text(lanes: Sequence[Lane]) -> str:
    """Return the lanes as a CSV sheet, with the fields of each read group in their own order."""
    rows, columns = [], TopologicalSorter[str]()
    for lane in lanes:
        assert lane.read_group
        rows.append({**lane.read_group.fields, **dict(zip(("r1", "r2"), map(str, lane.reads), strict=False))})
        for before, after in pairwise([*lane.read_group.fields, "r1", "r2"]):
            columns.add(after, before)
    text = io.StringIO()
    writer = csv.DictWriter(text, list(columns.static_order()), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()
