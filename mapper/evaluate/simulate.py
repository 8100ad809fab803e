"""Simulating read pairs that carry their origin in their names.

A pair is named sim:NUMBER:CONTIG:START:END, with the contig counted from 0 and the 1-based first and last
base of its fragment.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from index.fasta import Genome
from kernelkit.host.errors import InputError
from mapper.evaluate.methylome import Methylome, Molecules, Treatment
from mapper.formats.reads import PHRED_OFFSET

LETTERS = np.frombuffer(b"ACGT", np.uint8)
BASES_AT_A_TIME = 1 << 21
LOWEST_QUALITY, HIGHEST_QUALITY = 2, 40


@dataclass(frozen=True)
class SimulatedLibrary:
    pairs: int = 10_000
    read_length: int = 150
    insert_mean: float = 400
    insert_deviation: float = 50
    substitution_rate: float = 0.005
    indel_rate: float = 0.0003
    seed: int = 1
    treatment: Treatment | None = None


def unambiguous_regions(genome: Genome) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the starts and ends of the regions that cross neither a contig's end nor an ambiguous base."""
    starts = [contig.start for contig in genome.contigs] + [gap.start + gap.length for gap in genome.gaps]
    ends = [contig.start + contig.length for contig in genome.contigs] + [gap.start for gap in genome.gaps]
    return np.sort(starts), np.sort(ends)


def simulate_reads(
    genome: Genome,
    origins: NDArray[np.int64],
    step: int,
    library: SimulatedLibrary,
    random: np.random.Generator,
    molecules: Molecules | None,
) -> NDArray[np.uint8]:
    """Return a read with errors from each origin, on the forward strand or, for step -1, the reverse."""
    events = random.random((len(origins), library.read_length))
    inserted = events < library.indel_rate / 2
    after_deletion = ~inserted & (events < library.indel_rate)
    offsets = np.cumsum(1 + after_deletion.astype(np.int64) - inserted, axis=1) - 1
    places = np.clip(origins[:, None] + step * offsets, 0, len(genome.codes) - 1)
    bases = molecules.bases_at(places) if molecules else genome.codes[places]
    changed = inserted | (events > 1 - library.substitution_rate)
    bases[changed] ^= random.integers(1, 4, int(changed.sum()), np.uint8)
    return np.asarray(LETTERS[bases if step > 0 else 3 - bases])


def write_pairs(genome: Genome, library: SimulatedLibrary, *writers: Callable[[bytes], object]) -> None:
    """Simulate the library, and pass its FASTQ text to the two writers, one for each mate."""
    random, length = np.random.default_rng(library.seed), library.read_length
    starts, ends = unambiguous_regions(genome)
    weights = np.maximum(ends - starts - length + 1, 0)
    if not weights.any():
        raise InputError(f"the reference has no stretch of {length} unambiguous bases to take a read from")
    methylome = Methylome(genome, library.treatment, library.seed) if library.treatment else None
    contig_starts = np.array([contig.start for contig in genome.contigs])
    phred = round(-10 * np.log10(max(library.substitution_rate, 1e-9)))
    qualities = bytes([PHRED_OFFSET + min(max(phred, LOWEST_QUALITY), HIGHEST_QUALITY)]) * length
    pairs_at_a_time = max(BASES_AT_A_TIME // length, 1)
    for done in range(0, library.pairs, pairs_at_a_time):
        count = min(pairs_at_a_time, library.pairs - done)
        region = random.choice(len(starts), count, p=weights / weights.sum())
        sizes = random.normal(library.insert_mean, library.insert_deviation, count).round().astype(np.int64)
        sizes = np.clip(sizes, length, (ends - starts)[region])
        firsts = random.integers(starts[region], ends[region] - sizes, endpoint=True)
        molecules = methylome.molecules(random, count) if methylome else None
        forward = simulate_reads(genome, firsts, 1, library, random, molecules)
        reverse = simulate_reads(genome, firsts + sizes - 1, -1, library, random, molecules)
        contigs = np.searchsorted(contig_starts, firsts, side="right") - 1
        flipped = molecules.starts_in_reverse() if molecules else random.random(count) < 0.5
        offsets = firsts - contig_starts[contigs]
        pairs = []
        for at in range(count):
            name = b"@sim:%d:%d:%d:%d" % (done + at, contigs[at], offsets[at] + 1, offsets[at] + sizes[at])
            one, two = (
                b"%s\n%s\n+\n%s\n" % (name, mates[at].tobytes(), qualities) for mates in (forward, reverse)
            )
            pairs.append((two, one) if flipped[at] else (one, two))
        for write, records in zip(writers, zip(*pairs, strict=True), strict=True):
            write(b"".join(records))
