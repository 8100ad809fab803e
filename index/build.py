"""Building the index of a FASTA file."""

import logging
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydivsufsort import divsufsort

from index.fasta import Genome, read_genome
from index.files import (
    COUNT_WORDS,
    GROUP_WORDS,
    SAMPLE_INTERVAL,
    SYMBOLS_PER_GROUP,
    IndexFiles,
    transform_words,
    write_index,
)
from kernelkit.errors import InputError

log = logging.getLogger("sphyra")

ROWS_AT_A_TIME = 1 << 22


def pack(codes: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Four bases a byte, the first in the high bits."""
    padded = np.concatenate([codes, np.zeros(-len(codes) % 4, np.uint8)])
    packed: NDArray[np.uint8] = padded[0::4] << 6 | padded[1::4] << 4 | padded[2::4] << 2 | padded[3::4]
    return packed


def last_column(text: NDArray[np.uint8], suffixes: NDArray[np.integer], primary: int) -> NDArray[np.uint8]:
    """The base before each row's suffix, but for the primary row, which has none."""
    column = np.empty(len(text) + 1, np.uint8)
    column[0] = text[-1]
    for first in range(0, len(text), ROWS_AT_A_TIME):
        column[first + 1 :][:ROWS_AT_A_TIME] = text[suffixes[first : first + ROWS_AT_A_TIME] - 1]
    column[primary:-1] = column[primary + 1 :]
    return column[:-1]


def with_counts(column: NDArray[np.uint8]) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
    """The column as the .bwt file holds it, and how often each base occurs."""
    padding = -len(column) % SYMBOLS_PER_GROUP
    symbols = pack(np.pad(column, (0, padding))).view(">u4").reshape(-1, GROUP_WORDS - COUNT_WORDS)
    groups = np.zeros((len(symbols) + 1, GROUP_WORDS), np.uint32)
    groups[:-1, COUNT_WORDS:] = symbols
    counts = groups.view(np.int64)[:, :4]
    for base in range(4):
        unlike = groups[:-1, COUNT_WORDS:] ^ np.uint32(base * 0x55555555)
        others = np.bitwise_count((unlike | unlike >> 1) & np.uint32(0x55555555)).sum(axis=1, dtype=np.int64)
        counts[1:, base] = np.cumsum(SYMBOLS_PER_GROUP - others)
    counts[-1, 0] -= padding
    totals = counts[-1].copy()
    words = groups.reshape(-1)[: transform_words(len(column))]
    words[-COUNT_WORDS:] = totals.view(np.uint32)  # they follow the last symbol, wherever its group ends
    return words, totals


def index_of(genome: Genome) -> IndexFiles:
    text = np.concatenate([genome.codes, 3 - genome.codes[::-1]])
    suffixes = divsufsort(text)  # of rows 1 and up
    primary = int(suffixes.argmin()) + 1
    samples = np.concatenate([[len(text)], suffixes[SAMPLE_INTERVAL - 1 :: SAMPLE_INTERVAL]], dtype=np.int64)
    column = last_column(text, suffixes, primary)
    del text, suffixes
    words, totals = with_counts(column)
    cumulative = totals.cumsum().tolist()
    return IndexFiles(
        genome.contigs, genome.gaps, pack(genome.codes), primary, cumulative, words, SAMPLE_INTERVAL, samples
    )


def build_index(reference: Path, prefix: Path) -> None:
    if not prefix.parent.is_dir():
        raise InputError(f"cannot write the index {prefix}: there is no folder {prefix.parent}")
    genome = read_genome(reference)
    count = len(genome.contigs)
    log.info("indexing %s bases in %s contig%s", f"{len(genome.codes):,}", f"{count:,}", "s" * (count > 1))
    write_index(prefix, index_of(genome))
