"""Whether simulated reads were mapped to where their names say they came from."""

import re
from bisect import bisect_right
from dataclasses import dataclass, field
from pathlib import Path

import pysam

from kernelkit.host.errors import InputError
from kernelkit.host.input_file import InputFile
from mapper.evaluate.differences import BAND_STARTS
from mapper.formats.sam.reader import BamReader

ORIGIN = re.compile(r"sim:\d+:(\d+):(\d+):(\d+)")
TOLERANCE = 20  # bases, for indels near a read's end


@dataclass
class Placements:
    """Counts of primary records; the lists are by MAPQ band."""

    unmapped: int = 0
    mapped: list[int] = field(default_factory=lambda: [0] * len(BAND_STARTS))
    wrong: list[int] = field(default_factory=lambda: [0] * len(BAND_STARTS))

    @property
    def reads(self) -> int:
        return self.unmapped + sum(self.mapped)

    @property
    def right(self) -> int:
        return sum(self.mapped) - sum(self.wrong)

    @property
    def agreement(self) -> float:
        """In per cent."""
        return 100 * self.right / self.reads if self.reads else 100.0


def is_at_origin(record: pysam.AlignedSegment, contig: int, first: int, last: int) -> bool:
    """Return whether the read's unclipped 5' end lies where the fragment starts on its strand."""
    cigar = record.cigartuples or [(pysam.CMATCH, 0)]
    kind, length = cigar[-1 if record.is_reverse else 0]
    clipped = length if kind in (pysam.CSOFT_CLIP, pysam.CHARD_CLIP) else 0
    if record.is_reverse:
        error = (record.reference_end or 0) + clipped - last
    else:
        error = record.reference_start + 1 - clipped - first
    return record.reference_id == contig and abs(error) <= TOLERANCE


def check_placements(path: Path, reference: Path | None = None) -> Placements:
    placements = Placements()
    with BamReader(InputFile(path), reference) as file:
        for record in file.records():
            if record.is_secondary or record.is_supplementary:
                continue
            origin = ORIGIN.fullmatch(record.query_name or "")
            if not origin:
                raise InputError(
                    f"{path}: the name {record.query_name!r} gives no origin; see 'sphyra simulate'"
                )
            if record.is_unmapped:
                placements.unmapped += 1
                continue
            band = bisect_right(BAND_STARTS, record.mapping_quality) - 1
            placements.mapped[band] += 1
            placements.wrong[band] += not is_at_origin(record, *map(int, origin.groups()))
    return placements
