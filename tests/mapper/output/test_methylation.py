"""Methylation calls equal those of a plain pileup, and recover the levels that were simulated."""

import json
import random
from collections import Counter, defaultdict

import numpy as np
import pysam
import pytest
from oracles.plain_bisulfite import bedgraph_rows, pile_up
from support.bisulfite import calls_in
from support.odd_records import merge_to, write_shard
from support.recalibration import random_template
from support.samples import fasta, random_bases

from mapper.output.methylation.options import CONTEXT_NAMES, CallOptions
from sphyra.cli.app import app


def random_shard(folder, seed, templates):
    """Mates that overlap and disagree, with gaps in them and in a genome that is rich in every context."""
    rng = random.Random(seed)
    pieces = [*(random_bases(rng, 20) for _ in range(20)), "CG", "CCGG", "cgcag", "CNG", "CSG", "NNN"]
    genome = {
        name: f"GG{''.join(rng.choices(pieces, k=size))}CC"
        for name, size in (("z", 200), ("y", 50), ("x", 50))
    }
    text = "@HD\tVN:1.6\n" + "".join(f"@SQ\tSN:{name}\tLN:{len(genome[name])}\n" for name in sorted(genome))
    header, records = pysam.AlignmentHeader.from_text(text), []
    for number in range(templates):
        is_proper, is_pbat = rng.random() < 0.9, rng.random() < 0.2
        for record in random_template(rng, header, genome, number, 70):
            qualities = record.query_qualities and rng.choices(
                [37, 37, 33, 11, 6, 5, 4, 0], k=record.query_length
            )
            record.query_sequence = "".join(
                {"C": "T", "G": "A"}.get(base, base) if rng.random() < 0.3 else base
                for base in record.query_sequence
            )
            record.query_qualities, record.is_proper_pair = qualities, is_proper and record.is_paired
            record.mapping_quality = rng.choice([60, 60, 60, 10, 9])
            record.set_tags([("YC", "GA" if record.is_read2 != is_pbat else "CT")])
            records.append(record)
    (folder / "ref.fa").write_bytes(fasta(genome))
    write_shard(folder / "shard.bam", text, records, format=3, is_bisulfite=True)
    return genome


@pytest.mark.parametrize(
    ("seed", "templates", "has_stats", "options"),
    [
        (1, 1500, False, CallOptions()),
        (2, 1500, True, CallOptions(chg=True, chh=True, merge_context=True)),
        (3, 60, True, CallOptions(chg=True, merge_context=True, call_mapq=0, call_quality=1)),
        (4, 1500, True, CallOptions(chh=True, call_mapq=11, call_quality=7, control_contig="y")),
        (5, 1500, False, CallOptions(chg=True, call_quality=40, ignore_front=(3, 10), ignore_tail=(0, 7))),
    ],
)
def test_calls_equal_a_plain_pileup(tmp_path, monkeypatch, device_name, seed, templates, has_stats, options):
    monkeypatch.setattr("mapper.output.sort.slabs.SMALLEST_SLAB", 3000)
    genome, prefix = random_shard(tmp_path, seed, templates), tmp_path / 'a "b"'
    settings = {
        "methylation": prefix,
        "call_options": options,
        "stats": tmp_path / "s.json" if has_stats else None,
    }
    output = merge_to(
        tmp_path / "out.bam",
        tmp_path / "shard.bam",
        device_name,
        sort=True,
        sort_bytes=90_000,
        reference=tmp_path / "ref.fa",
        **settings,
    )
    with pysam.AlignmentFile(output) as file:
        calls, bias = pile_up(list(file), genome, options)
    written = {path.name[6:9]: path for path in tmp_path.glob("*.bedGraph")}
    assert set(written) == {"CpG", *["CHG"] * options.chg, *["CHH"] * options.chh}
    for context, path in written.items():
        assert (
            calls_in(path)
            == bedgraph_rows(calls, genome, sorted(genome), context, options.merge_context)
            != []
        )
        words = f"{tmp_path}/a 'b' {context}{' merged' * options.merge_context} methylation levels"
        assert path.read_text().startswith(f'track type="bedGraph" description="{words}"\n')
    if not has_stats:
        return
    found, totals = json.loads((tmp_path / "s.json").read_text())["methylation"], Counter()
    for (context, name, _, is_methylated), count in calls.items():
        totals[name == options.control_contig, context, is_methylated] += count
    for context in CONTEXT_NAMES:
        for state, is_methylated in ("methylated", True), ("unmethylated", False):
            assert found["contexts"][context][state] == totals[False, context, is_methylated]
            for mate in 0, 1:
                own = found["cycles"][f"read{mate + 1}"][context][state]
                assert own == [bias[mate, context, cycle, is_methylated] for cycle in range(len(own))]
    counted = [key for key in totals if (key[0] if options.control_contig else key[1] == "CHH")]
    assert found["conversion_rate"] == sum(totals[key] for key in counted if not key[2]) / sum(
        map(totals.get, counted)
    )


@pytest.mark.parametrize("library", [[], ["--pbat"]])
def test_the_simulated_methylation_is_recovered(tmp_path, monkeypatch, device_name, library):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ref.fa").write_bytes(
        fasta({name: random_bases(random.Random(name), 10_500) for name in "ab"})
    )
    simulation = (
        "--conversion-rate 0.97 -n 4000 -l 100 --insert-mean 170 --insert-sd 30 --substitution-rate 0.001"
    )
    outputs = "--sort -o out.bam --methylation out --merge-context --stats s.json"
    for command in (
        ["index", "ref.fa"],
        ["simulate", "ref.fa", *library, *simulation.split()],
        ["map", "ref.fa", "sim_1.fq.gz", "sim_2.fq.gz", *library, *outputs.split(), "--device", device_name],
    ):
        app([*command, "--bisulfite"], standalone_mode=False)
    counts = defaultdict(lambda: np.zeros(2))
    for name, start, _, _, *own in calls_in(tmp_path / "out_CpG.bedGraph"):
        counts[name, int(start) // 1000] += list(map(int, own))
    levels = {
        (name, int(start) // 1000): int(level) / 100
        for name, start, _, level in calls_in(tmp_path / "sim_levels.bedGraph")
    }
    assert counts.keys() == levels.keys() and max(levels.values()) - min(levels.values()) > 0.8
    for region, level in levels.items():
        expected, calls = 1 - 0.97 * (1 - level), counts[region].sum()
        assert (
            abs(counts[region][0] / calls - expected) < 4 * (expected * (1 - expected) / calls) ** 0.5 + 0.003
        )
    release = json.loads((tmp_path / "s.json").read_text())["release"]
    assert release["conversion_rate"] == pytest.approx(0.97, abs=0.003)
    assert any("seem converted" in warning for warning in release["warnings"])
