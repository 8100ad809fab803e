"""--stats and --unmapped, against what pysam finds in the records."""

import gzip
import json
import re
from collections import Counter
from itertools import zip_longest

import pysam
import pytest
from support.running import map_to
from support.samples import fastq

from mapper.mem.options import Options
from mapper.output.options import OutputOptions

OPTIONS = Options(interleaved=True, report_all=True)


@pytest.fixture(scope="module")
def run(tmp_path_factory, sample, device_name):
    """Pairs, some of them twice, and single reads."""
    folder = tmp_path_factory.mktemp("run")
    reads = [(name, bases) for name, *mates in sample.pairs for bases in mates[: 1 + (name[-1] != "3")]]
    (folder / "r.fq").write_bytes(fastq(reads + [(f"{name}again", bases) for name, bases in reads[:201]]))
    output_options = OutputOptions(
        sort=True, mark_duplicates=True, unmapped=folder / "un", stats=folder / "s.json"
    )
    map_to(
        sample.prefix,
        [folder / "r.fq"],
        folder / "o.bam",
        OPTIONS,
        output_options=output_options,
        device=device_name,
        limits={"batch_bytes": 90_000},
    )
    with pysam.AlignmentFile(folder / "o.bam") as file:
        return folder, json.loads(output_options.stats.read_text()), list(file)


def as_counter(counts):
    return +Counter(dict(enumerate(counts)))


def test_counts_are_those_of_flagstat(run):
    folder, stats, _ = run
    theirs = json.loads(pysam.flagstat("-O", "json", str(folder / "o.bam")))["QC-passed reads"]
    assert stats["flagstat"] == {name: count for name, count in theirs.items() if "%" not in name}
    assert all(stats["flagstat"].values())


def test_histograms_are_those_of_the_records(run):
    _, stats, records = run
    placed = [record for record in records if not record.is_unmapped and not record.is_secondary]
    primary = [record for record in placed if not record.is_supplementary]
    assert as_counter(stats["mapq"]) == Counter(record.mapping_quality for record in primary)
    proper = [abs(record.template_length) for record in primary if record.is_proper_pair and record.is_read1]
    assert as_counter(stats["insert_sizes"]) == Counter(proper)
    for contig in stats["contigs"]:
        own = [record for record in placed if record.reference_name == contig["name"]]
        assert contig["aligned_bases"] == sum(len(record.get_reference_positions()) for record in own)
    for mate, found in stats["cycles"].items():
        cycles = [
            (record.query_length - 1 - at if record.is_reverse else at, base.islower())
            for record in primary
            if record.is_read2 == (mate == "read2")
            for at, _, base in record.get_aligned_pairs(matches_only=True, with_seq=True)
        ]
        assert as_counter(found["aligned"]) == Counter(cycle for cycle, _ in cycles)
        assert as_counter(found["mismatches"]) == Counter(cycle for cycle, is_wrong in cycles if is_wrong)


def test_unmapped_templates_come_back_as_they_went_in(run):
    folder, _, records = run
    placed = {record.query_name for record in records if not record.is_unmapped}
    entries = re.findall(r"@(.*)(\n.*\n)(\+\n.*\n)", (folder / "r.fq").read_text())
    counts, seen, expected = (
        Counter(name for name, *_ in entries),
        Counter(),
        {"single": "", "1": "", "2": ""},
    )
    for name, bases, rest in entries:
        seen[name] += 1
        if name not in placed:
            expected["single" if counts[name] == 1 else str(seen[name])] += (
                f"@{name}{bases.replace('R', 'N')}{rest}"
            )
    assert all(expected.values())
    assert {
        end: gzip.decompress((folder / f"un_{end}.fq.gz").read_bytes()).decode() for end in expected
    } == expected


def test_sam_output_is_counted_alike(run, sample):
    folder, stats, _ = run
    map_to(
        sample.prefix,
        [folder / "r.fq"],
        folder / "o.sam",
        OPTIONS,
        output_options=OutputOptions(stats=folder / "t.json"),
        device="cpu",
    )
    found = json.loads((folder / "t.json").read_text())
    assert found["flagstat"] == stats["flagstat"] | {"duplicates": 0, "primary duplicates": 0}
    assert (found["cycles"], found["libraries"]) == (stats["cycles"], None)


def test_qualities_lengths_and_lanes_are_those_of_the_records(run):
    _, stats, records = run
    reads = [record for record in records if not record.flag & 0x900]
    for mate, found in stats["qualities"].items():
        own = [read.get_forward_qualities() for read in reads if read.is_read2 == (mate == "read2")]
        cycles = [[quality for quality in cycle if quality is not None] for cycle in zip_longest(*own)]
        assert (found["bases"], found["quality_sums"]) == ([*map(len, cycles)], [*map(sum, cycles)])
        assert found["q30_bases"] == [sum(quality >= 30 for quality in cycle) for cycle in cycles]
    assert as_counter(stats["read_lengths"]) == Counter(read.query_length for read in reads if read.is_mapped)
    flags, (lane,) = stats["flagstat"], stats["lanes"]
    assert [lane[key] for key in ("reads", "mapped", "properly_paired", "duplicates")] == [
        flags[key] for key in ("primary", "primary mapped", "properly paired", "primary duplicates")
    ]
    assert lane["mismatches"] == sum(sum(own["mismatches"]) for own in stats["cycles"].values())
