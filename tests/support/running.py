"""Running Sphyra and bwa, and reading what they write."""

import os
import shlex
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pysam

from mapper.aln.pipeline import Aln
from mapper.engine.resources import Resources
from mapper.formats.sam.header import parse_additions, parse_read_group
from mapper.input.lanes import Lane
from mapper.job import Job
from mapper.mem.options import Options
from mapper.mem.pipeline import Mem
from mapper.output.options import OutputOptions
from mapper.session import Session
from sphyra.cli.app import app

ROOT = Path(__file__).parents[2]
SHARED_DATA = ROOT.parent / "shared" / "data"  # public data, which only some checkouts have beside them
SPHYRA = [sys.executable, "-m", "mapper"]


def run_workflow(folder, *settings):
    """Run the Snakefile in a folder, with this checkout as the command."""
    (folder / "sphyra").write_text(f'#!/bin/sh\nexec {shlex.join(SPHYRA)} "$@"\n')
    (folder / "sphyra").chmod(0o755)
    command = ["snakemake", "-s", ROOT / "workflow" / "Snakefile", "-c", "2", "--config", *settings]
    environment = os.environ | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(command, cwd=folder, env=environment, check=True)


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


def viewed(path, *arguments):
    return rows(pysam.view(str(path), *map(str, arguments)))


def without_mq(records):
    """bwa 0.7.17 writes no MQ."""
    return [record[:11] + [tag for tag in record[11:] if not tag.startswith("MQ:")] for record in records]


def map_to(
    prefix,
    reads,
    output,
    options=Options(),
    read_group="",
    header_lines=(),
    output_options=OutputOptions(),
    through_pysam=False,
    command=("sphyra",),
    **resources,
):
    """Run one job in a session of its own."""
    algorithm = Mem(options) if isinstance(options, Options) else Aln(options)
    lane = Lane(reads, parse_read_group(read_group) if read_group else None)
    outputs = replace(output_options, path=output, through_pysam=through_pysam)
    with Session(prefix, Resources(**resources)) as session:
        return session.run(
            Job(algorithm, [lane], outputs, list(parse_additions(header_lines)), command=command)
        )


def mapped(prefix, reads, device="cpu", **settings):
    """The records of a job, run in this process."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "out.sam")
        map_to(prefix, reads, output, device=device, **settings)
        return rows(output.read_text())


def command_records(program, command, *arguments, output="-f"):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "out.sam")
        program([command, "-t", "2", output, str(path), *map(str, arguments)], standalone_mode=False)
        return rows(path.read_text())


def sphyra_records(*arguments):
    """The records of `sphyra map`, run in this process."""
    return command_records(app, "map", *arguments)


def aln_records(*arguments):
    """The records of `sphyra aln`, run in this process."""
    return command_records(app, "aln", *arguments)


def bwa_aln_text(folder, search, pairing, prefix, reads):
    """From the real bwa's two steps, which leave their .sai files in the folder."""

    def bwa(*arguments):
        return subprocess.run(["bwa", *map(str, arguments)], capture_output=True, check=True).stdout.decode()

    stored = [folder / f"bwa{number}.sai" for number in range(len(reads))]
    for path, file in zip(stored, reads, strict=True):
        bwa("aln", *search, "-f", path, prefix, file)
    return bwa("sampe" if len(reads) == 2 else "samse", *pairing, prefix, *stored, *reads)


def bwa_aln_records(*arguments):
    return rows(bwa_aln_text(*arguments))


def bwa_records(*arguments):
    command = ["bwa", "mem", "-K", "100000000", *map(str, arguments)]
    return without_mq(rows(subprocess.run(command, capture_output=True, text=True, check=True).stdout))
