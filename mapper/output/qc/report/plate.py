"""The one page of a run of many samples. It has a row for each, and marks the numbers that stand out."""

from collections.abc import Sequence
from html import escape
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


def outliers(values: Sequence[float], number: Number) -> list[bool]:
    """Return which values lie far from the median, both for their spread and by the number's own margin."""
    scaled = np.log(np.maximum(values, NEARLY_ZERO)) if number.is_ratio else np.array(values)
    distances, margin = (
        abs(scaled - np.median(scaled)),
        np.log(number.margin) if number.is_ratio else number.margin,
    )
    limit = float(max(DEVIATIONS * NORMAL_FACTOR * np.median(distances), margin))
    return [len(values) >= FEWEST_SAMPLES and distance > limit for distance in distances.tolist()]


def name_cell(row: Row) -> str:
    name = escape(row.sample)
    return f'<td><a href="./{quote(row.link)}">{name}</a>' if row.link else f"<td>{name}"


def plate_page(rows: Sequence[Row], title: str, command: str) -> str:
    rows = [row._replace(sample=printable(row.sample), problem=printable(row.problem)) for row in rows]
    columns, marked, strips = {}, {row.sample: list[str]() for row in rows}, []
    for key, number in NUMBERS.items():
        if values := {
            row.sample: row.release[key] for row in rows if row.release and row.release[key] is not None
        }:
            dots = [*zip(values, values.values(), outliers([*values.values()], number), strict=True)]
            columns[key] = {name: cell(number.label(own), "outlier" * is_far) for name, own, is_far in dots}
            strips.append(
                section(
                    number.title,
                    "",
                    dot_strip(dots, number.label),
                )
            )
            usual = number.label(float(np.median([*values.values()])))
            for name, own, is_far in dots:
                marked[name] += [f"{number.title.lower()} {number.label(own)} (median {usual})"] * is_far
    lines = []
    for row in rows:
        words = " ".join(row.release["warnings"]) if row.release else row.problem
        lines.append(
            [name_cell(row), *(own.get(row.sample, "<td>") for own in columns.values()), cell(words, "words")]
        )
    found = [f"{row.sample}: {row.problem}" for row in rows if not row.release]
    found += [f"{name} stands out: {', '.join(own)}." for name, own in marked.items() if own]
    found[MOST_NOTICES:] = [f"The table has {len(found) - MOST_NOTICES:,} more."] * (
        len(found) > MOST_NOTICES
    )
    if warned := sum(bool(row.release and row.release["warnings"]) for row in rows):
        found.append(f"Samples with warnings, which are in their rows: {warned:,}.")
    titles = ["Sample", *(NUMBERS[key].title for key in columns), "Warnings"]
    samples = section(
        "Samples", "A marked number is far from those of the other samples.", table(titles, lines), True
    )
    opening, subtitle = (
        notices(found, "No sample stands out."),
        f"{len(rows):,} samples, by Sphyra {__version__}",
    )
    return page(
        title, subtitle, opening, [*strips, samples], command, {row.digest: row.release for row in rows}
    )
