"""The options of methylation calls. The defaults are MethylDackel's."""

from dataclasses import dataclass, fields

CPG, CHG, CHH, CONTEXTS = range(4)
CONTEXT_NAMES = "CpG", "CHG", "CHH"
OF_FILES = "chg", "chh", "merge_context"  # the others also decide the report's numbers
OF_ENDS = "ignore_front", "ignore_tail"
LEAST_CONVERSION = 0.98
LOW_CONVERSION = "Only {:.1%} of the unmethylated cytosines seem converted, so the calls may be too high."


@dataclass(frozen=True)
class CallOptions:
    chg: bool = False
    chh: bool = False
    merge_context: bool = False
    call_mapq: int = 10
    call_quality: int = 5
    ignore_front: tuple[int, int] = (0, 0)  # of each mate, in the direction of its sequencing
    ignore_tail: tuple[int, int] = (0, 0)
    control_contig: str = ""

    def contexts(self) -> list[int]:
        return [CPG, *[CHG] * self.chg, *[CHH] * self.chh]

    def given(self, names: tuple[str, ...] = ()) -> dict[str, bool]:
        """Return the flags of those among these options, or among all, that differ from their defaults."""
        changed = (own.name for own in fields(self) if getattr(self, own.name) != own.default)
        return {f"--{name.replace('_', '-')}": True for name in changed if name in names or not names}
