"""The options of methylation calls, for the commands and for Python."""

from collections.abc import Mapping
from dataclasses import astuple
from typing import Any

from mapper.engine.option_table import BISULFITE, OptionSpec, Panels, Syntax
from mapper.engine.option_values import HIGHEST_QUALITY, Two
from mapper.engine.trim_options import CUT
from mapper.output.methylation.options import CallOptions

CALLING: Panels = {
    BISULFITE: (
        OptionSpec("", "chg", "Also write PREFIX_CHG.bedGraph."),
        OptionSpec("", "chh", "Also write PREFIX_CHH.bedGraph."),
        OptionSpec("", "merge_context", "Give both strands of a CpG or a CHG one line."),
        OptionSpec("", "call_mapq", "Call methylation only in records with this MAPQ or more.", 0, 255),
        OptionSpec("", "call_quality", "Call only bases with this quality or more.", 1, HIGHEST_QUALITY),
        OptionSpec("", "ignore_front", "Call none of so many first bases of each mate.", syntax=CUT),
        OptionSpec("", "ignore_tail", "Call none of so many last bases of each mate.", syntax=CUT),
        OptionSpec(
            "",
            "control_contig",
            "Measure the conversion rate on this unmethylated contig, such as lambda, and not in CHH.",
            syntax=Syntax(str, "NAME", str),
        ),
    )
}
CALLING_NAMES = [spec.name for specs in CALLING.values() for spec in specs]


def call_options_from(given: Mapping[str, Any]) -> CallOptions:
    values: dict[str, Any] = {
        name: astuple(value) if isinstance(value, Two) else value
        for name in CALLING_NAMES
        if (value := given.get(name)) is not None
    }
    return CallOptions(**values)
