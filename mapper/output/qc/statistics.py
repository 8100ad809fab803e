"""Adding up the counts of a job's records, and turning them into the entries of --stats."""

from typing import Any

import numpy as np
import pysam

from mapper.formats.sam.flags import (
    DUPLICATE,
    MATE_UNMAPPED,
    NOT_PRIMARY,
    PAIRED,
    PROPER_PAIR,
    QC_FAIL,
    READ1,
    READ2,
    SECONDARY,
    SUPPLEMENTARY,
    UNMAPPED,
)
from mapper.formats.sam.header import read_group_fields
from mapper.output.qc.counting import (
    CONTIG_BASES,
    CONTIG_COLUMNS,
    FLAGS,
    IS_DUPLICATE,
    IS_MAPPED,
    IS_MATE,
    IS_PROPER,
    LANE_BASES,
    LANE_COLUMNS,
    LANE_MISMATCHES,
    ORIENTATION_BITS,
    ORIENTATIONS,
    SIZES,
    STARTS,
    Counted,
    Counts,
)
from mapper.output.qc.cycles import BASES, CYCLES, DAMAGE_ROWS, Q30_BASES, QUALITY_SUM
from mapper.output.qc.histograms import Histogram, HistogramSum

MATES = "read1", "read2"


def trimmed(counts: Counts) -> list[int]:
    return list(np.trim_zeros(counts, "b").tolist())


class Statistics:
    """The totals of a job. Its lanes are the header's read groups, and then one for any other reads."""

    def __init__(self, header: pysam.AlignmentHeader, keeps_inserts: bool) -> None:
        self.header, self.lanes = header, [group["ID"] for group in read_group_fields(header)]
        self.contigs = np.zeros((header.nreferences, CONTIG_COLUMNS), np.int64)
        self._tallies = np.zeros(STARTS["lanes"] + LANE_COLUMNS * (len(self.lanes) + 1), np.int64)
        self._long_inserts = HistogramSum() if keeps_inserts else None

    def add(self, counted: Counted) -> None:
        self._tallies += counted.tallies
        self.contigs[counted.first_contig :][: len(counted.contigs)] += counted.contigs
        if self._long_inserts:
            self._long_inserts.add(Histogram(*np.unique(counted.long_inserts, return_counts=True)))

    def _tally(self, name: str) -> Counts:
        return self._tallies[STARTS[name] :][: SIZES.get(name)]

    def flag_counts(self, has_failed: bool) -> dict[str, int]:
        """Return the counts of `samtools flagstat -O json` for passed or failed reads, by its names."""
        flags, apart = self._tally("flags"), self._tally("apart")[2 * has_failed :].tolist()

        def having(present: int, absent: int) -> int:
            mask, wanted = present | absent | QC_FAIL, present | QC_FAIL * has_failed
            return int(flags[np.arange(FLAGS) & mask == wanted].sum())

        return {
            "total": having(0, 0),
            "primary": having(0, NOT_PRIMARY),
            "secondary": having(SECONDARY, 0),
            "supplementary": having(SUPPLEMENTARY, SECONDARY),
            "duplicates": having(DUPLICATE, 0),
            "primary duplicates": having(DUPLICATE, NOT_PRIMARY),
            "mapped": having(0, UNMAPPED),
            "primary mapped": having(0, NOT_PRIMARY | UNMAPPED),
            "paired in sequencing": having(PAIRED, NOT_PRIMARY),
            "read1": having(PAIRED | READ1, NOT_PRIMARY),
            "read2": having(PAIRED | READ2, NOT_PRIMARY),
            "properly paired": having(PAIRED | PROPER_PAIR, NOT_PRIMARY | UNMAPPED),
            "with itself and mate mapped": having(PAIRED, NOT_PRIMARY | UNMAPPED | MATE_UNMAPPED),
            "singletons": having(PAIRED | MATE_UNMAPPED, NOT_PRIMARY | UNMAPPED),
            "with mate mapped to a different chr": apart[0],
            "with mate mapped to a different chr (mapQ >= 5)": apart[1],
        }

    def inserts(self) -> dict[str, Histogram]:
        """Return the insert sizes that Picard counts, by orientation."""
        assert self._long_inserts
        (values, counts), found = self._long_inserts.total(), {}
        for number, short in enumerate(self._tally("inserts").reshape(len(ORIENTATIONS), -1)):
            is_own = values % (1 << ORIENTATION_BITS) == number
            long = Histogram(values[is_own] >> ORIENTATION_BITS, counts[is_own])
            found[ORIENTATIONS[number]] = Histogram.of_counts(short).joined(long)
        return found

    def _lanes(self) -> list[dict[str, Any]]:
        kinds, bits = (
            np.arange(LANE_BASES),
            {
                "mapped": IS_MAPPED,
                "mapped_mates": IS_MATE,
                "properly_paired": IS_PROPER,
                "duplicates": IS_DUPLICATE,
            },
        )
        return [
            {
                "id": name,
                "reads": int(own[kinds].sum()),
                **{key: int(own[kinds[kinds & bit != 0]].sum()) for key, bit in bits.items()},
                "aligned_bases": int(own[LANE_BASES]),
                "mismatches": int(own[LANE_MISMATCHES]),
            }
            for name, own in zip(
                [*self.lanes, ""], self._tally("lanes").reshape(-1, LANE_COLUMNS), strict=True
            )
            if name or own.any()
        ]

    def _by_cycle(self) -> dict[str, Any]:
        steps, mismatches = (self._tally(name).reshape(2, CYCLES) for name in ("cover_steps", "mismatches"))
        cycles, qualities = {}, {}
        for number, own in enumerate(self._tally("qualities").reshape(2, -1, CYCLES)):
            aligned, bases = trimmed(steps[number].cumsum()), trimmed(own[BASES])
            cycles[MATES[number]] = {
                "aligned": aligned,
                "mismatches": mismatches[number, : len(aligned)].tolist(),
            }
            sums, good = own[[QUALITY_SUM, Q30_BASES], : len(bases)].tolist()
            qualities[MATES[number]] = {"bases": bases, "quality_sums": sums, "q30_bases": good}
        return {"cycles": cycles, "qualities": qualities}

    def damage(self) -> dict[str, list[int]]:
        rows = self._tally("damage").reshape(DAMAGE_ROWS, -1).tolist()
        return dict(zip(("c_sites", "c_to_t", "g_sites", "g_to_a"), rows, strict=True))

    def results(self) -> dict[str, Any]:
        """Return the totals as the entries of --stats."""
        passed, failed = self.flag_counts(False), self.flag_counts(True)
        contigs = zip(
            self.header.references, self.header.lengths, self.contigs[:, CONTIG_BASES].tolist(), strict=True
        )
        return {
            "flagstat": {name: count + failed[name] for name, count in passed.items()},
            "failed_qc": failed["total"],
            "mapq": trimmed(self._tally("mapqs")),
            "read_lengths": trimmed(self._tally("lengths")),
            "insert_sizes": trimmed(self._tally("proper_inserts")),
            **self._by_cycle(),
            "lanes": self._lanes(),
            "contigs": [
                {"name": name, "length": length, "aligned_bases": own} for name, length, own in contigs
            ],
        }
