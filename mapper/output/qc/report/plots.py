"""The plots of a sample's page. Each takes the entries of --stats, and is empty if they lack its data."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mapper.output.pileup.layout import TILE
from mapper.output.qc.histograms import Histogram
from mapper.output.qc.release import Stats, methylated_share
from mapper.output.qc.report.charts import Axis, Series, bar_chart, line_chart, percent, shortened, stairs
from mapper.output.qc.report.page import SMALL_SHARE, depth_label, section

MOST_BARS, MOST_MARKS, LONGEST_MARK = 30, 12, 8
SHOWN_SHARE = 0.999  # of a histogram
# A cycle needs a share of the best one's bases. In a small sample that share grows, up to enough bases.
SPARSE_SHARE, SMALL_SAMPLES_SHARE, ENOUGH_BASES = 0.02, 0.25, 100
POOLED_LEVELS, FEWEST_WINDOWS, RAREST_GC = 3, 50, 0.001
CURVE_POINTS, CURVE_SHARE, CLIPPED_AT = 400, 0.98, 3  # the last is a multiple of a high bin's depth
HIGH_QUANTILE = 0.95
FEWEST_ERRORS = 5  # that a quality must have, or lead one to expect


def rates(parts: Sequence[int], wholes: Sequence[int], fewest: float = 1) -> NDArray[np.float64]:
    """Return the quotients, with NaN where the whole is too small for its noise to set a plot's scale."""
    return np.where(np.array(wholes) >= max(fewest, 1), np.divide(parts, np.maximum(wholes, 1)), np.nan)


def fewest_bases(most: int) -> float:
    return max(SPARSE_SHARE * most, min(SMALL_SAMPLES_SHARE * most, ENOUGH_BASES))


def by_cycle(mates: Stats, part: str, whole: str, up: Axis) -> str:
    most = max((count for own in mates.values() for count in own[whole]), default=0)
    series = [
        Series(
            np.arange(len(own[whole])) + 1,
            rates(own[part], own[whole], fewest_bases(most)),
            f"read {mate[-1]}",
        )
        for mate, own in mates.items()
    ]
    return line_chart(
        series if any(mates["read2"][whole]) else [series[0]._replace(name="")], Axis("cycle"), up
    )


def histogram(counts: Sequence[int], what: str, counted: str) -> str:
    sums = np.cumsum(counts or [0])
    shown = counts[: sums.searchsorted(SHOWN_SHARE * sums[-1]) + 1]
    return line_chart([stairs(shown)], Axis(what), Axis(counted)) if sums[-1] else ""


def coverage_curve(stats: Stats) -> str:
    kinds = {name: own for name, own in (("targets", stats["targets"]), ("genome", stats["depth"])) if own}
    depths = {
        name: Histogram(np.array(own["depths"]), np.array(own["counts"])) for name, own in kinds.items()
    }
    if not any(own.sum() for own in depths.values()):
        return ""
    first = next(iter(depths.values()))
    most = max(1.1 * first.ranked(CURVE_SHARE * first.total()), 5)
    places = np.unique(np.linspace(0, most, CURVE_POINTS).round())
    series = [
        Series(
            places, 1 - np.append(0, own.counts.cumsum())[own.values.searchsorted(places)] / own.total(), name
        )
        for name, own in depths.items()
    ]
    return line_chart(series, Axis("depth"), Axis("bases", percent, 1))


def contig_marks(stats: Stats) -> list[tuple[float, str]]:
    """Return where some of several contigs have their middle, far enough apart to be named."""
    lengths = np.array([own["length"] for own in stats["contigs"]])
    ends, marks = (-(-lengths // TILE) * TILE).cumsum(), list[tuple[float, str]]()
    for number in np.flatnonzero(lengths > ends[-1] / MOST_MARKS**2).tolist() if len(lengths) > 1 else ():
        middle = float(ends[number] - lengths[number] / 2)
        if not marks or middle - marks[-1][0] >= ends[-1] / MOST_MARKS:
            marks.append((middle, shortened(stats["contigs"][number]["name"], LONGEST_MARK)))
    return marks


def depth_along(stats: Stats) -> str:
    if not stats["depth"] or not stats["depth"]["mean"]:
        return ""
    along = stats["depth"]["along"]
    means = rates(along["sums"], along["bases"])
    means = means.clip(0, CLIPPED_AT * np.quantile(means[means > 0], HIGH_QUANTILE))
    series = Series(
        (np.arange(len(means) + 1) * along["bin_bases"]).repeat(2)[1:-1], means.repeat(2), is_filled=True
    )
    marks = contig_marks(stats)
    return line_chart([series], Axis("contig" if marks else "position", marks=marks), Axis("depth"))


def contig_depths(stats: Stats) -> str:
    contigs, depth = stats["contigs"], stats["depth"]
    most = sorted(np.argsort([-own["aligned_bases"] for own in contigs], kind="stable")[:MOST_BARS].tolist())
    means = (
        depth["contig_means"][at] if depth else contigs[at]["aligned_bases"] / contigs[at]["length"]
        for at in most
    )
    bars = [(contigs[at]["name"], mean) for at, mean in zip(most, means, strict=True)]
    return (
        bar_chart(bars, depth_label) if any(mean for _, mean in bars) and (len(bars) > 1 or not depth) else ""
    )


def gc_bias(stats: Stats) -> str:
    if not stats["depth"] or not any((gc := stats["depth"]["gc"])["sums"]):
        return ""
    windows, contents = np.array(gc["windows"]), np.linspace(0, 1, len(gc["windows"]))
    sums, pooled = (
        np.convolve(gc[key], np.ones(POOLED_LEVELS), "same").tolist() for key in ("sums", "windows")
    )
    depths = rates(sums, pooled, max(RAREST_GC * windows.sum(), FEWEST_WINDOWS))
    series = [
        Series(contents, depths * windows.sum() / sum(gc["sums"]), "depth"),
        Series(contents, 0.4 * windows / windows.max(), "windows"),
    ]
    return line_chart(series, Axis("GC content", percent, 1), Axis("depth over the mean", reach=1.2))


def damage(stats: Stats) -> str:
    if not (own := stats["damage"]):
        return ""
    places, fewest = np.arange(len(own["c_sites"])) + 1, fewest_bases(max(own["c_sites"]))
    series = [
        Series(places, rates(own["c_to_t"], own["c_sites"], fewest), "C to T, 5' end"),
        Series(places, rates(own["g_to_a"], own["g_sites"], fewest), "G to A, 3' end"),
    ]
    return line_chart(series, Axis("distance from the read's end"), Axis("sites", percent, 0.02))


def observed_qualities(counts: Stats, name: str) -> Series:
    bases, errors = np.array(counts["bases"]), np.array(counts["errors"])
    reported = np.flatnonzero(
        np.maximum(errors, bases * 10 ** (np.arange(len(bases)) / -10)) >= FEWEST_ERRORS
    )
    return Series(reported, -10 * np.log10((errors + 1) / (bases + 2))[reported], name, has_dots=True)


def recalibration(stats: Stats) -> str:
    if not (own := stats["recalibration"]):
        return ""
    series = [observed_qualities(own[name], name) for name in ("before", "after") if own[name]]
    if not (highest := max(np.max(own.x, initial=0) for own in series)):
        return ""
    ideal = Series([0, highest], [0, highest], "ideal")
    return line_chart([*series, ideal], Axis("reported quality"), Axis("observed quality"))


def methylation_bias(stats: Stats, context: str, up: Axis) -> str:
    if not stats["methylation"]:
        return ""
    counts = {mate: own[context] for mate, own in stats["methylation"]["cycles"].items()}
    mates = {
        mate: own | {"calls": np.add(own["methylated"], own["unmethylated"]).tolist()}
        for mate, own in counts.items()
    }
    return by_cycle(mates, "methylated", "calls", up)


def methylation_by_context(stats: Stats) -> str:
    if not (own := stats["methylation"]):
        return ""
    shares = {name: methylated_share(counts) for name, counts in own["contexts"].items()}
    if control := own["control"]:
        shares |= {
            f"{name} in {control['name']}": methylated_share(counts)
            for name, counts in control["contexts"].items()
        }
    return bar_chart([(name, share) for name, share in shares.items() if share is not None], SMALL_SHARE, 1)


def mapping_qualities(stats: Stats) -> str:
    counts, limits = np.array(stats["mapq"] or [0]), (0, 1, 10, 20, 30, 60)
    names = "0", "1 to 9", "10 to 19", "20 to 29", "30 to 59", "60 or more"
    shares = [own.sum() / max(counts.sum(), 1) for own in np.split(counts, limits[1:])]
    return bar_chart([*zip(names, shares, strict=True)], SMALL_SHARE, 1) if counts.any() else ""


def plot_sections(stats: Stats) -> list[str]:
    of_depth = "Duplicates are left out." if stats["libraries"] else "Duplicates were not marked."
    lengths = stats["read_lengths"] if stats["damage"] or stats["trimming"] else []
    inserts = stats["insert_sizes"] if stats["release"]["median_insert"] else []
    qualities = by_cycle(stats["qualities"], "quality_sums", "bases", Axis("mean quality", reach=40))
    mismatches = by_cycle(stats["cycles"], "mismatches", "aligned", Axis("aligned bases", percent))
    return [
        section(
            "Methylation by context", "The methylated share of the calls.", methylation_by_context(stats)
        ),
        section(
            "M-bias in CpG",
            "Where a line is not flat, leave those cycles out with --ignore-front or --ignore-tail.",
            methylation_bias(stats, "CpG", Axis("methylated", percent, 1)),
        ),
        section(
            "M-bias in CHH",
            "In most animal tissues, these are failures of the conversion.",
            methylation_bias(stats, "CHH", Axis("methylated", percent, 0.02)),
        ),
        section(
            "Coverage", f"The share of the bases with at least each depth. {of_depth}", coverage_curve(stats)
        ),
        section(
            "Depth along the genome", "The mean of each stretch. Lone peaks are cut off.", depth_along(stats)
        ),
        section("Damage", "Changes at the reference's C and G, as ancient DNA has them.", damage(stats)),
        section("Read length", "Of the mapped reads.", histogram(lengths, "bases", "reads")),
        section("Insert size", "Of proper pairs.", histogram(inserts, "bases", "pairs")),
        section(
            "GC bias",
            f"In windows of {TILE} bases. The second line shows how common each is.",
            gc_bias(stats),
        ),
        section("Quality by cycle", "Cycles that few reads reach are left out.", qualities),
        section(
            "Recalibration",
            "Outside the known sites. Qualities with too few bases to tell are left out.",
            recalibration(stats),
        ),
        section("Mismatches by cycle", "Cycles with few aligned bases are left out.", mismatches),
        section("Mapping quality", "Shares of the mapped reads.", mapping_qualities(stats)),
        section(
            "Depth by contig", f"For up to {MOST_BARS} contigs with the most bases.", contig_depths(stats)
        ),
    ]
