"""sphyra map"""

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter

from mapper.mem.option_rules import options_from
from mapper.mem.option_table import PANELS
from mapper.mem.options import Options
from sphyra.cli.arguments import RUN, Two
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
    option,
    output_option,
    read_group_option,
    run_job,
    with_job,
)
from sphyra.cli.option_table import with_rule_options

if TYPE_CHECKING:
    from mapper.job import Job


def shard_number(text: str) -> Two:
    parts = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
        raise BadParameter(f"{text!r} is not I/N with I from 1 to N")
    return Two(int(parts[1]), int(parts[2]))


SHARD = option(
    RUN, "--shard", "Map only this share of the reads, for 'sphyra merge'.", "I/N", parser=shard_number
)
SERIAL_IO = option(RUN, "-1 --serial-io", "Accepted for bwa's sake; it changes no record.")


@with_job(OUTPUT_OPTIONS, RUNNING)
@with_rule_options(PANELS, Options)
def map_command(
    job: "Job",
    prefix: PrefixArgument,
    first: Annotated[Path | None, FIRST] = None,
    second: SecondArgument = None,
    output: Annotated[Path | None, output_option("-o -f --output")] = None,
    lanes: LanesOption = None,
    read_group: Annotated[str, read_group_option("-R --read-group")] = "",
    header: HeaderOption = None,
    writer: WriterOption = Writer.BULK,
    shard: Annotated[Two | None, SHARD] = None,
    _serial_io: Annotated[bool, SERIAL_IO] = False,
    **rules: Any,
) -> None:
    """Map reads to an indexed reference, with the options of 'bwa mem'. SAM goes to standard output."""
    from mapper.mem.pipeline import Mem
    from mapper.output.files import CRAM, format_of
    from mapper.session import Sources
    from mapper.shards.sharding import Shard

    if shard and job.output_options.sort:
        raise BadParameter("a shard is not sorted; give --sort to 'sphyra merge'", param_hint="--shard")
    if shard and format_of(job.output) == CRAM:
        raise BadParameter("a shard is BAM or SAM; let 'sphyra merge' write the CRAM", param_hint="--shard")
    options, share = options_from(rules), Shard(shard.first, shard.second) if shard else None
    sources = Sources(
        prefix, lanes_from(first, second, read_group, lanes, options.interleaved), header or [], lanes, share
    )
    run_job(Mem(options), sources, replace(job, through_pysam=writer == Writer.PYSAM))
