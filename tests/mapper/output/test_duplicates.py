"""--mark-duplicates against Picard, over lanes of two libraries with every kind of duplicate."""

import json
import random
import re
import subprocess
from itertools import combinations

import pysam
import pytest
from support.running import command_records, map_to, sphyra, viewed
from support.samples import Sample, fastq, make_genome, make_pairs, random_bases, reverse_complement
from support.unaligned_files import FIRST, SECOND, record, written

from kernelkit.host.errors import InputError
from mapper.output.duplicates.finding import DuplicateFinder
from mapper.output.duplicates.metrics import library_size, metrics_text
from mapper.output.options import OutputOptions
from sphyra.cli.app import app

LANES = {"a": "one", "b": "one", "c": "two", "d": "", "e": "two"}  # the last has single reads
UMIS = "AAAA", "AAAA", "AAAA", "ACGTNA", "AAAA-CCGT"
OPTIONS = {  # ours, and Picard's
    "plain": ("", ""),
    "UMIs in names": (
        "--umi name --optical-distance 2500",
        "--BARCODE_TAG RX --OPTICAL_DUPLICATE_PIXEL_DISTANCE 2500",
    ),
    "UMIs in tags": (
        "--umi RX --optical-distance 0",
        "--BARCODE_TAG RX --OPTICAL_DUPLICATE_PIXEL_DISTANCE 0",
    ),
    "templates": ("--mark-templates", "--ASSUME_SORT_ORDER queryname"),
    "all": ("--mark-templates --umi RX", "--ASSUME_SORT_ORDER queryname --BARCODE_TAG RX"),
}


def cluster_name(rng, number):
    """Coordinates lie close together, and within the 16 bits that Picard kept before version 3.5."""
    x, y = (rng.choice([1000, 1000, 3400, 30_000]) + rng.randrange(0, 250, 50) for _ in range(2))
    names = (
        f"M{number}:1:FC:2:{rng.choice([7, 7, 8])}:{x}:{y}",
        f"M{number}:2:7:{x}:{y}#0",
        f"r{number}",
        f"r{number}:1:2:x:4",
    )
    return f"{rng.choices(names, [6, 2, 1, 1])[0]}_{rng.choice(UMIS)}"


def another_copy(rng, one, two):
    roll, clip = rng.random(), rng.randint(1, 8)
    if roll < 0.15:
        return two, one
    if roll < 0.3:
        return random_bases(rng, clip) + one[clip:], two[: -clip or None] or "A"
    return (one, random_bases(rng, 60)) if roll < 0.4 else (one, two)


@pytest.fixture(scope="module")
def lanes(tmp_path_factory):
    folder, rng, genome = tmp_path_factory.mktemp("lanes"), random.Random(2), make_genome(5, 20_000, 0.8)
    molecules = make_pairs(genome, 6, 250, 70, ["FR"] * 5 + ["FF", "RF"])
    molecules += [
        ("", genome["contig0"][at : at + 70].upper(), two) for at, (*_, two) in enumerate(molecules[:3])
    ]
    sheet = ["id,sample,library,r1"]
    for lane, library in LANES.items():
        records = []
        for number, (_, *mates) in enumerate(
            rng.choices(molecules, [1 / (n + 3) for n in range(len(molecules))], k=500)
        ):
            name, umi = cluster_name(rng, f"{lane}{number}"), rng.choice([*UMIS, ""])
            failed = 0x200 * (rng.random() < 0.1)
            for bases, flag in zip(
                another_copy(rng, *mates), [4] if lane == "e" else [FIRST, SECOND], strict=False
            ):
                umi = rng.choice(UMIS) if rng.random() < 0.05 else umi  # mates may differ
                qualities = rng.choice("/0II") * len(bases)
                records.append(record(name, flag | failed, bases, qualities, *[f"RX:Z:{umi}"] * bool(umi)))
        written(folder / f"{lane}.bam", records, "@HD\tVN:1.6\n")
        sheet.append(f"{lane},s,{library},{lane}.bam")
    (folder / "none.fq").touch()
    (folder / "lanes.csv").write_text("\n".join([*sheet, "f,s,without reads,none.fq"]))
    return Sample.write(folder, genome, []).prefix, folder / "lanes.csv"


def figures(path):
    return path.read_text().partition("## METRICS CLASS")[2].partition("\n\n")[0].split("\n")


@pytest.fixture(
    scope="module",
    params=[("aln", "plain"), ("aln", "all"), *(("map", kind) for kind in OPTIONS)],
    ids=" ".join,
)
def picards(request, tmp_path_factory, lanes):
    """Return our command, and Picard's records and metrics for the reads as that command maps them."""
    folder, (prefix, sheet), (command, kind) = tmp_path_factory.mktemp("picard"), lanes, request.param
    ours, theirs = (options.split() for options in OPTIONS[kind])
    mapping = [command, str(prefix), "--lanes", str(sheet), *["-a"] * (kind == "templates")]
    before = [*["--umi", "name"] * ("name" in ours), *["--sort"] * ("queryname" not in theirs)]
    app([*mapping, *before, "-f", str(folder / "in.bam")], standalone_mode=False)
    options = "-I in.bam -O out.bam -M metrics.txt --PROGRAM_RECORD_ID null --VALIDATION_STRINGENCY SILENT"
    subprocess.run(
        ["PicardCommandLine", "MarkDuplicates", *options.split(), *theirs],
        cwd=folder,
        check=True,
        capture_output=True,
    )
    pysam.sort("-o", str(folder / "sorted.bam"), str(folder / "out.bam"))
    return (
        [*mapping, *ours],
        [row[:4] for row in viewed(folder / "sorted.bam")],
        figures(folder / "metrics.txt"),
    )


@pytest.mark.slow
@pytest.mark.picard
@pytest.mark.parametrize("memory", ["1G", "30k"])
def test_flags_and_metrics_are_picards(tmp_path, picards, device_name, memory):
    command, records, metrics = picards
    options = "--sort", "--mark-duplicates", "--sort-memory", memory, "--metrics", tmp_path / "m.txt"
    found = command_records(app, *command, *options, "--device", device_name)
    assert [row[:4] for row in found] == records
    assert figures(tmp_path / "m.txt") == metrics
    assert len(metrics) == 6 and all(int(count) for row in metrics[2:5] for count in row.split("\t")[5:7])
    assert sum(int(row.split("\t")[7]) for row in metrics[2:5])


def marked(folder, sample, names, device="cpu", **options):
    """Map a copy of one pair under each name. Return the records and the statistics."""
    bases = sample.genome["contig0"].upper()
    mates = bases[300:400], reverse_complement(bases[500:600])
    reads = [folder / "1.fq", folder / "2.fq"]
    for path, mate in zip(reads, mates, strict=True):
        path.write_bytes(fastq((name, mate) for name in names))
    outputs = OutputOptions(sort=True, mark_duplicates=True, stats=folder / "s.json", **options)
    map_to(sample.prefix, reads, folder / "out.bam", output_options=outputs, device=device)
    return viewed(folder / "out.bam"), json.loads(outputs.stats.read_text())


def plain_optical_count(places, distance):
    """Join every two places that are close, and count all but one of each cluster."""
    clusters = list(range(len(places)))
    for (one, (tile, x, y)), (other, (other_tile, other_x, other_y)) in combinations(enumerate(places), 2):
        if tile == other_tile and max(abs(x - other_x), abs(y - other_y)) <= distance:
            old, new = clusters[one], clusters[other]
            clusters = [new if cluster == old else cluster for cluster in clusters]
    return len(places) - len(set(clusters))


@pytest.mark.parametrize("distance", [0, 1, 7, 100, 2500])
@pytest.mark.parametrize("origin", [-40, 32_760, 65_500, 10**9])
def test_optical_duplicates_are_those_of_comparing_all_pairs(tmp_path, sample, device_name, distance, origin):
    rng = random.Random(distance + origin)
    places = [
        (rng.choice([1101, 1101 + 65_536]), *(origin + rng.randint(0, 14 * distance + 12) for _ in "xy"))
        for _ in range(200)
    ]
    names = [
        f"M{number}:1:FC:2:{tile}:{x}:{y}{':ACGT' * (number % 2)}"
        for number, (tile, x, y) in enumerate(places)
    ]
    _, stats = marked(tmp_path, sample, names, device_name, optical_distance=distance)
    assert (
        0
        < stats["libraries"][0]["read_pair_optical_duplicates"]
        == plain_optical_count(places, distance)
        < 198
    )


def test_a_dense_pile_is_one_optical_cluster(tmp_path, sample):
    """Comparing all its pairs would take five billion steps."""
    names = [f"M:1:FC:2:7:{number % 300}:{number // 300}" for number in range(100_000)]
    (library,) = marked(tmp_path, sample, names, optical_distance=2500)[1]["libraries"]
    assert library["read_pair_optical_duplicates"] == library["read_pair_duplicates"] == len(names) - 1


@pytest.mark.parametrize(
    ("name", "umi"),
    [
        ("M:1:FC:2:7:5:9:ACGTN", "ACGTN"),
        ("M:1:FC:2:7:5:9:ACGT+rTTGA", "ACGT-TTGA"),
        ("M:1:FC:2:7:5:9:rACGT", "ACGT"),
        ("M:1:FC:2:7:5:9:UMI_ACGT_TTGA", "ACGT-TTGA"),
        ("SRR7.12_GATTACA", "GATTACA"),
        ("SAMPLEA_CC", "CC"),
    ],
)
def test_the_umi_at_the_end_of_a_name_becomes_rx(tmp_path, sample, device_name, name, umi):
    records, _ = marked(tmp_path, sample, [name, f"x{name}", f"{name}A"], device_name, umi="name")
    tags = {(row[0], int(row[1]) & 0x400, *(tag for tag in row if tag.startswith("RX:"))) for row in records}
    assert tags == {
        (name, 0, f"RX:Z:{umi}"),
        (f"x{name}", 0x400, f"RX:Z:{umi}"),
        (f"{name}A", 0, f"RX:Z:{umi}A"),
    }


@pytest.mark.parametrize("name", ["M:1:FC:2:7:5:9", "ACGT", "read_1", "read_acgt"])
def test_names_without_a_umi_are_refused(tmp_path, sample, name):
    with pytest.raises(InputError, match=f"needs a UMI.*{name}"):
        marked(tmp_path, sample, [name], umi="name")


@pytest.mark.parametrize(
    ("names", "options", "warnings"),
    [
        (["M:1:FC:2:7:5:9"], {}, []),
        (["M:1:FC:2:7:5:9:ACGTAC"], {"umi": "name"}, []),
        (["M:1:FC:2:7:5:9 RX:Z:ACGTAC"], {"umi": "RX"}, []),
        (["SRR7.1"], {}, ["names of 2 mapped reads give no tile"]),
        (["M:1:FC:2:7:5:9:ACGTAC"], {}, ["2 mapped reads carry a UMI.*--umi name"]),
        (["M:1:FC:2:7:5:9 RX:Z:ACGTAC"], {}, ["carry a UMI.*--umi RX"]),
        (["M:1:FC:2:7:5:9"], {"umi": "BX"}, ["2 mapped reads have no UMI in their BX tags"]),
        (
            ["M:1:FC:2:7:5:9:AC", "M:1:FC:2:7:5:8"],
            {"umi": "name"},
            ["2 mapped reads have no UMI in their names"],
        ),
    ],
)
def test_what_would_mislead_gets_a_warning(tmp_path, sample, warned, names, options, warnings):
    marked(tmp_path, sample, names, **options)
    assert len(warned) == len(warnings)
    assert all(map(re.search, warnings, warned))


@pytest.mark.parametrize("options", ["", "--umi RX", "--mark-templates -a"])
def test_a_pile_that_is_too_large_for_memory_is_marked_as_a_whole(tmp_path, monkeypatch, lanes, options):
    """With a low limit, small sets take the way of a pile. Too large a set has no optical duplicates."""
    monkeypatch.setattr("mapper.output.duplicates.marking.MOST_OPTICAL_PAIRS", 20)
    results, piles, real_mark = [], [], DuplicateFinder._mark_pile
    monkeypatch.setattr(DuplicateFinder, "_mark_pile", lambda *given: piles.append(real_mark(*given)))
    for is_whole in True, False:
        monkeypatch.setattr("mapper.output.duplicates.finding.RANGE_BYTES", 1 << 30 if is_whole else 1)
        monkeypatch.setattr("mapper.output.sort.runs.MARK_BYTES", 1 << 14 if is_whole else 50)
        metrics = tmp_path / "metrics.txt"
        marking = "--sort", "--mark-duplicates", "--metrics", metrics, *options.split()
        records = command_records(app, "map", lanes[0], "--lanes", lanes[1], *marking)
        results.append((records, figures(metrics)))
        assert bool(piles) != is_whole
    assert results[0] == results[1]


@pytest.mark.parametrize("options", [[], ["--mark-templates", "-a"]])
def test_the_summary_the_report_and_the_metrics_give_one_rate(tmp_path, lanes, options):
    (prefix, sheet), outputs = lanes, "-o o.bam --stats o.json --report o.html --sort --mark-duplicates"
    done = sphyra("map", prefix, "--lanes", sheet, *outputs.split(), *options, cwd=tmp_path)
    rows = [list(map(int, row.split("\t")[1:7])) for row in figures(tmp_path / "o.duplicate_metrics.txt")[2:]]
    rate = sum(row[4] + 2 * row[5] for row in rows) / sum(row[0] + 2 * row[1] for row in rows)
    stats = json.loads((tmp_path / "o.json").read_text())
    assert stats["duplicate_rate"] == rate
    assert f"{rate:.2%} duplicates" in done.stderr
    assert f"<dt>Duplicates<dd>{rate:.2%}" in (tmp_path / "o.html").read_text()
    passed, failed = json.loads(pysam.flagstat("-O", "json", str(tmp_path / "o.bam"))).values()
    assert stats["flagstat"] == {name: passed[name] + failed[name] for name in stats["flagstat"]}
    assert stats["failed_qc"] == failed["total"] > 0


@pytest.mark.parametrize(
    ("libraries", "names"),
    [
        (("\tLB:lib", "\tLB:lib"), ["a.lib", "b.lib"]),
        (("", ""), ["a", "b"]),
        (("\tLB:x", "\tLB:y"), ["x", "y"]),
    ],
)
def test_two_samples_are_never_each_others_duplicates(tmp_path, sample, libraries, names):
    header = "".join(
        f"@RG\tID:{name}\tSM:{name}{field}\n" for name, field in zip("ab", libraries, strict=True)
    )
    bases = sample.genome["contig0"][300:400].upper()
    records = [record(f"r{number}", 4, bases, None, f"RG:Z:{name}") for number, name in enumerate("aab")]
    reads = written(tmp_path / "in.bam", records, header)
    found = command_records(
        app, "map", sample.prefix, reads, "--sort", "--mark-duplicates", "--metrics", tmp_path / "m"
    )
    assert [(row[0], int(row[1]) & 0x400) for row in found] == [("r0", 0), ("r1", 0x400), ("r2", 0)]
    assert [row.split("\t")[0] for row in figures(tmp_path / "m")[2:]] == names


@pytest.mark.parametrize(
    ("output", "own", "note"),
    [
        ("a.bam", "m.txt", " INPUT=[a.bam] "),
        ("B 2.bam", "B 2.txt", " "),
        ("B 2.bam", "m.txt", " INPUT=[B_2.bam] "),
    ],
)
def test_multiqc_is_never_given_a_name_that_it_would_cut(output, own, note):
    assert f"# MarkDuplicates{note}by the rules" in metrics_text([], output, own)


@pytest.mark.parametrize(
    ("pairs", "distinct", "size"),
    [(14_546, 14_538, 13_219_283), (14_546, 14_545, 105_788_209), (3947, 342, 342), (9, 9, None)],
)
def test_library_sizes_are_those_that_picard_gave(pairs, distinct, size):
    assert library_size(pairs, distinct) == size
