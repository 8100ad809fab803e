"""The reference of a CRAM file: its letters, their MD5 sums, and the FASTA that readers will need."""

import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pysam

from index.fasta import Genome
from index.files import Contig
from index.text import BASES, ReferenceLetters
from kernelkit.host.errors import InputError
from kernelkit.host.files import reading

FASTA_SUFFIXES = "", ".fa", ".fasta", ".fna"
BASES_AT_A_TIME, BASES_PER_JOB = 1 << 20, 1 << 24
MOST_THREADS = 8
UPPER_CASE = 0xDF  # a mask
PLAIN = bytes(byte & UPPER_CASE if byte & UPPER_CASE in BASES else ord("N") for byte in range(256))


def index_of(fasta: Path) -> Path:
    return Path(f"{fasta}.fai")


def open_fasta(fasta: Path) -> pysam.FastaFile:
    with reading(fasta):
        fasta.open("rb").close()
    had_index = index_of(fasta).exists()
    try:
        return pysam.FastaFile(str(fasta.absolute()))
    except (OSError, ValueError):
        if had_index:
            raise InputError(f"cannot use {fasta} for CRAM: its .fai may be damaged; delete that") from None
    if index_of(fasta).exists():  # htslib leaves what it could write
        index_of(fasta).unlink()
    raise InputError(
        f"cannot use {fasta} for CRAM: it must be FASTA, plain or from bgzip, with room for a .fai"
    )


def fasta_beside(prefix: Path) -> Path | None:
    """Return the FASTA file that an index seems to be of: its prefix, as such or with a FASTA's suffix."""
    return next((path for suffix in FASTA_SUFFIXES if (path := Path(f"{prefix}{suffix}")).is_file()), None)


def check_reference(fasta: Path, header: pysam.AlignmentHeader) -> None:
    """Refuse a FASTA that lacks a contig of the header, as the right one could not decode the CRAM file."""
    with open_fasta(fasta) as file:
        lengths = dict(zip(file.references, file.lengths, strict=True))
    for name, length in zip(header.references, header.lengths, strict=True):
        if lengths.get(name) != length:
            raise InputError(f"{fasta} is not the index's reference: it has no {name} of {length:,} bases")


class ContigDigest(NamedTuple):
    md5: str
    has_other_gaps: bool  # whether the FASTA has other ambiguous letters than the index


class CramReference:
    """A genome's letters, with their MD5 sums, which threads of its own work out while a job goes on.

    They also compare the bases with those of the FASTA, if there is one that has passed `check_reference`.
    """

    def __init__(self, genome: Genome, fasta: Path | None, threads: int) -> None:
        self.fasta, self._text, self._is_closed = fasta, ReferenceLetters(genome), False
        self._contigs = {contig.name: contig for contig in genome.contigs}
        self._threads = ThreadPoolExecutor(min(threads, MOST_THREADS), "md5")
        self._digests: dict[str, ContigDigest] = {}
        size = max(BASES_PER_JOB, genome.length // (4 * MOST_THREADS))  # each job reads the whole .fai
        groups = groupby(genome.contigs, lambda contig: contig.start // size)
        self._jobs: list[Future[None]] = [self._threads.submit(self._digest, list(own)) for _, own in groups]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed = True
        self._threads.shutdown(cancel_futures=True)

    def _pieces(self, contig: Contig, file: pysam.FastaFile | None) -> Iterator[tuple[bytes, bool]]:
        """Yield a contig's letters piece by piece, each with whether the index has other ambiguous ones."""
        for first in range(0, contig.length, BASES_AT_A_TIME):
            if self._is_closed:
                return
            stop = min(first + BASES_AT_A_TIME, contig.length)
            own = self._text.between(contig.start + first, contig.start + stop)
            given = file.fetch(contig.name, first, stop).encode() if file else own
            if not file or (np.frombuffer(given, np.uint8) & UPPER_CASE).tobytes() == own:
                yield own, False
            elif given.translate(PLAIN) == own.translate(PLAIN):
                yield given.upper(), given.upper() != own
            else:
                raise InputError(
                    f"{self.fasta} is not the index's reference: the bases of {contig.name} differ"
                )

    def _digest(self, contigs: Sequence[Contig]) -> None:
        with open_fasta(self.fasta) if self.fasta else nullcontext() as file, reading(self.fasta or ""):
            for contig in contigs:
                digest, has_other_gaps = hashlib.md5(usedforsecurity=False), False
                for letters, differs in self._pieces(contig, file):
                    digest.update(letters)
                    has_other_gaps |= differs
                self._digests[contig.name] = ContigDigest(digest.hexdigest(), has_other_gaps)

    def is_ready(self) -> bool:
        """Return whether `wait` would return at once. Raise InputError if the FASTA has proved wrong."""
        done = [job.result() for job in self._jobs if job.done()]
        return len(done) == len(self._jobs)

    def wait(self) -> None:
        for job in self._jobs:
            job.result()

    def md5_of(self, name: str) -> str:
        """Return a contig's M5. This and `md5_between` must follow `wait`."""
        return self._digests[name].md5

    def md5_between(self, name: str, first: int, stop: int) -> bytes:
        digest, start = hashlib.md5(usedforsecurity=False), self._contigs[name].start
        fasta = self.fasta if self._digests[name].has_other_gaps else None
        with open_fasta(fasta) if fasta else nullcontext() as file:
            for at in range(first, stop, BASES_AT_A_TIME):
                end = min(at + BASES_AT_A_TIME, stop)
                digest.update(
                    file.fetch(name, at, end).encode().upper()
                    if file
                    else self._text.between(start + at, start + end)
                )
        return digest.digest()
