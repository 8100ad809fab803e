"""The order of `samtools sort`: by contig, position and strand, with unplaced records last."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kernelkit.language import Array, i64, inline, u8
from kernelkit.sorting.search import count_up_to
from mapper.formats.sam.bam_record import CONTIG_AT, POSITION_AT, flag_of, signed
from mapper.formats.sam.flags import REVERSE

MARGIN = 1 << 15  # around a contig, for the clipped bases of a read at its end


def contig_origins(lengths: Sequence[int]) -> NDArray[np.int64]:
    """Return where each contig starts on one axis through all of them, then where unplaced records lie."""
    return np.cumsum([MARGIN, *(length + 2 * MARGIN for length in lengths)], dtype=np.int64)


@inline
def key_at(record: Array[u8], origins: Array[i64], contigs: int, position: int) -> int:
    """Return the sort key that the record would have at this position."""
    contig = signed(record, CONTIG_AT, 4)
    return 2 * (origins[contigs if contig < 0 else contig] + position) + (flag_of(record) & REVERSE != 0)


@inline
def key_of(record: Array[u8], origins: Array[i64], contigs: int) -> int:
    return key_at(record, origins, contigs, signed(record, POSITION_AT, 4))


@inline
def place_of_key(key: int, origins: Array[i64], contigs: int) -> tuple[int, int]:
    """Return the contig and the position of a record with this key."""
    contig = count_up_to(origins + 1, contigs, (key >> 1) + MARGIN)
    return contig if contig < contigs else -1, (key >> 1) - origins[contig]
