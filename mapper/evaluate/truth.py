"""Whether simulated reads were mapped to where their names say they came from."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import pysam

from kernelkit.errors import InputError

ORIGIN = re.compile(r"sim:\d+:(\d+):(\d+):(\d+)")
TOLERANCE = 20  # bases, for indels near a read's end


@dataclass
class Placements:
    """Primary records; the counters are by MAPQ."""

    unmapped: int = 0
    mapped: Counter[int] = field(default_factory=Counter)
    wrong: Counter[int] = field(default_factory=Counter)

    @property
    def reads(self) -> int:
        return self.unmapped + self.mapped.total()

    @property
    def right(self) -> int:
        return self.mapped.total() - self.wrong.total()


def is_at_origin(record: pysam.AlignedSegment, contig: int, first: int, last: int) -> bool:
    """The read's 5' end, clipped bases included, lies at its strand's start of the fragment."""
    cigar = record.cigartuples or [(pysam.CMATCH, 0)]
    kind, length = cigar[-1 if record.is_reverse else 0]
    clipped = length if kind in (pysam.CSOFT_CLIP, pysam.CHARD_CLIP) else 0
    if record.is_reverse:
        error = (record.reference_end or 0) + clipped - last
    else:
        error = record.reference_start + 1 - clipped - first
    return record.reference_id == contig and abs(error) <= TOLERANCE


def check_placements(records: Iterable[pysam.AlignedSegment]) -> Placements:
    placements = Placements()
    for record in records:
        if record.is_secondary or record.is_supplementary:
            continue
        origin = ORIGIN.fullmatch(record.query_name or "")
        if not origin:
            raise InputError(
                f"the name {record.query_name!r} gives no origin; 'sphyra simulate' makes reads that do"
            )
        if record.is_unmapped:
            placements.unmapped += 1
            continue
        placements.mapped[record.mapping_quality] += 1
        placements.wrong[record.mapping_quality] += not is_at_origin(record, *map(int, origin.groups()))
    return placements
