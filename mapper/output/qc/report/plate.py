"""The one page of a run of many samples. It has a row for each, and marks the numbers that stand out."""

from collections.abc import Iterator, Sequence
from html import escape
from itertools import compress
from statistics import median
from typing import NamedTuple
from urllib.parse import quote

import numpy as np

from mapper import __version__
from mapper.formats.sam.header import printable
from mapper.output.qc.release import Stats
from mapper.output.qc.report.charts import dot_strip
from mapper.output.qc.report.page import NUMBERS, Number, cell, notices, page, section, table

FEWEST_SAMPLES = 4
DEVIATIONS, NORMAL_FACTOR = 3.5, 1.4826  # the second turns a median deviation into a standard one
NEARLY_ZERO = 1e-9
MOST_NOTICES = 12


class Row(NamedTuple):
    sample: str
    digest: str  # of its job
    release: Stats | None
    problem: str  # why it has no release
    link: bytes  # to its own page, if it has one


class Column(NamedTuple):
    """One of the numbers, for the samples that have it."""

    number: Number
    values: dict[str, float]
    marked: set[str]


def outliers(values: Sequence[float], number: Number) -> list[bool]:
    """Return which values lie far from the median, both for their spread and by the number's own margin."""
    scaled = np.log(np.maximum(values, NEARLY_ZERO)) if number.is_ratio else np.array(values)
    distances = abs(scaled - np.median(scaled))
    margin = np.log(number.margin) if number.is_ratio else number.margin
    limit = float(max(DEVIATIONS * NORMAL_FACTOR * np.median(distances), margin))
    return [len(values) >= FEWEST_SAMPLES and distance > limit for distance in distances.tolist()]


def columns_of(rows: Sequence[Row]) -> Iterator[Column]:
    releases = {row.sample: row.release for row in rows if row.release}
    for key, number in NUMBERS.items():
        if values := {name: own[key] for name, own in releases.items() if own.get(key) is not None}:
            yield Column(number, values, set(compress(values, outliers([*values.values()], number))))


def cells_of(row: Row, columns: Sequence[Column]) -> Iterator[str]:
    name = escape(row.sample)
    yield f'<td><a href="./{quote(row.link)}">{name}</a>' if row.link else f"<td>{name}"
    for number, values, marked in columns:
        words = number.label(values[row.sample]) if row.sample in values else ""
        yield cell(words, "outlier" * (row.sample in marked))
    yield cell(" ".join(row.release["warnings"]) if row.release else row.problem, "words")


def findings_in(rows: Sequence[Row], columns: Sequence[Column]) -> list[str]:
    found = [f"{row.sample}: {row.problem}" for row in rows if not row.release]
    for name in (row.sample for row in rows):
        if far := [
            f"{number.title.lower()} {number.label(values[name])} "
            f"(median {number.label(median(values.values()))})"
            for number, values, marked in columns
            if name in marked
        ]:
            found.append(f"{name} stands out: {', '.join(far)}.")
    if len(found) > MOST_NOTICES:
        found[MOST_NOTICES:] = [f"The table has {len(found) - MOST_NOTICES:,} more."]
    if warned := sum(bool(row.release and row.release["warnings"]) for row in rows):
        found.append(f"Samples with warnings, which are in their rows: {warned:,}.")
    return found


def strip_section(column: Column) -> str:
    dots = [(name, value, name in column.marked) for name, value in column.values.items()]
    return section(column.number.title, "", dot_strip(dots, column.number.label))


def plate_page(rows: Sequence[Row], title: str, command: str) -> str:
    rows = [row._replace(sample=printable(row.sample), problem=printable(row.problem)) for row in rows]
    columns = list(columns_of(rows))
    titles = ["Sample", *(column.number.title for column in columns), "Warnings"]
    body = table(titles, (cells_of(row, columns) for row in rows))
    samples = section("Samples", "A marked number is far from those of the other samples.", body, True)
    opening = notices(findings_in(rows, columns), "No sample stands out.")
    subtitle = f"{len(rows):,} samples, by Sphyra {__version__}"
    data = {row.digest: row.release for row in rows}
    return page(title, subtitle, opening, [*map(strip_section, columns), samples], command, data)
