"""The options of `sphyra map` that bwa mem has, as a table."""

from mapper.engine.option_table import (
    BISULFITE,
    COPY_COMMENT,
    FILES,
    INTERLEAVED,
    LARGEST_COUNT,
    OptionSpec,
    Syntax,
)
from mapper.engine.option_values import Numbers, Two, amount, one_or_two, up_to_four
from mapper.mem.option_rules import LARGEST_MISMATCH, PAIRED_FIELDS
from mapper.mem.options import Options

LARGEST_SCORE = 1_000_000


def paired_option(letter: str, name: str, text: str, least: int = 0, most: int = LARGEST_COUNT) -> OptionSpec:
    defaults = ",".join(str(getattr(Options, field)) for field in PAIRED_FIELDS[name])
    return OptionSpec(
        letter, name, text, least, most, Syntax(Two, "INT[,INT]", one_or_two(least, most), defaults)
    )


PANELS = {
    FILES: [
        INTERLEAVED,
        COPY_COMMENT,
        OptionSpec("", "phred64", "The qualities are Phred+64, as in Illumina 1.3 to 1.7. Convert them."),
        OptionSpec("V", "contig_description", "Add the contig's FASTA description as XR."),
    ],
    BISULFITE: [
        OptionSpec(
            "", "bisulfite", "Map as bwa-meth does. It implies -T40 -B2 -L10 -U100 -M.", syntax=Syntax(bool)
        ),
        OptionSpec("", "pbat", "The library is PBAT: first mates lack G, not C.", syntax=Syntax(bool)),
        OptionSpec(
            "",
            "keep_chimeras",
            "Do not fail the reads whose longest match is below 44%.",
            syntax=Syntax(bool),
        ),
    ],
    "Seeding": [
        OptionSpec("k", "min_seed_length", "The minimum seed length.", least=1),
        OptionSpec(
            "r", "reseed_factor", "Look for seeds inside a seed that is this many times as long as -k."
        ),
        OptionSpec("s", "reseed_occurrences", "Reseed only a seed with at most this many occurrences."),
        OptionSpec(
            "y",
            "forward_occurrences",
            "End a third-round seed once it has fewer occurrences; 0 skips the round.",
        ),
        OptionSpec(
            "c", "max_occurrences", "If a seed has more occurrences than this, use a sample of them.", least=1
        ),
    ],
    "Chaining": [
        OptionSpec("G", "max_chain_gap", "Seeds this far apart do not chain."),
        OptionSpec("W", "min_chain_weight", "Drop chains that cover fewer bases."),
        OptionSpec("D", "drop_ratio", "Drop a chain below this fraction of an overlapping chain's weight."),
        OptionSpec("X", "mask_level", "Two chains or hits overlap if they share this much of the shorter."),
        OptionSpec(
            "N",
            "max_shadowed_chains",
            "Of the chains that overlap a heavier one, extend fewer than this many.",
        ),
    ],
    "Scoring (-A scales -TdBOELU unless they are given)": [
        OptionSpec("A", "match", "The score of a match.", 1, LARGEST_MISMATCH),
        OptionSpec("B", "mismatch", "The penalty for a mismatch.", 0, LARGEST_MISMATCH),
        paired_option(
            "O", "gap_open", "The penalty for opening a deletion, and an insertion.", 0, LARGEST_SCORE
        ),
        paired_option(
            "E", "gap_extend", "The penalty for each base: a gap of k costs O + kE.", 1, LARGEST_SCORE
        ),
        paired_option("L", "clip", "The penalty for clipping the 5' end, and the 3' end.", 0, LARGEST_SCORE),
        OptionSpec("w", "band", "The width of the band; longer gaps are not found.", 0, LARGEST_SCORE),
        OptionSpec("d", "z_drop", "Stop an extension this far below its best score; 0 turns that off."),
        OptionSpec(
            "x",
            "preset",
            "'intractg', for contigs of the same species, is -B9 -O16 -L5.",
            syntax=Syntax(str, "NAME"),
        ),
    ],
    "Pairs": [
        OptionSpec(
            "K",
            "window",
            "Estimate insert sizes over this many bases at a time.",
            syntax=Syntax(int, "BASES", amount, "100M"),
        ),
        OptionSpec(
            "I",
            "insert_size",
            "Use MEAN[,SD[,MAX[,MIN]]] as the insert size of FR pairs, instead of estimating it.",
            syntax=Syntax(Numbers, "NUMBERS", up_to_four),
        ),
        OptionSpec("U", "unpaired_penalty", "The penalty for a pair that is not proper."),
        OptionSpec("m", "max_rescues", "Try mate rescue near at most this many hits of a read."),
        OptionSpec("S", "skip_rescue", "Skip mate rescue."),
        OptionSpec("P", "skip_pairing", "Skip pairing: choose each mate's position independently."),
    ],
    "Records": [
        OptionSpec("T", "min_score", "The minimum score to report, except in a proper pair.", -LARGEST_COUNT),
        paired_option(
            "h", "xa_hits", "The most hits that XA lists; the second number applies if one is ALT."
        ),
        OptionSpec("z", "xa_ratio", "List a hit in XA only if it has this fraction of the best score."),
        OptionSpec("u", "xb_for_xa", "Write XB in place of XA: each hit also has its score and its MAPQ."),
        OptionSpec("Q", "mapq_length", "Scale MAPQ down for alignments this long; 0 uses seed coverage."),
        OptionSpec("a", "report_all", "Report the secondary alignments of single and unpaired reads."),
        OptionSpec("j", "ignore_alt", "Ignore PREFIX.alt."),
        OptionSpec("5", "five_prime_primary", "Make the 5' part of a split read primary. Implies -q."),
        OptionSpec("q", "keep_split_mapq", "Do not cap a supplementary record's MAPQ by the primary's."),
        OptionSpec("Y", "soft_clip_split", "Soft-clip supplementary records."),
        OptionSpec("M", "split_as_secondary", "Flag the shorter parts of a split read as secondary."),
    ],
}
