"""Each command of docs/recipes.md runs as it is written, and leaves the files that it names."""

import gzip
import re
import shlex
import shutil

import pysam
import pytest
from support.recalibration import vcf_text
from support.running import ROOT
from support.trimming import write_untrimmed

from mapper.input.trimming.adapters import ADAPTERS
from sphyra.cli.app import app

RECIPES = dict(re.findall(r"## (.*)\n\n```sh\nsphyra ([^`]*)```", (ROOT / "docs/recipes.md").read_text()))
EXPECTED = {
    "A genome": "sample.cram sample.cram.crai sample.cram.recal.table sample.wgs_metrics.txt",
    "An exome": "sample.bam sample.html sample.regions.bed.gz",
    "A panel with UMIs": "sample.bam sample.html",
    "A plate": "out/a.bam out/b.flagstat out/b.html out/all_samples.html",
    "Ancient DNA": "sample.bam sample.html",
    "Methylation": "sample.cram sample_CpG.bedGraph sample.html",
    "Hi-C": "sample.bam sample.json",
    "Removing a host's reads": "clean_1.fq.gz clean_2.fq.gz",
    "Remapping an archive": "sample.cram sample.mosdepth.summary.txt",
}


@pytest.mark.parametrize("title", sorted({*RECIPES, *EXPECTED}))
def test_a_recipe_runs(tmp_path, monkeypatch, sample, title):
    monkeypatch.chdir(tmp_path)
    for path in sample.prefix.parent.glob("ref.fa*"):
        shutil.copy(path, tmp_path)
    for mate, path in enumerate(write_untrimmed(tmp_path, sample.genome, 1, 300, 75), 1):
        (tmp_path / f"r{mate}.fq.gz").write_bytes(gzip.compress(path.read_bytes()))
    (tmp_path / "targets.bed").write_text("contig0\t100\t9000\n")
    (tmp_path / "plate.csv").write_text("sample,r1,r2\na,r1.fq.gz,r2.fq.gz\nb,raw1.fq,raw2.fq\n")
    (tmp_path / "dbsnp.vcf.gz").write_bytes(
        gzip.compress(vcf_text(sample.genome, [("contig0", 5, 6)]).encode())
    )
    if "--bisulfite" in RECIPES[title]:
        app(["index", "--bisulfite", "ref.fa"], standalone_mode=False)
    app(["map", "ref.fa", "raw1.fq", "raw2.fq", "--sort", "-o", "old.bam"], standalone_mode=False)

    app(shlex.split(RECIPES[title].replace("\\\n", "")), standalone_mode=False)
    first, *others = EXPECTED[title].split()
    assert all((tmp_path / name).stat().st_size for name in others)
    if first.endswith("am"):
        assert int(pysam.view("-c", "-F", "4", "-T", "ref.fa", first)) > 20
    else:
        assert gzip.decompress((tmp_path / first).read_bytes()).count(b"\n+\n") > 3


def test_the_guide_lists_the_adapters_that_are_recognised():
    guide = (ROOT / "docs/trimming.md").read_text()
    assert re.findall(r"^\| (.*) \| `([ACGT]+)` \|$", guide, re.MULTILINE) == list(ADAPTERS)
