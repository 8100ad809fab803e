"""The recalibration table as BaseRecalibrator writes it, which ApplyBQSR and MultiQC read."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from mapper.output.recalibration.counting import BASES
from mapper.output.recalibration.covariates import LOW_TAIL, NO_CONTEXT, QUALITIES
from mapper.output.recalibration.model import REPORTED, Model, empirical_qualities
from mapper.output.recalibration.quantizing import LEVELS, suggested_levels

USUAL_CYCLES = 500
MISMATCH = "M"  # the only event that GATK counts by default
ARGUMENTS = {
    "binary_tag_name": "null",
    "covariate": "ReadGroupCovariate,QualityScoreCovariate,ContextCovariate,CycleCovariate",
    "default_platform": "null",
    "deletions_default_quality": 45,
    "force_platform": "null",
    "indels_context_size": 3,
    "insertions_default_quality": 45,
    "low_quality_tail": LOW_TAIL,
    "maximum_cycle_value": USUAL_CYCLES,
    "mismatches_context_size": 2,
    "mismatches_default_quality": -1,
    "no_standard_covs": "false",
    "quantizing_levels": LEVELS,
    "recalibration_report": "null",
    "run_without_dbsnp": "false",
    "solid_nocall_strategy": "THROW_EXCEPTION",
    "solid_recal_mode": "SET_Q_ZERO",
}
FORMATS = {  # of the columns that do not hold text
    **dict.fromkeys(("QualityScore", "Count", "QuantizedScore", "Observations"), "%d"),
    **dict.fromkeys(("EmpiricalQuality", "EstimatedQReported"), "%.4f"),
    "Errors": "%.2f",
}

Row = tuple[Any, ...]


def table_lines(title: str, columns: str, rows: Sequence[Row]) -> Iterator[str]:
    """Yield one table of a GATKReport. Its readers cut each line where the columns' names start."""
    names = columns.split()
    formats = [FORMATS.get(name, "%s") for name in names]
    cells = [[form % row[at] for row in rows] for at, form in enumerate(formats)]
    widths = [max(map(len, [name, *own])) for name, own in zip(names, cells, strict=True)]
    line = "  ".join(f"%{'-' * (form == '%s')}{width}s" for form, width in zip(formats, widths, strict=True))
    yield f"#:GATKTable:{len(names)}:{len(rows)}:{':'.join(formats)}:;"
    yield f"#:GATKTable:{title}"
    yield "  ".join(map(str.ljust, names, widths))
    yield from (line % row for row in zip(*cells, strict=True))
    yield ""


def column_names(cycles: int) -> Mapping[int, tuple[str, str]]:
    contexts = [("".join(bases), "Context") for bases in product("ACGT", repeat=2)]
    of_cycles = [(str(sign * cycle), "Cycle") for sign in (1, -1) for cycle in range(1, cycles + 1)]
    return dict(enumerate(contexts)) | dict(enumerate(of_cycles, NO_CONTEXT + 1))


def rows_of(counts: Any, *values: Any) -> Iterator[tuple[list[int], Row]]:
    """Yield the place of each cell that has bases, with its values and its counts."""
    seen = counts[..., BASES] > 0
    columns = [*(own[seen].tolist() for own in values), *counts[seen].T.tolist()]
    return zip(np.argwhere(seen).tolist(), zip(*columns, strict=True), strict=True)


def table_text(model: Model) -> str:
    """Return the text. Unlike those that are applied, its empirical qualities have the reported as priors."""
    units, names, reported = model.units, column_names(model.cycles), model.reported()
    of_units = rows_of(model.by_unit, empirical_qualities(model.by_unit, reported), reported)
    qualities = empirical_qualities(model.by_quality, REPORTED)
    of_cells = rows_of(model.by_cell, empirical_qualities(model.by_cell, REPORTED[:, None]))
    np.add.at(counts := np.zeros(QUALITIES, np.int64), qualities, model.by_quality[..., BASES])
    arguments = ARGUMENTS | {"maximum_cycle_value": max(model.cycles, USUAL_CYCLES)}
    tables: list[tuple[str, str, list[Row]]] = [
        (
            "Arguments:Recalibration argument collection values used in this run",
            "Argument Value",
            [*arguments.items()],
        ),
        (
            "Quantized:Quality quantization map",
            "QualityScore Count QuantizedScore",
            [*zip(range(QUALITIES), counts.tolist(), suggested_levels(counts.tolist()), strict=True)],
        ),
        (
            "RecalTable0:",
            "ReadGroup EventType EmpiricalQuality EstimatedQReported Observations Errors",
            [(units[unit], MISMATCH, *own) for (unit,), own in of_units],
        ),
        (
            "RecalTable1:",
            "ReadGroup QualityScore EventType EmpiricalQuality Observations Errors",
            [
                (units[unit], quality, MISMATCH, *own)
                for (unit, quality), own in rows_of(model.by_quality, qualities)
            ],
        ),
        (
            "RecalTable2:",
            "ReadGroup QualityScore CovariateValue CovariateName EventType "
            "EmpiricalQuality Observations Errors",
            [
                (units[unit], quality, *names[column], MISMATCH, *own)
                for (unit, quality, column), own in of_cells
                if column != NO_CONTEXT
            ],
        ),
    ]
    lines = (line for title, columns, rows in tables for line in table_lines(title, columns, sorted(rows)))
    return "\n".join([f"#:GATKReport.v1.1:{len(tables)}", *lines, ""])
