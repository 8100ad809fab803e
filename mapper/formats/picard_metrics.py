"""The format of Picard's files of metrics: a note, a table, and perhaps a histogram."""

import math
from collections.abc import Sequence

Rows = Sequence[Sequence[object]]


def cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6f}".rstrip("0").rstrip(".") if math.isfinite(value) else "?"
    return "" if value is None else str(value)


def metrics_file(command: str, kind: str, table: Rows, histogram: Rows) -> str:
    """Return the text. `command` starts with the name of Picard's tool, and `kind` is its Java class."""
    rows: Rows = [
        ["## htsjdk.samtools.metrics.StringHeader"],
        [f"# {command} by the rules of Picard, in Sphyra"],
        [],
        *[["## METRICS CLASS", kind]] * bool(table),
        *table,
        [],
        *histogram,
        *[[]] * bool(histogram),
    ]
    return "".join("\t".join(map(cell, row)) + "\n" for row in rows)
