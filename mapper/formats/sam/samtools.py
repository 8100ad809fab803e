"""pysam's samtools, for what only htslib writes: CRAM and its index, and SAM from BAM."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, BinaryIO, cast

import pysam

from kernelkit.host.cleanup import cleaned_by
from kernelkit.host.errors import InputError
from kernelkit.host.outputs import abandon
from mapper.formats.sam.writers import Write, bam_writer

# It writes to the process's standard output, so it gets a process of its own.
SCRIPT = """import sys, pysam
try: getattr(pysam, sys.argv[1])(*sys.argv[2:], catch_stdout=False)
except pysam.SamtoolsError as error: sys.exit(error.value.partition("stderr=")[2])"""
SAMTOOLS = sys.executable, "-P", "-c", SCRIPT
# Picard and GATK read no later version. MD and NM are stored, as bwa's differ from htslib's over N.
CRAM_FORMAT = "cram,version=3.0,store_md=1,store_nm=1"
MESSAGE_BYTES = 300


@contextmanager
def samtools(arguments: Sequence[str], output: BinaryIO, name: str) -> Iterator[IO[bytes]]:
    """Yields its input. Its output passes through here, as htslib would hide why a write failed."""

    def pass_on() -> None:
        assert process.stdout
        with process.stdout:
            shutil.copyfileobj(process.stdout, output)

    with (
        tempfile.TemporaryFile("w+", errors="replace") as errors,
        subprocess.Popen(
            [*SAMTOOLS, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors
        ) as process,
        ThreadPoolExecutor(1) as thread,
        cleaned_by(process.kill),
    ):
        assert process.stdin
        passing = thread.submit(pass_on)
        with suppress(BrokenPipeError):  # one of the two below tells why
            try:
                yield process.stdin
            except BaseException:
                process.kill()
                raise
            finally:
                abandon(process.stdin)
        passing.result()
        if process.wait():
            errors.seek(0)
            reason = " ".join(errors.read().split())[-MESSAGE_BYTES:]
            raise InputError(f"cannot write {name}: {reason or f'samtools ended with {process.returncode}'}")


@contextmanager
def converting_writer(
    file: BinaryIO, name: str, header: pysam.AlignmentHeader, reference: Path | None, threads: int
) -> Iterator[Write]:
    """Takes BGZF blocks, and writes CRAM if there is a reference, and otherwise SAM."""
    form = ["-O", CRAM_FORMAT, "-T", str(reference.absolute())] if reference else ["-h"]
    arguments = ["view", "--no-PG", "-@", str(threads), *form, "-"]
    with samtools(arguments, file, name) as pipe, bam_writer(cast(BinaryIO, pipe), header) as write:
        yield write


def index_cram(file: BinaryIO, index: BinaryIO, name: str) -> None:
    file.flush()
    with samtools(["index", "-o", "-", str(file.name)], index, f"the index of {name}"):
        pass
