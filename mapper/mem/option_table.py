"""The options of `sphyra map` that set the mapping rules, as a table."""

from mapper.mem.option_rules import LARGEST_MISMATCH, PAIRED_FIELDS
from mapper.mem.options import Options
from sphyra.cli.arguments import Numbers, Two, amount, one_or_two, up_to_four
from sphyra.cli.option_table import LARGEST_COUNT, Rule, Syntax

FILES = "Input and output"
LARGEST_SCORE = 1_000_000
INTERLEAVED = Rule(
    "p", "interleaved", "Neighbours in R1 with the same name are mates; other reads are single."
)
COPY_COMMENT = Rule(
    "C", "copy_comment", "Copy a read's comment to its records: SAM tags as such, other text as CO."
)


def paired_rule(letter: str, name: str, text: str, least: int = 0, most: int = LARGEST_COUNT) -> Rule:
    defaults = ",".join(str(getattr(Options, field)) for field in PAIRED_FIELDS[name])
    return Rule(letter, name, text, least, most, Syntax(Two, "INT[,INT]", one_or_two(least, most), defaults))


PANELS = {
    FILES: [
        INTERLEAVED,
        COPY_COMMENT,
        Rule("V", "contig_description", "Add the contig's FASTA description as XR."),
    ],
    "Seeding": [
        Rule("k", "min_seed_length", "The shortest seed.", least=1),
        Rule("r", "reseed_factor", "Look for seeds inside one that is this many times -k long."),
        Rule("s", "reseed_occurrences", "Do that only if it occurs at most this often."),
        Rule("y", "forward_occurrences", "A third-round seed ends once it is rarer; 0 skips the round."),
        Rule("c", "max_occurrences", "Sample the places of a seed that is commoner.", least=1),
    ],
    "Chaining": [
        Rule("G", "max_chain_gap", "Seeds this far apart do not chain."),
        Rule("W", "min_chain_weight", "Drop chains that cover fewer bases."),
        Rule("D", "drop_ratio", "Drop chains below this share of one that they overlap."),
        Rule("X", "mask_level", "Two chains or hits overlap if they share this much of the shorter."),
        Rule("N", "max_shadowed_chains", "Extend fewer than this many chains that a heavier one overlaps."),
    ],
    "Scoring (-A scales -TdBOELU unless they are given)": [
        Rule("A", "match", "The score of a match.", 1, LARGEST_MISMATCH),
        Rule("B", "mismatch", "The penalty for a mismatch.", 0, LARGEST_MISMATCH),
        paired_rule(
            "O", "gap_open", "The penalty for opening a deletion, and an insertion.", 0, LARGEST_SCORE
        ),
        paired_rule(
            "E", "gap_extend", "The penalty for each base: a gap of k costs O + kE.", 1, LARGEST_SCORE
        ),
        paired_rule("L", "clip", "The penalty for clipping the 5' end, and the 3' end.", 0, LARGEST_SCORE),
        Rule("w", "band", "The width of the band; longer gaps are not found.", 0, LARGEST_SCORE),
        Rule("d", "z_drop", "Stop extending this far below the best score; 0 never does."),
        Rule(
            "x",
            "preset",
            "'intractg', for contigs of the same species, is -B9 -O16 -L5.",
            syntax=Syntax(str, "NAME"),
        ),
    ],
    "Pairs": [
        Rule(
            "K",
            "window",
            r"Estimate insert sizes over this many bases at a time.",
            syntax=Syntax(int, "BASES", amount, "100M"),
        ),
        Rule(
            "I",
            "insert_size",
            r"MEAN\[,SD\[,MAX\[,MIN]]] of inward pairs, in place of the estimate.",
            syntax=Syntax(Numbers, "NUMBERS", up_to_four),
        ),
        Rule("U", "unpaired_penalty", "The penalty for a pair that is not proper."),
        Rule("m", "max_rescues", "Look for a mate beside at most this many hits."),
        Rule("S", "skip_rescue", "Do not look for mates beside hits."),
        Rule("P", "skip_pairing", "Choose each mate's place on its own."),
    ],
    "Records": [
        Rule("T", "min_score", "Report no lower score, but for a mate in a proper pair.", -LARGEST_COUNT),
        paired_rule("h", "xa_hits", "Write XA if it has at most this many hits; and if one of them is ALT."),
        Rule("z", "xa_ratio", "The share of the best score that an XA hit needs."),
        Rule("Q", "mapq_length", "Scale MAPQ down from this alignment length; 0 derives it from seeds."),
        Rule("a", "report_all", "Report the secondary alignments of single and unpaired reads."),
        Rule("j", "ignore_alt", "Ignore PREFIX.alt."),
        Rule("5", "five_prime_primary", "Make the 5' part of a split read primary. Implies -q."),
        Rule("q", "keep_split_mapq", "Do not cap a supplementary record's MAPQ by the primary's."),
        Rule("Y", "soft_clip_split", "Soft-clip supplementary records."),
        Rule("M", "split_as_secondary", "Flag the shorter parts of a split read as secondary."),
    ],
}
