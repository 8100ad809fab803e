"""An algorithm's options as a table, from which both the command's flags and the API's keywords are made."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from mapper.engine.option_values import bounded

LARGEST_COUNT = 2**31 - 1
FILES, BISULFITE = "Input and output", "Bisulfite and EM-seq reads"  # panels of --help


class Syntax(NamedTuple):
    """How an option's value is written."""

    kind: type
    metavar: str | None = None
    parser: Callable[[str], Any] | None = None
    default: str = ""  # for the help


class OptionSpec(NamedTuple):
    """One option. Without a `syntax`, it has the name and the type of a field of the algorithm's options."""

    letter: str  # empty if it has only a long name
    name: str
    help: str
    least: int = 0
    most: int = LARGEST_COUNT
    syntax: Syntax | None = None


Panels = Mapping[str, Sequence[OptionSpec]]  # by the heading that --help shows them under


def syntax_of(spec: OptionSpec, defaults: type) -> Syntax:
    """Return the option's own syntax, or else the one that its default and its bounds imply."""
    if spec.syntax:
        return spec.syntax
    kind = type(default := getattr(defaults, spec.name))
    if kind is bool:
        return Syntax(bool)
    return Syntax(kind, kind.__name__.upper(), bounded(kind, spec.least, spec.most), str(default))


INTERLEAVED = OptionSpec(
    "p", "interleaved", "Adjacent reads in R1 with the same name are mates; others are single."
)
COPY_COMMENT = OptionSpec(
    "C", "copy_comment", "Copy a read's comment to its records: SAM tags as such, other text as CO."
)
