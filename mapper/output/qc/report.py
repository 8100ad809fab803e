"""Writing a job's statistics as one HTML page, which loads no other file and has no script."""

import json
import logging
import os
import subprocess
import sys
from collections.abc import Mapping
from html import escape
from pathlib import Path
from subprocess import PIPE
from typing import Any

from kernelkit.host.cleanup import cleaned_by

log = logging.getLogger("sphyra")

Stats = Mapping[str, Any]

PLOTS = Path(__file__).with_name("plots.py")
OWN_SETTINGS = {"MPLBACKEND": "svg", "MATPLOTLIBRC": os.devnull}
PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>
body {{ font: 15px/1.45 system-ui, sans-serif; color: #1a202c; background: white }}
body {{ max-width: 1160px; margin: auto; padding: 1em }}
h1, code, td {{ overflow-wrap: anywhere }}
h2 {{ font-size: 1.05em; margin: 0 }}
main {{ display: grid; grid-template-columns: repeat(auto-fit, minmax(min(100%, 440px), 1fr)); gap: 2em }}
section p, code {{ color: #4a5568; font-size: 0.9em; margin: 0.2em 0 }}
img {{ width: 100% }}
table {{ border-collapse: collapse; width: 100% }}
td {{ border-bottom: 1px solid #e2e8f0; padding: 0.1em 0.3em }}
td + td {{ text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap }}
</style>
<h1>{title}</h1>
<p>{summary}<br><code>{command}</code></p>
<main>
{sections}
</main>
</html>
"""


def plots_of(stats: Stats) -> str:
    """Return the sections with plots. If they cannot be drawn, the page says so and keeps its tables."""
    environment = os.environ | OWN_SETTINGS | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    command = [sys.executable, "-P", str(PLOTS)]
    with (
        subprocess.Popen(  # Matplotlib would read a matplotlibrc in the current folder
            command, stdin=PIPE, stdout=PIPE, stderr=PIPE, cwd="/", env=environment, errors="replace"
        ) as process,
        cleaned_by(process.kill),
    ):
        sections, messages = process.communicate(json.dumps(stats))
    if not process.returncode:
        return sections
    reason = "".join(messages.splitlines()[-1:]) or f"status {process.returncode}"
    log.warning("the report on %s has no plots, since Matplotlib failed: %s", stats["name"], reason)
    return f"<section><h2>Plots</h2><p>Matplotlib failed: {escape(reason)}</p></section>"


def table(title: str, rows: Mapping[str, Any]) -> str:
    cells = ((escape(name), "" if value is None else f"{value:,}") for name, value in rows.items())
    body = "".join(f"<tr><td>{name}<td>{value}" for name, value in cells)
    return f"<section><h2>{escape(title)}</h2><table>{body}</table></section>"


def report_page(stats: Stats) -> str:
    """Return the whole page."""
    sections = [plots_of(stats), table("Records", stats["flagstat"])]
    for own in stats["libraries"] or []:
        counts = {
            name.replace("_", " "): value for name, value in own.items() if not isinstance(value, str | float)
        }
        sections.append(table(f"Library {own['library']}", counts))
    rate = "" if stats["duplicate_rate"] is None else f"{stats['duplicate_rate']:.2%} duplicates, "
    summary = (
        f"{stats['flagstat']['primary']:,} reads, {rate}by Sphyra {stats['version']} on {stats['device']}"
    )
    return PAGE.format(
        title=escape(stats["name"]),
        summary=escape(summary),
        command=escape(stats["command"]),
        sections="\n".join(sections),
    )
