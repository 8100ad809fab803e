"""The options of `sphyra aln`, and of the launcher's aln, samse and sampe, as tables."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from mapper.aln.options import LARGEST_PENALTY, MOST_EDITS, AlnOptions
from mapper.engine.option_table import COPY_COMMENT, FILES, INTERLEAVED, LARGEST_COUNT, OptionSpec, Syntax
from mapper.engine.option_values import Numbers, OptionError, bounded

HIGHEST_QUALITY = 93


def differences(text: str) -> Numbers:
    """Parse -n as a fraction and a count, of which the one that was not given is -1."""
    if re.fullmatch(r"[0-9]+", text) and int(text) <= MOST_EDITS:
        return Numbers([-1, int(text)])
    if (
        re.fullmatch(r"[0-9]*\.[0-9]*([eE]-?[0-9]+)?", text)
        and text.strip(".")[:1].isdigit()
        and 1e-30 < float(text) < 1
    ):
        return Numbers([float(text), -1])
    raise OptionError(
        f"{text!r} is neither a count up to {MOST_EDITS} nor a fraction below 1 with a point, such as 0.01"
    )


def gap_opens(text: str) -> float:
    if not re.fullmatch(r"[-+]?[0-9.]+", text):
        raise OptionError(f"{text!r} is no number: as in bwa aln, -o counts gaps; name the output with -f")
    return bounded(int, 0, MOST_EDITS)(text)


def best_hits(text: str) -> float:
    if text.startswith("@"):
        raise OptionError("as in bwa aln, -R counts hits; give the read group with --read-group")
    return bounded(int, 0, LARGEST_COUNT)(text)


SEARCH = {
    "Search": [
        OptionSpec(
            "n",
            "differences",
            "The maximum differences, or the fraction of alignments that may be missed at 2% errors.",
            syntax=Syntax(Numbers, "NUM", differences, str(AlnOptions.missed_share)),
        ),
        OptionSpec(
            "o",
            "max_opens",
            "The maximum number of gap opens.",
            syntax=Syntax(int, "INT", gap_opens, str(AlnOptions.max_opens)),
        ),
        OptionSpec(
            "e",
            "max_extensions",
            "The maximum number of gap extensions. Unless it is above 0, each counts as a difference.",
            syntax=Syntax(int, "INT", bounded(int, -1, MOST_EDITS), "-1"),
        ),
        OptionSpec("i", "gap_margin", "Keep gaps this far from the read's ends."),
        OptionSpec("L", "log_margin", "Let the -i margin grow with the logarithm of the gaps' length."),
        OptionSpec(
            "d", "deletion_occurrences", "Extend a long deletion only while it has fewer occurrences."
        ),
        OptionSpec(
            "l", "seed_length", "The seed is the read's start; a length above the read's turns it off."
        ),
        OptionSpec("k", "seed_differences", "The maximum number of differences in the seed."),
        OptionSpec("m", "max_entries", "Stop a read's search when its queue holds more entries."),
        OptionSpec(
            "R",
            "max_best_hits",
            "Do not look for suboptimal hits if more than this many are equally best.",
            syntax=Syntax(int, "INT", best_hits, str(AlnOptions.max_best_hits)),
        ),
        OptionSpec("N", "exhaustive", "Find all hits within -n, not only the best and the next. Slow."),
    ],
    "Penalties": [
        OptionSpec("M", "mismatch", "For a mismatch.", most=LARGEST_PENALTY),
        OptionSpec("O", "gap_open", "For a gap's first base.", most=LARGEST_PENALTY),
        OptionSpec("E", "gap_extend", "For each further base.", most=LARGEST_PENALTY),
    ],
}
QUALITIES = [
    OptionSpec(
        "q", "trim_quality", "Trim a 3' end below this quality, down to 35 bases.", most=HIGHEST_QUALITY
    ),
    OptionSpec("I", "phred64", "The qualities are Phred+64, as in Illumina 1.3 to 1.7."),
]
XA_HITS = OptionSpec("n", "xa_hits", "Write XA if a read has at most this many other hits.")
PAIRS = [
    OptionSpec("N", "discordant_xa_hits", "The same limit for mapped mates that are not a proper pair."),
    OptionSpec("a", "max_insert", "The maximum proper insert size, where sizes cannot be estimated."),
    OptionSpec("o", "max_occurrences", "Do not pair a read that has more hits than this."),
    OptionSpec("c", "chimera_rate", "The lower bound on the estimated rate of chimeric pairs.", most=1),
    OptionSpec("s", "skip_rescue", "Skip mate rescue."),
    OptionSpec("A", "skip_insert_estimate", "Do not estimate insert sizes, and so rescue no mate."),
]
ALN = {
    FILES: [INTERLEAVED, COPY_COMMENT, *QUALITIES],
    **SEARCH,
    "Records and pairs (the options of samse and sampe)": [
        spec._replace(letter="") for spec in (XA_HITS, *PAIRS)
    ],
}
BWA_ALN = {
    FILES: [
        *QUALITIES,
        *(
            OptionSpec(letter, name, text, syntax=Syntax(bool))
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
        OptionSpec(
            "B", "barcode_length", "Take barcodes off with a read trimmer.", syntax=Syntax(int, "INT")
        ),
        OptionSpec(
            "Y", "chaste_only", "Take out the reads that failed Casava's filter first.", syntax=Syntax(bool)
        ),
    ],
}
BWA_SAMSE = {"Records": [XA_HITS]}
BWA_SAMPE = {
    "Records and pairs": [
        XA_HITS,
        *PAIRS,
        OptionSpec("P", "preload", "Accepted for bwa's sake.", syntax=Syntax(bool)),
    ]
}


def aln_options_from(arguments: Mapping[str, Any], order: Sequence[str]) -> AlnOptions:
    """Return the options. `arguments` has None for those not given. Of -N and -R, the later holds."""
    given = {
        field.name: value for field in fields(AlnOptions) if (value := arguments.get(field.name)) is not None
    }
    if arguments.get("barcode_length") or arguments.get("chaste_only"):
        raise OptionError("Sphyra has neither -B nor -Y; trim and filter the reads first")
    if limit := arguments.get("differences"):
        given["missed_share"], given["max_differences"] = limit.values
    if (extensions := given.pop("max_extensions", 0)) > 0:
        given |= {"max_extensions": extensions, "long_gaps": True}
    if given.get("exhaustive") and (
        "max_best_hits" not in given or order.index("max_best_hits") < order.index("exhaustive")
    ):
        given["max_best_hits"] = LARGEST_COUNT
    if given.get("chimera_rate") == 0:
        raise OptionError("it must be above 0", "--chimera-rate")
    return AlnOptions(**given, mate_trim_quality=given.get("trim_quality", 0))
