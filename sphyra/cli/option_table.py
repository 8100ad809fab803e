"""Options that are given as a table, not as a function's parameters."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from inspect import Parameter
from typing import Annotated, Any, NamedTuple

from typer import Option

from sphyra.cli.arguments import bounded

LARGEST_COUNT = 2**31 - 1

Command = Callable[..., None]


class Syntax(NamedTuple):
    kind: type
    metavar: str | None = None
    parser: Callable[[str], Any] | None = None
    default: str = ""  # for the help


class Rule(NamedTuple):
    """Unless it has a syntax of its own, it has the name and the type of a field of the options."""

    letter: str  # or none
    name: str
    help: str
    least: int = 0
    most: int = LARGEST_COUNT
    syntax: Syntax | None = None


Panels = Mapping[str, Sequence[Rule]]


def usual_syntax(rule: Rule, defaults: type) -> Syntax:
    kind = type(default := getattr(defaults, rule.name))
    if kind is bool:
        return Syntax(bool)
    return Syntax(kind, kind.__name__.upper(), bounded(kind, rule.least, rule.most), str(default))


def rule_parameters(panels: Panels, defaults: type) -> Iterator[Parameter]:
    """Parameters for Typer. Each is None unless its option is given."""
    for panel, rules in panels.items():
        for rule in rules:
            kind, metavar, parser, default = rule.syntax or usual_syntax(rule, defaults)
            names = *[f"-{rule.letter}"] * len(rule.letter), f"--{rule.name.replace('_', '-')}"
            text = rule.help + rf" \[{default}]" * bool(default)
            option = Option(
                *names, help=text, rich_help_panel=panel, show_default=False, metavar=metavar, parser=parser
            )
            yield Parameter(
                rule.name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
            )


def show_parameters(command: Command, parameters: Sequence[Parameter]) -> Command:
    vars(command)["__signature__"] = inspect.Signature(parameters)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def with_rule_options(panels: Panels, defaults: type) -> Callable[[Command], Command]:
    """Show Typer a parameter for each rule in place of `**rules`."""

    def decorate(command: Command) -> Command:
        own = list(inspect.signature(command).parameters.values())[:-1]
        return show_parameters(command, [*own, *rule_parameters(panels, defaults)])

    return decorate
