"""sphyra aln"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context

from kernelkit.host.errors import InputError
from mapper.aln.option_table import ALN, aln_options_from
from mapper.aln.options import AlnOptions
from sphyra.cli.mapping import (
    FIRST,
    OUTPUT_OPTIONS,
    RUNNING,
    HeaderOption,
    LanesOption,
    PrefixArgument,
    SecondArgument,
    Writer,
    WriterOption,
    lanes_from,
    output_option,
    read_group_option,
    run_job,
    with_job,
)
from sphyra.cli.option_table import with_rule_options

if TYPE_CHECKING:
    from mapper.job import Job


@with_job(OUTPUT_OPTIONS, RUNNING)
@with_rule_options(ALN, AlnOptions)
def aln_command(
    job: "Job",
    context: Context,
    prefix: PrefixArgument,
    first: Annotated[Path | None, FIRST] = None,
    second: SecondArgument = None,
    output: Annotated[Path | None, output_option("-f --output")] = None,
    lanes: LanesOption = None,
    read_group: Annotated[str, read_group_option("--read-group")] = "",
    header: HeaderOption = None,
    writer: WriterOption = Writer.BULK,
    **rules: Any,
) -> None:
    """Map very short or ancient reads as 'bwa aln' with samse or sampe does. SAM goes to standard output."""
    from mapper.aln.pipeline import Aln
    from mapper.session import Sources

    if output and output.suffix.lower() == ".sai":
        raise InputError(
            f"cannot write {output}: this gives SAM or BAM in one step; "
            "for .sai files, see 'sphyra install-launcher'"
        )
    options = aln_options_from(rules, list(context.params))
    sources = Sources(
        prefix, lanes_from(first, second, read_group, lanes, options.interleaved), header or [], lanes
    )
    run_job(Aln(options), sources, replace(job, through_pysam=writer == Writer.PYSAM))
