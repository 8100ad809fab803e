"""The file of the one page that a run of many samples gets, beside or in place of each sample's own."""

import os
import shlex
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from kernelkit.host.outputs import is_plain_file, replacing, writing
from mapper.formats.sam.header import printable
from mapper.output.options import OutputOptions
from mapper.output.qc.release import Stats
from mapper.output.qc.report.plate import Row, plate_page
from mapper.output.qc.report.sample import release_in
from mapper.output.sample_names import SAMPLE_MARK

ALL_SAMPLES = "all_samples"
SKIPPED = "It was complete already, and has neither --stats nor a page of its own to take its numbers from."


def overview_path(pattern: OutputOptions, samples: Collection[str]) -> Path | None:
    """Return where the page goes. With {sample} in --report, it takes a name that no sample has."""
    if len(samples) < 2 or not pattern.report or pattern.report == Path(os.devnull):
        return None
    name = ALL_SAMPLES
    while name in samples:
        name += "_"
    return Path(str(pattern.report).replace(SAMPLE_MARK, name))


def stored_release(options: OutputOptions) -> Stats | None:
    """Return the release that an earlier run has left in a sample's files."""
    for path in filter(None, (options.report, options.stats)):
        with suppress(OSError):
            if path.is_file() and (release := release_in(path.read_text(errors="replace"))):
                return release
    return None


def row_for(sample: str, options: OutputOptions, release: Stats | None, error: str, overview: Path) -> Row:
    if error:
        return Row(sample, None, f"It failed: {error}", b"")
    link = os.fsencode(os.path.relpath(options.report, overview.parent)) if options.report else b""
    return Row(sample, release or stored_release(options), SKIPPED, link)


def write_overview(path: Path, rows: Sequence[Row], command: Sequence[str]) -> None:
    with writing(path, opening=True):
        if is_plain_file(path):
            path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(plate_page(rows, printable(path.stem), shlex.join(map(printable, command))).encode())
