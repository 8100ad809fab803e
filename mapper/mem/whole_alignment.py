"""Aligning a stretch of a read to a stretch of the text from end to end, as merging and CIGARs need."""

from align.kernels.sequence import Sequence, affordable_gaps, letter, other_strand, part, substitution
from index.reference import Reference
from kernelkit.language import inline
from mapper.mem.hits import text_between
from mapper.mem.options import Options, scoring_of

WIDEST = 4  # times the band of the options
BAND_MARGIN = 3


@inline
def on_forward_strand(
    bases: Sequence, reference: Reference, query_start: int, query_end: int, ref_start: int, ref_end: int
) -> tuple[Sequence, Sequence]:
    """Query and target as the forward strand has them, so that gaps sit leftmost there on both strands."""
    query, target = part(bases, query_start, query_end), text_between(reference, ref_start, ref_end)
    if ref_start < reference.length:
        return query, target
    return other_strand(query), other_strand(target)


@inline
def usable_band(query_length: int, target_length: int, wanted: int, options: Options) -> int:
    """The band to align in, or 0 if there is to be no gap."""
    difference = abs(query_length - target_length)
    if not wanted and not difference:
        return 0
    deletion, insertion = affordable_gaps(scoring_of(options), ((query_length + 1) >> 1) * options.match)
    return max(min((max(deletion, insertion) + difference + 1) >> 1, wanted), difference + BAND_MARGIN)


@inline
def ungapped_score(query: Sequence, target: Sequence, options: Options) -> int:
    score, scoring = 0, scoring_of(options)
    for at in range(query.length):
        score += substitution(scoring, letter(query, at), letter(target, at))
    return score
