"""bwa aln, samse and sampe, which only the launcher has."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context

from kernelkit.host.errors import InputError
from mapper.aln.option_table import BWA_ALN, BWA_SAMPE, BWA_SAMSE, aln_options_from
from mapper.aln.options import AlnOptions
from mapper.mem.option_table import FILES
from sphyra.cli.mapping import (
    FIRST,
    RUNNING,
    PrefixArgument,
    lanes_from,
    option,
    read_group_option,
    run_job,
    with_job,
)
from sphyra.cli.option_table import with_rule_options

if TYPE_CHECKING:
    from mapper.job import Job

ROLE_OPTIONS = "singles", "first_mates", "second_mates"  # in the order of the roles

Reads = Annotated[Path, FIRST]
Output = Annotated[Path | None, option(FILES, "-f --output", "Write to a file.", "FILE")]
ReadGroup = Annotated[str, read_group_option("-r --read-group")]


@with_job(RUNNING)
@with_rule_options(BWA_ALN, AlnOptions)
def bwa_aln_command(
    job: "Job", context: Context, prefix: PrefixArgument, reads: Reads, output: Output = None, **rules: Any
) -> None:
    """Search for reads, and write their hits to standard output in bwa's .sai format."""
    from mapper.aln.sai import Header
    from mapper.aln.two_steps import FirstStep
    from mapper.session import Sources

    roles = sum(1 << role for role, name in enumerate(ROLE_OPTIONS) if rules[name])
    algorithm = FirstStep(Header(aln_options_from(rules, list(context.params)), bool(rules["bam"]), roles))
    run_job(algorithm, Sources(prefix, lanes_from(reads, None, "", None, False)), job)


def run_second_step(
    job: "Job",
    prefix: Path,
    stored: list[Path],
    first: Path,
    second: Path | None,
    read_group: str,
    rules: Mapping[str, Any],
) -> None:
    from mapper.aln.sai import SaiFile
    from mapper.aln.two_steps import SecondStep
    from mapper.session import Sources

    if [str(path) for path in (*stored, first, second)].count("-") > 1:
        raise InputError("standard input can be only one of the files")
    with ExitStack() as closing:
        algorithm = SecondStep(aln_options_from(rules, []), [SaiFile(path, closing) for path in stored])
        run_job(algorithm, Sources(prefix, lanes_from(first, second, read_group, None, False)), job)


@with_job(RUNNING)
@with_rule_options(BWA_SAMSE, AlnOptions)
def samse_command(
    job: "Job",
    prefix: PrefixArgument,
    stored: Annotated[Path, Argument(metavar="SAI", help="From aln; - is stdin.")],
    reads: Reads,
    output: Output = None,
    read_group: ReadGroup = "",
    **rules: Any,
) -> None:
    """Make the records of single reads from their hits."""
    run_second_step(job, prefix, [stored], reads, None, read_group, rules)


@with_job(RUNNING)
@with_rule_options(BWA_SAMPE, AlnOptions)
def sampe_command(
    job: "Job",
    prefix: PrefixArgument,
    first_stored: Annotated[Path, Argument(metavar="SAI1", help="From aln on R1.")],
    second_stored: Annotated[Path, Argument(metavar="SAI2", help="From aln on R2.")],
    first: Reads,
    second: Annotated[Path, Argument(metavar="R2", help="The mates, or the same BAM file again.")],
    output: Output = None,
    read_group: ReadGroup = "",
    **rules: Any,
) -> None:
    """Make the records of pairs from their hits."""
    run_second_step(job, prefix, [first_stored, second_stored], first, second, read_group, rules)
