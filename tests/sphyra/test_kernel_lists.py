"""Each pipeline names its kernels, so that a first run compiles them together, and compiles no others."""

import importlib
import pkgutil

import pytest
from support.samples import fastq

from index.building import BUILDING_KERNELS
from kernelkit.devices.device import Device
from kernelkit.language import kernels_in
from sphyra.cli.app import app, bwa_app
from sphyra.kernels import all_kernels

NEED_CUDA = "kernelkit.compiler.lowering.", "kernelkit.devices.gpu"
RECALIBRATED = r"-R @RG\tID:a\tPL:ILLUMINA --known-sites sites.bed --keep-original-qualities"
EVERY_OUTPUT = "--sort --mark-duplicates --stats s.json --report r.html --unmapped un -o out.bam"


@pytest.fixture
def loads(monkeypatch, tmp_path, sample):
    """Return the kernels that get loaded, and those of them that a launch had to load by itself."""
    loaded, unnamed, load, launch = set(), set(), Device.load, Device.launch

    def recorded_load(self, kernels):
        loaded.update(kernels := list(kernels))
        load(self, kernels)

    def recorded_launch(self, kernel, items, *arguments):
        if items and kernel not in loaded:
            unnamed.add(kernel.name)
        launch(self, kernel, items, *arguments)

    monkeypatch.setattr(Device, "load", recorded_load)
    monkeypatch.setattr(Device, "launch", recorded_launch)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sites.bed").write_text("contig0\t5\t6\n")
    for mate in 1, 2:
        (tmp_path / f"r{mate}.fq").write_bytes(fastq((one[0], one[mate][:50]) for one in sample.pairs[:300]))
    return loaded, unnamed


def packages_of(kernels):
    return {".".join(kernel.body.__module__.split(".")[:2]) for kernel in kernels}


def test_warmup_knows_every_kernel():
    declared = set()
    for name in "align", "index", "kernelkit", "mapper", "sphyra":
        for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
            if not module.name.endswith("__main__") and not module.name.startswith(NEED_CUDA):
                declared.update(kernels_in(importlib.import_module(module.name)))
    assert declared == set(all_kernels())


def test_index_loads_only_the_kernels_that_build_one(loads, sample):
    app(["index", str(sample.prefix), "-p", "ref"], standalone_mode=False)
    loaded, unnamed = loads
    assert loaded >= set(BUILDING_KERNELS)
    assert {name.partition(".")[0] for name in packages_of(loaded)} == {"index", "kernelkit"}
    assert not {"index.loading", "index.walks", "index.locating"} & packages_of(loaded)
    assert unnamed == {"encode_letters"}  # it checks the FASTA before a device is opened


@pytest.mark.parametrize(
    ("program", "commands", "unused"),
    [
        (app, ["map REF r1.fq r2.fq -o out.sam"], {"mapper.aln", "mapper.output", "mapper.shards"}),
        (app, [f"map REF r1.fq r2.fq --merge-mates --qc qc {EVERY_OUTPUT}"], {"mapper.aln", "mapper.shards"}),
        (app, [f"map REF r1.fq {RECALIBRATED} {EVERY_OUTPUT}"], {"mapper.aln", "mapper.shards"}),
        (app, ["aln REF r1.fq r2.fq -f out.bam"], {"mapper.mem", "mapper.output"}),
        (app, ["map REF r1.fq --shard 1/1 -o 1.bam", f"merge 1.bam {EVERY_OUTPUT}"], {"mapper.aln"}),
        (bwa_app, ["aln REF r1.fq -f 1.sai", "samse REF 1.sai r1.fq -f out.sam"], {"mapper.mem"}),
    ],
    ids=["map", "every output", "recalibration", "aln", "shards", "two steps"],
)
def test_a_pipeline_loads_its_kernels_ahead_and_not_those_of_others(loads, sample, program, commands, unused):
    for command in commands:
        arguments = [str(sample.prefix) if word == "REF" else word for word in command.split()]
        program(arguments, standalone_mode=False)
    loaded, unnamed = loads
    assert not unnamed
    assert not packages_of(loaded) & {*unused, "index.suffixes", "index.transform"}


def test_bisulfite_reads_load_their_kernels_ahead_too(loads, sample):
    app(["index", "--bisulfite", str(sample.prefix), "-p", "ref"], standalone_mode=False)
    app(f"map --bisulfite ref r1.fq r2.fq --methylation calls {EVERY_OUTPUT}".split(), standalone_mode=False)
    assert loads[1] == {"encode_letters", "convert_bases"}  # they come before the room on the disk is checked
