"""sphyra compare"""

import json
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

import pysam
from pysam import AlignedSegment
from typer import Argument, BadParameter, Exit, Option

from mapper.evaluate.compare import Comparison, compare_files
from mapper.evaluate.differences import BAND_STARTS
from mapper.evaluate.truth import Placements, check_placements
from sphyra.cli.console import log

SHOWN_RECORDS = 4  # of one read in one file


def band_names() -> list[str]:
    closed = (f"{low}-{high - 1}" if high - low > 1 else f"{low}" for low, high in pairwise(BAND_STARTS))
    return [*closed, f"{BAND_STARTS[-1]}+"]


def by_band(counts: Sequence[int]) -> dict[str, int]:
    return dict(zip(band_names(), counts, strict=True))


def print_table(rows: dict[str, Sequence[int]]) -> None:
    print(f"{'by MAPQ':22}{'all':>13}" + "".join(f"{name:>13}" for name in band_names()))
    for name, counts in rows.items():
        print(f"{name:22}" + "".join(f"{count:13,}" for count in (sum(counts), *counts)))


def percentage(agreement: float) -> str:
    """Return the agreement as text, which is never rounded up to 100%."""
    return f"{min(agreement, 99.9999) if agreement < 100 else 100:.4f}%"


def print_placements(placements: Placements) -> None:
    share = percentage(placements.agreement)
    print(f"{placements.right:,} of {placements.reads:,} reads ({share}) landed where they came from.")
    print(f"{placements.unmapped:,} are unmapped.\n")
    print_table({"mapped": placements.mapped, "wrongly placed": placements.wrong})


def placements_as_json(placements: Placements) -> dict[str, Any]:
    return {
        "reads": placements.reads,
        "right": placements.right,
        "agreement": placements.agreement,
        "unmapped": placements.unmapped,
        "mapped_by_mapq": by_band(placements.mapped),
        "wrong_by_mapq": by_band(placements.wrong),
    }


def brief(record: AlignedSegment, with_bases: bool) -> str:
    fields = record.to_string().split("\t")
    return " ".join(fields[1:] if with_bases else fields[1:9] + fields[11:])


def print_comparison(comparison: Comparison) -> None:
    share = percentage(comparison.agreement)
    print(f"{sum(comparison.identical):,} of {comparison.reads:,} reads ({share}) have identical records.\n")
    print_table({"identical": comparison.identical} | {kind.name: kind.by_band for kind in comparison.kinds})
    for kind in comparison.kinds:
        print(f"\n{kind.name}, for example:")
        for example in kind.examples:
            print(f"  {(example.a or example.b)[0].query_name}")
            for side, records in zip("AB", example, strict=True):
                for record in records[:SHOWN_RECORDS]:
                    print(f"    {side}: {brief(record, with_bases=kind.name.startswith('bases'))}")


def comparison_as_json(comparison: Comparison) -> dict[str, Any]:
    differences = {
        kind.name: {
            "reads": sum(kind.by_band),
            "by_mapq": by_band(kind.by_band),
            "examples": [
                {
                    side: [record.to_string() for record in records]
                    for side, records in example._asdict().items()
                }
                for example in kind.examples
            ],
        }
        for kind in comparison.kinds
    }
    return {
        "reads": comparison.reads,
        "identical": sum(comparison.identical),
        "agreement": comparison.agreement,
        "identical_by_mapq": by_band(comparison.identical),
        "differences": differences,
        "warnings": comparison.warnings,
    }


def compare_command(
    a: Annotated[Path, Argument(metavar="A", help="SAM, BAM or CRAM, in any order.")],
    b: Annotated[Path | None, Argument(metavar="B", help="The same reads, mapped by another run.")] = None,
    truth: Annotated[
        bool, Option("--truth", help="Compare A with the origins that 'simulate' put in its names.")
    ] = False,
    min_agreement: Annotated[
        float, Option(min=0, max=100, metavar="PERCENT", help="Exit with status 1 if fewer reads agree.")
    ] = 0,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    reference: Annotated[
        Path | None,
        Option(exists=True, dir_okay=False, metavar="FASTA", help="The reference of a CRAM file."),
    ] = None,
) -> None:
    """Count the reads whose records are identical in two files, and sort the rest by how they differ."""
    pysam.set_verbosity(0)  # Sphyra words htslib's failures itself
    if truth == (b is not None):
        raise BadParameter("give two files, or one with --truth")
    a, b = (Path("/dev/stdin") if str(a) == "-" else a), (Path("/dev/stdin") if str(b) == "-" else b)
    if b is None:
        placements = check_placements(a, reference)
        agreement, reads = placements.agreement, placements.reads
        if as_json:
            print(json.dumps(placements_as_json(placements), indent=2))
        else:
            print_placements(placements)
    else:
        comparison = compare_files(a, b, reference)
        agreement, reads = comparison.agreement, comparison.reads
        if as_json:
            print(json.dumps(comparison_as_json(comparison), indent=2))
        else:
            print_comparison(comparison)
        for warning in comparison.warnings:
            log.warning("%s", warning)
    if min_agreement and not reads:
        log.error("there are no reads, so none can show the --min-agreement of %g", min_agreement)
        raise Exit(1)
    if agreement < min_agreement:
        log.error("the agreement of %s is below --min-agreement %g", percentage(agreement), min_agreement)
        raise Exit(1)
