"""The duplication metrics of Picard, in its file format."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mapper.formats.picard_metrics import input_note, metrics_file

BISECTIONS, MOST_MULTIPLES = 40, 100


class LibraryMetrics(NamedTuple):
    """One row of Picard's DuplicationMetrics. The fields, in upper case, are the file's columns."""

    library: str
    unpaired_reads_examined: int
    read_pairs_examined: int
    secondary_or_supplementary_rds: int
    unmapped_reads: int
    unpaired_read_duplicates: int
    read_pair_duplicates: int
    read_pair_optical_duplicates: int
    percent_duplication: float  # a fraction, despite its name
    estimated_library_size: int | None

    @property
    def duplicate_reads(self) -> int:
        return self.unpaired_read_duplicates + 2 * self.read_pair_duplicates

    @property
    def examined_reads(self) -> int:
        return self.unpaired_reads_examined + 2 * self.read_pairs_examined


def library_size(pairs: int, distinct: int) -> int | None:
    """Estimate the library's molecules by the Lander-Waterman equation, as Picard's estimateLibrarySize.

    Return None if no pair is a duplicate.
    """
    if distinct >= pairs:
        return None

    def shortfall(multiple: float) -> float:
        return distinct / (multiple * distinct) - 1 + math.exp(-pairs / (multiple * distinct))

    low, high = 1.0, 100.0
    while shortfall(high) > 0:
        high *= 10
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        if not shortfall(middle):  # with few duplicates, it rounds to 0 over a range of sizes
            break
        low, high = (middle, high) if shortfall(middle) > 0 else (low, middle)
    return int(distinct * (low + high) / 2)


def library_metrics(name: str, examined: Sequence[int], duplicates: Sequence[int]) -> LibraryMetrics:
    """Return a library's row, from the counts of `describe_ends` and those of a `DuplicateFinder`."""
    (unpaired, paired, *others), (of_unpaired, of_pairs, optical) = examined, duplicates
    pairs = paired // 2
    share = (of_unpaired + 2 * of_pairs) / max(unpaired + 2 * pairs, 1)
    size = library_size(pairs - optical, pairs - of_pairs)
    return LibraryMetrics._make([name, unpaired, pairs, *others, *duplicates, share, size])


def metrics_text(libraries: Sequence[LibraryMetrics], output_name: str, own_name: str) -> str:
    """Return the text of the metrics file.

    As in Picard, a lone library also gets a histogram of what deeper sequencing would yield.
    """
    rows: list[Sequence[object]] = []
    if len(libraries) == 1 and (size := libraries[0].estimated_library_size):
        pairs = libraries[0].read_pairs_examined
        distinct = pairs - libraries[0].read_pair_duplicates
        rows += [["## HISTOGRAM", "java.lang.Double"], ["BIN", "CoverageMult"]]
        for multiple in range(1, MOST_MULTIPLES + 1):
            rows.append([f"{multiple}.0", size * (1 - math.exp(-multiple * pairs / size)) / distinct])
    table = [[name.upper() for name in LibraryMetrics._fields], *libraries]
    is_named_so = " " in output_name and own_name.startswith(
        Path(output_name).stem
    )  # MultiQC falls back on that
    command = "MarkDuplicates" if is_named_so else f"MarkDuplicates{input_note(output_name)}"
    return metrics_file(command, "picard.sam.DuplicationMetrics", table, rows)
