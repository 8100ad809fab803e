"""How a job's files of reads are read."""

from pathlib import Path
from typing import NamedTuple

from mapper.input.conversion import Conversion
from mapper.input.trimming.options import TrimOptions

BLOCK_BYTES = 16_000_000  # with its headroom, a block fits a buffer of 16 MiB


class InputOptions(NamedTuple):
    block_bytes: int = BLOCK_BYTES  # how much of a file's text is parsed at a time
    reference: Path | None = None  # a FASTA for CRAM files whose own is not found
    pipes_reference: Path | None = None  # the same for a pipe, if the user has named it for that
    temp_dir: Path | None = None  # for mates that must be collated or must wait; without one, $TMPDIR
    umi: str = ""  # as --umi gives it
    drops_umis: bool = False  # whether duplicates are marked with no regard to the comments' RX tags
    trimming: TrimOptions | None = None
    conversion: Conversion = Conversion()
    needs_converted_reads: bool = False  # whether the index is converted, but the reads will not be
