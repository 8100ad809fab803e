"""The files of --qc beside those that samtools, Picard, mosdepth and fastp make of the same records."""

import gzip
import json
import os
import subprocess
from pathlib import Path

import pysam
import pytest

SAMPLED_COLUMNS = "HET_SNP_SENSITIVITY", "HET_SNP_Q"
NOT_IN_OUR_REPORT = "duplication", "kmer_count", "overrepresented_sequences", "command", "fastp_version"


def run(*command, **settings):
    subprocess.run(list(map(str, command)), capture_output=True, check=True, **settings)


def lines_of(path):
    data = Path(path).read_bytes()
    return (gzip.decompress(data) if str(path).endswith(".gz") else data).decode().splitlines()


def check_samtools(prefix, bam):
    assert lines_of(f"{prefix}.flagstat") == pysam.flagstat(str(bam)).splitlines()
    assert lines_of(f"{prefix}.idxstats") == pysam.idxstats(str(bam)).splitlines()


def check_mosdepth(prefix, bam, bed=None):
    run("mosdepth", *["--by", bed] * bool(bed), f"{prefix}.theirs", bam)
    for suffix in "summary.txt", "global.dist.txt", *["region.dist.txt"] * bool(bed):
        assert lines_of(f"{prefix}.mosdepth.{suffix}") == lines_of(f"{prefix}.theirs.mosdepth.{suffix}")
    if bed:
        assert lines_of(f"{prefix}.regions.bed.gz") == lines_of(f"{prefix}.theirs.regions.bed.gz")


def metrics_in(path):
    """The rows of a file of Picard's as mappings, and its histogram's lines."""
    _, metrics, histogram, *_ = (part.splitlines() for part in f"{Path(path).read_text()}\n\n".split("\n\n"))
    rows = [dict(zip(metrics[1].split("\t"), row.split("\t"), strict=True)) for row in metrics[2:]]
    return [
        {name: own for name, own in row.items() if name not in SAMPLED_COLUMNS} for row in rows
    ], histogram


def check_picard(prefix, bam, fasta):
    folder, wgs, inserts = Path(prefix).parent, Path(f"{prefix}.their_wgs"), Path(f"{prefix}.their_inserts")
    (folder / "Rscript").write_text("#!/bin/sh\n")  # it would only draw the histogram
    (folder / "Rscript").chmod(0o755)
    settings = {"env": os.environ | {"PATH": f"{folder.absolute()}:{os.environ['PATH']}"}}
    common = "-I", bam, "--VALIDATION_STRINGENCY", "SILENT"
    run("PicardCommandLine", "CollectWgsMetrics", *common, "-R", fasta, "-O", wgs, "--SAMPLE_SIZE", 10)
    assert metrics_in(f"{prefix}.wgs_metrics.txt") == metrics_in(wgs)
    inserts.unlink(missing_ok=True)
    run(
        "PicardCommandLine",
        "CollectInsertSizeMetrics",
        *common,
        "-O",
        inserts,
        "-H",
        folder / "h.pdf",
        **settings,
    )
    assert metrics_in(f"{prefix}.insert_size_metrics.txt") == (
        metrics_in(inserts) if inserts.exists() else ([], [])
    )


def flattened(report, path=()):
    for key, value in report.items():
        if key not in NOT_IN_OUR_REPORT and not key.endswith("_counts"):
            yield from flattened(value, (*path, key)) if isinstance(value, dict) else [((*path, key), value)]


def check_fastp(prefix, report):
    """fastp has no part on adapters where it cuts none."""
    ours, theirs = (
        dict(flattened(json.loads(Path(f"{prefix}.fastp.json").read_text()))),
        dict(flattened(report)),
    )
    assert {key for key in ours.keys() ^ theirs.keys() if key[0] != "adapter_cutting"} == set()
    for key, value in theirs.items():
        assert ours[key] == (value if isinstance(value, str) else pytest.approx(value, rel=1e-5, abs=1e-6)), (
            key
        )
