"""Running the samtools that is part of pysam, for what only htslib does: CRAM, SAM text and grouping by name.

It gets a process of its own, since it writes to standard output and takes settings from the environment.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import PIPE
from typing import IO, NamedTuple

from kernelkit.host.cleanup import cleaned_by
from kernelkit.host.errors import InputError
from kernelkit.host.outputs import abandon, scratch_folder

SCRIPT = """import sys, pysam
try: getattr(pysam, sys.argv[1])(*sys.argv[2:], catch_stdout=False)
except pysam.SamtoolsError as error: sys.exit(error.value.partition("stderr=")[2])"""
REMOTE_PLACE = re.compile(r"://|https?:|ftp:|URL=")
MESSAGE_LENGTH = 300


class Samtools(NamedTuple):
    """A running samtools command. Whoever writes to its input must close that."""

    process: "subprocess.Popen[bytes]"
    input: IO[bytes]
    output: IO[bytes]
    messages: IO[str]

    def failure(self) -> str:
        """Wait for it to end, and return why it failed, or nothing if it succeeded."""
        if not (status := self.process.wait()):
            return ""
        self.messages.seek(0)
        return " ".join(self.messages.read().split())[-MESSAGE_LENGTH:] or f"samtools ended with {status}"

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()


def offline_environment() -> dict[str, str]:
    """Return this process's environment, with a REF_PATH from which htslib can download no reference."""
    is_remote = REMOTE_PLACE.search(os.environ.get("REF_PATH") or "://")
    return os.environ | ({"REF_PATH": os.devnull} if is_remote else {})


@contextmanager
def samtools(arguments: Sequence[str], temp_dir: Path | None = None) -> Iterator[Samtools]:
    """Start a command. It is stopped when the block ends, or when a signal ends this process."""
    command = [sys.executable, "-P", "-c", SCRIPT, *arguments]
    with scratch_folder(temp_dir) as folder, tempfile.TemporaryFile("w+", errors="replace") as messages:
        environment = offline_environment() | {"TMPDIR": str(folder)}  # a killed pysam leaves files there
        process = subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=messages, env=environment)
        assert process.stdin and process.stdout
        running = Samtools(process, process.stdin, process.stdout, messages)
        with running.output, cleaned_by(running.stop):
            yield running


@contextmanager
def writing_through(arguments: Sequence[str], output: IO[bytes], name: str) -> Iterator[IO[bytes]]:
    """Yield the input of a command whose output goes to a file.

    This process copies that output, as htslib would hide why a write failed.
    """

    def copy_output() -> None:
        with running.output:
            shutil.copyfileobj(running.output, output)

    with samtools(arguments) as running, ThreadPoolExecutor(1) as thread:
        copying = thread.submit(copy_output)
        with suppress(BrokenPipeError):  # the copying or samtools will say why
            try:
                yield running.input
            except BaseException:
                running.process.kill()
                raise
            finally:
                abandon(running.input)
        copying.result()
        if reason := running.failure():
            raise InputError(f"cannot write {name}: {reason}")
