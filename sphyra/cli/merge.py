"""sphyra merge"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from mapper.engine.option_table import FILES
from mapper.engine.resources import Resources
from mapper.output.options import OutputOptions
from mapper.shards.merge import merge_shards
from sphyra.cli.arguments import command_line
from sphyra.cli.console import progress, summarise
from sphyra.cli.mapping import (
    METHYLATION_OPTIONS,
    OUTPUT_OPTIONS,
    RUNNING,
    option,
    output_option,
    with_run_options,
)

INDEX = option(
    FILES,
    "--index",
    "The index that the shards were mapped to, for the outputs that need its bases.",
    "PREFIX",
)


@with_run_options(OUTPUT_OPTIONS, METHYLATION_OPTIONS, RUNNING)
def merge_command(
    resources: Resources,
    outputs: OutputOptions,
    shards: Annotated[list[Path], Argument(metavar="SHARDS...", help="From 'map --shard', in any order.")],
    output: Annotated[Path | None, output_option("-o --output")] = None,
    index: Annotated[Path | None, INDEX] = None,
) -> None:
    """Join the shards of a run into exactly the records of that run. SAM goes to standard output."""
    with progress(records_on_stdout=outputs.path is None) as show:
        summary = merge_shards(shards, outputs, resources, command_line(), show, index)
    summarise(summary)
