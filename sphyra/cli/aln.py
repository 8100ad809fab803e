"""sphyra aln"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Context

from kernelkit.host.errors import InputError
from mapper.aln.option_table import ALN, aln_options_from
from mapper.aln.options import AlnOptions
from mapper.aln.pipeline import Aln
from mapper.engine.resources import Resources
from mapper.engine.trim_options import TRIMMING, trim_options_from
from mapper.input.trimming.options import TrimOptions
from mapper.output.options import OutputOptions
from sphyra.cli.jobs import job_from, lanes_from, run_job
from sphyra.cli.mapping import (
    FIRST,
    OUTPUT_OPTIONS,
    RUNNING,
    HeaderOption,
    LanesOption,
    PrefixArgument,
    ResumeOption,
    SecondArgument,
    Writer,
    WriterOption,
    output_option,
    read_group_option,
    with_run_options,
)
from sphyra.cli.option_table import with_option_tables


@with_run_options(OUTPUT_OPTIONS, RUNNING)
@with_option_tables((ALN, AlnOptions), (TRIMMING, TrimOptions))
def aln_command(
    resources: Resources,
    outputs: OutputOptions,
    context: Context,
    prefix: PrefixArgument,
    first: Annotated[Path | None, FIRST] = None,
    second: SecondArgument = None,
    output: Annotated[Path | None, output_option("-f --output")] = None,
    lanes: LanesOption = None,
    read_group: Annotated[str, read_group_option("--read-group")] = "",
    header: HeaderOption = None,
    writer: WriterOption = Writer.BULK,
    resume: ResumeOption = False,
    **given: Any,
) -> None:
    """Map very short or ancient reads as 'bwa aln' with samse or sampe does. SAM goes to standard output."""
    if output and output.suffix.lower() == ".sai":
        raise InputError(
            f"cannot write {output}: this gives SAM or BAM in one step; "
            "for .sai files, see 'sphyra install-launcher'"
        )
    options = aln_options_from(given, list(context.params))
    job = job_from(
        Aln(options),
        lanes_from(first, second, read_group, lanes, options.interleaved),
        replace(outputs, through_pysam=writer == Writer.PYSAM),
        header,
        lanes,
        trim_options_from(given),
    )
    run_job(prefix, resources, job, resume)
