"""From bwa mem's options to `Options`: presets, scaling by -A, and the defaults of -I."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from kernelkit.arithmetic import rounded
from kernelkit.host.errors import InputError
from mapper.engine.option_values import OptionError
from mapper.input.conversion import Conversion
from mapper.mem.bisulfite import SETTINGS
from mapper.mem.options import Options

PAIRED_FIELDS = {
    "gap_open": ("deletion_open", "insertion_open"),
    "gap_extend": ("deletion_extend", "insertion_extend"),
    "clip": ("left_clip", "right_clip"),
    "xa_hits": ("xa_hits_without_alt", "xa_hits_with_alt"),
}
SCALED_BY_MATCH = (
    *("min_score", "z_drop", "mismatch", "unpaired_penalty"),
    *(name for option in ("gap_open", "gap_extend", "clip") for name in PAIRED_FIELDS[option]),
)
PRESETS = {"intractg": {"mismatch": 9, "deletion_open": 16, "insertion_open": 16}}
LONG_READ_PRESETS = ("pacbio", "pbref", "ont2d")
LARGEST_MISMATCH = 127  # bwa keeps it in a signed byte
LARGEST_INSERT = 1_000_000
DEVIATION_SHARE, PROPER_DEVIATIONS = 0.1, 4


def preset_values(name: str) -> dict[str, int]:
    if name in LONG_READ_PRESETS:
        raise InputError(
            f"-x {name} is for long reads, which Sphyra does not map; use a long-read mapper such as minimap2"
        )
    if name not in PRESETS:
        raise InputError(f"-x {name} is not a preset; there is only {', '.join(PRESETS)}")
    return PRESETS[name]


def insert_values(mean: float, *rest: float) -> dict[str, float]:
    deviation = rest[0] if rest else mean * DEVIATION_SHARE
    high = rounded(rest[1] if len(rest) > 1 else mean + PROPER_DEVIATIONS * deviation)
    low = rounded(rest[2]) if len(rest) > 2 else max(rounded(mean - PROPER_DEVIATIONS * deviation), 1)
    if mean <= 0 or not low <= high <= LARGEST_INSERT:
        raise InputError(
            f"-I needs a mean above 0 and min ≤ max ≤ {LARGEST_INSERT:,}; this gives {low} to {high}"
        )
    return {"insert_mean": mean, "insert_deviation": deviation, "insert_max": high, "insert_min": low}


def options_from(arguments: Mapping[str, Any]) -> Options:
    """Return the options. `arguments` has None for those not given. A preset turns the scaling by -A off."""
    given: dict[str, Any] = {
        field.name: arguments[field.name]
        for field in fields(Options)
        if arguments.get(field.name) is not None
    }
    for option, (first, second) in PAIRED_FIELDS.items():
        if two := arguments[option]:
            given |= {first: two.first, second: two.second}
    if arguments["insert_size"]:
        given |= insert_values(*arguments["insert_size"].values)
    if arguments["window"]:  # as in bwa, 0 asks for the default
        given["window_bases"] = arguments["window"]
    if arguments["preset"]:
        defaults = preset_values(arguments["preset"])
    else:
        defaults = {name: getattr(Options, name) * given.get("match", 1) for name in SCALED_BY_MATCH}
    values: dict[str, Any] = defaults | (SETTINGS if arguments["bisulfite"] else {}) | given
    options = Options(**values)
    if options.mismatch > LARGEST_MISMATCH:
        raise InputError(
            f"-A {options.match} scales -B to {options.mismatch}, above its limit of {LARGEST_MISMATCH}"
        )
    return options


def conversion_from(arguments: Mapping[str, Any]) -> Conversion:
    conversion = Conversion(*(bool(arguments[name]) for name in Conversion._fields))
    if any(conversion) and not conversion.bisulfite:
        raise OptionError("it needs --bisulfite", "--pbat" if conversion.pbat else "--keep-chimeras")
    return conversion
