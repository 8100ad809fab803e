"""The `sphyra` command: its subcommands."""

import sys
from typing import Annotated

import typer

from mapper import __version__
from sphyra.cli.aln import aln_command
from sphyra.cli.compare import compare_command
from sphyra.cli.demo import demo_command
from sphyra.cli.index import index_command
from sphyra.cli.launcher import AS_BWA, check_bwa_call, install_launcher_command
from sphyra.cli.map import map_command
from sphyra.cli.merge import merge_command
from sphyra.cli.pairwise import pairwise_command
from sphyra.cli.search import search_command
from sphyra.cli.simulate import simulate_command
from sphyra.cli.two_steps import bwa_aln_command, sampe_command, samse_command
from sphyra.cli.warmup import warmup_command

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command("index")(index_command)
app.command("map")(map_command)
app.command("mem", short_help="Another name for 'map'.")(map_command)
app.command("aln")(aln_command)
app.command("merge")(merge_command)
app.command("pairwise")(pairwise_command)
app.command("search")(search_command)
app.command("compare")(compare_command)
app.command("simulate")(simulate_command)
app.command("install-launcher")(install_launcher_command)
app.command("warmup")(warmup_command)
app.command("demo")(demo_command)

bwa_app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
bwa_app.command("index")(index_command)
bwa_app.command("mem")(map_command)
bwa_app.command("aln")(bwa_aln_command)
bwa_app.command("samse")(samse_command)
bwa_app.command("sampe")(sampe_command)


def show_version(wanted: bool) -> None:
    if wanted:
        print(f"sphyra {__version__}")
        raise typer.Exit


@app.callback()
def sphyra(
    _version: Annotated[
        bool, typer.Option("--version", callback=show_version, help="Show the version.")
    ] = False,
) -> None:
    """Sphyra maps short reads on a GPU, and gives the alignments of bwa mem."""


def run_command() -> None:
    if sys.argv[1:2] == [AS_BWA]:
        del sys.argv[1]
        check_bwa_call(sys.argv[1:])
        bwa_app(prog_name="bwa")
        return
    if not sys.argv[1:]:  # pipelines look here for bwa's version
        print(f"\nProgram: sphyra\nVersion: {__version__}", file=sys.stderr)
    app(prog_name="sphyra")
