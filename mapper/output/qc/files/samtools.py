"""The text of `samtools flagstat` and of `samtools idxstats`. Neither has room for a note."""

import numpy as np

from mapper.output.qc.counting import MAPPED_RECORDS, UNMAPPED_RECORDS
from mapper.output.qc.statistics import Statistics

WORDING = {
    "total": "in total (QC-passed reads + QC-failed reads)",
    "with mate mapped to a different chr (mapQ >= 5)": "with mate mapped to a different chr (mapQ>=5)",
}
SHARES_OF = {
    "mapped": "total",
    "primary mapped": "primary",
    "properly paired": "paired in sequencing",
    "singletons": "paired in sequencing",
}


def percent(part: int, whole: int) -> str:
    """samtools divides in single precision."""
    return f"{float(np.float32(part) / np.float32(whole)) * 100:.2f}%" if whole else "N/A"


def flagstat_text(statistics: Statistics) -> str:
    passed, failed = both = statistics.flag_counts(False), statistics.flag_counts(True)
    lines = []
    for name in passed:
        shares = [percent(own[name], own[SHARES_OF[name]]) for own in both] if name in SHARES_OF else []
        note = f" ({' : '.join(shares)})" if shares else ""
        lines.append(f"{passed[name]} + {failed[name]} {WORDING.get(name, name)}{note}\n")
    return "".join(lines)


def idxstats_text(statistics: Statistics) -> str:
    header, counts = statistics.header, statistics.contigs[:, [MAPPED_RECORDS, UNMAPPED_RECORDS]]
    unplaced = sum(statistics.flag_counts(has_failed)["total"] for has_failed in (False, True)) - counts.sum()
    rows = zip(
        [*header.references, "*"], [*header.lengths, 0], [*counts.tolist(), [0, unplaced]], strict=True
    )
    return "".join(f"{name}\t{length}\t{mapped}\t{unmapped}\n" for name, length, (mapped, unmapped) in rows)
