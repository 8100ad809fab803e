import os
import pty
import re
import subprocess
from types import SimpleNamespace

import pysam
import pytest
from support.running import SPHYRA, mapped, refusal, rows, sphyra

from kernelkit.devices.cpu import Cpu
from mapper import __version__
from sphyra.cli import console
from sphyra.cli.app import COMMANDS, app
from sphyra.cli.main import card_for

NO_GPU = os.environ | {"CUDA_VISIBLE_DEVICES": ""}


def test_the_demo_says_what_it_wrote_and_how_many_reads_landed(tmp_path):
    done = sphyra("demo", cwd=tmp_path)
    assert done.returncode == 0
    assert all((tmp_path / name).exists() for name in re.findall(r"sphyra-demo/[\w.]+", done.stdout))
    right, reads = (
        int(n.replace(",", "")) for n in re.search(r"([\d,]+) of ([\d,]+) reads", done.stdout).groups()
    )
    assert reads == 20_000
    assert right >= 0.995 * reads


def test_index_then_mem_prints_sam_and_a_summary(tmp_path, sample):
    assert sphyra("index", sample.prefix, "-p", tmp_path / "own").returncode == 0
    done = sphyra("mem", tmp_path / "own", *sample.reads, "-t", 2, "-K", "100M", env=NO_GPU)
    records = rows(done.stdout)
    assert records == mapped(sample.prefix, sample.reads)
    flags = [int(record[1]) for record in records if not int(record[1]) & 0x900]
    shares = sum(not flag & 4 for flag in flags) / 3000, sum(bool(flag & 2) for flag in flags) / 3000
    assert "device: CPU, 2 threads, because " in done.stderr
    summary = (
        r"3,000 reads in [\d.]+ s on CPU, 2 threads: [\d,]+ reads/s, {:.2%} mapped, {:.2%} properly paired"
    )
    assert re.search(summary.format(*shares), done.stderr.splitlines()[-1])


@pytest.mark.parametrize("writer", ["bulk", "pysam"])
def test_the_suffix_picks_the_format(tmp_path, sample, writer):
    for name, is_bam in (("out.bam", True), ("out.sam", False)):
        assert (
            sphyra("map", sample.prefix, *sample.reads, "-o", tmp_path / name, "--writer", writer).returncode
            == 0
        )
        with pysam.AlignmentFile(tmp_path / name) as file:
            assert file.is_bam == is_bam
            assert sum(not record.flag & 0x900 for record in file) == 3000


@pytest.mark.parametrize(("verb", "last_words"), [("map", b"properly paired"), ("index", b"wrote")])
def test_a_terminal_gets_a_progress_bar(tmp_path, sample, verb, last_words):
    reader, terminal = pty.openpty()
    output = [*sample.reads, "-o", tmp_path / "out.bam"] if verb == "map" else ["-p", tmp_path / "out"]
    command = [*SPHYRA, verb, sample.prefix, *output]
    with subprocess.Popen(command, stderr=terminal, env=os.environ | {"TERM": "xterm", "COLUMNS": "120"}):
        shown = b""
        while last_words not in shown:
            shown += os.read(reader, 4096)
    assert b"100%" in shown


def test_a_log_gets_each_phase_with_its_own_time_left(monkeypatch):
    lines, times = [], iter([0, 0, 40, 50, 60, 80, 120])
    monkeypatch.setattr(console, "time", SimpleNamespace(monotonic=lambda: next(times)))
    monkeypatch.setattr(console.log, "info", lambda text, *values: lines.append(text % values))
    with console.progress_lines() as show:
        for phase, share in (
            ("mapping", 0),
            ("mapping", 0.25),
            ("sorting", 0),
            ("sorting", 0.1),
            ("sorting", 0.5),
        ):
            show(phase, "some reads", share)
        show("piped", "more reads", None)
    assert lines == [
        "mapping: some reads, 25% done, 0:02:00 left",
        "sorting: some reads, 50% done, 0:00:30 left",
        "piped: more reads",
    ]


def test_asking_for_a_missing_gpu_names_the_remedy(sample):
    message = refusal("map", sample.prefix, *sample.reads, "--device", "gpu", env=NO_GPU)
    assert "no usable GPU" in message
    assert "--device cpu" in message


def test_missing_files_are_named(tmp_path, sample):
    assert "nothing.bwt is missing; build one with 'sphyra index'" in refusal(
        "map", tmp_path / "nothing", *sample.reads
    )
    assert "absent.fq: No such file" in refusal("map", sample.prefix, tmp_path / "absent.fq")
    assert f"{tmp_path}: Is a directory" in refusal("map", sample.prefix, tmp_path)
    assert "absent.fa: No such file" in refusal("index", tmp_path / "absent.fa")
    assert "cannot write" in refusal("map", sample.prefix, *sample.reads, "-o", tmp_path / "no" / "out.bam")
    assert "one of the inputs" in refusal("map", sample.prefix, *sample.reads, "-o", sample.reads[1])
    assert "one of the inputs" in refusal("map", sample.prefix, *sample.reads, "-o", f"{sample.prefix}.bwt")
    assert "standard input cannot be both" in refusal("map", sample.prefix, "-", "-")


def test_version():
    assert sphyra("--version").stdout == f"sphyra {__version__}\n"


def test_after_warmup_no_command_compiles(tmp_path):
    warm = sphyra("warmup")
    assert warm.returncode == 0
    assert f"kernels for {Cpu(1).target} " in warm.stderr
    bam = tmp_path / "demo.bam"
    for command in (["demo", tmp_path], ["demo", tmp_path, "--device", "cpu"], ["compare", bam, bam]):
        done = sphyra(*command)
        assert done.returncode == 0
        assert "compil" not in done.stderr


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_shows_no_type_beside_a_flag(command, capsys):
    app([*command.split(), "--help"], standalone_mode=False)
    shown = capsys.readouterr().out
    assert "--help" in shown
    assert "<bool" not in shown.lower()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--device", "gpu:x"], "gpu:1"),
        (["--device", "gpu:999"], "no usable GPU"),
        (["--gpu-memory", "12"], "less than 2G"),
        (["--gpu-memory", "much"], "not a number"),
        (["-t", "two"], "--threads"),
    ],
)
def test_a_wrong_device_option_is_refused(sample, arguments, message):
    assert message in refusal("map", *arguments, sample.prefix, *sample.reads)


def test_a_file_without_reads_gets_a_header_and_a_warning(sample):
    done = sphyra("map", sample.prefix, "-", "-v", 2, input="")
    assert (done.returncode, done.stdout[:3]) == (0, "@HD")
    assert "the input has no reads" in done.stderr


@pytest.mark.parametrize(
    ("command", "card"),
    [
        ("map ref r.fq", 0),
        ("--as-bwa mem ref cpu", 0),
        ("aln --device=gpu:3 ref r.fq", 3),
        ("map --device gpu:1 ref r.fq --device cpu", None),
        ("map --help", None),
        ("sheet s.csv", None),
    ],
)
def test_only_the_card_that_a_command_will_map_on_is_woken(command, card):
    assert card_for(command.split()) == card
