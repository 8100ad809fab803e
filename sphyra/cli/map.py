"""sphyra map"""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter

from mapper.engine.option_values import Two
from mapper.engine.resources import Resources
from mapper.engine.trim_options import TRIMMING, trim_options_from
from mapper.input.trimming.options import TrimOptions
from mapper.mem.option_rules import conversion_from, options_from
from mapper.mem.option_table import PANELS
from mapper.mem.options import Options
from mapper.mem.pipeline import Mem
from mapper.output.options import CRAM, OutputOptions
from mapper.shards.manifest import Shard
from sphyra.cli.arguments import RUN
from sphyra.cli.jobs import job_from, lanes_from, run_job
from sphyra.cli.mapping import (
    FIRST,
    METHYLATION_OPTIONS,
    OUTPUT_OPTIONS,
    RUNNING,
    HeaderOption,
    LanesOption,
    PrefixArgument,
    ResumeOption,
    SecondArgument,
    Writer,
    WriterOption,
    option,
    output_option,
    read_group_option,
    with_run_options,
)
from sphyra.cli.option_table import with_option_tables


def shard_number(text: str) -> Two:
    parts = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
        raise BadParameter(f"{text!r} is not I/N with I from 1 to N")
    return Two(int(parts[1]), int(parts[2]))


SHARD = option(
    RUN,
    "--shard",
    "Map only part I of N of the reads. 'sphyra merge' joins the parts.",
    "I/N",
    parser=shard_number,
)
SERIAL_IO = option(RUN, "-1 --serial-io", "Ignored. It is accepted because bwa has it.")


@with_run_options(OUTPUT_OPTIONS, METHYLATION_OPTIONS, RUNNING)
@with_option_tables((PANELS, Options), (TRIMMING, TrimOptions))
def map_command(
    resources: Resources,
    outputs: OutputOptions,
    prefix: PrefixArgument,
    first: Annotated[Path | None, FIRST] = None,
    second: SecondArgument = None,
    output: Annotated[Path | None, output_option("-o -f --output")] = None,
    lanes: LanesOption = None,
    read_group: Annotated[str, read_group_option("-R --read-group")] = "",
    header: HeaderOption = None,
    writer: WriterOption = Writer.BULK,
    resume: ResumeOption = False,
    shard: Annotated[Two | None, SHARD] = None,
    _serial_io: Annotated[bool, SERIAL_IO] = False,
    **given: Any,
) -> None:
    """Map reads to an indexed reference, with the options of 'bwa mem'. SAM goes to standard output."""
    if shard and outputs.sort:
        raise BadParameter("a shard is not sorted; give --sort to 'sphyra merge'", param_hint="--shard")
    if shard and outputs.format == CRAM:
        raise BadParameter("a shard is BAM or SAM; let 'sphyra merge' write the CRAM", param_hint="--shard")
    options = options_from(given)
    job = job_from(
        Mem(options, conversion_from(given)),
        lanes_from(first, second, read_group, lanes, options.interleaved),
        replace(outputs, through_pysam=writer == Writer.PYSAM),
        header,
        lanes,
        trim_options_from(given),
    )
    run_job(
        prefix, resources, replace(job, shard=Shard(shard.first, shard.second) if shard else None), resume
    )
