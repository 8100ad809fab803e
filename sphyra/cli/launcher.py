"""sphyra install-launcher, and what its `bwa` answers to a pipeline that asks for a version."""

import shlex
import sys
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument

from kernelkit.host.errors import InputError
from kernelkit.host.files import reading
from kernelkit.host.outputs import replacing
from mapper import __version__
from sphyra.cli.console import log

BWA_VERSION = "0.7.17"
AS_BWA = "--as-bwa"  # the launcher's first argument; stored in users' scripts, so it must keep working
MARK = "# Written by 'sphyra install-launcher': runs Sphyra under the name bwa."
USAGE = f"""
Program: bwa (Sphyra under bwa's name)
Version: {BWA_VERSION}-sphyra-{__version__}
Contact: the makers of Sphyra, not those of bwa

Usage:   bwa <command> [options]

Command: index         index sequences in the FASTA format
         mem           map reads with the BWA-MEM algorithm
         aln           search for short reads, with mismatches and gaps
         samse         make the records of single reads from that
         sampe         make the records of pairs from that
"""


def check_bwa_call(arguments: Sequence[str], commands: Container[str]) -> None:
    """Like bwa, answer anything but a command with the usage and status 1."""
    if not arguments or arguments[0].startswith("-"):
        sys.exit(USAGE)
    if arguments[0] not in commands:
        raise InputError(f"this bwa runs Sphyra, which has no '{arguments[0]}'; use the real bwa for that")


def install_launcher_command(
    folder: Annotated[Path, Argument(metavar="DIR", help="A folder to put ahead of the real bwa on PATH.")],
) -> None:
    """Write a 'bwa' that runs Sphyra, for pipelines that hard-code the name."""
    launcher = folder / "bwa"
    with reading(launcher):
        if launcher.is_symlink() or (launcher.exists() and MARK.encode() not in launcher.read_bytes()):
            raise InputError(f"{launcher} exists and is not Sphyra's launcher; choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    script = f'#!/bin/sh\n{MARK}\nexec {shlex.quote(sys.executable)} -P -m mapper {AS_BWA} "$@"\n'
    with replacing(launcher) as file:
        file.write(script.encode(errors="surrogateescape"))
    launcher.chmod(0o755)
    log.info('wrote %s; to use it: export PATH=%s:"$PATH"', launcher, shlex.quote(str(folder.resolve())))
