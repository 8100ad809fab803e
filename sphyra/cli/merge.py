"""sphyra merge"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from sphyra.cli.console import progress, summarise
from sphyra.cli.mapping import OUTPUT_OPTIONS, RUNNING, output_option, with_job

if TYPE_CHECKING:
    from mapper.job import Job


@with_job(OUTPUT_OPTIONS, RUNNING)
def merge_command(
    job: "Job",
    shards: Annotated[list[Path], Argument(metavar="SHARDS...", help="From 'map --shard', in any order.")],
    output: Annotated[Path | None, output_option("-o --output")] = None,
) -> None:
    """Join the shards of a run into exactly the records of that run. SAM goes to standard output."""
    from mapper.shards.merge import merge_shards

    with progress(records_on_stdout=job.output is None) as show:
        summary = merge_shards(shards, job, show)
    summarise(summary)
