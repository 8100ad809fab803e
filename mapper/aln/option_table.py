"""The options of `sphyra aln`, and of the launcher's aln, samse and sampe, as tables."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from typer import BadParameter

from mapper.aln.options import LARGEST_PENALTY, MOST_EDITS, AlnOptions
from mapper.mem.option_table import COPY_COMMENT, FILES, INTERLEAVED
from sphyra.cli.arguments import Numbers, bounded
from sphyra.cli.option_table import LARGEST_COUNT, Rule, Syntax

HIGHEST_QUALITY = 93


def differences(text: str) -> Numbers:
    """The share, or -1, and the count, or -1."""
    if re.fullmatch(r"[0-9]+", text) and int(text) <= MOST_EDITS:
        return Numbers([-1, int(text)])
    if (
        re.fullmatch(r"[0-9]*\.[0-9]*([eE]-?[0-9]+)?", text)
        and text.strip(".")[:1].isdigit()
        and 1e-30 < float(text) < 1
    ):
        return Numbers([float(text), -1])
    raise BadParameter(
        f"{text!r} is neither a count up to {MOST_EDITS} nor a fraction below 1 with a point, such as 0.01"
    )


def gap_opens(text: str) -> float:
    if not re.fullmatch(r"[-+]?[0-9.]+", text):
        raise BadParameter(f"{text!r} is no number: as in bwa aln, -o counts gaps; name the output with -f")
    return bounded(int, 0, MOST_EDITS)(text)


def best_hits(text: str) -> float:
    if text.startswith("@"):
        raise BadParameter("as in bwa aln, -R counts hits; give the read group with --read-group")
    return bounded(int, 0, LARGEST_COUNT)(text)


SEARCH = {
    "Search": [
        Rule(
            "n",
            "differences",
            "The most in a read: a count, or the share of true places that may be missed at 2% errors.",
            syntax=Syntax(Numbers, "NUM", differences, str(AlnOptions.missed_share)),
        ),
        Rule(
            "o",
            "max_opens",
            "The most gaps.",
            syntax=Syntax(int, "INT", gap_opens, str(AlnOptions.max_opens)),
        ),
        Rule(
            "e",
            "max_extensions",
            "The most bases that gaps may grow by. Unless it is above 0, each counts as a difference.",
            syntax=Syntax(int, "INT", bounded(int, -1, MOST_EDITS), "-1"),
        ),
        Rule("i", "gap_margin", "Keep gaps this far from the read's ends."),
        Rule("L", "log_margin", "Widen that by the logarithm of the gaps so far, not by their length."),
        Rule("d", "deletion_occurrences", "Grow a long deletion only while it has fewer places."),
        Rule("l", "seed_length", "The seed is the read's start; a length above the read's turns it off."),
        Rule("k", "seed_differences", "The most differences in the seed."),
        Rule("m", "max_entries", "End a search whose queue holds more."),
        Rule(
            "R",
            "max_best_hits",
            "Look for no worse hits if more places are equally best.",
            syntax=Syntax(int, "INT", best_hits, str(AlnOptions.max_best_hits)),
        ),
        Rule("N", "exhaustive", "Find all hits within -n, not only the best and the next. Slow."),
    ],
    "Penalties": [
        Rule("M", "mismatch", "For a mismatch.", most=LARGEST_PENALTY),
        Rule("O", "gap_open", "For a gap's first base.", most=LARGEST_PENALTY),
        Rule("E", "gap_extend", "For each further base.", most=LARGEST_PENALTY),
    ],
}
QUALITIES = [
    Rule("q", "trim_quality", "Trim a 3' end below this quality, down to 35 bases.", most=HIGHEST_QUALITY),
    Rule("I", "phred64", "Qualities count from '@', as in Illumina 1.3 to 1.7."),
]
XA_HITS = Rule("n", "xa_hits", "Write XA if a read has at most this many other places.")
PAIRS = [
    Rule("N", "discordant_xa_hits", "Or this many, if both mates have places but are no proper pair."),
    Rule("a", "max_insert", "The longest proper insert where sizes cannot be estimated."),
    Rule("o", "max_occurrences", "Do not pair a read that has more places."),
    Rule("c", "chimera_rate", "The least share of pairs that are taken to be chimeras.", most=1),
    Rule("s", "skip_rescue", "Do not look for a read beside its mate."),
    Rule("A", "skip_insert_estimate", "Do not estimate insert sizes, and so rescue no mate."),
]
ALN = {
    FILES: [INTERLEAVED, COPY_COMMENT, *QUALITIES],
    **SEARCH,
    "Records and pairs (the options of samse and sampe)": [
        rule._replace(letter="") for rule in (XA_HITS, *PAIRS)
    ],
}
BWA_ALN = {
    FILES: [
        *QUALITIES,
        *(
            Rule(letter, name, text, syntax=Syntax(bool))
            for letter, name, text in (
                ("b", "bam", "The reads are BAM."),
                ("0", "singles", "With -b, take the reads that have no mate."),
                ("1", "first_mates", "With -b, take the first mates."),
                ("2", "second_mates", "With -b, take the second mates."),
            )
        ),
    ],
    **SEARCH,
    "Refused": [
        Rule("B", "barcode_length", "Take barcodes off with a read trimmer.", syntax=Syntax(int, "INT")),
        Rule(
            "Y", "chaste_only", "Take out the reads that failed Casava's filter first.", syntax=Syntax(bool)
        ),
    ],
}
BWA_SAMSE = {"Records": [XA_HITS]}
BWA_SAMPE = {
    "Records and pairs": [
        XA_HITS,
        *PAIRS,
        Rule("P", "preload", "Accepted for bwa's sake.", syntax=Syntax(bool)),
    ]
}


def aln_options_from(arguments: Mapping[str, Any], order: Sequence[str]) -> AlnOptions:
    """`arguments` has None for an option that was not given. Of -N and -R, the later in `order` holds."""
    given = {
        field.name: value for field in fields(AlnOptions) if (value := arguments.get(field.name)) is not None
    }
    if arguments.get("barcode_length") or arguments.get("chaste_only"):
        raise BadParameter("Sphyra has neither -B nor -Y; trim and filter the reads first")
    if limit := arguments.get("differences"):
        given["missed_share"], given["max_differences"] = limit.values
    if (extensions := given.pop("max_extensions", 0)) > 0:
        given |= {"max_extensions": extensions, "long_gaps": True}
    if given.get("exhaustive") and (
        "max_best_hits" not in given or order.index("max_best_hits") < order.index("exhaustive")
    ):
        given["max_best_hits"] = LARGEST_COUNT
    if given.get("chimera_rate") == 0:
        raise BadParameter("it must be above 0", param_hint="--chimera-rate")
    return AlnOptions(**given, mate_trim_quality=given.get("trim_quality", 0))
