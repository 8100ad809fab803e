"""sphyra index"""

import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from index.building import build_index
from index.destination import usual_prefix
from kernelkit.devices.choice import open_device
from mapper.engine.option_values import amount
from sphyra.cli.arguments import DeviceOption, GpuMemoryOption, ThreadsOption, for_typer
from sphyra.cli.console import log, progress

FOR_BWA = "Ignored, and accepted because bwa has them"


class IndexAlgorithm(StrEnum):
    BWTSW = "bwtsw"
    IS = "is"
    RB2 = "rb2"


def index_command(
    reference: Annotated[Path, Argument(metavar="REF", help="FASTA, plain or compressed; - is stdin.")],
    prefix: Annotated[
        Path | None, Option("-p", "--prefix", help="Where the five files go.", show_default="REF")
    ] = None,
    name_64: Annotated[bool, Option("-6", "--name-64", help="Without -p, use the prefix REF.64.")] = False,
    bisulfite: Annotated[
        bool, Option("--bisulfite", help="For 'map --bisulfite'. Without -p, use the prefix REF.bwameth.c2t.")
    ] = False,
    device: DeviceOption = "auto",
    gpu_memory: GpuMemoryOption = 0,
    threads: ThreadsOption = 0,
    _algorithm: Annotated[IndexAlgorithm | None, Option("-a", "--algorithm", rich_help_panel=FOR_BWA)] = None,
    _block_size: Annotated[
        int | None,
        Option("-b", "--block-size", parser=for_typer(amount), metavar="BASES", rich_help_panel=FOR_BWA),
    ] = None,
) -> None:
    """Index a reference. The files are those of 'bwa index', byte for byte."""
    started, prefix = (
        time.perf_counter(),
        prefix or Path(f"{usual_prefix(reference, bisulfite)}{'.64' * name_64}"),
    )
    with open_device(device, threads, gpu_memory) as opened, progress() as show:
        build_index(
            opened, reference, prefix, lambda share: show("sorting suffixes", "", share), bisulfite=bisulfite
        )
    log.info("wrote %s.{amb,ann,bwt,pac,sa} in %.1f s", prefix, time.perf_counter() - started)
