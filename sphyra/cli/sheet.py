"""sphyra sheet"""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument

from mapper.input.sheet import read_lanes, sheet_text


def sheet_command(
    sheet: Annotated[Path, Argument(metavar="SHEET", help="A sample sheet, as --lanes takes it.")],
) -> None:
    """Check a sample sheet, and print it as Sphyra reads it: CSV, with a row for each lane."""
    sys.stdout.buffer.write(sheet_text(read_lanes(sheet)).encode(errors="surrogateescape"))
