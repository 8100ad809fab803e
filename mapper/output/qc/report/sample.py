"""A sample's page: the numbers of its release and any warnings, and then its plots and tables."""

from collections.abc import Mapping
from typing import Any

from mapper.output.qc.release import Stats, share
from mapper.output.qc.report.charts import Format, bar_chart
from mapper.output.qc.report.page import (
    COUNT,
    NUMBERS,
    SHARE,
    SMALL_SHARE,
    cell,
    notices,
    page,
    section,
    table,
)
from mapper.output.qc.report.plots import plot_sections

OF_DEPTH = "mean_depth", "median_depth", "at_20x"
TRIMMING_ROWS = {
    "reads": "reads before trimming",
    "passed": "kept",
    "low_quality": "dropped for low quality",
    "too_many_n": "dropped for too many N",
    "too_short": "dropped as too short",
    "with_adapter": "had an adapter cut",
    "with_poly_g": "had a tail of G cut",
    "merged_pairs": "pairs merged",
}


def shown(value: Any, label: Format = COUNT) -> str:
    return "" if value is None else label(value)


def counts_section(title: str, counts: Mapping[str, Any], note: str = "") -> str:
    return section(title, note, table((), ((cell(name), cell(shown(own))) for name, own in counts.items())))


def lanes_section(stats: Stats) -> str:
    trimmed = {own["id"]: own for own in (stats["trimming"] or {}).get("lanes", ())}
    rows, has_duplicates = [], stats["libraries"] is not None
    for lane in stats["lanes"]:
        before = trimmed.get(lane["id"]) if len(stats["lanes"]) > 1 else stats["trimming"]
        values = {
            "reads": before["reads"] if before else lane["reads"],
            "kept": before and share(before["passed"], before["reads"]),
            "mapped": share(lane["mapped"], lane["reads"]),
            "properly_paired": share(lane["properly_paired"], lane["mapped_mates"]),
            "duplicates": share(lane["duplicates"], lane["mapped"] * has_duplicates),
            "mismatches": share(lane["mismatches"], lane["aligned_bases"]),
        }
        rows.append((lane["id"] or "no read group", values))
    if not any(lane["id"] for lane in stats["lanes"]):
        return ""
    keys = [key for key in rows[0][1] if any(values[key] is not None for _, values in rows)]
    cells = (
        [cell(name), *(cell(shown(values[key], NUMBERS[key].label)) for key in keys)] for name, values in rows
    )
    return section(
        "Lanes",
        "One row for each read group.",
        table(["Lane", *(NUMBERS[key].title for key in keys)], cells),
        True,
    )


def targets_section(targets: Stats | None) -> str:
    if not targets:
        return ""
    bars = [(f"{least}\N{MULTIPLICATION SIGN}", own) for least, own in targets["at_least"].items()]
    note = "The share of their {bases:,} bases with at least each depth.".format(**targets)
    return section("Targets", note, bar_chart(bars, SHARE, 1))


def trimming_section(trimming: Stats | None) -> str:
    if not trimming:
        return ""
    adapters = dict.fromkeys(
        filter(None, (lane[key] for lane in trimming["lanes"] for key in ("adapter", "adapter2")))
    )
    note = f"Adapters: {', '.join(adapters)}" if adapters else ""
    return counts_section("Trimming", {title: trimming[key] for key, title in TRIMMING_ROWS.items()}, note)


def library_section(library: Stats) -> str:
    counts = {
        name.replace("_", " "): own for name, own in library.items() if not isinstance(own, str | float)
    }
    note = f"{SMALL_SHARE(library['percent_duplication'])} duplicates"
    return counts_section(f"Duplicates in {library['library']}", counts, note)


def sample_page(stats: Stats, sample: str = "") -> str:
    """Return the page. It has the sample's name if that is given, and otherwise the output's."""
    release, place = stats["release"], " on target" * bool(stats["targets"])
    tiles = (
        f"<div><dt>{own.title}{place * (key in OF_DEPTH)}<dd>{own.label(release[key])}</div>"
        for key, own in NUMBERS.items()
        if release[key] is not None
    )
    opening = (
        f"<dl>{''.join(tiles)}</dl>{notices(release['warnings'], 'None of these numbers raises a warning.')}"
    )
    sections = [
        lanes_section(stats),
        targets_section(stats["targets"]),
        *plot_sections(stats),
        trimming_section(stats["trimming"]),
        counts_section("Records", stats["flagstat"], "As samtools flagstat counts them."),
        *map(library_section, stats["libraries"] or ()),
        section("Time by stage", "Wall time.", bar_chart([*stats["seconds"].items()], "{:,.1f} s".format)),
    ]
    subtitle = f"By Sphyra {stats['version']} on {stats['device']}"
    return page(sample or stats["name"], subtitle, opening, sections, stats["command"], {"release": release})
