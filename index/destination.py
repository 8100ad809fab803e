"""Checks, before the long sort, that the index can be written."""

import logging
import shutil
from pathlib import Path

from index.bisulfite import SUFFIX, converted_prefix
from index.fasta import Genome
from index.files import SAMPLE_INTERVAL, SUFFIXES, file_of, transform_words
from kernelkit.host.errors import InputError
from kernelkit.host.outputs import check_writable, refuse_overwriting

log = logging.getLogger("sphyra")

SHORTEST_LINES = len("0 a b\n0 1 0\n"), len("0 1 N\n")  # for a contig and for a gap


def usual_prefix(fasta: Path, bisulfite: bool) -> Path:
    """Return where bwa or bwa-meth would put the index, so that both kinds can lie beside one FASTA."""
    return Path(f"{fasta}{SUFFIX * bisulfite}")


def check_destination(fasta: Path, prefix: Path, bisulfite: bool) -> None:
    """Refuse a prefix whose files cannot be written, or would overwrite the FASTA."""
    if not prefix.parent.is_dir():
        raise InputError(f"cannot write the index {prefix}: there is no folder {prefix.parent}")
    for path in (Path(f"{prefix}.{suffix}") for suffix in SUFFIXES):
        refuse_overwriting([path], [fasta])
        if path.exists() and not path.is_file():
            raise InputError(f"cannot write {path}: it exists and is not a regular file")
        check_writable(path)
    preferred = file_of(converted_prefix(prefix) if bisulfite else prefix, "bwt")
    if preferred != Path(f"{prefix}.bwt"):
        log.warning("%s is of another index, which mapping to %s will use; remove it", preferred, prefix)


def check_room(prefix: Path, genome: Genome) -> None:
    """Refuse a disk with too little room. An earlier index keeps its room until the new one is complete."""
    symbols, (per_contig, per_gap) = 2 * genome.length, SHORTEST_LINES
    needed = genome.packed.nbytes + 4 * transform_words(symbols) + 8 * (symbols // SAMPLE_INTERVAL)
    needed += per_contig * len(genome.contigs) + per_gap * len(genome.gaps)
    disk = shutil.disk_usage(Path(f"{prefix}.bwt").resolve().parent)
    if disk.total and disk.free < needed:  # some network file systems state no size
        raise InputError(
            f"cannot write the index {prefix}: it needs {needed:,} bytes, and {disk.free:,} are free"
        )
