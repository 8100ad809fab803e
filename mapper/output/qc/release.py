"""The few numbers on which a sample is released, and warnings about them in plain words."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mapper.input.trimming.adapters import WARNING_SHARE
from mapper.output.methylation.options import LEAST_CONVERSION, LOW_CONVERSION
from mapper.output.qc.histograms import Histogram

Stats = Mapping[str, Any]

LIMITS = (  # a number, whether it should be high, its limit, and what it means to pass that
    ("kept", True, 0.9, "Trimming kept only {:.0%} of the reads."),
    (
        "mapped",
        True,
        0.9,
        "Only {:.1%} of the reads map. The sample may be contaminated, or of another species.",
    ),
    (
        "properly_paired",
        True,
        0.8,
        "Only {:.0%} of the mapped mates are properly paired. That is usual only for Hi-C.",
    ),
    (
        "duplicates",
        False,
        0.25,
        "{:.0%} of the mapped reads are duplicates. The library may have too few molecules.",
    ),
    ("q30", True, 0.75, "Only {:.0%} of the bases have a quality of 30 or more."),
    ("mismatches", False, 0.02, "{:.1%} of the aligned bases differ from the reference."),
    ("conversion_rate", True, LEAST_CONVERSION, LOW_CONVERSION),
    (
        "on_target",
        True,
        0.4,
        "Only {:.0%} of the mapped reads lie on the targets. The capture may have failed.",
    ),
)
EVEN_FROM_DEPTH, LEAST_EVEN_SHARE = 10, 0.85
LEAST_PAIRED_SHARE = 0.05  # of the mapped reads; the few that merging leaves say little about a library
LANE_MARGIN, FEWEST_LANE_READS = 0.05, 1000


def share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def methylated_share(counts: Stats) -> float | None:
    return share(counts["methylated"], counts["methylated"] + counts["unmethylated"])


def numbers_of(stats: Stats) -> dict[str, Any]:
    """Return the numbers. One that the run cannot tell is None. With targets, the depth is theirs."""
    flags, trimming, targets = stats["flagstat"], stats["trimming"], stats["targets"]
    depth, mates, lanes = targets or stats["depth"], stats["qualities"].values(), stats["lanes"]
    methylation = stats["methylation"]
    mapped_mates = sum(own["mapped_mates"] for own in lanes)
    has_pairs = mapped_mates >= LEAST_PAIRED_SHARE * flags["primary mapped"]
    inserts = Histogram.of_counts(np.array(stats["insert_sizes"] * has_pairs, np.int64))
    return {
        "reads": trimming["reads"] if trimming else flags["primary"],
        "kept": trimming and share(trimming["passed"], trimming["reads"]),
        "mapped": share(flags["primary mapped"], flags["primary"]),
        "properly_paired": share(flags["properly paired"], mapped_mates * has_pairs),
        "duplicates": stats["duplicate_rate"] if flags["primary mapped"] else None,
        "on_target": targets and share(targets["reads"], flags["primary mapped"]),
        "mean_depth": depth and depth["mean"],
        "median_depth": depth and depth["median"],
        "at_20x": depth and depth["at_least"]["20"],
        "median_insert": inserts.median() or None,
        "q30": share(*(sum(sum(own[key]) for own in mates) for key in ("q30_bases", "bases"))),
        "mismatches": share(*(sum(own[key] for own in lanes) for key in ("mismatches", "aligned_bases"))),
        "cpg_methylation": methylation and methylated_share(methylation["contexts"]["CpG"]),
        "conversion_rate": methylation and methylation["conversion_rate"],
    }


def lane_warnings(stats: Stats) -> Iterator[str]:
    lanes = stats["lanes"]
    shares = {own["id"]: own["mapped"] / own["reads"] for own in lanes if own["reads"] >= FEWEST_LANE_READS}
    best = max(shares.values(), default=0)
    for name, own in shares.items():
        if own < best - LANE_MARGIN:
            yield f"Only {own:.0%} of the reads of the lane {name} map, against {best:.0%} in the best lane."
    if stats["flagstat"]["primary"]:
        yield from (f"The lane {own['id']} has no reads." for own in lanes if not own["reads"])


def warnings_on(stats: Stats, numbers: Stats) -> Iterator[str]:
    if not numbers["reads"]:
        yield "The sample has no reads."
    if stats["adapter_share"] >= WARNING_SHARE:
        yield f"{stats['adapter_share']:.0%} of the first reads run into adapter. Map again with --trim."
    if (recalibration := stats["recalibration"]) and recalibration["after"]:
        numbers = {**numbers, "q30": None}  # its limit is for a sequencer's own qualities
    for name, should_be_high, limit, text in LIMITS:
        if (value := numbers[name]) is not None and (value < limit if should_be_high else value > limit):
            yield text.format(value)
    depth, where = stats["targets"] or stats["depth"], "targets" if stats["targets"] else "genome"
    if depth and depth["mean"] >= EVEN_FROM_DEPTH and depth["at_least_a_fifth_of_mean"] < LEAST_EVEN_SHARE:
        yield (
            f"The coverage is uneven. The mean depth is {depth['mean']:,.0f}, but only "
            f"{depth['at_least_a_fifth_of_mean']:.0%} of the {where} gets a fifth of that, "
            f"and {depth['at_least']['20']:.0%} gets a depth of 20."
        )
    if depth and not depth.get("without_n", True):
        yield "The reference's N count as uncovered here. To leave them out, give 'merge' its --reference."
    if (
        (methylation := stats["methylation"])
        and methylation["control"]
        and numbers["conversion_rate"] is None
    ):
        yield f"The control {methylation['control']['name']} has no calls, so the conversion rate is unknown."
    if recalibration:
        yield from recalibration["warnings"]
    yield from lane_warnings(stats)


def release_of(stats: Stats) -> dict[str, Any]:
    numbers = numbers_of(stats)
    return numbers | {"warnings": list(warnings_on(stats, numbers))}
