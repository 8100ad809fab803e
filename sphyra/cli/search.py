"""The `sphyra search` command."""

from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

import align
from align.api.errors import SequenceError
from align.api.recipe import LONGEST
from kernelkit.host.errors import InputError
from kernelkit.host.files import label_of
from mapper.formats.fastq.sequences import named_sequences
from sphyra.cli.arguments import DeviceOption, ThreadsOption
from sphyra.cli.console import log
from sphyra.cli.sequence_files import FORMATS, OutputOption, in_batches, output_for, record_error

LINE, LINES_AT_ONCE = b"%s\t%d\t%d\t%s\t%d\t%c\n", 1 << 16


def search_command(
    patterns: Annotated[Path, Argument(metavar="PATTERNS", help=f"Patterns to find, {FORMATS}")],
    text: Annotated[Path, Argument(metavar="TEXT", help="Sequences to search, as FASTA or FASTQ.")],
    max_edits: Annotated[
        int,
        Option(
            "-k",
            "--max-edits",
            min=0,
            metavar="INT",
            help="Most substitutions, insertions and deletions in a match.",
        ),
    ] = 0,
    both_strands: Annotated[bool, Option("--both-strands", help="Also find reverse complements.")] = False,
    all_ends: Annotated[
        bool, Option("--all-ends", help="Report every end position, not only the best of adjacent ones.")
    ] = False,
    match_case: Annotated[
        bool, Option("--match-case", help="Treat upper and lower case as different.")
    ] = False,
    output: OutputOption = None,
    device: DeviceOption = "auto",
    threads: ThreadsOption = 0,
) -> None:
    """Find every approximate match, and print it as BED: text, start, end, pattern, edits and strand."""
    with output_for(output, [patterns, text]) as file:
        if not (sought := list(named_sequences(patterns, LONGEST))):
            raise InputError(f"{label_of(patterns)} has no patterns")
        letters = [pattern.letters for pattern in sought]
        joined = align.Sequences(b"".join(letters), np.cumsum([0, *map(len, letters)]))
        for records in in_batches(named_sequences(text), lambda record: len(record.letters)):
            if not records:
                log.warning("%s has no sequences to search", label_of(text))
            try:
                hits = align.search(
                    joined,
                    [record.letters for record in records],
                    max_edits,
                    both_strands=both_strands,
                    all_ends=all_ends,
                    ignore_case=not match_case,
                    device=device,
                    threads=threads,
                )
            except SequenceError as error:
                name = sought[error.number].name
                raise record_error(label_of(patterns), error.number, name, error.problem) from None
            order = np.lexsort((hits.end, hits.start, hits.text))
            columns = hits.text, hits.start, hits.end, hits.pattern, hits.distance, hits.reverse
            for some in np.array_split(order, len(order) // LINES_AT_ONCE + 1):
                rows = zip(*(column[some].tolist() for column in columns), strict=True)
                file.writelines(
                    LINE % (records[at].name, start, end, sought[pattern].name, edits, b"+-"[reverse])
                    for at, start, end, pattern, edits, reverse in rows
                )
