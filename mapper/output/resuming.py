"""Telling whether an earlier run has left a job's outputs complete, for --resume."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import pysam

from kernelkit.host.errors import InputError
from kernelkit.host.input_file import TAIL_BYTES, InputFile
from kernelkit.host.outputs import is_plain_file
from mapper.formats.sam.header import sorted_header
from mapper.formats.sam.magic import lacks_last_block
from mapper.formats.sam.reader import BamReader
from mapper.output.options import SAM, OutputOptions


def ends_whole(path: Path, is_text: bool) -> bool:
    with InputFile(path) as file:
        if not file.head:
            return False
        file.tail = os.pread(file.fileno(), TAIL_BYTES, max(file.size - TAIL_BYTES, 0))
        return file.tail.endswith(b"\n") if is_text else not lacks_last_block(file)


def traits_of(header: str, with_groups: bool) -> list[object]:
    """Return a header's order, contigs and read groups, without what CRAM's encoder adds."""
    lines = [line.split("\t") for line in header.splitlines()]
    contigs = [[field for field in line if field[:3] in ("SN:", "LN:")] for line in lines if line[0] == "@SQ"]
    groups = [sorted(line) for line in lines if line[0] == "@RG" and with_groups]
    return [re.findall(r"(?m)^@HD.*\tSO:(\w+)", header), contigs, groups]


def is_complete(paths: Sequence[Path], options: OutputOptions, header: pysam.AlignmentHeader) -> bool:
    """Return whether all the files exist, and the records are whole and have this header's read groups.

    A file gets its name only when it is complete, but a copy may have been cut short since.
    """
    stored = [path for path in paths if path != Path(os.devnull)]
    if not stored or not all(
        is_plain_file(path) and path.exists() and path.stat().st_size for path in stored
    ):
        return False
    if not (records := options.plain_file):
        return True
    wanted = str(sorted_header(header) if options.sort else header)
    with_groups = "\n@RG\t" in wanted  # otherwise they come from a BAM file of reads
    try:
        with InputFile(records) as file, BamReader(file, options.reference) as found:
            is_same = traits_of(found.text, with_groups) == traits_of(wanted, with_groups)
        return is_same and ends_whole(records, options.format == SAM)
    except InputError:
        return False
