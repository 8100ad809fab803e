"""What the pages share: their frame and style, tables, and how the numbers of a release are shown."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from html import escape, unescape
from typing import Any, NamedTuple

from mapper.output.qc.report.charts import Format

DATA_MARK = '<meta name="sphyra-data" content="'
STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1a202c; background: white }
body { max-width: 1160px; margin: auto; padding: 1em }
h1, li, code, td:first-child { overflow-wrap: anywhere }
h1 { margin: 0.2em 0 0 }
h2 { font-size: 1.05em; margin: 0 }
main { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 440px), 1fr)) }
main { gap: 1.6em 2.4em }
section { min-width: 0; break-inside: avoid }
.wide { grid-column: 1 / -1; overflow-x: auto }
header p, section p, footer, dt { color: #4a5568; font-size: 0.9em; margin: 0.2em 0 }
footer { margin-top: 2em }
dl { display: flex; flex-wrap: wrap; gap: 0.6em; margin: 1em 0 }
dl div { background: #f1f5f9; border-radius: 6px; padding: 0.4em 0.8em; min-width: 8.5em }
dd { font-size: 1.45em; font-weight: 600; margin: 0 }
ul { list-style: none; margin: 1em 0 1.6em; padding: 0.5em 0.9em }
ul { border-left: 4px solid #2f855a; background: #f0fff4 }
ul.warnings { border-color: #c05621; background: #fffaf0 }
li + li { margin-top: 0.3em }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
td, th { border-bottom: 1px solid #e2e8f0; padding: 0.1em 0.4em; text-align: right }
th { font-size: 0.85em; vertical-align: bottom }
td { white-space: nowrap }
td:first-child, th:first-child, .words { text-align: left; white-space: normal; min-width: 7em }
.words { font-size: 0.85em }
.outlier { background: #feebc8; font-weight: 700 }
svg { width: 100%; font-size: 12px; fill: #4a5568 }
.first { color: #2b6cb0 } .second { color: #dd6b20 } .third { color: #718096 }
.area, .dot, text.first, text.second, text.third { fill: currentColor }
.dot { opacity: 0.75 }
.line { fill: none; stroke: currentColor; stroke-width: 1.7; stroke-linecap: round; stroke-linejoin: round }
.grid { stroke: #e2e8f0 } .tick { stroke: #a0aec0 }
"""


class Number(NamedTuple):
    """How one of a release's numbers is shown, and the least difference from other samples that matters."""

    title: str
    label: Format
    margin: float
    is_ratio: bool = False  # whether the margin is a factor


def depth_label(value: float) -> str:
    return f"{value:,.0f}\N{MULTIPLICATION SIGN}" if value >= 100 else f"{value:.3g}\N{MULTIPLICATION SIGN}"


COUNT, SHARE, SMALL_SHARE = "{:,.0f}".format, "{:.1%}".format, "{:.2%}".format
NUMBERS = {
    "reads": Number("Reads", COUNT, 2, is_ratio=True),
    "kept": Number("Kept by trimming", SHARE, 0.05),
    "mapped": Number("Mapped", SMALL_SHARE, 0.03),
    "properly_paired": Number("Properly paired", SHARE, 0.05),
    "duplicates": Number("Duplicates", SMALL_SHARE, 0.05),
    "on_target": Number("Reads on target", SHARE, 0.1),
    "mean_depth": Number("Mean depth", depth_label, 2, is_ratio=True),
    "median_depth": Number("Median depth", depth_label, 2, is_ratio=True),
    "at_20x": Number("Bases at 20\N{MULTIPLICATION SIGN}", SHARE, 0.1),
    "median_insert": Number("Median insert", COUNT, 1.25, is_ratio=True),
    "q30": Number("Q30 bases", SHARE, 0.05),
    "mismatches": Number("Mismatches", SMALL_SHARE, 0.005),
    "cpg_methylation": Number("CpG methylation", SHARE, 0.1),
    "conversion_rate": Number("Conversion rate", SMALL_SHARE, 0.01),
}


def cell(words: str, kind: str = "") -> str:
    return f'<td class="{kind}">{escape(words)}' if kind else f"<td>{escape(words)}"


def table(titles: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    """Return a table whose rows are given as cells."""
    head = "<tr>" * bool(titles) + "".join(f"<th>{escape(title)}" for title in titles)
    return f"<table>{head}{''.join('<tr>' + ''.join(row) for row in rows)}</table>"


def section(title: str, note: str, body: str, is_wide: bool = False) -> str:
    """Return a section around some HTML, or nothing if there is none."""
    start = '<section class="wide">' if is_wide else "<section>"
    return body and f"{start}<h2>{escape(title)}</h2><p>{escape(note)}</p>{body}</section>\n"


def notices(warnings: Sequence[str], otherwise: str) -> str:
    items = "".join(f"<li>{escape(warning)}" for warning in warnings or [otherwise])
    return f'<ul class="warnings">{items}</ul>' if warnings else f"<ul>{items}</ul>"


def page(
    title: str, subtitle: str, opening: str, sections: Iterable[str], command: str, data: Mapping[str, Any]
) -> str:
    """Return a whole page. `opening` and `sections` are HTML. `data` is for a later run that resumes."""
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
{DATA_MARK}{escape(json.dumps(data))}">
<title>{escape(title)}</title>
<style>{STYLE}</style>
<header><h1>{escape(title)}</h1><p>{escape(subtitle)}</p></header>
{opening}
<main>
{"".join(sections)}</main>
<footer><code>{escape(command)}</code></footer>
</html>
"""


def data_in(text: str) -> dict[str, Any]:
    """Return the data of a page, or the object of a JSON file. Any other text has none."""
    found = re.search(f'{DATA_MARK}([^"]*)', text)
    try:
        return dict(json.loads(unescape(found[1]) if found else text))
    except (TypeError, ValueError):
        return {}
