"""Recognising the common adapters, and the instruments that read darkness as G."""

import logging
import re
from collections.abc import Sequence
from typing import NamedTuple

from mapper.formats.reads import ReadChunk

log = logging.getLogger("sphyra")


class Adapter(NamedTuple):
    name: str
    bases: str


ADAPTERS = (
    Adapter("Illumina TruSeq read 1", "AGATCGGAAGAGCACACGTCTGAACTCCAGTCA"),
    Adapter("Illumina TruSeq read 2", "AGATCGGAAGAGCGTCGTGTAGGGAAAGAGTGT"),
    Adapter("Illumina paired-end", "GATCGGAAGAGCGGTTCAGCAGGAATGCCGAG"),
    Adapter("Illumina single-end", "AGATCGGAAGAGCTCGTATGCCGTCTTCTGCTTG"),
    Adapter("Illumina small RNA", "TGGAATTCTCGGGTGCCAAGGAACTCCAGTCAC"),
    Adapter("Nextera read 1", "CTGTCTCTTATACACATCTCCGAGCCCACGAGAC"),
    Adapter("Nextera read 2", "CTGTCTCTTATACACATCTGACGCTGCCGACGA"),
    Adapter("MGI read 1", "AAGTCGGAGGCCAAGCGGTCTTAGGAAGACAA"),
    Adapter("MGI read 2", "AAGTCGGATCGTAGCCATGTCGTTCTGTGAGCCAAGGAGTTG"),
)
CODES = bytes.maketrans(b"ACGT", bytes(range(4)))
SIGN_BASES, TELLING_BASES = 12, 24  # so many show an adapter; so many tell it from its relatives
FEWEST_WITH_ADAPTER, LEAST_SHARE = 3, 0.001  # of the reads
WARNING_READS, WARNING_SHARE = 5_000, 0.05
# NextSeq 500 and 550 and NovaSeq 6000; then NovaSeq X, NextSeq 1000 and 2000, MiniSeq, MiSeq i100 and iSeq.
TWO_COLOURS = re.compile(r"NS|NB|NDX|A0|(LH|VH|VL|MN|SH|FS)\d+:")


def codes_of(bases: str) -> bytes:
    return bases.encode().translate(CODES)


def commonest_adapter(chunks: Sequence[ReadChunk]) -> tuple[Adapter, int]:
    """Return the adapter that the reads show best, and how often its start occurs in them."""
    text = b" ".join(
        chunk.text.data[start : start + length]
        for chunk in chunks
        for start, length in chunk.reads[["bases", "length"]].tolist()
    )
    signs = {adapter: text.count(codes_of(adapter.bases[:SIGN_BASES])) for adapter in ADAPTERS}
    likely = [adapter for adapter, count in signs.items() if 2 * count >= max(signs.values())]
    best = max(
        likely, key=lambda adapter: signs[adapter] and text.count(codes_of(adapter.bases[:TELLING_BASES]))
    )
    return best, signs[best]


def recognised_adapter(chunks: Sequence[ReadChunk], file_name: str) -> str:
    """Return the bases of the adapter that the first reads of a file have, if any, and log which it is."""
    adapter, count = commonest_adapter(chunks)
    if count < max(FEWEST_WITH_ADAPTER, LEAST_SHARE * sum(len(chunk.reads) for chunk in chunks)):
        log.info("%s shows no common adapter; if it has another, give --adapter", file_name)
        return ""
    log.info("%s has the %s adapter, %s", file_name, *adapter)
    return adapter.bases


def warn_of_adapter(chunk: ReadChunk, file_name: str) -> float:
    """Warn if many of a file's first reads have an adapter, and return their share."""
    first = chunk.part(0, WARNING_READS)
    adapter, count = commonest_adapter([first])
    share = min(count / len(first.reads), 1) if count >= FEWEST_WITH_ADAPTER else 0
    if share >= WARNING_SHARE:
        text = "%.0f%% of the first reads of %s run into the %s adapter; --trim removes it"
        log.warning(text, 100 * share, file_name, adapter.name)
    return share
