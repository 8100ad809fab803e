"""What the commands that map reads have in common."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from kernelkit.errors import InputError
from mapper.cli.arguments import RUN
from mapper.cli.console import mapping_progress, summarise
from mapper.cli.rule_options import FILES

if TYPE_CHECKING:
    from mapper.method import Method


class Writer(StrEnum):
    BULK = "bulk"
    PYSAM = "pysam"


def option(panel: str, names: str, text: str, metavar: str | None = None) -> Any:
    return Option(*names.split(), help=text, metavar=metavar, rich_help_panel=panel, show_default=False)


def output_option(names: str) -> Any:
    return option(FILES, names, "Write to a file: BAM if its name ends in .bam, else SAM.", "FILE")


def read_group_option(names: str) -> Any:
    return option(FILES, names, r"A read group, such as '@RG\tID:lane1\tSM:sample'.", "LINE")


PrefixArgument = Annotated[Path, Argument(metavar="PREFIX", help="From 'sphyra index' or 'bwa index'.")]
FirstArgument = Annotated[Path, Argument(metavar="R1", help="FASTQ, FASTA, BAM or CRAM; - is stdin.")]
SecondArgument = Annotated[Path | None, Argument(metavar="R2", help="The mates, in the same order.")]
HeaderOption = Annotated[
    list[str] | None,
    option(FILES, "-H --header", "Add a header line, or those of a file. May be repeated.", "LINE|FILE"),
]
WriterOption = Annotated[
    Writer,
    option(FILES, "--writer", "'pysam' writes each record through pysam: the same records, far slower."),
]
VerbosityOption = Annotated[
    int, option(RUN, "-v --verbosity", r"1 errors, 2 warnings, 3 progress, 4 insert sizes too. \[3]", "INT")
]


def read_files(first: Path, second: Path | None, interleaved: bool) -> list[Path]:
    if interleaved and second and str(second) != "-":  # a stray '-' is a habit of some pipelines
        raise InputError(f"-p takes one interleaved file, but {second} is a second; leave one of them out")
    return [first, second] if second and not interleaved else [first]


def run_job(method: "Method", prefix: Path, reads: list[Path], output: Path | None, **settings: Any) -> None:
    """`settings` are further fields of a Job."""
    from mapper.run import Job, map_reads

    job = Job(
        prefix, reads, None if str(output) == "-" else output, command=["sphyra", *sys.argv[1:]], **settings
    )
    with mapping_progress(records_on_stdout=job.output is None) as show:
        summary = map_reads(method, job, show)
    summarise(summary)
