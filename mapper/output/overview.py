"""The file of the one page that a run of many samples gets, beside or in place of each sample's own."""

import os
import shlex
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from kernelkit.host.outputs import is_plain_file, replacing, writing
from mapper.formats.sam.header import printable
from mapper.output.options import OutputOptions
from mapper.output.qc.release import Stats
from mapper.output.qc.report.page import NUMBERS, data_in
from mapper.output.qc.report.plate import Row, plate_page
from mapper.output.sample_names import SAMPLE_MARK

ALL_SAMPLES = "all_samples"
SKIPPED = "It was complete already, and no page or --stats has kept its numbers."


def overview_path(pattern: OutputOptions, samples: Collection[str]) -> Path | None:
    """Return where the page goes. With {sample} in --report, it takes a name that no sample has."""
    if len(samples) < 2 or not pattern.report or pattern.report == Path(os.devnull):
        return None
    name = ALL_SAMPLES
    while name in samples:
        name += "_"
    return Path(str(pattern.report).replace(SAMPLE_MARK, name))


def stored_text(path: Path | None) -> str:
    with suppress(OSError):
        return path.read_text(errors="replace") if path and path.is_file() else ""
    return ""


def is_release(found: Any) -> bool:
    return isinstance(found, dict) and found.keys() >= {*NUMBERS, "warnings"}


def stored_release(options: OutputOptions) -> Stats | None:
    """Return the release that an earlier run has left in a sample's page or statistics."""
    found = (data_in(stored_text(path)).get("release") for path in (options.report, options.stats))
    return next(filter(is_release, found), None)


def earlier_releases(overview: Path) -> dict[str, Stats]:
    """Return the releases in an earlier run's page of all samples, by the digests of their jobs."""
    return {digest: own for digest, own in data_in(stored_text(overview)).items() if is_release(own)}


def row_for(
    sample: str, options: OutputOptions, digest: str, release: Stats | None, error: str, overview: Path
) -> Row:
    link = os.path.relpath(options.report, overview.parent) if options.report and not error else ""
    return Row(sample, digest, release, f"It failed: {error}" if error else SKIPPED, os.fsencode(link))


def write_overview(path: Path, rows: Sequence[Row], command: Sequence[str]) -> None:
    with writing(path, opening=True):
        if is_plain_file(path):
            path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(plate_page(rows, printable(path.stem), shlex.join(map(printable, command))).encode())
