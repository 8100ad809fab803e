"""The format of Picard's files of metrics: a note, a table, and perhaps a histogram."""

import math
from collections.abc import Sequence
from decimal import ROUND_HALF_DOWN, Decimal

from mapper.formats.sam.header import printable

LAST_DIGIT = Decimal("0.000001")

Rows = Sequence[Sequence[object]]


def cell(value: object) -> str:
    if isinstance(value, float):
        if not math.isfinite(value):
            return "?"
        return f"{Decimal(value).quantize(LAST_DIGIT, ROUND_HALF_DOWN):f}".rstrip("0").rstrip(".")
    return "" if value is None else str(value)


def input_note(name: str) -> str:
    """Return the words from which MultiQC takes the sample's name. It would cut that at the first blank."""
    return f" INPUT=[{printable(name).replace(' ', '_')}]"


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
