"""Taking a read or a pair through the rules of trimming, in fastp's order, and counting what they do."""

from kernelkit.language import Array, Record, atomic_add, i32, i64, inline, kernel, u8
from mapper.formats.reads import SECOND_MATE, SINGLE, Read
from mapper.input.batch import Reads
from mapper.input.trimming.ends import (
    PASSED,
    VERDICTS,
    AdapterCodes,
    MateRules,
    Rules,
    cut_adapter,
    cut_ends,
    cut_poly_g,
    drop_front,
    flaws_of,
    verdict_on,
)
from mapper.input.trimming.overlap import NO_OVERLAP, Overlap, correct_overlap, overlap_of

DROPPED, KEPT, MERGED = range(3)  # a merged pair's second mate is cut to what it adds, and counts as dropped
# The counts, after those of the reads with each verdict.
ADAPTER_READS, ADAPTER_BASES, CORRECTED_READS, CORRECTED_BASES, POLY_G_READS, PAIRS, INSERTS = range(
    VERDICTS, VERDICTS + 7
)
UNKNOWN_INSERT = 512  # longer ones are counted with it
COUNTS = INSERTS + UNKNOWN_INSERT + 1


class Fate(Record):
    """What becomes of a read, and where its bases lay before. Its UMI is the first of those."""

    old_bases: i32
    old_length: i32
    umi_length: i32
    comment_length: i32  # the new one
    kind: i32


@inline
def count_reads(counts: Array[i64], reads_at: int, bases: int) -> None:
    """Count one read, and in the next place its bases, if it has any."""
    if bases:
        atomic_add(counts, reads_at, 1)
        atomic_add(counts, reads_at + 1, bases)


@inline
def cut_alone(text: Array[u8], read: Read, fate: Fate, own: MateRules, rules: Rules) -> bool:
    """Take the UMI, which always leaves a base, and cut the ends. Return whether the read is left."""
    fate.old_bases, fate.old_length = read.bases, read.length
    fate.umi_length, fate.kind = min(own.umi_length, read.length), DROPPED
    if fate.umi_length:
        drop_front(read, min(fate.umi_length + rules.umi_skip, read.length - 1))
    return cut_ends(text, read, own, rules)


@inline
def cut_tail(text: Array[u8], read: Read, rules: Rules, counts: Array[i64]) -> None:
    before = read.length
    if rules.cuts_poly_g:
        cut_poly_g(text, read)
    if read.length < before:
        atomic_add(counts, POLY_G_READS, 1)


@inline
def cut_named(text: Array[u8], read: Read, adapter: AdapterCodes, counts: Array[i64]) -> None:
    count_reads(counts, ADAPTER_READS, cut_adapter(text, read, adapter))


@inline
def insert_size(first: Read, second: Read, overlap: Overlap, rules: Rules) -> int:
    size = first.length + second.length - overlap.length if overlap.shift > 0 else overlap.length
    size += rules.first.front + rules.second.front
    return UNKNOWN_INSERT if overlap.length == NO_OVERLAP else min(size, UNKNOWN_INSERT)


@inline
def cut_pair(text: Array[u8], first: Read, second: Read, rules: Rules, counts: Array[i64]) -> None:
    """Remove what lies past the fragment's ends: by the overlap if that shows it, or else by the adapters."""
    overlap = overlap_of(text, first, second)
    atomic_add(counts, INSERTS + insert_size(first, second, overlap, rules), 1)
    if rules.longest_merged:
        for corrected in correct_overlap(text, first, second, overlap):
            count_reads(counts, CORRECTED_READS, corrected)
    if overlap.shift < 0:
        before = first.length + second.length
        first.length = min(first.length, overlap.length + rules.second.front)
        second.length = min(second.length, overlap.length + rules.first.front)
        atomic_add(counts, ADAPTER_READS, 2)
        atomic_add(counts, ADAPTER_BASES, before - first.length - second.length)
    else:
        cut_named(text, first, rules.first.adapter, counts)
        cut_named(text, second, rules.second.adapter, counts)


@inline
def merges(text: Array[u8], first: Read, second: Read, rules: Rules) -> bool:
    """If the mates overlap, cut the first at the overlap's end and the second to what lies beyond."""
    overlap = overlap_of(text, first, second)
    own, added = (
        overlap.length + max(overlap.shift, 0),
        (second.length - overlap.length) * (overlap.shift > 0),
    )
    if overlap.length == NO_OVERLAP or own + added > rules.longest_merged:
        return False
    first.length, second.length = own, added
    return True


@inline
def trim_single(text: Array[u8], read: Read, fate: Fate, rules: Rules, counts: Array[i64]) -> None:
    if cut_alone(text, read, fate, rules.first, rules):
        cut_tail(text, read, rules, counts)
        cut_named(text, read, rules.single_adapter, counts)
    poor, unknown = flaws_of(text, read)
    verdict = verdict_on(read.length, poor, unknown, rules)
    atomic_add(counts, verdict, 1)
    fate.kind = KEPT if verdict == PASSED else DROPPED


@inline
def trim_pair(
    text: Array[u8], mates: Array[Read], fates: Array[Fate], rules: Rules, counts: Array[i64]
) -> None:
    first, second, is_merged = mates[0], mates[1], False
    has_first = cut_alone(text, first, fates[0], rules.first, rules)
    if cut_alone(text, second, fates[1], rules.second, rules) and has_first:
        for mate in range(2):
            cut_tail(text, mates[mate], rules, counts)
        cut_pair(text, first, second, rules, counts)
        is_merged = rules.longest_merged > 0 and merges(text, first, second, rules)
    (poor, unknown), (mate_poor, mate_unknown) = flaws_of(text, first), flaws_of(text, second)
    if is_merged:
        verdict = verdict_on(first.length + second.length, poor + mate_poor, unknown + mate_unknown, rules)
    else:
        verdict = verdict_on(first.length, poor, unknown, rules)
        verdict = max(verdict, verdict_on(second.length, mate_poor, mate_unknown, rules))
    atomic_add(counts, verdict, 2)
    atomic_add(counts, PAIRS, 1)
    if verdict == PASSED:
        fates[0].kind, fates[1].kind = (MERGED, DROPPED) if is_merged else (KEPT, KEPT)


@kernel
def trim_template(number: int, reads: Reads, rules: Rules, fates: Array[Fate], counts: Array[i64]) -> None:
    """Decide the fate of a single read, or of a first mate and its second."""
    role = reads.items[number].role
    if role == SINGLE:
        trim_single(reads.text, reads.items[number], fates[number], rules, counts)
    elif role != SECOND_MATE:
        trim_pair(reads.text, reads.items + number, fates + number, rules, counts)
