"""sphyra map"""

import inspect
import sys
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from kernelkit.errors import InputError
from mapper.cli.arguments import RUN, DeviceOption, GpuMemoryOption, ThreadsOption
from mapper.cli.console import mapping_progress, set_verbosity, summarise
from mapper.cli.rule_options import FILES, rule_parameters
from mapper.cli.rules import options_from


class Writer(StrEnum):
    BULK = "bulk"
    PYSAM = "pysam"


def option(panel: str, names: str, text: str, metavar: str | None = None) -> Any:
    return Option(*names.split(), help=text, metavar=metavar, rich_help_panel=panel, show_default=False)


OUTPUT = option(FILES, "-o -f --output", "Write to a file: BAM if its name ends in .bam, else SAM.", "FILE")
READ_GROUP = option(FILES, "-R --read-group", r"A read group, such as '@RG\tID:lane1\tSM:sample'.", "LINE")
HEADER = option(FILES, "-H --header", "Add a header line, or those of a file. May be repeated.", "LINE|FILE")
WRITER = option(FILES, "--writer", "'pysam' writes each record through pysam: the same records, far slower.")
VERBOSITY = option(
    RUN, "-v --verbosity", r"1 errors, 2 warnings, 3 progress, 4 insert sizes too. \[3]", "INT"
)
SERIAL_IO = option(RUN, "-1 --serial-io", "Accepted for bwa's sake; it changes no record.")


def with_rule_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer a parameter for each rule in place of `**rules`."""
    signature = inspect.signature(command)
    parameters = [*list(signature.parameters.values())[:-1], *rule_parameters()]
    vars(command)["__signature__"] = signature.replace(parameters=parameters)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


@with_rule_options
def map_command(
    prefix: Annotated[Path, Argument(metavar="PREFIX", help="From 'sphyra index' or 'bwa index'.")],
    first: Annotated[Path, Argument(metavar="R1", help="FASTQ, FASTA, BAM or CRAM; - is stdin.")],
    second: Annotated[Path | None, Argument(metavar="R2", help="The mates, in the same order.")] = None,
    output: Annotated[Path | None, OUTPUT] = None,
    read_group: Annotated[str, READ_GROUP] = "",
    header: Annotated[list[str] | None, HEADER] = None,
    writer: Annotated[Writer, WRITER] = Writer.BULK,
    device: DeviceOption = "auto",
    gpu_memory: GpuMemoryOption = 0,
    threads: ThreadsOption = 0,
    verbosity: Annotated[int, VERBOSITY] = 3,
    _serial_io: Annotated[bool, SERIAL_IO] = False,
    **rules: Any,
) -> None:
    """Map reads to an indexed reference, with the options of 'bwa mem'. SAM goes to standard output."""
    from mapper.run import Job, map_reads

    set_verbosity(verbosity)
    options = options_from(rules)
    if options.interleaved and second and str(second) != "-":  # a stray '-' is a habit of some pipelines
        raise InputError(f"-p takes one interleaved file, but {second} is a second; leave one of them out")
    job = Job(
        prefix,
        [first, second] if second and not options.interleaved else [first],
        None if str(output) == "-" else output,
        options,
        read_group,
        header_lines=header or [],
        command=["sphyra", *sys.argv[1:]],
        device=device,
        gpu_bytes=gpu_memory,
        threads=threads,
        through_pysam=writer == Writer.PYSAM,
    )
    with mapping_progress(records_on_stdout=job.output is None) as show:
        summary = map_reads(job, show)
    summarise(summary)
