"""Files that release 0.1.0 wrote, and programs written against it, still work."""

import doctest
import importlib
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.running import ROOT, rows, sphyra_records, viewed
from typer.main import get_command

import index
from sphyra.cli.app import BWA_COMMANDS, COMMANDS, app, program_for

STORED = Path(__file__).with_name("0.1.0")
READS = "r1.fq.gz", "r2.fq.gz"
SHARD_OPTIONS = "-K", "5000", "-R", r"@RG\tID:a\tSM:s"
FINISHING = "--sort", "--mark-duplicates"
VARYING_STATISTICS = {"name", "version", "command", "device", "seconds", "reads_per_second"}


@pytest.fixture(autouse=True)
def stored_files(tmp_path, monkeypatch):
    """Run each test in a copy of the stored folder, with an index named `ref`."""
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    index.build("ref.fa.gz", "ref", device="cpu")


def bwa(*arguments):
    """Run the stored launcher, as if this Python had written it."""
    script = (STORED / "bwa").read_text().replace("/opt/sphyra/bin/python", shlex.quote(sys.executable))
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run(["sh", "-c", script, "bwa", *arguments], capture_output=True, env=environment)


def test_its_shards_merge_into_the_same_records_and_statistics(device_name):
    outputs = "-o", "out.bam", "--stats", "out.json", "--device", device_name
    app(["merge", "shard1.bam", "shard2.bam", *FINISHING, *outputs], standalone_mode=False)
    assert viewed("out.bam") == viewed("merged.bam")
    assert viewed("out.bam") == sphyra_records(*SHARD_OPTIONS, *FINISHING, "ref", *READS)
    then, now = (json.loads(Path(name).read_text()) for name in ("stats.json", "out.json"))
    assert then.keys() <= now.keys()
    for key in then.keys() - VARYING_STATISTICS:
        assert now[key] == then[key], key


def test_its_sai_files_give_the_same_records():
    done = bwa("sampe", "ref", "r1.sai", "r2.sai", *READS)
    assert done.returncode == 0
    assert rows(done.stdout.decode()) == viewed("sampe.bam")
    assert bwa("aln", "ref", READS[0]).stdout == Path("r1.sai").read_bytes()


def test_its_launcher_maps_and_gives_a_version():
    done = bwa("mem", "ref", *READS)
    assert done.returncode == 0
    assert rows(done.stdout.decode()) == sphyra_records("ref", *READS) != []
    assert b"\nVersion: 0.7.17-sphyra-" in bwa().stderr


def test_its_launcher_is_known_as_one_that_may_be_replaced():
    app(["install-launcher", "."], standalone_mode=False)
    assert sys.executable in Path("bwa").read_text()


@pytest.mark.parametrize("guide", ["python", "align"])
def test_the_examples_of_its_guides_run(guide):
    outcome = doctest.testfile(f"{guide}.pycon", module_relative=False)
    assert not outcome.failed and outcome.attempted > 10


def test_the_example_of_its_readme_runs():
    exec(Path("readme.txt").read_text(), names := {})
    assert [record.to_string().split("\t") for record in names["records"]] == sphyra_records("ref", *READS)
    assert list(names["found"].cigar) == ["7M", "4M"]
    assert len(names["hits"]) > 0


def test_its_names_and_flags_remain():
    interface = json.loads(Path("interface.json").read_text())
    for name, names in interface["names"].items():
        package = importlib.import_module(name)
        assert set(names.split()) <= set(package.__all__)
        assert all(hasattr(package, public) for public in package.__all__)
    for call, flags in interface["flags"].items():
        program, name = call.split()
        commands = get_command(program_for(program, BWA_COMMANDS if program == "bwa" else COMMANDS, [name]))
        parameters = commands.commands[name].params
        assert set(flags.split()) <= {flag for one in parameters for flag in one.opts + one.secondary_opts}
