"""Score each short seed with its flanks and mark the weak ones, as bwa's `mem_flt_chained_seeds` does.

This applies only to long reads, or under -W.
"""

from math import log as host_log

from align.kernels.batch import line_rows
from align.kernels.local import align_locally, set_task
from align.kernels.rules import Task
from align.kernels.sequence import part
from index.reference import Reference, clamp_to_contig
from kernelkit.arithmetic import log, rounded
from kernelkit.language import Scratch, inline, kernel, lane_count, stack
from mapper.input.batch import Reads, bases_of
from mapper.mem.chains import Chains
from mapper.mem.context import Context
from mapper.mem.hits import text_between
from mapper.mem.options import Options, scoring_of, share_of

FLANK = 50
SURE_LENGTH = 200  # a seed that spans this much with its flanks needs no test
BASES_PER_CHAIN_WEIGHT, BASES_PER_LOG_LENGTH = 1.1, 5.5  # how many bases' score a seed must have
LARGEST_READ_SHARE = 0.05  # if those bases exceed this share of the read, seeds are not tested
WEAK = -1


@inline
def required_score(read_length: int, options: Options) -> int:
    """Return the score that a seed needs, or 0 if the read is too short for the test."""
    bases = BASES_PER_LOG_LENGTH * log(read_length)
    if options.min_chain_weight:
        bases = share_of(options.min_chain_weight, BASES_PER_CHAIN_WEIGHT)
    return 0 if bases > share_of(read_length, LARGEST_READ_SHARE) else rounded(options.match * bases)


@kernel
def score_seeds(
    group: int,
    count: int,
    reads: Reads,
    chains: Chains,
    reference: Reference,
    options: Options,
    scratch: Scratch,
) -> None:
    """Align one seed with its flanks in each lane, and set its score, or WEAK.

    No seed has been dropped yet, so all `count` items of the array are in use.
    """
    tasks, required = stack(Task, lane_count()), stack(int, lane_count())
    for lane in range(lane_count()):
        number = group * lane_count() + lane
        seed, task = chains.seeds[min(number, count - 1)], tasks[lane]
        chain = chains.items[seed.chain]
        bases = bases_of(reads, chain.read)
        first = max(seed.query_start - FLANK, 0)
        stop = min(seed.query_start + seed.length + FLANK, bases.length)
        start, end = seed.ref_start - FLANK, seed.ref_start + seed.length + FLANK
        strand = 0 if seed.ref_start < reference.length else reference.length
        on_strand = min(end, strand + reference.length) - max(start, strand)
        tested = number < count and max(stop - first, on_strand) < SURE_LENGTH
        required[lane] = required_score(bases.length, options) if tested else 0
        start, end = clamp_to_contig(reference, chain.contig, seed.ref_start, start, end)
        query = part(bases, first, stop if required[lane] else first)
        set_task(task, query, text_between(reference, start, end if required[lane] else start), 0)
    align_locally(tasks, scoring_of(options), scratch)
    for lane in range(lane_count()):
        if required[lane]:
            score = tasks[lane].score
            chains.seeds[group * lane_count() + lane].score = score if score >= required[lane] else WEAK


def mark_weak_seeds(context: Context, reads: Reads, chains: Chains) -> None:
    """Give weak seeds the score WEAK, if any read of the batch is long enough for the test."""
    device, _, reference, options = context
    least = options.min_chain_weight or BASES_PER_LOG_LENGTH * host_log(max(reads.longest, 2))
    if least - 1 < LARGEST_READ_SHARE * reads.longest:  # errs towards a launch; the kernel has the rule
        count, scratch = len(chains.seeds), Scratch(line_rows(SURE_LENGTH))
        device.launch(
            score_seeds,
            device.lane_groups(score_seeds, count),
            count,
            reads,
            chains,
            reference,
            options,
            scratch,
        )
