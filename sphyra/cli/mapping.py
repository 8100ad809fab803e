"""What the commands that write records have in common: their files, and how they are run."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import fields
from enum import StrEnum
from functools import wraps
from inspect import Parameter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import pysam
from typer import Argument, BadParameter, Option

from kernelkit.host.errors import InputError
from mapper.mem.option_table import FILES
from mapper.output.options import OutputOptions
from sphyra.cli.arguments import RUN, DeviceOption, GpuMemoryOption, ThreadsOption, byte_count
from sphyra.cli.console import log, progress, set_verbosity, summarise
from sphyra.cli.option_table import Command, show_parameters

if TYPE_CHECKING:
    from mapper.engine.algorithm import Algorithm
    from mapper.input.sheet import Lane
    from mapper.job import Job
    from mapper.session import Sources

FINISHING = "Sorting, duplicates and reports"
LEAST_USUAL_SORT_BYTES = 10**6


class Writer(StrEnum):
    BULK = "bulk"
    PYSAM = "pysam"


def option(panel: str, names: str, text: str, metavar: str | None = None, **settings: Any) -> Any:
    return Option(
        *names.split(), help=text, metavar=metavar, rich_help_panel=panel, show_default=False, **settings
    )


def output_option(names: str) -> Any:
    return option(FILES, names, "Write to a file: BAM or CRAM if its name ends so, else SAM.", "FILE")


def read_group_option(names: str) -> Any:
    return option(FILES, names, r"A read group, such as '@RG\tID:lane1\tSM:sample'.", "LINE")


def file_option(panel: str, name: str, text: str, metavar: str = "FILE") -> tuple[Any, None]:
    return Annotated[Path | None, option(panel, name, text, metavar)], None


PrefixArgument = Annotated[Path, Argument(metavar="PREFIX", help="From 'sphyra index' or 'bwa index'.")]
FIRST = Argument(metavar="R1", help="FASTQ, FASTA, BAM or CRAM; - is stdin.")
SecondArgument = Annotated[Path | None, Argument(metavar="R2", help="The mates, in the same order.")]
LanesOption = Annotated[
    Path | None,
    option(FILES, "--lanes", "In place of R1 and R2, a sample sheet with a row for each lane.", "SHEET"),
]
HeaderOption = Annotated[
    list[str] | None,
    option(FILES, "-H --header", "Add a header line, or those of a file. May be repeated.", "LINE|FILE"),
]
WriterOption = Annotated[
    Writer,
    option(FILES, "--writer", "'pysam' writes each record through pysam: the same records, far slower."),
]
SORT_MEMORY = option(
    FINISHING,
    "--sort-memory",
    r"Spill to disk beyond this. \[a quarter of the memory]",
    "BYTES",
    parser=byte_count,
)
VERBOSITY = option(
    RUN, "-v --verbosity", r"1 errors, 2 warnings, 3 progress, 4 insert sizes too. \[3]", "INT"
)
RUNNING = {  # by the fields of a Job: a type and a default
    "device": (DeviceOption, "auto"),
    "gpu_bytes": (GpuMemoryOption, 0),
    "threads": (ThreadsOption, 0),
    "verbosity": (Annotated[int, VERBOSITY], 3),
}
OUTPUT_OPTIONS = {
    "reference": file_option(FILES, "--reference", "The FASTA that was indexed, for CRAM."),
    "unmapped": file_option(
        FILES, "--unmapped", "Also write the pairs and reads that did not map, as FASTQ.", "PREFIX"
    ),
    "sort": (Annotated[bool, option(FINISHING, "--sort", "Sort by coordinate, and index.")], False),
    "mark_duplicates": (
        Annotated[bool, option(FINISHING, "--mark-duplicates", "By Picard's rules. Needs --sort.")],
        False,
    ),
    "metrics": file_option(FINISHING, "--metrics", r"Where Picard's metrics go. \[beside the output]"),
    "sort_bytes": (Annotated[int, SORT_MEMORY], 0),
    "temp_dir": file_option(FINISHING, "--temp-dir", r"Spill there. \[the output's folder]", "DIR"),
    "stats": file_option(FINISHING, "--stats", "Write the run's statistics as JSON."),
    "report": file_option(FINISHING, "--report", "Write them as an HTML page with plots."),
}


def check_together(output_options: OutputOptions) -> None:
    if output_options.mark_duplicates and not output_options.sort:
        raise BadParameter("it needs --sort", param_hint="--mark-duplicates")
    if output_options.metrics and not output_options.mark_duplicates:
        raise BadParameter("it needs --mark-duplicates", param_hint="--metrics")
    if 0 < output_options.sort_bytes < LEAST_USUAL_SORT_BYTES:
        log.warning(
            "--sort-memory counts bytes, so %d will be slow; write sizes such as 8G",
            output_options.sort_bytes,
        )


def with_job(*tables: dict[str, tuple[Any, Any]]) -> Callable[[Command], Command]:
    """Show Typer those options in place of the parameter `job`, which gets them and the `output`."""
    shared = {name: declared for table in tables for name, declared in table.items()}

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_options(**arguments: Any) -> None:
            from mapper.job import Job

            given, output = {name: arguments.pop(name) for name in shared}, arguments["output"]
            pysam.set_verbosity(0)  # Sphyra words htslib's failures itself
            set_verbosity(given.pop("verbosity"))
            output_options = OutputOptions(
                **{
                    field.name: given.pop(field.name)
                    for field in fields(OutputOptions)
                    if field.name in given
                }
            )
            check_together(output_options)
            job = Job(
                None if str(output) == "-" else output, output_options, ["sphyra", *sys.argv[1:]], **given
            )
            command(job=job, **arguments)

        own = [
            parameter for name, parameter in inspect.signature(command).parameters.items() if name != "job"
        ]
        added = [
            Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=kind)
            for name, (kind, default) in shared.items()
        ]
        return show_parameters(with_options, [*own, *added])

    return decorate


def lanes_from(
    first: Path | None, second: Path | None, read_group: str, sheet: Path | None, interleaved: bool
) -> list["Lane"]:
    from mapper.formats.sam.header import parse_read_group
    from mapper.input.sheet import Lane, read_lanes

    if sheet and (first or read_group):
        raise BadParameter("the sheet names the reads and their groups; give no others", param_hint="--lanes")
    if sheet:
        return read_lanes(sheet)
    if not first:
        raise BadParameter("name the reads, or a sample sheet with --lanes", param_hint="R1")
    if interleaved and second and str(second) != "-":  # a stray '-' is a habit of some pipelines
        raise InputError(f"-p takes one interleaved file, but {second} is a second; leave one of them out")
    group = parse_read_group(read_group) if read_group else None
    return [Lane([first, second] if second and not interleaved else [first], group)]


def run_job(algorithm: "Algorithm", sources: "Sources", job: "Job") -> None:
    from mapper.session import map_reads

    with progress(records_on_stdout=job.output is None) as show:
        summary = map_reads(algorithm, sources, job, show)
    summarise(summary, algorithm.outcome)
