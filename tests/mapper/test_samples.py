"""{sample} in the outputs' names: a run of many samples, its failures, and --resume."""

import json
import os
import signal
import subprocess
import threading
import time

import pysam
import pytest
from support.running import SPHYRA, refusal, sphyra, viewed
from support.samples import fastq

import sphyra as library
from kernelkit.host.errors import DeviceError
from mapper.session import Session
from sphyra.cli.app import app

FINISHING = "--sort", "--mark-duplicates"
LANES = ["A", "B 2", "A", "{c}", *(f"s{number}" for number in range(9))]
SAMPLES = list(dict.fromkeys(LANES))


@pytest.fixture(autouse=True)
def plate(tmp_path, monkeypatch, sample):
    """Write plate.csv, whose lanes overlap in their molecules, and go to its folder."""
    monkeypatch.chdir(tmp_path)
    for number in range(len(LANES)):
        for mate in 1, 2:
            pairs = sample.pairs[20 * number :][:60] * 2
            reads = ((f"M{number}:1:F:1:1:{at}:1", pair[mate]) for at, pair in enumerate(pairs))
            (tmp_path / f"{number}_{mate}.fq").write_bytes(fastq(reads))
    write_sheet("plate.csv", SAMPLES)


def write_sheet(path, samples, platform="ILLUMINA"):
    rows = (f"{name},{platform},{at}_1.fq,{at}_2.fq\n" for at, name in enumerate(LANES) if name in samples)
    with open(path, "w") as file:  # noqa: PTH123
        file.writelines(["sample,platform,fastq_1,fastq_2\n", *rows])


def files_in(folder):
    return {str(path.relative_to(folder)): path.stat().st_mtime_ns for path in folder.rglob("*")}


def header_of(path):
    return [line for line in pysam.view("-H", "--no-PG", str(path)).splitlines() if line[:3] != "@PG"]


@pytest.mark.parametrize("command", ["map", "aln"])
def test_each_samples_files_equal_those_of_its_own_run(tmp_path, sample, device_name, command):
    def run(sheet, folder):
        outputs = (
            f"-f {folder}/{{sample}}/o.bam --stats {folder}/{{sample}}.json --unmapped {folder}/u/{{sample}}"
        )
        arguments = [command, str(sample.prefix), "--lanes", sheet, *FINISHING, *outputs.split()]
        app([*arguments, "--device", device_name], standalone_mode=False)

    run("plate.csv", "all")
    for name in SAMPLES[:4]:
        write_sheet("one.csv", [name])
        run("one.csv", "one")
        ours, alone = (tmp_path / folder / name for folder in ("all", "one"))
        assert viewed(ours / "o.bam") == viewed(alone / "o.bam") != []
        assert viewed(ours / "o.bam", "contig1") == viewed(alone / "o.bam", "contig1")
        assert header_of(ours / "o.bam") == header_of(alone / "o.bam")
        for file in f"{name}/o.duplicate_metrics.txt", f"u/{name}_1.fq.gz":
            assert (tmp_path / "all" / file).read_bytes() == (tmp_path / "one" / file).read_bytes()
        stats = [json.loads((tmp_path / folder / f"{name}.json").read_text()) for folder in ("all", "one")]
        assert stats[0]["flagstat"] == stats[1]["flagstat"]
        assert stats[0]["flagstat"]["primary"] == 240 * LANES.count(name)
    assert len(list(tmp_path.glob("all/*/o.bam.bai"))) == len(SAMPLES)
    assert " INPUT=[s1] " in (tmp_path / "all" / "s1" / "o.duplicate_metrics.txt").read_text()


def test_small_samples_run_at_once_and_share_the_sort_memory(monkeypatch, sample):
    shares, most, run, meeting = [], [0, 0], Session.run, threading.Barrier(3, timeout=60)

    def watched(self, job, on_progress, share):
        shares.append(share)
        most[:] = max(most[0], len(shares)), max(most[1], sum(shares))
        if job.lanes[0].sample in SAMPLES[:3] and share < 1:
            meeting.wait()
        summary = run(self, job, on_progress, share)
        shares.remove(share)
        return summary

    monkeypatch.setattr(Session, "run", watched)
    arguments = ["map", str(sample.prefix), "--lanes", "plate.csv", "--sort", "-o", "{sample}.bam"]
    app([*arguments, "--sort-memory", "200k"], standalone_mode=False)
    assert most == [1, 1]
    app([*arguments, "--sort-memory", "1G"], standalone_mode=False)
    assert most[0] >= 3 and most[1] <= 1 + 1e-9


def test_a_bad_sample_costs_no_other_and_resume_maps_only_that(tmp_path, sample):
    whole = (tmp_path / "1_2.fq").read_bytes()
    (tmp_path / "1_2.fq").write_bytes(whole[:-20])
    (tmp_path / "4_1.fq").rename("away.fq")
    command = "map", sample.prefix, "--lanes", "plate.csv", *FINISHING, "-o", "out/{sample}/o.bam", "--resume"
    done = sphyra(*command)
    assert done.returncode == 1
    assert "B 2 failed: 1_2.fq, record 120" in done.stderr and "s0 failed: 4_1.fq: No such" in done.stderr
    assert done.stderr.endswith("2 of 12 samples failed: B 2, s0\n")
    assert done.stderr.count("device:") == 1
    assert sorted(os.listdir("out")) == sorted(set(SAMPLES) - {"B 2", "s0"})  # noqa: PTH208

    before = files_in(tmp_path / "out")
    (tmp_path / "1_2.fq").write_bytes(whole)
    (tmp_path / "away.fq").rename("4_1.fq")
    done = sphyra(*command)
    assert done.returncode == 0 and "skipping 10 of 12 samples" in done.stderr
    after = files_in(tmp_path / "out")
    assert before.items() < after.items() and len(after) == 4 * len(SAMPLES)
    done = sphyra(*command)
    assert (done.returncode, files_in(tmp_path / "out")) == (0, after)
    assert "device:" not in done.stderr


@pytest.mark.parametrize("suffix", ["bam", "cram", "sam"])
@pytest.mark.parametrize("change", ["none", "cut", "no metrics", "read group", "lane", "reads", "option"])
def test_resume_maps_again_what_is_not_complete(tmp_path, sample, suffix, change):
    write_sheet("plate.csv", ["A"])
    output = tmp_path / f"A.{suffix}"
    command = ["map", str(sample.prefix), "--lanes", "plate.csv", *FINISHING, "-o", f"{{sample}}.{suffix}"]
    app(command, standalone_mode=False)
    if change == "cut":
        output.write_bytes(output.read_bytes()[:-30])
    elif change == "no metrics":
        (tmp_path / "A.duplicate_metrics.txt").unlink()
    elif change == "read group":
        write_sheet("plate.csv", ["A"], "ELEMENT")
    elif change == "lane":
        with (tmp_path / "plate.csv").open("a") as sheet:
            sheet.write("A,ILLUMINA,5_1.fq,5_2.fq\n")
    elif change == "reads":
        (tmp_path / "plate.csv").write_text((tmp_path / "plate.csv").read_text().replace("2_", "5_"))
    elif change == "option":
        command.append("--mark-templates")
    os.link(output, "old")
    app([*command, "--resume", "-t", "1"], standalone_mode=False)
    assert output.samefile("old") == (change == "none")


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        (["a", "../up"], "-o out/{sample}.bam", "'../up' cannot be the name of a file"),
        (["a", ".."], "-o out/{sample}/o.bam", "'..' cannot be the name of a file"),
        (["a", "x" * 240], "-o out/{sample}.bam --sort --mark-duplicates", "too long for the name of a file"),
        (["a", "x" * 300], "-o out/{sample}.bam", "too long for the name of a file"),
        (["a", ""], "-o out/{sample}.bam", "1_1.fq has none"),
        (["a", "b"], "-o out/{sample}.bam --stats s.json", "--stats needs {sample}"),
        (["a", "b"], "--stats {sample}.json", "--output needs {sample}"),
        (["a", "a.json"], "-o out/{sample} --stats out/{sample}.json", "two of the outputs are the same"),
        (["a", "0_1"], "-o {sample}.fq", "0_1.fq is one of the inputs"),
    ],
)
def test_names_that_cannot_work_are_refused_before_any_work(tmp_path, sample, names, options, message):
    (tmp_path / "s.csv").write_text("sample,r1\n" + "".join(f"{n},{at}_1.fq\n" for at, n in enumerate(names)))
    before = files_in(tmp_path)
    said = refusal("map", sample.prefix, "--lanes", "s.csv", *options.split())
    assert message in said and "device:" not in said
    assert files_in(tmp_path) == before


def test_pooling_samples_gets_a_warning_and_keeps_their_duplicates_apart(sample, warned):
    command = ["map", str(sample.prefix), "--lanes", "plate.csv", *FINISHING, "-o"]
    app([*command, "{sample}.bam"], standalone_mode=False)
    assert warned == []
    app([*command, "pool.bam"], standalone_mode=False)
    assert len(warned) == 1 and "pools 12 samples" in warned[0] and "{sample}" in warned[0]
    assert sorted(viewed("pool.bam")) == sorted(row for name in SAMPLES for row in viewed(f"{name}.bam"))


def test_a_read_group_or_a_shard_can_name_the_sample(sample):
    mapping = ["map", str(sample.prefix), "0_1.fq", "-R", r"@RG\tID:a\tSM:x y"]
    app([*mapping, "-o", "whole/{sample}.bam"], standalone_mode=False)
    app([*mapping, "--shard", "1/1", "-o", "{sample}.1.bam"], standalone_mode=False)
    app(["merge", "x y.1.bam", "-o", "merged/{sample}.bam"], standalone_mode=False)
    assert viewed("merged/x y.bam") == viewed("whole/x y.bam") != []
    assert "0_1.fq has none" in refusal("map", sample.prefix, "0_1.fq", "-o", "{sample}.bam")


def test_a_failure_of_the_device_ends_the_whole_run(tmp_path, monkeypatch, sample):
    calls = []

    def fail(*_):
        calls.append(1)
        raise DeviceError("the card has gone")

    monkeypatch.setattr(Session, "map_lane", fail)
    with pytest.raises(DeviceError):
        app(
            ["map", str(sample.prefix), "--lanes", "plate.csv", "-t", "1", "-o", "o/{sample}.bam"],
            standalone_mode=False,
        )
    assert len(calls) < len(SAMPLES)
    assert not files_in(tmp_path / "o")


def test_a_signal_leaves_only_whole_samples(tmp_path, sample):
    (tmp_path / "3_1.fq").unlink()
    os.mkfifo("3_1.fq")
    command = [*SPHYRA, "map", sample.prefix, "--lanes", "plate.csv", "-o", "o/{sample}.bam"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as run:
        while not list(tmp_path.glob("o/.{c}*.partial")):
            assert run.poll() is None
            time.sleep(0.01)
        run.terminate()
    assert run.returncode in (128 + signal.SIGTERM, -signal.SIGTERM)
    assert sorted(files_in(tmp_path / "o")) == ["A.bam", "B 2.bam"]


def test_a_mapper_writes_what_the_command_does(tmp_path, sample, device_name):
    app(
        ["map", str(sample.prefix), "--lanes", "plate.csv", *FINISHING, "-o", "{sample}.bam"],
        standalone_mode=False,
    )
    finishing = {"sort": True, "mark_duplicates": True}
    rows = [
        {"Sample": "B 2", "platform": "ILLUMINA", "r1": tmp_path / "1_1.fq", "r2": "1_2.fq", "unit": None},
        {"Sample": "lost", "platform": "ILLUMINA", "r1": "lost.fq", "r2": float("nan")},
    ]
    with library.Mapper(sample.prefix, device_name) as mapper:
        paths = mapper.write("sheet/{sample}.bam", lanes="plate.csv", **finishing)
        assert [str(path) for path in paths] == [f"sheet/{name}.bam" for name in SAMPLES]
        assert all(viewed(path) == viewed(path.name) for path in paths)
        with pytest.raises(library.SphyraError, match=r"1 of 2 samples failed: lost \(lost.fq: No such"):
            mapper.write("rows/{sample}.bam", lanes=rows, **finishing)
        group = r"@RG\tID:B 2.1\tSM:B 2\tLB:B 2\tPL:ILLUMINA"
        (path,) = mapper.write("one.bam", "1_1.fq", "1_2.fq", read_group=group, **finishing)
        for written in path, "rows/B 2.bam":
            assert (viewed(written), header_of(written)) == (viewed("B 2.bam"), header_of("B 2.bam"))
        with pytest.raises(ValueError, match="mark_duplicates: it needs sort"):
            mapper.write("one.bam", "1_1.fq", mark_duplicates=True)
        with pytest.raises(ValueError, match="give no others"):
            mapper.write("one.bam", "1_1.fq", lanes="plate.csv")


def test_one_command_gives_the_same_bytes_in_any_folder(tmp_path, sample):
    for folder in "here", "there":
        (tmp_path / folder).mkdir()
        os.link("0_1.fq", f"{folder}/r.fq")
        assert sphyra("map", sample.prefix, "r.fq", "-o", "o.bam", cwd=tmp_path / folder).returncode == 0
    assert (tmp_path / "here" / "o.bam").read_bytes() == (tmp_path / "there" / "o.bam").read_bytes()
