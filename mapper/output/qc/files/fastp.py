"""fastp's JSON report, less its k-mers, its estimate of duplicates and its lists of sequences."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from align.kernels.sequence import N
from mapper import __version__
from mapper.input.trimming.cycles import Q20, Q30, SUMS
from mapper.input.trimming.templates import CORRECTED_BASES, CORRECTED_READS, INSERTS, PAIRS
from mapper.input.trimming.totals import TrimTotals

RULES_OF = "0.23.2"
BASES = {"A": 0, "T": 3, "C": 1, "G": 2}  # in fastp's order
DIGITS = 6

Part = dict[str, Any]


def rounded(values: Any) -> Any:
    return np.round(values, DIGITS).tolist()


def described(cycles: NDArray[np.int64], reads: int) -> Part:
    """Return the part on the reads of one file. The counts are by cycle and column."""
    bases = np.trim_zeros(cycles[:, : N + 1].sum(1), "b")
    cycles = cycles[: len(bases)]
    mean = cycles[:, SUMS:].sum(1) / bases
    qualities = {
        name: np.where(cycles[:, code], cycles[:, SUMS + code] / cycles[:, code].clip(1), mean)
        for name, code in BASES.items()
    }
    contents = {name: cycles[:, code] for name, code in (BASES | {"N": N}).items()}
    contents["GC"] = contents["G"] + contents["C"]
    return {
        "total_reads": reads,
        "total_bases": int(bases.sum()),
        "q20_bases": int(cycles[:, Q20].sum()),
        "q30_bases": int(cycles[:, Q30].sum()),
        "total_cycles": len(bases),
        "quality_curves": {name: rounded(own) for name, own in (qualities | {"mean": mean}).items()},
        "content_curves": {name: rounded(own / bases) for name, own in contents.items()},
    }


def summed_up(parts: list[Part], counts: Iterable[NDArray[np.int64]]) -> Part:
    """Return the summary of the parts that describe these counts."""
    sums = {
        name: sum(own[name] for own in parts)
        for name in ("total_reads", "total_bases", "q20_bases", "q30_bases")
    }
    bases = max(sums["total_bases"], 1)
    return {
        **sums,
        **{f"{name}_rate": rounded(sums[f"{name}_bases"] / bases) for name in ("q20", "q30")},
        **{
            f"read{mate}_mean_length": own["total_bases"] // max(own["total_reads"], 1)
            for mate, own in enumerate(parts, 1)
        },
        "gc_content": rounded(sum(int(own[:, [BASES["G"], BASES["C"]]].sum()) for own in counts) / bases),
    }


def adapters_in(totals: TrimTotals, key: str) -> str:
    return ", ".join(dict.fromkeys(lane[key] for lane in totals.lanes if lane[key])) or "unspecified"


def fastp_json(totals: TrimTotals) -> str:
    """Return the report on all lanes together. Single reads count as first mates."""
    numbers, counts, pairs = totals.numbers(), totals.counts.tolist(), int(totals.counts[PAIRS])
    reads, mates = (numbers["reads"] - pairs, pairs), range(1 + bool(pairs))
    given = [totals.before[:, mate] for mate in mates]
    before = {f"read{mate + 1}_before_filtering": described(given[mate], reads[mate]) for mate in mates}
    kept = {f"read{mate + 1}_after_filtering": totals.after[:, mate] for mate in mates}
    if merges := totals.merges_mates and pairs:
        kept = {"merged_and_filtered": totals.merged[:, 0]}
    after = {name: described(own, int(own[:1, : N + 1].sum())) for name, own in kept.items()}
    cycles = " + ".join(f"{own['total_cycles']} cycles" for own in before.values())
    corrected = {"corrected_reads": counts[CORRECTED_READS], "corrected_bases": counts[CORRECTED_BASES]}
    *sizes, unknown = counts[INSERTS:]
    report = {
        "summary": {
            "fastp_version": RULES_OF,
            "sequencing": f"{'paired' if pairs else 'single'} end ({cycles})",
            "before_filtering": summed_up([*before.values()], given),
            "after_filtering": summed_up([*after.values()], kept.values()),
        },
        "filtering_result": {
            "passed_filter_reads": numbers["passed"],
            **(corrected if merges else {}),
            "low_quality_reads": numbers["low_quality"],
            "too_many_N_reads": numbers["too_many_n"],
            "too_short_reads": numbers["too_short"],
            "too_long_reads": 0,
        },
        **(
            {"insert_size": {"peak": sizes.index(max(sizes)), "unknown": unknown, "histogram": sizes}}
            if pairs
            else {}
        ),
        "adapter_cutting": {
            "adapter_trimmed_reads": numbers["with_adapter"],
            "adapter_trimmed_bases": numbers["adapter_bases"],
            **{
                f"read{mate + 1}_adapter_sequence": adapters_in(totals, ("adapter", "adapter2")[mate])
                for mate in mates
            },
        },
        **before,
        **after,
        "command": f"Sphyra {__version__}, by the rules of fastp",
    }
    return (
        "{\n" + ",\n".join(f"\t{json.dumps(key)}: {json.dumps(own)}" for key, own in report.items()) + "\n}\n"
    )
