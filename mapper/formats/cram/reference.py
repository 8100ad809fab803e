"""The reference of a CRAM file: its letters, their MD5 sums, and the FASTA that readers will need."""

import hashlib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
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
BASES_AT_A_TIME = 1 << 20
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
        check_contigs(fasta, dict(zip(file.references, file.lengths, strict=True)), header)


def check_contigs(
    source: Path,
    lengths: Mapping[str, int],
    header: pysam.AlignmentHeader,
    role: str = "the index's reference",
) -> None:
    for name, length in zip(header.references, header.lengths, strict=True):
        if lengths.get(name) != length:
            raise InputError(f"{source} is not {role}: it has no {name} of {length:,} bases")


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
        self._digests: dict[str, ContigDigest] = {}
        groups = [list(own) for _, own in groupby(genome.contigs, lambda own: own.start // BASES_AT_A_TIME)]
        self._groups, threads = iter(groups), min(threads, MOST_THREADS, len(groups))
        self._threads = ThreadPoolExecutor(threads, "md5")
        self._jobs = [self._threads.submit(self._digest) for _ in range(threads)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed = True
        self._threads.shutdown(cancel_futures=True)

    def _checked(self, name: str, own: bytes, given: bytes) -> bytes:
        """Return the FASTA's letters in upper case, if they differ from the index's at most in its gaps."""
        if given == own or (np.frombuffer(given, np.uint8) & UPPER_CASE).tobytes() == own:
            return own
        if given.translate(PLAIN) != own.translate(PLAIN):
            raise InputError(f"{self.fasta} is not the index's reference: the bases of {name} differ")
        return given.upper()

    def _digest_group(self, contigs: Sequence[Contig], file: pysam.FastaFile | None) -> None:
        """Small contigs share a window of the index's letters."""
        window, origin, end = b"", 0, contigs[-1].start + contigs[-1].length
        for name, _, start, length, _ in contigs:
            digest, has_other_gaps = hashlib.md5(usedforsecurity=False), False
            for first in range(start, start + length, BASES_AT_A_TIME):
                if self._is_closed:
                    return
                if (stop := min(first + BASES_AT_A_TIME, start + length)) > origin + len(window):
                    window, origin = self._text.between(first, min(first + BASES_AT_A_TIME, end)), first
                letters = own = window[first - origin : stop - origin]
                if file:
                    letters = self._checked(name, own, file.fetch(name, first - start, stop - start).encode())
                digest.update(letters)
                has_other_gaps |= letters != own
            self._digests[name] = ContigDigest(digest.hexdigest(), has_other_gaps)

    def _digest(self) -> None:
        with open_fasta(self.fasta) if self.fasta else nullcontext() as file, reading(self.fasta or ""):
            for contigs in self._groups:
                self._digest_group(contigs, file)

    def is_ready(self) -> bool:
        """Return whether `wait` would return at once. Raise InputError if the FASTA has proved wrong."""
        done = [job.result() for job in self._jobs if job.done()]
        return len(done) == len(self._jobs)

    def has_failed(self) -> bool:
        return any(job.done() and job.exception() for job in self._jobs)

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
                    else self._text.view_between(start + at, start + end)
                )
        return digest.digest()
