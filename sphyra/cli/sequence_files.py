"""The handling of files that `sphyra pairwise` and `sphyra search` share."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, BinaryIO, TypeVar

from typer import Option

from kernelkit.host.errors import InputError
from kernelkit.host.outputs import STANDARD_OUTPUT, refuse_overwriting, replacing

T = TypeVar("T")
FORMATS = "as FASTA or FASTQ, plain or compressed; - is stdin."
BATCH_BYTES, RECORD_BYTES = 64 << 20, 200  # the second is a record's memory besides its letters

OutputOption = Annotated[
    Path | None,
    Option(
        "-o",
        "--output",
        metavar="FILE",
        help="Write to this file instead of standard output.",
        show_default=False,
    ),
]


def output_for(output: Path | None, inputs: list[Path]) -> AbstractContextManager[BinaryIO]:
    """Check the files that were named, and open an output that replaces its file only on success."""
    if [str(path) for path in inputs].count("-") > 1:
        raise InputError("standard input cannot be both files")
    path = STANDARD_OUTPUT if output is None or str(output) == "-" else output
    if path.suffix.lower() in (".gz", ".bz2", ".xz", ".zst", ".bam"):
        raise InputError(f"cannot write {path}: the output is plain text; pipe it to a compressor")
    refuse_overwriting([path], inputs)
    return replacing(path)


def in_batches(records: Iterable[T], letters_in: Callable[[T], int]) -> Iterator[list[T]]:
    """Yield the records in lists of about BATCH_BYTES. With no records, yield one empty list."""
    batch: list[T] = []
    size = 0
    for record in records:
        if size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(record)
        size += letters_in(record) + RECORD_BYTES
    yield batch


def record_error(label: str, number: int, name: bytes, problem: str) -> InputError:
    """Return the error for a record, whose `number` counts from 0."""
    return InputError(f"{label}, record {number + 1:,} ({name.decode('latin-1')!a}): {problem}")
