"""The subcommands of `sphyra`, and those of the `bwa` launcher."""

import gc
import sys
from collections.abc import Mapping, Sequence
from pkgutil import resolve_name
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from mapper import __version__
from sphyra.cli.launcher import AS_BWA, check_bwa_call

COMMANDS = {
    "index": "index:index_command",
    "map": "map:map_command",
    "mem": "map:map_command",
    "aln": "aln:aln_command",
    "merge": "merge:merge_command",
    "sheet": "sheet:sheet_command",
    "pairwise": "pairwise:pairwise_command",
    "search": "search:search_command",
    "compare": "compare:compare_command",
    "simulate": "simulate:simulate_command",
    "install-launcher": "launcher:install_launcher_command",
    "warmup": "warmup:warmup_command",
    "demo": "demo:demo_command",
}
BWA_COMMANDS = {
    "index": "index:index_command",
    "mem": "map:map_command",
    "aln": "two_steps:bwa_aln_command",
    "samse": "two_steps:samse_command",
    "sampe": "two_steps:sampe_command",
}
OTHER_NAMES = {"sphyra mem": "Another name for 'map'."}


class PlainFlags:
    """Keeps Typer from showing a type, `<bool>`, beside each flag in --help."""

    def get_params(self, context: Any) -> list[Any]:
        parameters: list[Any] = super().get_params(context)  # type: ignore[misc]
        for parameter in parameters:
            if getattr(parameter, "is_flag", False):
                parameter.metavar = ""
        return parameters


class Command(PlainFlags, TyperCommand):
    pass


class Group(PlainFlags, TyperGroup):
    pass


def show_version(wanted: bool) -> None:
    if wanted:
        print(f"sphyra {__version__}")
        raise typer.Exit


def sphyra(
    _version: Annotated[
        bool, typer.Option("--version", callback=show_version, help="Show the version.")
    ] = False,
) -> None:
    """Sphyra maps short reads on a GPU, and gives the alignments of bwa mem."""
    if not gc.isenabled():  # `main` has waited for the imports
        gc.freeze()
        gc.enable()


def program_for(name: str, commands: Mapping[str, str], arguments: Sequence[str]) -> typer.Typer:
    """Return the program with only the subcommand that is called, since importing all would slow a start."""
    program = typer.Typer(
        cls=Group, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
    )
    program.callback()(sphyra)
    for command in [first for first in arguments[:1] if first in commands] or commands:
        declare = program.command(command, cls=Command, short_help=OTHER_NAMES.get(f"{name} {command}"))
        declare(resolve_name(f"sphyra.cli.{commands[command]}"))
    return program


def app(arguments: Sequence[str], **settings: Any) -> None:
    """Run `sphyra` with these arguments. The settings are those of Click's `main`."""
    program_for("sphyra", COMMANDS, arguments)(list(arguments), prog_name="sphyra", **settings)


def bwa_app(arguments: Sequence[str], **settings: Any) -> None:
    """Run the launcher's `bwa` with these arguments."""
    check_bwa_call(arguments, BWA_COMMANDS)
    program_for("bwa", BWA_COMMANDS, arguments)(list(arguments), prog_name="bwa", **settings)


def run_command() -> None:
    if sys.argv[1:2] == [AS_BWA]:
        del sys.argv[1]
        bwa_app(sys.argv[1:])
        return
    if not sys.argv[1:]:  # pipelines look here for bwa's version
        print(f"\nProgram: sphyra\nVersion: {__version__}", file=sys.stderr)
    app(sys.argv[1:])
