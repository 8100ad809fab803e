"""The options of trimming, for the commands and for Python."""

import re
from collections.abc import Collection, Mapping
from dataclasses import astuple
from typing import Any

from mapper.engine.option_table import OptionSpec, Panels, Syntax
from mapper.engine.option_values import OptionError, Two, one_or_two
from mapper.input.trimming.options import AUTO, OFF, ON, UMI_READS, TrimOptions

SHORTEST_ADAPTER, LONGEST_CUT, LONGEST_UMI, LONGEST_WINDOW, BEST_QUALITY = 4, 1_000_000, 100, 1000, 93


def adapter_bases(text: str) -> str:
    if not re.fullmatch(f"[ACGT]{{{SHORTEST_ADAPTER},}}", bases := text.strip().upper()):
        raise OptionError(f"{text!r} is not {SHORTEST_ADAPTER} or more of A, C, G and T")
    return bases


def size_and_quality(text: str) -> Two:
    parts = re.fullmatch("([0-9]{1,9})[,:]([0-9]{1,9})", text)
    if not parts or not (1 <= int(parts[1]) <= LONGEST_WINDOW and 1 <= int(parts[2]) <= BEST_QUALITY):
        raise OptionError(
            f"{text!r} is not a size up to {LONGEST_WINDOW} and a quality up to {BEST_QUALITY}, such as 4,20"
        )
    return Two(int(parts[1]), int(parts[2]))


def choice_of(words: Collection[str], default: str) -> Syntax:
    def parse(text: str) -> str:
        if text not in words:
            raise OptionError(f"{text!r} is not one of {', '.join(words)}")
        return text

    return Syntax(str, "|".join(words), parse, default)


ADAPTER, CUT = Syntax(str, "BASES", adapter_bases), Syntax(Two, "INT[,INT]", one_or_two(0, LONGEST_CUT))
TRIMMING: Panels = {
    "Trimming, as by fastp (each of these implies --trim)": (
        OptionSpec("", "trim", "Cut adapters and poly-G tails, and drop poor reads.", syntax=Syntax(bool)),
        OptionSpec("", "adapter", "The adapter of single reads, or of first mates.", syntax=ADAPTER),
        OptionSpec("", "adapter2", "That of second mates, if it differs.", syntax=ADAPTER),
        OptionSpec("", "min_length", "Drop the reads that end up shorter, with their mates."),
        OptionSpec("", "trim_front", "Cut so many bases from the start of each mate.", syntax=CUT),
        OptionSpec("", "trim_tail", "Cut so many bases from the end of each mate.", syntax=CUT),
        OptionSpec(
            "",
            "quality_window",
            "Cut a read from the first window with a lower mean quality.",
            syntax=Syntax(Two, "SIZE,QUALITY", size_and_quality),
        ),
        OptionSpec(
            "",
            "poly_g",
            "Cut tails of G. 'auto' does so if the names are those of a two-colour instrument.",
            syntax=choice_of((AUTO, ON, OFF), AUTO),
        ),
        OptionSpec("", "umi_length", "Move so many first bases to the name, for --umi name.", 0, LONGEST_UMI),
        OptionSpec("", "umi_read", "The mate that starts with the UMI.", syntax=choice_of(UMI_READS, "1")),
        OptionSpec("", "umi_skip", "Also drop so many bases after the UMI.", 0, LONGEST_CUT),
        OptionSpec("", "merge_mates", "Join mates that overlap, and map them as single reads."),
    )
}
TRIMMING_NAMES = [spec.name for specs in TRIMMING.values() for spec in specs]


def trim_options_from(given: Mapping[str, Any]) -> TrimOptions | None:
    """Return the options among a command's arguments, or None if they ask for no trimming."""
    values: dict[str, Any] = {
        name: astuple(value) if isinstance(value, Two) else value
        for name in TRIMMING_NAMES
        if (value := given.get(name)) is not None and value is not False
    }
    if values and given.get("trim") is False:
        raise OptionError("it is False, although another option asks for trimming", "--trim")
    for name in {"umi_read", "umi_skip"} & values.keys():
        if not values.get("umi_length"):
            raise OptionError("it needs --umi-length", f"--{name.replace('_', '-')}")
    return TrimOptions(**{name: values[name] for name in values.keys() - {"trim"}}) if values else None
