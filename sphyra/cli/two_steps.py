"""bwa aln, samse and sampe, which only the launcher has."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context

from kernelkit.host.errors import InputError
from mapper.aln.option_table import BWA_ALN, BWA_SAMPE, BWA_SAMSE, aln_options_from
from mapper.aln.options import AlnOptions
from mapper.aln.sai import Header, SaiFile
from mapper.aln.two_steps import FirstStep, SecondStep
from mapper.engine.option_table import FILES
from mapper.engine.resources import Resources
from mapper.job import Job
from mapper.output.options import OutputOptions
from sphyra.cli.jobs import lanes_from, run_job
from sphyra.cli.mapping import (
    FIRST,
    RUNNING,
    PrefixArgument,
    option,
    read_group_option,
    with_run_options,
)
from sphyra.cli.option_table import with_option_tables

ROLE_OPTIONS = "singles", "first_mates", "second_mates"  # in the order of the roles

Reads = Annotated[Path, FIRST]
Output = Annotated[Path | None, option(FILES, "-f --output", "Write to a file.", "FILE")]
ReadGroup = Annotated[str, read_group_option("-r --read-group")]


@with_run_options(RUNNING)
@with_option_tables((BWA_ALN, AlnOptions))
def bwa_aln_command(
    resources: Resources,
    outputs: OutputOptions,
    context: Context,
    prefix: PrefixArgument,
    reads: Reads,
    output: Output = None,
    **given: Any,
) -> None:
    """Search for reads, and write their hits to standard output in bwa's .sai format."""
    roles = sum(1 << role for role, name in enumerate(ROLE_OPTIONS) if given[name])
    algorithm = FirstStep(Header(aln_options_from(given, list(context.params)), bool(given["bam"]), roles))
    run_job(prefix, resources, Job(algorithm, lanes_from(reads, None, "", None, False), outputs))


def run_second_step(
    resources: Resources,
    outputs: OutputOptions,
    prefix: Path,
    stored: list[Path],
    first: Path,
    second: Path | None,
    read_group: str,
    given: Mapping[str, Any],
) -> None:
    if [str(path) for path in (*stored, first, second)].count("-") > 1:
        raise InputError("standard input can be only one of the files")
    with ExitStack() as closing:
        algorithm = SecondStep(aln_options_from(given, []), [SaiFile(path, closing) for path in stored])
        run_job(
            prefix, resources, Job(algorithm, lanes_from(first, second, read_group, None, False), outputs)
        )


@with_run_options(RUNNING)
@with_option_tables((BWA_SAMSE, AlnOptions))
def samse_command(
    resources: Resources,
    outputs: OutputOptions,
    prefix: PrefixArgument,
    stored: Annotated[Path, Argument(metavar="SAI", help="From aln; - is stdin.")],
    reads: Reads,
    output: Output = None,
    read_group: ReadGroup = "",
    **given: Any,
) -> None:
    """Make the records of single reads from their hits."""
    run_second_step(resources, outputs, prefix, [stored], reads, None, read_group, given)


@with_run_options(RUNNING)
@with_option_tables((BWA_SAMPE, AlnOptions))
def sampe_command(
    resources: Resources,
    outputs: OutputOptions,
    prefix: PrefixArgument,
    first_stored: Annotated[Path, Argument(metavar="SAI1", help="From aln on R1.")],
    second_stored: Annotated[Path, Argument(metavar="SAI2", help="From aln on R2.")],
    first: Reads,
    second: Annotated[Path, Argument(metavar="R2", help="The mates, or the same BAM file again.")],
    output: Output = None,
    read_group: ReadGroup = "",
    **given: Any,
) -> None:
    """Make the records of pairs from their hits."""
    run_second_step(
        resources, outputs, prefix, [first_stored, second_stored], first, second, read_group, given
    )
