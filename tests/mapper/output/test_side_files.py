"""The files beside the records: old indexes, reports, and CRAM's FASTA."""

import os
import shutil

import pysam
import pytest
from support.running import map_to, refusal, viewed

from index.files import SUFFIXES
from mapper.output.options import OutputOptions

OLD = "o.bai o.csi o.crai o.bam.bai o.bam.csi o.bam.sbi o.cram.crai o.cram.bai o.cram.csi p.bai"


@pytest.mark.parametrize(
    ("name", "sort", "left"),
    [
        ("o.bam", False, "o.crai o.cram.crai o.cram.bai o.cram.csi p.bai"),
        ("o.cram", True, "o.bai o.csi o.bam.bai o.bam.csi o.bam.sbi p.bai"),
        ("o.sam", True, OLD),
    ],
)
def test_every_old_index_of_the_output_goes_and_no_other(tmp_path, sample, name, sort, left):
    for old in OLD.split():
        (tmp_path / old).write_text("old")
    map_to(sample.prefix, sample.reads[:1], tmp_path / name, output_options=OutputOptions(sort=sort))
    assert {path.name for path in tmp_path.iterdir() if path.read_bytes() == b"old"} == set(left.split())


def test_the_index_is_not_older_than_its_file(tmp_path, monkeypatch, sample):
    def late_fsync(descriptor):
        """As if the records' last bytes had reached the file after those of the index."""
        is_records = ".bai" not in os.readlink(f"/proc/self/fd/{descriptor}")  # noqa: PTH115
        os.utime(descriptor, (0, 2e9 if is_records else 1e9))

    monkeypatch.setattr(os, "fsync", late_fsync)
    map_to(sample.prefix, sample.reads[:1], tmp_path / "o.bam", output_options=OutputOptions(sort=True))
    assert (tmp_path / "o.bam.bai").stat().st_mtime_ns >= (tmp_path / "o.bam").stat().st_mtime_ns


@pytest.mark.parametrize("option", ["--metrics", "--stats", "--report"])
def test_a_report_that_cannot_be_written_does_not_cost_the_records(tmp_path, sample, option):
    arguments = sample.prefix, sample.reads[0], "--sort", "--mark-duplicates", "-o", tmp_path / "o.bam"
    assert "/dev/full, although the records are complete" in refusal("map", *arguments, option, "/dev/full")
    assert viewed(tmp_path / "o.bam", "contig0")
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("fasta", ["ref", "ref.fasta"])
def test_cram_finds_the_fasta_that_the_index_is_named_after(tmp_path, sample, fasta):
    for suffix in SUFFIXES:
        shutil.copy(f"{sample.prefix}.{suffix}", tmp_path / f"ref.{suffix}")
    shutil.copy(sample.prefix, tmp_path / fasta)
    for name in "o.cram", "o.bam":
        map_to(tmp_path / "ref", sample.reads[:1], tmp_path / name)
    with pysam.AlignmentFile(tmp_path / "o.cram", reference_filename=str(tmp_path / fasta)) as file:
        assert file.header["SQ"][0]["UR"] == str(tmp_path / fasta)
        assert [one.query_sequence for one in file] == [row[9] for row in viewed(tmp_path / "o.bam")]
