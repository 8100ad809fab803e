"""sphyra map"""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kernelkit.cache import usable_cores
from mapper.cli.arguments import DeviceChoice, DeviceOption, amount
from mapper.cli.console import progress, summarise
from mapper.options import Options


class Writer(StrEnum):
    BULK = "bulk"
    PYSAM = "pysam"


def map_command(
    prefix: Annotated[
        Path, Argument(metavar="PREFIX", help="The index, from 'sphyra index' or 'bwa index'.")
    ],
    first: Annotated[Path, Argument(metavar="R1", help="Reads in FASTQ, plain or gzipped.")],
    second: Annotated[Path | None, Argument(metavar="[R2]", help="Their mates, in the same order.")] = None,
    output: Annotated[Path | None, Option("-o", "--output", help="SAM, or BAM if it ends in .bam.")] = None,
    threads: Annotated[int, Option("-t", "--threads", min=0, help="Host threads.")] = 0,
    window: Annotated[int, Option("-K", "--window", parser=amount, help="Bases.")] = Options.window_bases,
    read_group: Annotated[str, Option("-R", "--read-group", help="An @RG line.")] = "",
    device: DeviceOption = DeviceChoice.AUTO,
    writer: Annotated[Writer, Option(help="Writer")] = Writer.BULK,
) -> None:
    """Map reads to an indexed reference."""
    from mapper.run import Job, map_reads

    job = Job(
        prefix,
        [first, second] if second else [first],
        output,
        Options(window_bases=window),
        read_group,
        command=["sphyra", *sys.argv[1:]],
        device=device,
        threads=threads or usable_cores(),
        through_pysam=writer == Writer.PYSAM,
    )
    with progress(records_on_stdout=output is None) as show:
        summary = map_reads(job, show)
    summarise(summary)
