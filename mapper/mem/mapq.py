"""Compute mapping qualities, as bwa's `mem_approx_mapq_se` does.

The order of the floating-point operations is part of the rule.
"""

from kernelkit.arithmetic import log, rounded
from kernelkit.language import function, inline
from mapper.mem.hits import MemHit
from mapper.mem.options import Options

MAX_MAPQ, MOST_MAPQ_FROM_MATE = 60, 40
PHRED_PER_MATCH = 6.02  # 10 * log10(4)
PHRED_PER_NAT = 4.343  # 10 / log(10)
PHRED_PER_LOG_COVER = 30.0
SURE_IDENTITY = 0.95


@inline
def phred_of(score_lead: int, options: Options) -> float:
    """Convert a lead in alignment score to the phred scale."""
    return PHRED_PER_MATCH * score_lead / options.match


@inline
def penalize_suboptimal(mapq: int, suboptimal_count: int) -> int:
    """Lower a MAPQ for the number of nearly as good alternatives, and clamp it to between 0 and 60."""
    if suboptimal_count:
        mapq -= rounded(PHRED_PER_NAT * log(suboptimal_count + 1))
    return max(0, min(mapq, MAX_MAPQ))


@function
def single_mapq(hit: MemHit, options: Options) -> int:
    """Return the MAPQ of a hit without regard to the read's mate."""
    suboptimal = max(hit.suboptimal_score or options.min_seed_length * options.match, hit.tandem_score)
    if suboptimal >= hit.score:
        return 0
    length = max(hit.query_end - hit.query_start, hit.ref_end - hit.ref_start)
    identity = 1 - (length * options.match - hit.score) / (options.match + options.mismatch) / length
    if options.mapq_length > 0:
        scale = 1.0 if length < options.mapq_length else int(log(options.mapq_length)) / log(length)
        scale *= identity * identity
        mapq = rounded(phred_of(hit.score - suboptimal, options) * scale * scale)
    else:
        mapq = rounded(PHRED_PER_LOG_COVER * (1 - suboptimal / hit.score) * log(max(hit.seed_cover, 1)))
        if identity < SURE_IDENTITY:
            mapq = rounded(mapq * identity * identity)
    return rounded(penalize_suboptimal(mapq, hit.suboptimal_count) * (1.0 - hit.repeat_fraction))


@inline
def paired_mapq(hit: MemHit, pair_mapq: int, options: Options) -> int:
    """Return the MAPQ of a hit in a proper pair, as bwa's `mem_sam_pe` does."""
    mapq = single_mapq(hit, options)
    mapq = max(mapq, min(pair_mapq, mapq + MOST_MAPQ_FROM_MATE))
    return min(mapq, rounded(phred_of(hit.score - hit.tandem_score, options)))
