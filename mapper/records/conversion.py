"""pysam's samtools, for what only htslib writes: CRAM and its index, and SAM from BAM."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import pysam

from kernelkit.cleanup import cleaned_by
from kernelkit.errors import InputError
from kernelkit.files import reading
from mapper.records.writers import Write, bam_writer

# It writes to the process's standard output, so it gets a process of its own.
SCRIPT = """import sys, pysam
try: getattr(pysam, sys.argv[1])(*sys.argv[2:], catch_stdout=False)
except pysam.SamtoolsError as error: sys.exit(error.value.partition("stderr=")[2])"""
SAMTOOLS = sys.executable, "-P", "-c", SCRIPT
# Picard and GATK read no later version. MD and NM are stored, as bwa's differ from htslib's over N.
CRAM_FORMAT = "cram,version=3.0,store_md=1,store_nm=1"
MESSAGE_BYTES = 300


def check_reference(fasta: Path, header: pysam.AlignmentHeader) -> None:
    pysam.set_verbosity(0)
    with reading(fasta):
        fasta.open("rb").close()
    try:
        with pysam.FastaFile(str(fasta.absolute())) as file:
            lengths = dict(zip(file.references, file.lengths, strict=True))
    except (OSError, ValueError):
        raise InputError(
            f"cannot use {fasta} for CRAM: it must be FASTA, plain or from bgzip, with a .fai or room for it"
        ) from None
    for name, length in zip(header.references, header.lengths, strict=True):
        if lengths.get(name) != length:
            raise InputError(f"{fasta} is not the index's reference: it has no {name} of {length:,} bases")


@contextmanager
def samtools(arguments: Sequence[str], writes: str, **streams: Any) -> Iterator["subprocess.Popen[bytes]"]:
    """Its own message explains a pipe that breaks."""
    with (
        tempfile.TemporaryFile("w+", errors="replace") as errors,
        subprocess.Popen([*SAMTOOLS, *arguments], stderr=errors, bufsize=0, **streams) as process,
        cleaned_by(process.kill),
    ):
        with suppress(BrokenPipeError):
            yield process
        if process.stdin:
            process.stdin.close()
        if process.wait():
            errors.seek(0)
            reason = " ".join(errors.read().split())[-MESSAGE_BYTES:]
            if "Broken pipe" in reason:
                raise BrokenPipeError
            raise InputError(
                f"cannot write {writes}: {reason or f'samtools ended with {process.returncode}'}"
            )


@contextmanager
def converting_writer(
    file: BinaryIO, name: str, header: pysam.AlignmentHeader, reference: Path | None, threads: int
) -> Iterator[Write]:
    """Takes BGZF blocks, and writes CRAM if there is a reference, and otherwise SAM."""
    form = ["-O", CRAM_FORMAT, "-T", str(reference.absolute())] if reference else ["-h"]
    arguments = ["view", "--no-PG", "-@", str(threads), *form, "-"]
    with samtools(arguments, name, stdin=subprocess.PIPE, stdout=file) as process:
        assert process.stdin
        with open(process.stdin.fileno(), "wb", closefd=False) as pipe, bam_writer(pipe, header) as write:
            yield write


def index_cram(file: BinaryIO, index: BinaryIO, name: str) -> None:
    with samtools(["index", "-o", str(index.name), str(file.name)], f"the index of {name}"):
        pass
