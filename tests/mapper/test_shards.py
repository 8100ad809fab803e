"""--shard and merge, alone and under Snakemake."""

import os
import shlex
import subprocess

import pysam
import pytest
from support.running import (
    ROOT,
    SPHYRA,
    command_records,
    refusal,
    run_workflow,
    sphyra,
    sphyra_records,
    viewed,
)
from support.samples import fastq

from kernelkit.host.errors import InputError
from mapper.engine.resources import Resources
from mapper.output.options import OutputOptions
from mapper.shards.merge import merge_shards
from sphyra.cli.app import app

WINDOW = "-K", "40000"
FINISHED = "--sort", "--mark-duplicates"


@pytest.fixture(scope="module")
def sheet(tmp_path_factory, sample):
    """Five windows: pairs, then some of them again with single reads among them."""
    folder = tmp_path_factory.mktemp("sheet of lanes")
    for mate in 1, 2:
        (folder / f"a{mate}.fq").write_bytes(fastq((pair[0], pair[mate]) for pair in sample.pairs[:500]))
    mixed = [
        (f"b{name}", bases) for name, *mates in sample.pairs[:300] for bases in mates[: 1 + (name[-1] != "3")]
    ]
    (folder / "b.fq").write_bytes(fastq(mixed))
    (folder / "lanes.csv").write_text("id,sample,r1,r2\na,my sample,a1.fq,a2.fq\nb,my sample,b.fq\n")
    return folder / "lanes.csv"


def shard(folder, sample, sheet, part, *options):
    path = folder / f"{part.replace('/', 'of')}.{len(list(folder.iterdir()))}.bam"
    arguments = "map", "-p", *WINDOW, *options, sample.prefix, "--lanes", sheet, "--shard", part, "-o", path
    app(list(map(str, arguments)), standalone_mode=False)
    return path


@pytest.fixture(scope="module")
def three(tmp_path_factory, sample, sheet):
    folder = tmp_path_factory.mktemp("three")
    return [shard(folder, sample, sheet, f"{number}/3") for number in (1, 2, 3)]


@pytest.mark.parametrize("count", [1, 3, 8])
def test_merged_shards_equal_one_run(tmp_path, sample, sheet, device_name, count):
    device = "--device", device_name
    shards = [
        shard(tmp_path, sample, sheet, f"{number}/{count}", *device, "-t", number % 2 + 1)
        for number in range(count, 0, -1)
    ]
    assert sum(not viewed(path) for path in shards) == max(count - 5, 0)
    for finishing in (), FINISHED:
        whole = sphyra_records("-p", *WINDOW, *finishing, sample.prefix, "--lanes", sheet)
        assert command_records(app, "merge", *finishing, *device, *shards, output="-o") == whole
    assert any(int(row[1]) & 0x400 for row in whole)


@pytest.mark.parametrize("batch_bytes", [50, 3000])
def test_batches_of_any_size_and_the_header(tmp_path, three, batch_bytes):
    merge_shards(
        three, OutputOptions(tmp_path / "out.bam"), Resources("cpu", limits={"batch_bytes": batch_bytes})
    )
    assert viewed(tmp_path / "out.bam") == command_records(app, "merge", *three, output="-o")
    header = pysam.view("-H", "--no-PG", str(tmp_path / "out.bam"))
    assert "sphyra-shard" not in header and "\tPP:sphyra\t" in header


def test_a_shard_may_be_sam(tmp_path, sample, sheet, three):
    done = sphyra("map", "-p", *WINDOW, sample.prefix, "--lanes", sheet, "--shard", "3/3")
    (tmp_path / "3.sam").write_text(done.stdout)
    found = command_records(app, "merge", *three[:2], tmp_path / "3.sam", output="-o")
    assert found == command_records(app, "merge", *three, output="-o")


def refused(folder, shards, message):
    with pytest.raises(InputError, match=message):
        merge_shards(shards, OutputOptions(folder / "out.bam"), Resources("cpu"))
    assert not list(folder.glob("*out.bam*"))


def test_a_missing_repeated_or_foreign_shard_is_refused(tmp_path, sample, sheet, three):
    refused(tmp_path, three[::2], "1 of 3 shards missing: 2/3")
    refused(tmp_path, [*three, three[0]], "1/3 is given twice")
    refused(tmp_path, [*three[:2], shard(tmp_path, sample, sheet, "3/4")], "one of 4 shards")
    refused(tmp_path, [*three[:2], shard(tmp_path, sample, sheet, "3/3", "-k", 20)], "other options")
    (other := tmp_path / "other").mkdir()
    for path in sheet.parent.iterdir():  # one quality differs, in another shard's window
        (other / path.name).write_bytes(path.read_bytes().replace(b"#", b"$", path.name == "a2.fq"))
    refused(tmp_path, [*three[:2], shard(tmp_path, sample, other / sheet.name, "3/3")], "other reads")
    app(
        ["map", str(sample.prefix), str(other / "b.fq"), "-o", str(tmp_path / "whole.bam")],
        standalone_mode=False,
    )
    refused(tmp_path, [tmp_path / "whole.bam"], "is no shard")
    app(["map", str(sample.prefix), str(three[0]), "-o", str(tmp_path / "again.bam")], standalone_mode=False)
    refused(tmp_path, [tmp_path / "again.bam", *three[1:]], "is no shard")


def test_a_shard_that_was_changed_is_refused(tmp_path, three):
    changed = tmp_path / "changed.bam"
    for option in ["-F", "4"], ["-e", 'qname != "pair7"'], ["-F", "64"], ["-F", "2048"]:
        pysam.view(*option, "-b", "-o", str(changed), str(three[0]), catch_stdout=False)
        refused(tmp_path, [changed, *three[1:]], "does not hold the records")
    pysam.sort("-o", str(changed), str(three[0]))
    refused(tmp_path, [changed, *three[1:]], "has been sorted")
    changed.write_bytes(three[0].read_bytes()[:-100])
    refused(tmp_path, [changed, *three[1:]], "changed.bam")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("0/2 -o s.bam", "from 1 to N"),
        ("1/2 --sort -o s.bam", "to 'sphyra merge'"),
        ("1/2 -o s.cram", "a shard is BAM"),
    ],
)
def test_a_shard_that_could_not_be_merged_is_not_made(tmp_path, sample, options, message):
    assert message in refusal("map", "--shard", *options.split(), sample.prefix, *sample.reads, cwd=tmp_path)


@pytest.mark.slow
@pytest.mark.snakemake
def test_the_workflow_resumes_after_a_job_is_killed(tmp_path, sample, sheet, device_name):
    """The first try at shard 2 gets SIGKILL once it has opened its output."""
    command, root = shlex.join(SPHYRA), ROOT
    (tmp_path / "sphyra").write_text(
        f"""#!/bin/bash
        echo "$1 $(grep -o ' [0-9]/3 ' <<<"$*")" >>calls
        if [[ "$*" == *" 2/3 "* && ! -e killed ]]; then
            touch killed
            (until ls results/shards/*/.2.bam.*.partial; do sleep 0.01; done; kill -9 $$) &
        fi
        exec {command} "$@"
        """
    )
    (tmp_path / "sphyra").chmod(0o755)
    settings = {
        "reference": sample.prefix,
        "lanes": sheet,
        "shards": 3,
        "device": device_name,
        "options": "-p -K 40000",
    }
    arguments = ["snakemake", "-s", root / "workflow" / "Snakefile", "-c", "1", "--keep-going", "--config"]
    arguments += [f"{name}={value}" for name, value in settings.items()]
    environment = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    for status, jobs in (1, "index map 1/3 map 2/3 map 3/3"), (0, "map 2/3 merge"):
        done = subprocess.run(
            arguments, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
        )
        assert done.returncode == status, done.stderr
        assert " ".join(" ".join(sorted((tmp_path / "calls").read_text().splitlines())).split()) == jobs
        (tmp_path / "calls").unlink()
    whole = sphyra_records("-p", *WINDOW, *FINISHED, sample.prefix, "--lanes", sheet)
    assert viewed(tmp_path / "results" / "my sample.bam") == whole


@pytest.mark.slow
@pytest.mark.snakemake
@pytest.mark.parametrize(("together", "jobs"), [(4000, ["map"]), (0, ["map", "merge"])])
def test_the_workflow_maps_small_samples_together_and_follows_the_sheet(tmp_path, sample, together, jobs):
    (tmp_path / "sphyra").write_text(f'#!/bin/sh\necho "$1" >>calls\nexec {shlex.join(SPHYRA)} "$@"\n')
    (tmp_path / "sphyra").chmod(0o755)
    for number in range(3):
        reads = [
            (f"{name}_{umi}", bases)
            for name, bases, _ in sample.pairs[number : 40 + number]
            for umi in ("AAAA", "CCCC", "CCCC")
        ]
        (tmp_path / f"{number}.fq").write_bytes(
            fastq((f"{at}{name}", bases) for at, (name, bases) in enumerate(reads))
        )
    settings = f"reference={sample.prefix} lanes=s.csv shards=1 device=cpu"
    settings += " umi=name optical_distance=2500 mark_templates=True"
    arguments = [
        "snakemake",
        "-s",
        ROOT / "workflow" / "Snakefile",
        "-c",
        "2",
        "-k",
        "--config",
        *settings.split(),
    ]
    environment = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}

    def calls_for(rows, status=0):
        (tmp_path / "s.csv").write_text(f"sample,library,r1\n{rows}")
        (tmp_path / "calls").write_text("")
        done = subprocess.run(
            [*arguments, f"together_mb={together}"],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stderr
        calls = sorted((tmp_path / "calls").read_text().split())
        assert done.stderr.count("runtime=240") >= len(calls)
        return calls

    def times():
        return [(tmp_path / "results" / f"{name}.bam").stat().st_mtime_ns for name in ("a", "b 2", "c")]

    first, swapped = "a,old,0.fq\nb 2,,1.fq\nc,,2.fq\n", "a,new,0.fq\nb 2,,2.fq\nc,,1.fq\n"
    assert calls_for(first) == sorted(["index", *jobs * (1 if together else 3)])
    assert calls_for(first) == []
    before = times()
    assert calls_for(first.replace("old", "new")) == jobs
    assert times()[0] > before[0] and (together or times()[1:] == before[1:])
    assert calls_for(swapped) == sorted(jobs * (1 if together else 2))
    (tmp_path / "3.fq").write_text("@cut\nACGT\n")
    assert calls_for(f"{swapped}d,,3.fq\n", 1) == ["map"]
    assert len(times()) == 3 and not (tmp_path / "results" / "d.bam").exists()
    (tmp_path / "3.fq").write_text("@whole_ACGT\nACGT\n+\nIIII\n")
    assert calls_for(f"{swapped}d,,3.fq\n") == jobs
    assert not list(tmp_path.glob("results/together/*"))
    options = "--sort --mark-duplicates --umi name --mark-templates -o {sample}.bam"
    assert sphyra("map", sample.prefix, "--lanes", "s.csv", *options.split(), cwd=tmp_path).returncode == 0
    for name in "a", "b 2", "c", "d":
        assert viewed(tmp_path / "results" / f"{name}.bam") == viewed(tmp_path / f"{name}.bam")
        assert (tmp_path / "results" / f"{name}.html").exists()
    assert "\tLB:new" in pysam.view("-H", str(tmp_path / "results" / "a.bam"))


@pytest.mark.slow
@pytest.mark.snakemake
@pytest.mark.parametrize("together", [4000, 0])
def test_the_workflow_recalibrates(tmp_path, sample, together):
    (tmp_path / "s.csv").write_text(
        "sample,platform,r1\na,ILLUMINA,{}\nb,ILLUMINA,{}\n".format(*sample.reads)
    )
    for name, region in ("one", "0\t100\t900"), ("t w o", "1\t5\t700"), ("targets", "0\t0\t9000"):
        (tmp_path / f"{name}.bed").write_text(f"contig{region}\n")
    settings = f"reference={sample.prefix} lanes=s.csv shards=1 device=cpu together_mb={together}"
    settings += " quality_bins=10,20,30 keep_original_qualities=True targets=targets.bed"
    run_workflow(tmp_path, *settings.split(), "known_sites=[one.bed,t w o.bed]")
    options = "--lanes s.csv -o {sample}.bam --sort --mark-duplicates"
    options += " --known-sites one.bed --known-sites 't w o.bed'"
    options += " --quality-bins 10,20,30 --keep-original-qualities --targets targets.bed"
    assert sphyra("map", sample.prefix, *shlex.split(options), cwd=tmp_path).returncode == 0
    for name in "ab":
        assert viewed(tmp_path / "results" / f"{name}.bam") == viewed(tmp_path / f"{name}.bam")
        assert (tmp_path / "results" / f"{name}.bam.recal.table").read_text() == (
            tmp_path / f"{name}.bam.recal.table"
        ).read_text()
