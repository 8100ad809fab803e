"""Running Sphyra and bwa, and reading what they write."""

import subprocess
import sys
import tempfile
from pathlib import Path

from mapper.cli.app import app
from mapper.run import Job, map_reads

SPHYRA = [sys.executable, "-m", "mapper"]


def sphyra(*arguments, **settings):
    """The command, as a process."""
    return subprocess.run(
        [*SPHYRA, *map(str, arguments)], capture_output=True, text=True, check=False, **settings
    )


def refusal(*arguments, **settings):
    """The message of a command that must fail cleanly."""
    done = sphyra(*arguments, **settings)
    assert done.returncode > 0
    assert "Traceback" not in done.stderr
    return " ".join(done.stderr.replace("│", " ").split())


def rows(sam):
    return [line.split("\t") for line in sam.splitlines() if not line.startswith("@")]


def without_mq(records):
    """bwa 0.7.17 writes no MQ."""
    return [record[:11] + [tag for tag in record[11:] if not tag.startswith("MQ:")] for record in records]


def mapped(prefix, reads, device="cpu", **settings):
    """The records of a job, run in this process."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "out.sam")
        map_reads(Job(prefix, reads, output, device=device, **settings))
        return rows(output.read_text())


def sphyra_records(*arguments):
    """The records of `sphyra map`, run in this process."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "out.sam")
        app(["map", "-t", "2", "-o", str(output), *map(str, arguments)], standalone_mode=False)
        return rows(output.read_text())


def bwa_records(*arguments):
    command = ["bwa", "mem", "-K", "100000000", *map(str, arguments)]
    return without_mq(rows(subprocess.run(command, capture_output=True, text=True, check=True).stdout))
