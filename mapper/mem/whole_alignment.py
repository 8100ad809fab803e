"""Set up the global alignment of part of a read to part of the text, as bwa's `bwa_gen_cigar2` does.

Joining hits and finding CIGARs both need it.
"""

from align.kernels.sequence import Sequence, affordable_gaps, other_strand, part
from index.reference import Reference
from kernelkit.language import inline
from mapper.mem.hits import text_between
from mapper.mem.options import Options, scoring_of

WIDEST = 4  # the widest band, as a multiple of -w
BAND_MARGIN = 3


@inline
def on_forward_strand(
    bases: Sequence, reference: Reference, query_start: int, query_end: int, ref_start: int, ref_end: int
) -> tuple[Sequence, Sequence]:
    """Return the query and target on the forward strand, so that gaps are left-aligned on both strands."""
    query, target = part(bases, query_start, query_end), text_between(reference, ref_start, ref_end)
    if ref_start < reference.length:
        return query, target
    return other_strand(query), other_strand(target)


@inline
def usable_band(query_length: int, target_length: int, wanted: int, options: Options) -> int:
    """Return the band to align in, or 0 if the alignment is to have no gap."""
    difference = abs(query_length - target_length)
    if not wanted and not difference:
        return 0
    deletion, insertion = affordable_gaps(scoring_of(options), ((query_length + 1) >> 1) * options.match)
    return max(min((max(deletion, insertion) + difference + 1) >> 1, wanted), difference + BAND_MARGIN)
