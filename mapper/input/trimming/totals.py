"""What trimming did to some reads. Totals add up, and a shard stores them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from align.kernels.sequence import N
from mapper.input.trimming.cycles import COLUMNS, Cycles, no_cycles
from mapper.input.trimming.ends import LOW_QUALITY, PASSED, TOO_MANY_N, TOO_SHORT, VERDICTS
from mapper.input.trimming.templates import ADAPTER_BASES, ADAPTER_READS, COUNTS, POLY_G_READS

ARRAYS = "counts", "before", "after", "merged"


def summed(one: Cycles, other: Cycles) -> Cycles:
    longer, shorter = (one, other) if len(one) >= len(other) else (other, one)
    total = longer.copy()
    total[: len(shorter)] += shorter
    return total


@dataclass
class TrimTotals:
    counts: NDArray[np.int64] = field(default_factory=lambda: np.zeros(COUNTS, np.int64))
    before: Cycles = field(default_factory=no_cycles)
    after: Cycles = field(default_factory=no_cycles)  # without the merged reads
    merged: Cycles = field(default_factory=no_cycles)
    merges_mates: bool = False
    lanes: list[dict[str, Any]] = field(default_factory=list)  # the ID, the adapters and `numbers` of each

    def add(self, other: "TrimTotals") -> None:
        self.counts = self.counts + other.counts
        self.before, self.after = summed(self.before, other.before), summed(self.after, other.after)
        self.merged = summed(self.merged, other.merged)
        self.merges_mates, self.lanes = self.merges_mates or other.merges_mates, [*self.lanes, *other.lanes]

    def numbers(self) -> dict[str, int]:
        """Return the counts of --stats. Every read has passed, or failed for one reason."""
        places = {
            "passed": PASSED,
            "low_quality": LOW_QUALITY,
            "too_many_n": TOO_MANY_N,
            "too_short": TOO_SHORT,
            "with_adapter": ADAPTER_READS,
            "adapter_bases": ADAPTER_BASES,
            "with_poly_g": POLY_G_READS,
        }
        return {
            "reads": int(self.counts[:VERDICTS].sum()),
            **{name: int(self.counts[at]) for name, at in places.items()},
            "merged_pairs": int(self.merged[:1, :, : N + 1].sum()),
        }

    def stored(self) -> dict[str, Any]:
        """Return the totals as JSON can hold them."""
        return vars(self) | {name: getattr(self, name).ravel().tolist() for name in ARRAYS}

    @classmethod
    def restored(cls, stored: Mapping[str, Any]) -> Self:
        """Return the totals of `stored`, or raise KeyError, TypeError or ValueError if it is damaged."""
        shapes = {name: (COUNTS,) if name == "counts" else (-1, 2, COLUMNS) for name in ARRAYS}
        arrays = {name: np.array(stored[name], np.int64).reshape(shapes[name]) for name in ARRAYS}
        return cls(**{**stored, **arrays})
