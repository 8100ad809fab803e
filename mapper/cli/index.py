"""sphyra index"""

import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mapper.cli.console import log


def index_command(
    reference: Annotated[Path, Argument(metavar="REF", help="FASTA, plain or gzipped.")],
    prefix: Annotated[
        Path | None, Option("-p", "--prefix", help="Where the five files go.", show_default="REF")
    ] = None,
) -> None:
    """Index a reference. The files are those of 'bwa index', byte for byte."""
    from index.build import build_index

    started, prefix = time.perf_counter(), prefix or reference
    build_index(reference, prefix)
    log.info("wrote %s.{amb,ann,bwt,pac,sa} in %.1f s", prefix, time.perf_counter() - started)
