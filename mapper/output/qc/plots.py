"""Drawing the report's plots. This is a program: it reads the statistics as JSON, and writes HTML sections.

In a process of its own, Matplotlib sees none of a user's settings, and several reports can be drawn at once.
"""

import base64
import io
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

Stats = Mapping[str, Any]

BLUE, ORANGE = "#2b6cb0", "#dd6b20"
PLOT_INCHES = 5.6, 3.3
MOST_BARS, LONGEST_LABEL = 30, 24
SHOWN_INSERTS = 0.999  # of the pairs
STYLE: Any = {
    "svg.fonttype": "none",  # the browser draws the text, and so has every script's letters
    "svg.hashsalt": "sphyra",
    "text.parse_math": False,
    "font.family": "sans-serif",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def bars(axes: Axes, names: Sequence[str], values: Sequence[float], form: str, whole: float = 0) -> None:
    """Draw labelled horizontal bars. A bar of the value `whole`, or else the longest, fills the width."""
    labels = [name if len(name) <= LONGEST_LABEL else f"{name[: LONGEST_LABEL - 1]}…" for name in names]
    axes.bar_label(
        axes.barh(range(len(values)), values, color=BLUE), [form.format(own) for own in values], padding=3
    )
    axes.set_yticks(range(len(labels)), labels)
    axes.set_xlim(0, 1.18 * (whole or max(values) or 1))
    axes.set_ylim(len(values) - 0.4, -0.6)
    cast(Figure, axes.figure).set_size_inches(
        PLOT_INCHES[0], 0.2 + min(0.4 * len(values), 1.2 + 0.16 * len(values))
    )
    axes.xaxis.set_visible(False)
    axes.spines["bottom"].set_visible(False)


def histogram(axes: Axes, counts: Sequence[int], what: str, counted: str) -> None:
    axes.stairs(counts, np.arange(len(counts) + 1) - 0.5, fill=True, color=BLUE)
    axes.set(xlabel=what, ylabel=counted)
    axes.yaxis.set_major_formatter(EngFormatter())


def plot_mapped(axes: Axes, stats: Stats) -> bool:
    counts = stats["flagstat"]
    shown = {"mapped": "primary mapped"}
    if counts["paired in sequencing"]:
        shown |= {
            "mate mapped too": "with itself and mate mapped",
            "properly paired": "properly paired",
            "mate unmapped": "singletons",
        }
    bars(axes, list(shown), [counts[key] / max(counts["primary"], 1) for key in shown.values()], "{:.2%}", 1)
    return bool(counts["primary"])


def plot_mapq(axes: Axes, stats: Stats) -> bool:
    histogram(axes, stats["mapq"] or [0], "MAPQ", "reads")
    axes.set_yscale("symlog")
    axes.yaxis.set_major_formatter(EngFormatter())
    return bool(stats["mapq"])


def plot_inserts(axes: Axes, stats: Stats) -> bool:
    sums = np.cumsum(counts := stats["insert_sizes"] or [0])
    histogram(axes, counts[: sums.searchsorted(SHOWN_INSERTS * sums[-1]) + 1], "insert size", "pairs")
    return bool(sums[-1])


def plot_cycles(axes: Axes, stats: Stats) -> bool:
    for (mate, own), colour in zip(stats["cycles"].items(), (BLUE, ORANGE), strict=True):
        if aligned := own["aligned"]:
            rates = np.array(own["mismatches"]) / np.maximum(aligned, 1)
            axes.plot(np.arange(len(rates)) + 1, rates, color=colour, label=mate.replace("read", "read "))
    if stats["cycles"]["read2"]["aligned"]:
        axes.legend(frameon=False)
    axes.set(xlabel="cycle", ylim=0)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return bool(axes.lines)


def plot_depth(axes: Axes, stats: Stats) -> bool:
    contigs = stats["contigs"]
    most = sorted(range(len(contigs)), key=lambda at: -contigs[at]["aligned_bases"])[:MOST_BARS]
    if shown := [contigs[at] for at in sorted(most)]:
        bars(
            axes,
            [own["name"] for own in shown],
            [own["aligned_bases"] / own["length"] for own in shown],
            "{:,.4g}",
        )
    return bool(shown)


def plot_duplicates(axes: Axes, stats: Stats) -> bool:
    if libraries := (stats["libraries"] or [])[:MOST_BARS]:
        bars(
            axes,
            [own["library"] for own in libraries],
            [own["percent_duplication"] for own in libraries],
            "{:.2%}",
            1,
        )
    return bool(libraries)


def plot_times(axes: Axes, stats: Stats) -> bool:
    bars(axes, list(stats["seconds"]), list(stats["seconds"].values()), "{:,.1f} s")
    return True


SECTIONS: list[tuple[str, str, str, Callable[[Axes, Stats], bool]]] = [
    ("Mapped and paired", "Shares of all reads.", "There were no reads.", plot_mapped),
    ("Duplicates", "Shares of each library's mapped reads.", "None were marked.", plot_duplicates),
    ("Mapping quality", "Of mapped reads, on a logarithmic scale.", "No read mapped.", plot_mapq),
    ("Insert size", "Of proper pairs.", "There were no proper pairs.", plot_inserts),
    ("Mismatches by cycle", "Among the aligned bases of each cycle.", "No read mapped.", plot_cycles),
    (
        "Depth by contig",
        f"Aligned bases over length, for up to {MOST_BARS} contigs with most.",
        "There are no contigs.",
        plot_depth,
    ),
    ("Time by stage", "Wall time.", "", plot_times),
]


def section(title: str, note: str, otherwise: str, plot: Callable[[Axes, Stats], bool], stats: Stats) -> str:
    """Return one plot's HTML, or the text `otherwise` if `plot` returns that it had nothing to draw.

    The SVG is embedded as an image, so that its text cannot become part of the page's markup.
    """
    figure, drawing = Figure(PLOT_INCHES, layout="constrained"), io.BytesIO()
    if not plot(figure.subplots(), stats):
        return f"<section><h2>{title}</h2><p>{otherwise}</p></section>"
    figure.savefig(drawing, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    source = f"data:image/svg+xml;base64,{base64.b64encode(drawing.getvalue()).decode()}"
    return f'<section><h2>{title}</h2><p>{note}</p><img alt="{title}" src="{source}"></section>'


def main() -> None:
    stats = json.load(sys.stdin)
    matplotlib.rcParams.update(STYLE)
    print(*(section(*own, stats) for own in SECTIONS), sep="\n")


if __name__ == "__main__":
    main()
