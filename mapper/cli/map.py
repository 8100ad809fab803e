"""sphyra map"""

from pathlib import Path
from typing import Annotated, Any

from mapper.cli.arguments import RUN, DeviceOption, GpuMemoryOption, ThreadsOption
from mapper.cli.console import set_verbosity
from mapper.cli.mapping import (
    FirstArgument,
    HeaderOption,
    PrefixArgument,
    SecondArgument,
    VerbosityOption,
    Writer,
    WriterOption,
    option,
    output_option,
    read_files,
    read_group_option,
    run_job,
)
from mapper.cli.rule_options import PANELS
from mapper.cli.rule_table import with_rule_options
from mapper.cli.rules import options_from
from mapper.options import Options

SERIAL_IO = option(RUN, "-1 --serial-io", "Accepted for bwa's sake; it changes no record.")


@with_rule_options(PANELS, Options)
def map_command(
    prefix: PrefixArgument,
    first: FirstArgument,
    second: SecondArgument = None,
    output: Annotated[Path | None, output_option("-o -f --output")] = None,
    read_group: Annotated[str, read_group_option("-R --read-group")] = "",
    header: HeaderOption = None,
    writer: WriterOption = Writer.BULK,
    device: DeviceOption = "auto",
    gpu_memory: GpuMemoryOption = 0,
    threads: ThreadsOption = 0,
    verbosity: VerbosityOption = 3,
    _serial_io: Annotated[bool, SERIAL_IO] = False,
    **rules: Any,
) -> None:
    """Map reads to an indexed reference, with the options of 'bwa mem'. SAM goes to standard output."""
    from mapper.pipeline import Mem

    set_verbosity(verbosity)
    options = options_from(rules)
    run_job(
        Mem(options),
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
