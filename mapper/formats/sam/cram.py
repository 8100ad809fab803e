"""CRAM's side files: the FASTA that its bases refer to, and its index."""

from pathlib import Path
from typing import BinaryIO

import pysam

from index.files import IndexFiles
from index.text import BASES, ReferenceLetters
from kernelkit.host.errors import InputError
from kernelkit.host.files import reading
from mapper.formats.sam.samtools import writing_through

FASTA_SUFFIXES = "", ".fa", ".fasta", ".fna"
BASES_AT_A_TIME = 1 << 22
PLAIN = bytes(byte & ~0x20 if byte & ~0x20 in BASES else ord("N") for byte in range(256))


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


def check_bases(fasta: Path, stored: IndexFiles) -> None:
    """Refuse a FASTA that has passed `check_reference`, but whose bases are not those of the index."""
    text = ReferenceLetters(stored)
    with open_fasta(fasta) as file, reading(fasta):
        for contig in stored.contigs:
            for first in range(0, contig.length, BASES_AT_A_TIME):
                stop = min(first + BASES_AT_A_TIME, contig.length)
                own = text.between(contig.start + first, contig.start + stop)
                if file.fetch(contig.name, first, stop).encode().translate(PLAIN) != own.translate(PLAIN):
                    raise InputError(
                        f"{fasta} is not the index's reference: the bases of {contig.name} differ"
                    )


def index_cram(file: BinaryIO, index: BinaryIO, name: str) -> None:
    """Write the .crai of a complete CRAM file."""
    file.flush()
    with writing_through(["index", "-o", "-", str(file.name)], index, f"the index of {name}"):
        pass
