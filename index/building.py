"""Building the index of a FASTA file."""

import logging
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path

from index import transform
from index.bisulfite import converted_genome
from index.destination import check_destination, check_room
from index.fasta import read_genome
from index.files import SAMPLE_INTERVAL, IndexFiles, write_index
from index.reference import Reference, base_at, place_reference
from index.suffixes import cover, shares, sort
from index.suffixes.cover import rank_cover
from index.suffixes.order import WORD_BASES
from index.suffixes.shares import padded_words, sorted_shares
from index.transform import Transform, add_counts, add_rows, begin_transform
from kernelkit.collectives import SCAN_KERNELS
from kernelkit.devices.device import Device
from kernelkit.host.errors import OutOfDeviceMemoryError
from kernelkit.language import Array, Kernels, i64, kernel, kernels_in

log = logging.getLogger("sphyra")

SHARES = 24  # each costs a pass over the text, so their number must not grow with it
SMALLEST_SHARE = 1 << 24
BYTES_PER_SUFFIX = 48  # of a share, while it is sorted
BYTES_PER_ROW = 1.25  # for the text, the ranks and the files


@kernel
def join_strands(item: int, reference: Reference, words: Array[i64]) -> None:
    """Pack one word of the text to sort, which is the forward strand and then its reverse complement."""
    word = 0
    for position in range(item * WORD_BASES, (item + 1) * WORD_BASES):
        word = word << 2 | (base_at(reference, position) if position < 2 * reference.length else 0)
    words[item] = word


BUILDING_KERNELS: Kernels = (join_strands, *kernels_in(cover, shares, sort, transform), *SCAN_KERNELS)


def share_size(device: Device, rows: int) -> int:
    """Return how many suffixes to sort at a time."""
    affordable = int(device.free_bytes() - BYTES_PER_ROW * rows) // BYTES_PER_SUFFIX
    return max(min(rows // SHARES, affordable), SMALLEST_SHARE)


def transform_of(
    device: Device, reference: Reference, most: int, on_progress: Callable[[float], None]
) -> Transform:
    length, row = 2 * reference.length, 1
    words = device.empty(i64, padded_words(length))
    device.launch(join_strands, len(words), reference, words)
    text = rank_cover(device, words, length, most)
    bwt = begin_transform(device, text)
    for suffixes in sorted_shares(device, text, most):
        add_rows(device, bwt, row, suffixes)
        row += len(suffixes)
        on_progress((row - 1) / length)
    return bwt


def transform_that_fits(
    device: Device, reference: Reference, most: int, on_progress: Callable[[float], None]
) -> Transform:
    """Return the BWT. If another job takes the card's memory, the sort starts again with smaller shares."""
    while True:
        try:
            return transform_of(device, reference, most, on_progress)
        except OutOfDeviceMemoryError:
            if most <= SMALLEST_SHARE:
                raise
        log.warning("the GPU ran out of memory; sorting again, in smaller shares")
        most = max(min(most // 2, share_size(device, 2 * reference.length)), SMALLEST_SHARE)


def build_index(
    device: Device,
    fasta: Path,
    prefix: Path,
    on_progress: Callable[[float], None] = lambda _: None,
    most_suffixes: int = 0,
    bisulfite: bool = False,
) -> None:
    """Write the five index files of a FASTA file, as bwa_idx_build does.

    `on_progress` gets the fraction that is sorted. `most_suffixes` are sorted at a time; 0 suits the device.
    With `bisulfite`, the files are those of the reference as bwa-meth converts it.
    """
    check_destination(fasta, prefix, bisulfite)
    genome = converted_genome(device, read_genome(fasta)) if bisulfite else read_genome(fasta)
    length, count = genome.length, len(genome.contigs)
    check_room(prefix, genome)
    log.info("indexing %s bases in %s contig%s", f"{length:,}", f"{count:,}", "s" * (count > 1))
    device.load(BUILDING_KERNELS)
    reference = place_reference(device, genome.contigs, genome.packed)
    most = most_suffixes or share_size(device, 2 * length)
    bwt = transform_that_fits(device, reference, most, on_progress)
    cumulative = list(accumulate(add_counts(device, bwt.words, 2 * length)))
    words, samples, primary = map(device.download, bwt)
    files = IndexFiles(
        genome.contigs,
        genome.gaps,
        genome.packed,
        int(primary[0]),
        cumulative,
        words,
        SAMPLE_INTERVAL,
        samples,
    )
    write_index(prefix, files)
