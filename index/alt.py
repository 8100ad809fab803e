"""Reads which contigs are alternative haplotypes, from the .alt file that bwa's `bns_restore` reads."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from index.files import Contig, file_of
from kernelkit.host.files import reading

log = logging.getLogger("sphyra")

ALT_LIKE = re.compile(r"_alt$|_hap\d+$|^HLA-")


def read_alt_names(prefix: Path, contigs: Sequence[Contig]) -> set[str]:
    """Return the contigs whose names start a line of PREFIX.alt, which is a SAM file or a list of names."""
    path, names = file_of(prefix, "alt"), {contig.name for contig in contigs}
    found: set[str] = set()
    if path.exists():
        with reading(path):
            lines = path.read_text("utf-8-sig", "surrogateescape").split("\n")
        listed = {line.partition("\t")[0].strip() for line in lines}
        found = names & listed
        if not found and any(name and not name.startswith("@") for name in listed):
            log.warning("%s names no contig of the index: it is another reference's, or not UTF-8 text", path)
    elif suspects := sorted(filter(ALT_LIKE.search, names)):
        log.warning(
            f"contigs such as {suspects[0]} look like ALT contigs, but there is no {path}, so whatever also "
            "fits one gets a low MAPQ; put the reference's .alt file there, or pass -j if that is intended"
        )
    log.info("read %d ALT contigs", len(found))  # pipelines look for these words
    return found
