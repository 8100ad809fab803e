"""What a Python caller's keywords ask for. They are the long names of the command's options."""

from collections.abc import Mapping
from typing import Any

from mapper.aln.option_table import ALN, aln_options_from
from mapper.aln.options import AlnOptions
from mapper.aln.pipeline import Aln
from mapper.engine.algorithm import Algorithm
from mapper.engine.option_table import Panels, syntax_of
from mapper.engine.option_values import OptionError
from mapper.engine.trim_options import TRIMMING, TRIMMING_NAMES, trim_options_from
from mapper.input.trimming.options import TrimOptions
from mapper.mem.option_rules import conversion_from, options_from
from mapper.mem.option_table import PANELS
from mapper.mem.options import Options
from mapper.mem.pipeline import Mem
from mapper.output.methylation.option_table import CALLING, call_options_from
from mapper.output.methylation.options import CallOptions


def parsed(given: Mapping[str, Any], panels: Panels, defaults: type, command: str) -> dict[str, Any]:
    """Return the arguments that the same values would give on the command line."""
    specs = {spec.name: spec for panel in panels.values() for spec in panel}
    arguments = dict.fromkeys(specs)
    for name, value in given.items():
        if name not in specs:
            raise TypeError(
                f"Mapper has no option {name!r}; the names are the long ones of 'sphyra {command}'"
            )
        syntax = syntax_of(specs[name], defaults)
        if value is None:
            continue
        if (syntax.kind is bool) != isinstance(value, bool):
            raise TypeError(
                f"{name} takes {'True or False' if syntax.kind is bool else 'a value'}, not {value!r}"
            )
        text = ",".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
        try:
            arguments[name] = syntax.parser(text) if syntax.parser else value
        except OptionError as error:
            raise ValueError(f"{name}: {error}") from None
    return arguments


def trimming_for(keywords: Mapping[str, Any]) -> TrimOptions | None:
    given = {name: value for name, value in keywords.items() if name in TRIMMING_NAMES}
    return trim_options_from(parsed(given, TRIMMING, TrimOptions, "map"))


def calls_for(keywords: Mapping[str, Any]) -> CallOptions:
    return call_options_from(parsed(keywords, CALLING, CallOptions, "map"))


def algorithm_for(name: str, keywords: Mapping[str, Any]) -> Algorithm:
    given = {name: value for name, value in keywords.items() if name not in TRIMMING_NAMES}
    if name == "mem":
        arguments = parsed(given, PANELS, Options, "map")
        return Mem(options_from(arguments), conversion_from(arguments))
    if name == "aln":
        return Aln(aln_options_from(parsed(given, ALN, AlnOptions, "aln"), list(given)))
    raise ValueError(f"algorithm must be 'mem' or 'aln', not {name!r}")
