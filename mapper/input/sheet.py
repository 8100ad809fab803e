"""The sample sheet of --lanes: a row for each lane, with its files and its read group."""

import csv
import io
import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path
from unicodedata import normalize
from urllib.parse import quote

from kernelkit.host.errors import InputError
from kernelkit.host.files import identity_of
from mapper.formats.sam.header import HeaderLine, parse_line
from mapper.formats.sam.read_groups import some_of, warn_of_refusals
from mapper.input.lanes import Lane
from mapper.input.sheet_rows import FIRST_FILES, GROUP_FIELDS, Row, names_of, rows_of

log = logging.getLogger("sphyra")

SPREADSHEET_NUMBER = re.compile(r"[0-9]{1,5}\.0+|[0-9](\.[0-9]+)?[Ee]\+0[0-4]|[\uff10-\uff19]{1,5}")
NO_FILE = "na", "n/a", "nan", "none", "null"  # as R and pandas write an empty cell


def path_of(folder: Path, cell: str) -> Path:
    """Return the file that a cell names. Workflows' sheets give paths from where the workflow runs."""
    beside, here = folder / cell, Path(cell)
    if cell == "-" or not os.path.lexists(here):
        return beside
    if not os.path.lexists(beside):
        return here
    if identity_of(beside) != identity_of(here):
        log.warning("%s is taken from the sheet's folder, although the current folder has one too", beside)
    return beside


def files_of(where: str, folder: Path, cells: Mapping[str, str]) -> list[Path]:
    given = {
        name: cells[name] for name in (*FIRST_FILES, "r2") if cells.get(name, "na").lower() not in NO_FILE
    }
    if list(given) not in (["r1"], ["r1", "r2"], ["bam"], ["cram"]):
        problem = f"it names both {' and '.join(given)}" if len(given) > 1 else "it has no r1"
        raise InputError(f"{where}: {problem}")
    return [path_of(folder, cell) for cell in given.values()]


def in_ascii(name: str) -> str:
    """Return the name with what a read group's ID cannot hold written as in a URL."""
    return re.sub(r"[^ -~]", lambda letter: quote(letter[0], errors="surrogateescape"), name)


def with_plain_numbers(cells: Mapping[str, str]) -> dict[str, str]:
    """Return the cells with a lane or a unit as the whole number, if it is 1.0, 1E+00 or full-width."""
    spelled = {
        name: cells[name] for name in ("lane", "PU") if SPREADSHEET_NUMBER.fullmatch(cells.get(name, ""))
    }
    return {**cells, **{name: f"{float(cell):g}" for name, cell in spelled.items()}}


def warn_of_spellings(source: object, groups: Sequence[HeaderLine]) -> None:
    """Warn of two samples, or two libraries of one sample, whose names seem to be one name typed twice."""
    spellings: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for group in groups:
        sample, library = (group.fields.get(tag, "") for tag in ("SM", "LB"))
        for kind, name in ("samples", sample), (f"libraries of {sample!r}", library):
            spellings[kind, " ".join(normalize("NFKC", name).casefold().split()).strip(".")][name] = None
    for (kind, _), names in spellings.items():
        if len(names) > 1:
            log.warning(
                "%s has %s that differ only in their spelling: %s", source, kind, some_of(list(names))
            )


def made_up_id(cells: Mapping[str, str], taken: Mapping[str, str]) -> str:
    """Return an ID from the sample, the library, and the lane, the unit or a number.

    It depends on no other sample's rows, so that a sample's records are the same in any sheet.
    """
    unit = cells.get("lane") or cells.get("PU")
    stem = in_ascii(".".join(filter(None, (cells.get("SM"), cells.get("LB"), unit))))
    names = (stem if unit and number == 1 else f"{stem}.{number}".removeprefix(".") for number in count(1))
    return next(name for name in names if name not in taken)


def read_group_of(where: str, name: str, cells: Mapping[str, str]) -> HeaderLine:
    if not name.isascii():
        raise InputError(
            f"{where}: SAM allows only ASCII in a read group's ID, not {name!r}; give such an id"
        )
    fields = {"LB": cells.get("SM", ""), **cells, "ID": name}
    return parse_line(
        "\t".join(["@RG", *(f"{tag}:{fields[tag]}" for tag in GROUP_FIELDS if fields.get(tag))]), where
    )


def lanes_in(source: object, folder: Path, rows: Iterable[Row]) -> list[Lane]:
    """Return a lane for each row. Relative paths start from `folder`, and messages name `source`."""
    lanes: list[Lane] = []
    places_of_ids: dict[str, dict[str, str]] = {}  # for each sample
    places_of_files: dict[object, str] = {}
    patients: dict[str, str] = {}
    for place, given in rows:
        cells = with_plain_numbers(given)
        where, sample = f"{source}, {place}", cells.get("SM", "")
        if bad := [cell for cell in cells.values() if re.search(r"[\x00-\x1f]", cell)]:
            raise InputError(f"{where}: {bad[0]!r} holds a tab, a line break or another control character")
        patient = normalize("NFC", cells.get("patient", ""))
        if patient and patients.setdefault(sample, patient) != patient:
            raise InputError(
                f"{where}: the sample {sample!r} belongs to two patients, {patients[sample]!r} and "
                f"{patient!r}; give each sample a name of its own"
            )
        files, taken = files_of(where, folder, cells), places_of_ids.setdefault(sample, {})
        if (name := cells.get("ID") or made_up_id(cells, taken)) in taken:
            raise InputError(f"{where}: the id {name!r} stands on {taken[name]} already")
        taken[name] = place
        if len(files) == 2 and identity_of(files[0]) == identity_of(files[1]):
            raise InputError(f"{where}: {files[0]} is given twice, as both mates")
        for path in files:
            if identity_of(path) in places_of_files:
                raise InputError(f"{where}: {path} stands on {places_of_files[identity_of(path)]} already")
            places_of_files[identity_of(path)] = place
        lanes.append(Lane(files, read_group_of(where, name, cells)))
    if not lanes:
        raise InputError(f"{source} lists no lanes")
    groups = [lane.read_group for lane in lanes if lane.read_group]
    warn_of_spellings(source, groups)
    warn_of_refusals(groups, needs_platform=True)
    return lanes


def read_lanes(sheet: Path) -> list[Lane]:
    return lanes_in(sheet, sheet.parent, rows_of(sheet))


def lanes_of_mappings(mappings: Iterable[Mapping[str, object]]) -> list[Lane]:
    """Return the lanes of a sheet that a program gives as rows. None and NaN are empty cells."""
    rows, given = [], list(mappings)
    titles = list({title: None for mapping in given for title in mapping})
    names = dict(zip(titles, names_of("lanes", titles), strict=True))
    for number, mapping in enumerate(given):
        texts = {
            title: str(cell).strip() for title, cell in mapping.items() if cell is not None and cell == cell
        }
        rows.append(
            Row(
                f"row {number}",
                {name: text for title, text in texts.items() if (name := names[title]) and text},
            )
        )
    return lanes_in("lanes", Path(), rows)


def sheet_text(lanes: Sequence[Lane]) -> str:
    """Return the lanes as a CSV sheet."""
    rows = [
        {**lane.read_group.fields, **dict(zip(("r1", "r2"), map(str, lane.reads), strict=False))}
        for lane in lanes
        if lane.read_group
    ]
    columns, text = [field for field in GROUP_FIELDS if any(field in row for row in rows)], io.StringIO()
    writer = csv.DictWriter(text, [*columns, "r1", "r2"], lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()
