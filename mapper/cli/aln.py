"""sphyra aln"""

from pathlib import Path
from typing import Annotated, Any

from typer import Context

from kernelkit.errors import InputError
from mapper.aln.options import AlnOptions
from mapper.cli.aln_options import ALN, aln_options_from
from mapper.cli.arguments import DeviceOption, GpuMemoryOption, ThreadsOption
from mapper.cli.console import set_verbosity
from mapper.cli.mapping import (
    FirstArgument,
    HeaderOption,
    PrefixArgument,
    SecondArgument,
    VerbosityOption,
    Writer,
    WriterOption,
    output_option,
    read_files,
    read_group_option,
    run_job,
)
from mapper.cli.rule_table import with_rule_options


@with_rule_options(ALN, AlnOptions)
def aln_command(
    context: Context,
    prefix: PrefixArgument,
    first: FirstArgument,
    second: SecondArgument = None,
    output: Annotated[Path | None, output_option("-f --output")] = None,
    read_group: Annotated[str, read_group_option("--read-group")] = "",
    header: HeaderOption = None,
    writer: WriterOption = Writer.BULK,
    device: DeviceOption = "auto",
    gpu_memory: GpuMemoryOption = 0,
    threads: ThreadsOption = 0,
    verbosity: VerbosityOption = 3,
    **rules: Any,
) -> None:
    """Map very short or ancient reads as 'bwa aln' with samse or sampe does. SAM goes to standard output."""
    from mapper.aln.pipeline import Aln

    set_verbosity(verbosity)
    if output and output.suffix.lower() == ".sai":
        raise InputError(
            f"cannot write {output}: this gives SAM or BAM in one step; "
            "for .sai files, see 'sphyra install-launcher'"
        )
    options = aln_options_from(rules, list(context.params))
    run_job(
        Aln(options),
        prefix,
        read_files(first, second, options.interleaved),
        output,
        read_group=read_group,
        header_lines=header or [],
        device=device,
        gpu_bytes=gpu_memory,
        threads=threads,
        through_pysam=writer == Writer.PYSAM,
    )
