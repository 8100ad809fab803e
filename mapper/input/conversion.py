"""How bisulfite reads are converted for mapping, and telling from the first reads whether they should be."""

import logging
from typing import NamedTuple

import numpy as np

from index.bisulfite import A, C, G, T
from kernelkit.host.errors import InputError
from mapper.formats.reads import ReadChunk

log = logging.getLogger("sphyra")

FEWEST_BASES = 2000
RARER, COMMONER = 3, 1.3  # a converted base against its complement, and the base that it has become


class Conversion(NamedTuple):
    """The options for bisulfite and EM-seq reads. Kernels read them too."""

    bisulfite: bool = False
    pbat: bool = False
    keep_chimeras: bool = False


def without_mate_suffixes(chunk: ReadChunk) -> ReadChunk:
    """Cut _R1 and _R2 from the names, as bwa-meth does."""
    lengths, text = chunk.reads["name_length"], chunk.text
    ends = chunk.reads["name"] + lengths
    own = np.flatnonzero((text.take(ends - 2) == ord("R")) & (lengths > 3))
    lengths[own[(text[ends[own] - 3] == ord("_")) & np.isin(text[ends[own] - 1], list(b"12"))]] -= 3
    return chunk


def looks_converted(counts: dict[int, int], old: int, new: int) -> bool:
    return RARER * counts[old] < counts[T - old] and counts[new] > COMMONER * counts[T - new]


def check_conversion(name: str, reads: list[bytes], conversion: Conversion, needs_converted: bool) -> None:
    """Warn if some first mates or single reads are not what the options say. `reads` has their codes."""
    if needs_converted and any(C in read and G in read for read in reads):
        raise InputError(
            "the index is for bisulfite reads; use 'sphyra map --bisulfite' for those, "
            "and for others an index that is built without that option"
        )
    distinct = b"".join(set(reads))  # a few abundant molecules, such as miRNAs, may lack a base by chance
    counts = {base: distinct.count(base) for base in (A, C, G, T)}
    if needs_converted or len(distinct) < FEWEST_BASES:
        return
    if looks_converted(counts, C, T):
        if not conversion.bisulfite or conversion.pbat:
            remedy = "leave out --pbat" if conversion.pbat else "map them with --bisulfite"
            log.warning("the reads of %s have few C, as bisulfite and EM-seq reads do; %s", name, remedy)
    elif looks_converted(counts, G, A):
        if not conversion.pbat:
            log.warning(
                "the reads of %s have few G, as bisulfite reads from PBAT do, and otherwise second mates; "
                "map them with --bisulfite --pbat, or put R1 first",
                name,
            )
    elif conversion.bisulfite:
        log.warning(
            "the reads of %s do not look converted, or their library is not directional; "
            "is --bisulfite right for them?",
            name,
        )
