"""sphyra sheet"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from mapper.formats.sam.read_groups import some_of
from mapper.input.run_folder import lanes_in_folder
from mapper.input.sheet import read_lanes, sheet_text
from sphyra.cli.console import log
from sphyra.cli.sequence_files import OutputOption, output_for


def sheet_command(
    source: Annotated[
        Path,
        Argument(metavar="FOLDER|SHEET", help="A folder of Illumina's FASTQ files, or a sheet to check."),
    ],
    output: OutputOption = None,
) -> None:
    """Write a sample sheet for --lanes, as CSV, from a run folder or from another sheet."""
    lanes = lanes_in_folder(source) if source.is_dir() else read_lanes(source)
    if missing := [str(path) for lane in lanes for path in lane.reads if not path.exists()]:
        log.warning("%s names files that do not exist: %s", source, some_of(missing))
    if output:  # its paths must hold wherever it lies
        lanes = [lane._replace(reads=[path.absolute() for path in lane.reads]) for lane in lanes]
    with output_for(output, [source, *(path for lane in lanes for path in lane.reads)]) as file:
        file.write(sheet_text(lanes).encode(errors="surrogateescape"))
