"""Bisulfite records equal those of bwa mem on converted reads, after bwa-meth's rules."""

import json
from types import SimpleNamespace

import pysam
import pytest
from oracles.plain_bisulfite import SETTINGS, bwa_meth_index, bwa_meth_records
from support.bisulfite import calls_in, treated_pairs
from support.running import (
    bwa_records,
    refusal,
    run_workflow,
    sphyra_records,
    viewed,
    without_mq,
)
from support.samples import fasta, fastq, make_genome

import index
from mapper import Mapper
from sphyra.cli.app import app

MARKED = ["--sort", "--mark-duplicates"]


def write_reads(folder, pairs, suffixes=("", "")):
    paths = [folder / "r1.fq", folder / "r2.fq"]
    for mate, path in enumerate(paths):
        path.write_bytes(fastq((pair[0] + suffixes[mate], pair[mate + 1]) for pair in pairs))
    return paths


def run(*arguments):
    app(list(map(str, arguments)), standalone_mode=False)


@pytest.fixture(scope="module")
def treated(tmp_path_factory):
    folder, genome = tmp_path_factory.mktemp("bisulfite"), make_genome(seed=5, length=50_000)
    genome = dict(zip(["f1", "r1", "chr3"], genome.values(), strict=True))
    (folder / "ref.fa").write_bytes(fasta(genome))
    index.build(folder / "ref.fa", device="cpu", bisulfite=True)
    pairs = treated_pairs(genome, 6, 1200)
    return SimpleNamespace(
        genome=genome, fasta=folder / "ref.fa", pairs=pairs, reads=write_reads(folder, pairs)
    )


@pytest.mark.bwa
@pytest.mark.parametrize(
    ("mates", "length", "own", "options"),
    [
        (2, 100, "", ""),
        (1, 100, "", ""),
        (2, 150, "--pbat", "-Y -K 50000"),
        (1, 60, "--pbat --keep-chimeras", "-T 25 -B 4"),
        (2, 250, "--keep-chimeras", "-A 2 -U 17 -L 5,0"),
    ],
)
def test_records_equal_those_of_bwa_meth(tmp_path, treated, device_name, mates, length, own, options):
    """The index is the one that bwa builds for bwa-meth, and there is no FASTA."""
    converted = bwa_meth_index(treated.genome, tmp_path / "ref.fa")
    pairs = treated_pairs(treated.genome, length, 800, length, "--pbat" in own)
    expected = bwa_meth_records(
        converted, pairs, mates, tmp_path, options.split(), "--pbat" in own, "chimeras" in own
    )
    arguments = [
        *write_reads(tmp_path, pairs)[:mates],
        *own.split(),
        *options.split(),
        "--device",
        device_name,
    ]
    records = sphyra_records("--bisulfite", tmp_path / "ref.fa", *arguments)
    assert without_mq(records) == expected
    assert any(int(record[1]) & 0x200 for record in records) != ("chimeras" in own)
    run("map", "--bisulfite", converted, *arguments, "-o", tmp_path / "out.bam")
    assert viewed(tmp_path / "out.bam") == records


def test_mq_is_the_mates_final_mapping_quality(treated):
    records = [
        own for own in sphyra_records("--bisulfite", treated.fasta, *treated.reads) if not int(own[1]) & 0x900
    ]
    assert sum(own[4] == "1" and int(own[1]) & 0x200 > 0 for own in records) > 10
    assert all(f"MQ:i:{records[number ^ 1][4]}" in own for number, own in enumerate(records))


def test_other_forms_of_the_reads_give_the_same_records(tmp_path, treated):
    expected = sphyra_records("--bisulfite", treated.fasta, *treated.reads)
    assert (
        sphyra_records("--bisulfite", treated.fasta, *write_reads(tmp_path, treated.pairs, ("_R1", "_R2")))
        == expected
    )
    (tmp_path / "both.fq").write_bytes(
        fastq((name, bases) for name, *mates in treated.pairs for bases in mates)
    )
    assert sphyra_records("--bisulfite", "-p", treated.fasta, tmp_path / "both.fq") == expected
    run("map", "--bisulfite", "--keep-chimeras", treated.fasta, *treated.reads, "-o", tmp_path / "old.bam")
    assert sphyra_records("--bisulfite", treated.fasta, tmp_path / "old.bam") == expected
    with Mapper(treated.fasta, "cpu", bisulfite=True) as mapper:
        assert [record.to_string().split("\t") for record in mapper.map_files(*treated.reads)] == expected
        assert mapper.header.references == tuple(treated.genome)


def test_every_step_works_with_it_in_one_run_in_shards_and_from_python(
    tmp_path, monkeypatch, treated, device_name
):
    monkeypatch.chdir(tmp_path)
    pairs = [
        (f"{copy}{name}_{umi}", *mates)
        for copy, umi in enumerate(("AAAA", "AAAA", "CCCC"))
        for name, *mates in treated.pairs[:500]
    ]
    reads, umi = write_reads(tmp_path, pairs), ["--umi", "name"]
    mapping = [
        "map",
        "--bisulfite",
        treated.fasta,
        *reads,
        "--trim",
        "-K",
        "60000",
        *umi,
        "-R",
        r"@RG\tID:a\tSM:a",
    ]

    def outputs(name):
        return [
            *MARKED,
            "--methylation",
            name,
            "--chh",
            "--qc",
            name,
            "--stats",
            f"{name}.json",
            "--report",
            f"{name}.html",
        ]

    run(*mapping, *outputs("one"), "-o", "one.bam", "--device", "cpu", "-t", "1")
    run(
        *mapping,
        *outputs("{sample}"),
        "-o",
        "{sample}.cram",
        "--device",
        device_name,
        "--sort-memory",
        "100k",
    )
    for number in 1, 2:
        run(*mapping, "--shard", f"{number}/2", "-o", f"{number}.bam")
    run(
        "merge",
        "1.bam",
        "2.bam",
        *umi,
        *outputs("index"),
        "--index",
        treated.fasta,
        "-o",
        "index.cram",
        "--device",
        device_name,
    )
    run("merge", "1.bam", "2.bam", *umi, *outputs("fasta"), "--reference", treated.fasta, "-o", "fasta.cram")
    with Mapper(
        treated.fasta, "cpu", bisulfite=True, trim=True, window=60000, read_group=r"@RG\tID:a\tSM:a"
    ) as mapper:
        settings = {"methylation": "python", "chh": True, "qc": "python", "stats": "python.json"}
        mapper.write("python.cram", *reads, sort=True, mark_duplicates=True, umi="name", **settings)
    records, stats = viewed("one.bam"), json.loads((tmp_path / "one.json").read_text())
    assert 0.25 < stats["duplicate_rate"] < 0.4 and len(calls_in(tmp_path / "one_CpG.bedGraph")) > 1000
    for name in "a", "index", "fasta", "python":
        decoded = viewed(f"{name}.cram", "-T", treated.fasta)
        assert [[*own[:11], *sorted(own[11:])] for own in decoded] == [
            [*own[:11], *sorted(own[11:])] for own in records
        ]
        for ending in "_CpG.bedGraph", "_CHH.bedGraph", ".mosdepth.summary.txt", ".flagstat":
            assert calls_in(tmp_path / f"{name}{ending}") == calls_in(tmp_path / f"one{ending}")
        assert json.loads((tmp_path / f"{name}.json").read_text())["methylation"] == stats["methylation"]
    assert (tmp_path / "one.flagstat").read_text() == pysam.flagstat("one.bam")
    assert all(
        words in (tmp_path / "one.html").read_text()
        for words in ("M-bias in CpG", "by context", "Conversion rate")
    )
    assert '{"format":3,' in pysam.view("-H", "1.bam")
    assert "cannot be recalibrated" in refusal(
        "merge", "1.bam", "2.bam", "--sort", "--known-sites", "any.vcf"
    )
    assert "name its index with --index" in refusal(
        "merge", "1.bam", "2.bam", "--sort", "--methylation", "no"
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("map --bisulfite PLAIN", "is not for bisulfite reads; build one with 'sphyra index --bisulfite'"),
        (
            "map --bisulfite missing",
            "no index for bisulfite reads at missing; build one with 'sphyra index --bisulfite'",
        ),
        ("map FASTA", "has only an index for bisulfite reads; use 'sphyra map --bisulfite'"),
        ("map FASTA.bwameth.c2t", "the index is for bisulfite reads; use 'sphyra map --bisulfite'"),
        ("aln FASTA.bwameth.c2t", "the index is for bisulfite reads"),
        ("map --pbat FASTA", "it needs --bisulfite"),
        (
            "map PLAIN --sort --methylation calls",
            "--methylation needs reads that are mapped with --bisulfite",
        ),
        ("map --bisulfite FASTA --methylation calls", "it needs --sort"),
        ("map --bisulfite FASTA --sort --chh", "it needs --methylation"),
        ("map --bisulfite FASTA --sort --control-contig chr3", "one of --methylation, --report and --stats"),
        (
            "map --bisulfite FASTA --sort --methylation calls --control-contig lambda",
            "has no contig 'lambda'",
        ),
        ("map --bisulfite FASTA --sort --methylation m --merge-mates --ignore-front 0,5", "mates' ends"),
        ("map --bisulfite FASTA.bwameth.c2t --stats FASTA", "ref.fa"),
        ("map --bisulfite FASTA --sort --known-sites any.vcf", "bisulfite reads cannot be recalibrated"),
    ],
)
def test_a_wrong_index_or_option_is_refused_with_the_remedy(tmp_path, sample, treated, command, message):
    words = command.replace("PLAIN", str(sample.prefix)).replace("FASTA", str(treated.fasta)).split()
    assert message in refusal(*words, *treated.reads, "-f", "out.bam", cwd=tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.bwa
def test_reads_that_a_caller_has_converted_still_map_to_the_converted_index(tmp_path, treated, warned):
    reads = write_reads(
        tmp_path, [(name, one.replace("C", "T"), two.replace("G", "A")) for name, one, two in treated.pairs]
    )
    arguments = *SETTINGS, f"{treated.fasta}.bwameth.c2t", *reads
    assert without_mq(sphyra_records(*arguments)) == bwa_records(*arguments)
    assert not warned


@pytest.mark.parametrize(
    ("reads", "options", "message"),
    [
        ("first", "", "have few C, as bisulfite and EM-seq reads do; map them with --bisulfite"),
        ("second", "", "map them with --bisulfite --pbat"),
        ("second", "--bisulfite", "map them with --bisulfite --pbat"),
        ("first", "--bisulfite --pbat", "leave out --pbat"),
        ("plain", "--bisulfite", "do not look converted"),
        ("first", "--bisulfite", ""),
        ("second", "--bisulfite --pbat", ""),
        ("plain", "", ""),
    ],
)
def test_reads_of_another_kind_get_a_warning(sample, treated, warned, reads, options, message):
    path = {"first": treated.reads[0], "second": treated.reads[1], "plain": sample.reads[0]}[reads]
    assert sphyra_records(*options.split(), treated.fasta if options else sample.prefix, path)
    assert [message in own for own in warned] == [True] * bool(message)


def test_a_few_abundant_molecules_do_not_look_converted(tmp_path, sample, warned):
    (reads := tmp_path / "let7.fq").write_bytes(
        fastq((f"r{n}", "TGAGGTAGTAGGTTGTATAGTT") for n in range(500))
    )
    assert len(sphyra_records(sample.prefix, reads)) == 500 and not warned


def test_doubtful_calls_get_a_warning(tmp_path, treated, warned):
    command = "map", "--bisulfite", treated.fasta, *treated.reads, "--sort", "-o", tmp_path / "out.bam"
    run(*command, "--methylation", tmp_path / "m", "--ignore-front", 500)
    run(*command, "--methylation", tmp_path / "m", "--control-contig", "chr3")  # which is methylated
    assert len(warned) == 2 and "no cytosine has a call" in warned[0] and "seem converted" in warned[1]


def test_a_merge_says_what_it_cannot_report_without_the_bases(tmp_path, treated, warned):
    run("map", "--bisulfite", treated.fasta, *treated.reads, "--shard", "1/1", "-o", tmp_path / "shard.bam")
    command = (
        "merge",
        tmp_path / "shard.bam",
        "--sort",
        "--stats",
        tmp_path / "s.json",
        "-o",
        tmp_path / "out.bam",
    )
    assert "--control-contig needs the reference's bases" in refusal(*command, "--control-contig", "chr3")
    run(*command)
    assert any("methylation is not reported" in own for own in warned)


@pytest.mark.slow
@pytest.mark.snakemake
@pytest.mark.parametrize("together", [4000, 0])
def test_the_workflow_calls_methylation(tmp_path, treated, together):
    (tmp_path / "s.csv").write_text(
        "sample,r1,r2\na,{},{}\nb,{},\n".format(*treated.reads, write_reads(tmp_path, treated.pairs[:300])[0])
    )
    settings = (
        f"reference={treated.fasta} lanes=s.csv shards=1 device=cpu together_mb={together} bisulfite=True"
    )
    run_workflow(tmp_path, *settings.split())
    outputs = "-o", tmp_path / "{sample}.bam", "--methylation", tmp_path / "{sample}"
    run("map", "--bisulfite", treated.fasta, "--lanes", tmp_path / "s.csv", *MARKED, *outputs)
    for name in "ab":
        assert calls_in(tmp_path / "results" / f"{name}_CpG.bedGraph") == calls_in(
            tmp_path / f"{name}_CpG.bedGraph"
        )
