"""Making a command's flags from a table of options."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from inspect import Parameter
from typing import Annotated

from typer import Option

from mapper.engine.option_table import Panels, syntax_of
from sphyra.cli.arguments import for_typer

Command = Callable[..., None]


def parameters_for(panels: Panels, defaults: type) -> Iterator[Parameter]:
    """Yield a parameter for each option. Each is None unless its option is given."""
    for panel, specs in panels.items():
        for spec in specs:
            kind, metavar, parser, default = syntax_of(spec, defaults)
            names = *[f"-{spec.letter}"] * len(spec.letter), f"--{spec.name.replace('_', '-')}"
            text = (spec.help + f" [{default}]" * bool(default)).replace("[", r"\[")  # not Rich's markup
            option = Option(
                *names,
                help=text,
                rich_help_panel=panel,
                show_default=False,
                metavar=metavar,
                parser=parser and for_typer(parser),
            )
            yield Parameter(
                spec.name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
            )


def show_parameters(command: Command, parameters: Sequence[Parameter]) -> Command:
    vars(command)["__signature__"] = inspect.Signature(parameters)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def with_option_tables(*tables: tuple[Panels, type]) -> Callable[[Command], Command]:
    """Show Typer a parameter for each option in place of `**given`. A table comes with its defaults."""

    def decorate(command: Command) -> Command:
        own = list(inspect.signature(command).parameters.values())[:-1]
        return show_parameters(
            command, [*own, *(added for table in tables for added in parameters_for(*table))]
        )

    return decorate
