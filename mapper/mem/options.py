"""The parameters of BWA-MEM, each with its letter and the default of bwa's `mem_opt_init`."""

from dataclasses import dataclass

from align.kernels.sequence import Scoring
from kernelkit.language import Record, f32, inline, single


@dataclass(frozen=True)
class Options(Record):
    """The options of `map`. Kernels read them as data, so a new value needs no new compilation.

    Fractions have single precision, as in bwa.
    """

    phred64: bool = False

    # Seeding
    min_seed_length: int = 19  # -k
    reseed_factor: f32 = 1.5  # -r: reseed matches this many times as long as -k,
    reseed_occurrences: int = 10  # -s: if they occur at most this often
    forward_occurrences: int = 20  # -y: a forward seed ends once it is rarer than this
    max_occurrences: int = 500  # -c: a commoner seed is sampled

    # Chaining
    max_chain_gap: int = 10_000  # -G
    min_chain_weight: int = 0  # -W
    drop_ratio: f32 = 0.5  # -D: drop a chain this much lighter than one that it overlaps
    mask_level: f32 = 0.5  # -X: the share of the shorter span at which two overlap
    max_shadowed_chains: int = 1 << 30  # -N

    # Alignment
    match: int = 1  # -A
    mismatch: int = 4  # -B
    deletion_open: int = 6  # -O
    insertion_open: int = 6
    deletion_extend: int = 1  # -E
    insertion_extend: int = 1
    left_clip: int = 5  # -L
    right_clip: int = 5
    band: int = 100  # -w
    z_drop: int = 100  # -d

    # Pairs
    window_bases: int = 100_000_000  # -K: insert sizes are estimated over this many bases
    unpaired_penalty: int = 17  # -U
    max_rescues: int = 50  # -m
    skip_rescue: bool = False  # -S
    skip_pairing: bool = False  # -P
    interleaved: bool = False  # -p
    insert_mean: float = 0.0  # -I: if above 0, these four replace the estimate
    insert_deviation: float = 0.0
    insert_max: int = 0
    insert_min: int = 0

    # Records
    min_score: int = 30  # -T
    mapq_length: int = 50  # -Q: MAPQ shrinks for alignments from this length; 0 uses seed cover instead
    xa_hits_without_alt: int = 5  # -h: XA lists at most these many,
    xa_hits_with_alt: int = 200
    xa_ratio: f32 = 0.8  # -z: each with this share of the best score
    xb_for_xa: bool = False  # -u
    ignore_alt: bool = False  # -j
    report_all: bool = False  # -a
    five_prime_primary: bool = False  # -5
    keep_split_mapq: bool = False  # -q
    soft_clip_split: bool = False  # -Y
    split_as_secondary: bool = False  # -M
    copy_comment: bool = False  # -C
    contig_description: bool = False  # -V


@inline
def scoring_of(options: Options) -> Scoring:
    return Scoring(
        options.match,
        options.mismatch,
        options.deletion_open,
        options.deletion_extend,
        options.insertion_open,
        options.insertion_extend,
    )


@inline
def one_edit(options: Options) -> int:
    """Return the largest drop in score that one mismatch or one gap of a single base can cause."""
    deletion = options.deletion_open + options.deletion_extend
    return max(options.match + options.mismatch, deletion, options.insertion_open + options.insertion_extend)


@inline
def share_of(amount: int, fraction: float) -> float:
    """Multiply in single precision, as bwa does. The rounding decides the cases at a threshold."""
    return single(amount) * single(fraction)
