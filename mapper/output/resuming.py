"""Telling whether an earlier run has left a job's outputs complete, for --resume."""

import os
from collections.abc import Sequence
from pathlib import Path

from kernelkit.host.errors import InputError
from kernelkit.host.input_file import TAIL_BYTES, InputFile
from kernelkit.host.outputs import is_plain_file
from mapper.formats.sam.header import digest_in
from mapper.formats.sam.magic import lacks_last_block
from mapper.formats.sam.reader import BamReader
from mapper.output.options import SAM, OutputOptions

MAY_BE_EMPTY = ".dist.txt"  # mosdepth's distributions, if no read has mapped


def ends_whole(path: Path, is_text: bool) -> bool:
    with InputFile(path) as file:
        if not file.head:
            return False
        file.tail = os.pread(file.fileno(), TAIL_BYTES, max(file.size - TAIL_BYTES, 0))
        return file.tail.endswith(b"\n") if is_text else not lacks_last_block(file)


def is_complete(paths: Sequence[Path], options: OutputOptions, digest: str) -> bool:
    """Return whether all the files exist, and the records are whole and from a job with this digest.

    A file gets its name only when it is complete, but a copy may have been cut short since.
    """
    stored = [path for path in paths if path != Path(os.devnull)]
    if not stored or not all(
        is_plain_file(path) and path.exists() and (path.stat().st_size or path.name.endswith(MAY_BE_EMPTY))
        for path in stored
    ):
        return False
    if not (records := options.plain_file):
        return True
    try:
        with InputFile(records) as file, BamReader(file, options.reference) as found:
            return digest_in(found.text) == digest and ends_whole(records, options.format == SAM)
    except InputError:
        return False
