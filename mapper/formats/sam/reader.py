"""A SAM, BAM or CRAM file as blocks of uncompressed BAM, in its own order or sorted by name."""

import struct
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import pysam
from isal import igzip

from kernelkit.host.background import Background
from kernelkit.host.errors import InputError
from kernelkit.host.files import reading
from mapper.formats.sam.samtools import SAMTOOLS

BLOCK_BYTES = 1 << 20
BLOCKS_AHEAD = 4
SORT_MEMORY = "500M"


class BamStream(NamedTuple):
    header: bytes  # as stored, from the magic to the last contig
    text: str
    contigs: list[bytes]
    blocks: Iterator[bytes]


@contextmanager
def open_alignments(path: Path, reference: Path | None) -> Iterator[pysam.AlignmentFile]:
    pysam.set_verbosity(0)
    with reading(path):
        path.stat()
    try:
        fasta = str(reference) if reference else None
        with pysam.AlignmentFile(str(path), check_sq=False, reference_filename=fasta) as file:
            yield file
    except (OSError, ValueError) as error:
        raise unreadable(path, str(error)) from None


def unreadable(path: Path, reason: str) -> InputError:
    hint = "; CRAM needs its reference, which --reference names" if path.suffix == ".cram" else ""
    return InputError(f"{path} is not whole, valid SAM, BAM or CRAM: {reason}{hint}")


def is_bam_file(path: Path) -> bool:
    """A pipe can be read only once, so it counts as unknown."""
    if path.exists() and not path.is_file():
        return False
    with open_alignments(path, None) as file:
        return bool(file.is_bam)


@contextmanager
def converted(path: Path, reference: Path | None, sort_in: Path | None) -> Iterator[IO[bytes]]:
    """The file as BAM from samtools, whose own message explains a stream that stops short."""
    command = ["sort", "-N", "-m", SORT_MEMORY, "-T", str(sort_in)] if sort_in else ["view"]
    command += ["--reference", str(reference)] if reference else []
    command += ["-u", "--no-PG", str(path.absolute())]
    with (
        tempfile.TemporaryFile("w+", errors="replace") as errors,
        subprocess.Popen(
            [*SAMTOOLS, *command],
            stdout=subprocess.PIPE,
            stderr=errors,
            close_fds=False,  # the path may be that of an inherited pipe
        ) as process,
    ):
        assert process.stdout
        try:
            yield process.stdout
        except EOFError:
            if not process.wait():
                raise
        except BaseException:
            process.kill()
            raise
        if process.wait():
            errors.seek(0)
            raise unreadable(path, " ".join(errors.read().split())[-300:])


def parse_header(file: igzip.IGzipFile) -> tuple[bytes, str, list[bytes]]:
    parts = []

    def take(size: int) -> bytes:
        parts.append(file.read(max(size, 0)))
        if len(parts[-1]) != size:
            raise EOFError
        return parts[-1]

    def sized() -> bytes:
        return take(struct.unpack("<i", take(4))[0])

    take(len(b"BAM\1"))
    text, contigs = sized().decode(errors="replace"), []
    for _ in range(struct.unpack("<i", take(4))[0]):
        contigs.append(sized())
        take(4)
    return b"".join(parts), text, contigs


@contextmanager
def bam_stream(path: Path, reference: Path | None, sort_in: Path | None = None) -> Iterator[BamStream]:
    """With `sort_in`, a prefix for temporary files, the records come sorted by name."""
    with reading(path), ExitStack() as stack:
        direct = is_bam_file(path) and not sort_in
        raw = stack.enter_context(path.open("rb") if direct else converted(path, reference, sort_in))
        file = igzip.IGzipFile(fileobj=raw, mode="rb")

        def blocks() -> Iterator[bytes]:
            with reading(path):
                yield from iter(lambda: file.read(BLOCK_BYTES), b"")

        yield BamStream(*parse_header(file), Background(blocks(), BLOCKS_AHEAD))
