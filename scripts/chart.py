#!/usr/bin/env python3
"""Draw docs/speed.svg from the tables of docs/performance.md. Needs matplotlib."""

from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.ticker import EngFormatter

DOCS = Path(__file__).parents[1] / "docs"
SAME_RUN = {  # each row's start, and its label
    "human-like": "Sphyra, H100",
    "`--gpu-memory": "Sphyra, H100 held to 12 GB",
    "bwa": "bwa mem 0.7.17",
}
COLOURS = {"simulated human-like genome": "#1f6fb2", "measured separately": "#a3a9b0"}


def table_under(heading: str) -> list[list[str]]:
    section = (DOCS / "performance.md").read_text().partition(f"# {heading}\n")[2].partition("\n#")[0]
    rows = [line.strip("|").split("|") for line in section.splitlines() if line.startswith("|")]
    return [[cell.strip(" *") for cell in row] for row in rows[2:]]


def main() -> None:
    measured = table_under("On a GPU")
    groups = [
        {
            label: next(row[2] for row in measured if row[0].startswith(start))
            for start, label in SAME_RUN.items()
        },
        {f"{mapper}, {genome}": rate for mapper, genome, rate in table_under("Other mappers")},
    ]
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "sphyra"})
    figure, axes = plt.subplots(figsize=(8, 3.6), layout="constrained")
    for rates, (label, colour) in zip(groups, COLOURS.items(), strict=True):
        widths = [int(rate.replace(",", "")) for rate in rates.values()]
        axes.bar_label(
            axes.barh(list(rates), widths, color=colour, label=label), list(rates.values()), padding=4
        )
    axes.invert_yaxis()
    axes.margins(x=0.14)
    axes.xaxis.set_major_formatter(EngFormatter())
    axes.set_xlabel("reads per second: simulated 2 \N{MULTIPLICATION SIGN} 150 pairs, 16 cores")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
