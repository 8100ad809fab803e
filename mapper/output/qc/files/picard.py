"""The files of Picard's CollectWgsMetrics and CollectInsertSizeMetrics, at their defaults."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from mapper.formats.picard_metrics import Rows, input_note, metrics_file
from mapper.output.qc.depth.exclusions import DEPTH_CAP
from mapper.output.qc.depth.totals import DepthTotals
from mapper.output.qc.histograms import Histogram

DEPTHS = 1, 5, 10, 15, 20, 25, 30, 40, 50, 60, 70, 80, 90, 100
FOLDS = {80: 0.2, 90: 0.1, 95: 0.05}  # the share of the bases that each penalty leaves behind
WIDTHS = 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 99  # percent
LEAST_SHARE, DEVIATIONS = 0.05, 10  # of the pairs, for an orientation; of the median, for the mean


def ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


def as_table(metrics: Sequence[Mapping[str, object]]) -> Rows:
    return [*map(list, metrics[:1]), *([*own.values()] for own in metrics)]


def histogram_rows(title: str, values: list[int], columns: Mapping[str, Histogram]) -> Rows:
    counts = [dict(zip(own.values.tolist(), own.counts.tolist(), strict=True)) for own in columns.values()]
    rows = ([value, *(own.get(value, 0) for own in counts)] for value in values)
    return [["## HISTOGRAM", "java.lang.Integer"], [title, *columns], *rows]


def wgs_text(totals: DepthTotals, sample: str) -> str:
    """Return the file, less the two columns on sensitivity, which Picard estimates by drawing at random."""
    depths, excluded = totals.picard_depths(), totals.excluded()
    excluded["TOTAL"] = sum(excluded.values())
    metrics = {
        "GENOME_TERRITORY": depths.total(),
        "MEAN_COVERAGE": depths.mean(),
        "SD_COVERAGE": depths.deviation(),
        "MEDIAN_COVERAGE": depths.median(),
        "MAD_COVERAGE": depths.median_deviation(),
        **{
            f"PCT_EXC_{name}": own / max(depths.sum() + excluded["TOTAL"], 1)
            for name, own in excluded.items()
        },
        **{f"PCT_{depth}X": depths.share_from(depth) for depth in DEPTHS},
        **{
            f"FOLD_{name}_BASE_PENALTY": depths.total()
            and ratio(depths.mean(), depths.ranked(share * depths.total()))
            for name, share in FOLDS.items()
        },
    }
    histogram = histogram_rows("coverage", [*range(DEPTH_CAP + 1)], {"high_quality_coverage_count": depths})
    return metrics_file(
        f"CollectWgsMetrics{input_note(sample)}", "picard.analysis.WgsMetrics", as_table([metrics]), histogram
    )


def widths_of(sizes: Histogram) -> list[int]:
    """Return how wide a range about the median holds each share of WIDTHS."""
    distances = Histogram.of_pairs(np.abs(sizes.values - math.floor(sizes.median())), sizes.counts)
    shares = distances.counts.cumsum() / sizes.total()
    return [2 * int(distances.values[shares.searchsorted(percent / 100)]) + 1 for percent in WIDTHS]


def insert_metrics(orientation: str, sizes: Histogram, usual: Histogram) -> dict[str, object]:
    return {
        "MEDIAN_INSERT_SIZE": sizes.median(),
        "MODE_INSERT_SIZE": sizes.values[sizes.counts.argmax()],
        "MEDIAN_ABSOLUTE_DEVIATION": sizes.median_deviation(),
        "MIN_INSERT_SIZE": sizes.values[0],
        "MAX_INSERT_SIZE": sizes.values[-1],
        "MEAN_INSERT_SIZE": usual.mean(),
        "STANDARD_DEVIATION": usual.deviation(),
        "READ_PAIRS": sizes.total(),
        "PAIR_ORIENTATION": orientation,
        **{f"WIDTH_OF_{percent}_PERCENT": own for percent, own in zip(WIDTHS, widths_of(sizes), strict=True)},
        **dict.fromkeys(("SAMPLE", "LIBRARY", "READ_GROUP")),
    }


def insert_size_text(by_orientation: Mapping[str, Histogram], sample: str) -> str:
    """Return the file. With no pairs it has only its note, where Picard would write none."""
    pairs, rows, kept = sum(sizes.total() for sizes in by_orientation.values()), [], {}
    for orientation, sizes in by_orientation.items():
        if sizes.total() and sizes.total() / pairs >= LEAST_SHARE:
            usual = sizes.up_to(int(sizes.median() + DEVIATIONS * sizes.median_deviation()))
            kept[f"All_Reads.{orientation.lower()}_count"] = usual
            rows.append(insert_metrics(orientation, sizes, usual))
    values = sorted({value for own in kept.values() for value in own.values.tolist()})
    histogram = histogram_rows("insert_size", values, kept) if kept else []
    return metrics_file(
        f"CollectInsertSizeMetrics{input_note(sample)}",
        "picard.analysis.InsertSizeMetrics",
        as_table(rows),
        histogram,
    )
