"""Which records Picard's CollectWgsMetrics leaves out, and why. It counts their bases by the first reason."""

import numpy as np
from numpy.typing import NDArray

from kernelkit.language import Array, i64, inline, popcount, u8
from mapper.formats.sam.bam_record import (
    BAM_LETTERS,
    LENGTH_AT,
    MAPQ_AT,
    base_code,
    bases_at,
    flag_of,
    unsigned,
)
from mapper.formats.sam.contigs import CHUNK_BASES, differing
from mapper.formats.sam.flags import DUPLICATE, MATE_UNMAPPED, PAIRED, REVERSE, UNMAPPED

LEAST_MAPQ, LEAST_QUALITY, DEPTH_CAP = 20, 20, 250
REASONS = "ADAPTER", "MAPQ", "DUPE", "UNPAIRED", "BASEQ", "OVERLAP", "CAPPED"  # as in the columns' names
ADAPTER, LOW_MAPQ, DUPLICATED, UNPAIRED, LOW_QUALITY, OVERLAPPING, CAPPED, NOT_EXCLUDED = range(8)
ILLUMINA_ADAPTERS = (
    "AATGATACGGCGACCACCGAGATCTACACTCTTTCCCTACACGACGCTCTTCCGATCT",
    "AGATCGGAAGAGCTCGTATGCCGTCTTCTGCTTG",
    "AGATCGGAAGAGCGGTTCAGCAGGAATGCCGAGACCGATCTCGTATGCCGTCTTCTGCTTG",
    "AGATCGGAAGAGCACACGTCTGAACTCCAGTCACNNNNNNNNATCTCGTATGCCGTCTTCTGCTTG",
)
MOST_ADAPTER_ERRORS = 1


def adapter_chunks() -> NDArray[np.int64]:
    """Return each CHUNK_BASES of the adapters on both strands, in BAM's codes, after their count."""
    turned = (adapter.translate(str.maketrans("ACGT", "TGCA"))[::-1] for adapter in ILLUMINA_ADAPTERS)
    strands = [*ILLUMINA_ADAPTERS, *turned]
    parts = {own[at : at + CHUNK_BASES] for own in strands for at in range(len(own) - CHUNK_BASES + 1)}
    chunks = [
        int("".join(f"{BAM_LETTERS.index(letter):x}" for letter in part), 16)
        for part in parts
        if part.count("N") <= MOST_ADAPTER_ERRORS
    ]
    return np.array([len(chunks), *chunks], np.uint64).view(np.int64)


@inline
def starts_as_adapter(record: Array[u8], adapters: Array[i64]) -> bool:
    length, bases, chunk = unsigned(record, LENGTH_AT, 4), record + bases_at(record), 0
    if length < CHUNK_BASES:
        return False
    first = length - CHUNK_BASES if flag_of(record) & (REVERSE | UNMAPPED) == REVERSE else 0
    for at in range(first, first + CHUNK_BASES):
        chunk = chunk << 4 | base_code(bases, at)
    for number in range(1, adapters[0] + 1):
        if popcount(differing(chunk, adapters[number])) <= MOST_ADAPTER_ERRORS:
            return True
    return False


@inline
def reason_to_exclude(record: Array[u8], adapters: Array[i64]) -> int:
    """Return the reason for a record that is not secondary, or NOT_EXCLUDED."""
    if (flag_of(record) & UNMAPPED or not record[MAPQ_AT]) and starts_as_adapter(record, adapters):
        return ADAPTER
    if record[MAPQ_AT] < LEAST_MAPQ:
        return LOW_MAPQ
    if flag_of(record) & DUPLICATE:
        return DUPLICATED
    return NOT_EXCLUDED if flag_of(record) & (PAIRED | MATE_UNMAPPED) == PAIRED else UNPAIRED
