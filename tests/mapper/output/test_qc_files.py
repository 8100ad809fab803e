"""--qc and --targets, against samtools, mosdepth and Picard, and as MultiQC reads them."""

import gzip
import json
import random
from collections import Counter

import numpy as np
import pysam
import pytest
from support import qc_tools
from support.odd_records import merge_to, odd_shard
from support.recalibration import GROUP
from support.running import refusal
from support.samples import fastq, make_pairs
from support.trimming import write_untrimmed

from kernelkit.host.errors import InputError
from mapper.formats.regions.targets import read_targets
from sphyra.cli.app import app

SUFFIXES = (
    *("flagstat", "idxstats", "insert_size_metrics.txt", "wgs_metrics.txt", "regions.bed.gz"),
    *("mosdepth.summary.txt", "mosdepth.global.dist.txt", "mosdepth.region.dist.txt"),
)
HEADER = pysam.AlignmentHeader.from_references(["chr1", "chr2", "chrM"], [5000, 3000, 100])
CLEAN = [(0, 10, 20, "a"), (0, 999, 2000, "b c"), (1, 0, 3000, "d")]


def run(*arguments):
    app(list(map(str, arguments)), standalone_mode=False)


def write_bed(path, lengths, seed):
    rng, lines = random.Random(seed), []
    for name in rng.choices([*lengths], k=25):
        start = rng.randrange(lengths[name])
        lines.append(f"{name}\t{start}\t{min(start + rng.choice([1, 64, 500, 9000]), lengths[name])}\n")
    path.write_text("".join(lines))
    return path


@pytest.fixture(scope="module")
def finish(tmp_path_factory, sample):
    """Return what maps overlapping, far, turned, repeated and single reads, with a pile among them."""
    folder = tmp_path_factory.mktemp("qc")
    pile = make_pairs({"part": sample.genome["contig0"][3000:3330]}, 3, 1500)
    turned = make_pairs(sample.genome, 4, 600, orientations=("RF", "FF"))
    pairs = enumerate([*sample.pairs, *sample.pairs[:200], *pile, *turned])
    reads = [
        (f"r{number}", bases) for number, (_, *mates) in pairs for bases in mates[: 1 + (number % 10 != 3)]
    ]
    raw = write_untrimmed(folder, sample.genome, 1, 1500, 100)
    lines = [*zip(*(path.read_text().splitlines(keepends=True) for path in raw), strict=True)]
    text = "".join(
        line[mate] for at in range(0, len(lines), 4) for mate in (0, 1) for line in lines[at : at + 4]
    )
    (folder / "r.fq").write_bytes(fastq(reads) + text.encode())
    write_bed(folder / "t.bed", {name: len(bases) for name, bases in sample.genome.items()}, 1)

    def finished(name, device, memory, *flags):
        prefix = folder / name
        outputs = (
            "-o",
            f"{prefix}.bam",
            "--qc",
            prefix,
            "--stats",
            f"{prefix}.json",
            "--targets",
            folder / "t.bed",
        )
        settings = "--sort", "--mark-duplicates", "--sort-memory", memory, "--device", device, *flags
        run("map", "-p", "-T", 15, sample.prefix, folder / "r.fq", *outputs, *settings)
        return prefix

    return finished


@pytest.fixture(scope="module")
def qc(finish):
    return finish("qc", "cpu", "1G")


def contents_of(prefix):
    return [
        line for suffix in SUFFIXES for line in qc_tools.lines_of(f"{prefix}.{suffix}") if "INPUT" not in line
    ]


def stats_of(prefix):
    return json.loads(prefix.with_suffix(".json").read_text())


def test_the_counts_are_those_of_samtools(qc):
    qc_tools.check_samtools(qc, f"{qc}.bam")


@pytest.mark.mosdepth
def test_the_depth_is_that_of_mosdepth(qc):
    qc_tools.check_mosdepth(qc, f"{qc}.bam", qc.with_name("t.bed"))


@pytest.mark.picard
def test_the_metrics_are_those_of_picard(qc, sample):
    pysam.faidx(str(sample.prefix))
    qc_tools.check_picard(qc, f"{qc}.bam", sample.prefix)
    (row,), _ = qc_tools.metrics_in(f"{qc}.wgs_metrics.txt")
    assert all(float(row[name]) for name in row if name.startswith("PCT_EXC"))
    assert len(qc_tools.metrics_in(f"{qc}.insert_size_metrics.txt")[0]) == 3


@pytest.mark.parametrize("memory", ["1M", "1G"])
def test_neither_the_device_nor_the_slabs_change_a_number(qc, finish, device_name, memory):
    other = finish("other", device_name, memory)
    assert contents_of(other) == contents_of(qc)
    ignored = dict.fromkeys(("name", "device", "seconds"))
    assert stats_of(other) | ignored == stats_of(qc) | ignored


@pytest.mark.mosdepth
def test_the_statistics_follow_from_each_bases_depth(qc, sample):
    qc_tools.run("mosdepth", f"{qc}.bases", f"{qc}.bam")
    depths = {name: np.zeros(len(bases), int) for name, bases in sample.genome.items()}
    for name, start, end, depth in map(str.split, qc_tools.lines_of(f"{qc}.bases.per-base.bed.gz")):
        depths[name][int(start) : int(end)] = depth
    regions = list(map(str.split, qc_tools.lines_of(qc.with_name("t.bed"))))
    targeted = {(name, at) for name, start, end in regions for at in range(int(start), int(end))}
    known = [
        (name, at)
        for name, bases in sample.genome.items()
        for at, base in enumerate(bases)
        if base not in "Nn"
    ]
    stats = stats_of(qc)
    for found, places in (stats["depth"], known), (stats["targets"], targeted):
        own = [depths[name][at] for name, at in places]
        assert dict(zip(found["depths"], found["counts"], strict=True)) == Counter(own)
        assert (found["mean"], found["median"]) == pytest.approx((np.mean(own), np.median(own)))
        assert found["at_least"]["20"] == pytest.approx(np.mean(np.array(own) >= 20))
    along = stats["depth"]["along"]
    assert (sum(along["sums"]), sum(along["bases"])) == (
        sum(depths[name][at] for name, at in known),
        len(known),
    )
    windows, sums = Counter(), Counter()
    for name, bases in sample.genome.items():
        for at in range(0, len(bases) - 63, 64):
            if set(window := bases[at : at + 64]) <= set("ACGT"):
                windows[level := window.count("G") + window.count("C")] += 1
                sums[level] += depths[name][at : at + 64].sum()
    gc = stats["depth"]["gc"]  # windows with R count too, by its filling
    assert sum(abs(gc["windows"][level] - windows[level]) for level in range(65)) <= 0.01 * windows.total()
    assert sum(abs(gc["sums"][level] - sums[level]) for level in range(65)) <= 0.01 * sums.total()
    on_target = pysam.view("-c", "-F", "0x904", "-L", str(qc.with_name("t.bed")), f"{qc}.bam")
    assert stats["targets"]["reads"] == int(on_target)


@pytest.mark.parametrize("seed", [1, 2])
def test_odd_records_on_many_contigs_are_counted_as_by_samtools(tmp_path, device_name, seed):
    odd = odd_shard(tmp_path, seed, 1500)
    bed = write_bed(tmp_path / "t.bed", {name: len(bases) for name, bases in odd.genome.items()}, seed)
    for name, device, memory in ("a", "cpu", 0), ("b", device_name, 200_000):
        options = {
            "reference": odd.fasta,
            "qc": tmp_path / name,
            "targets": bed,
            "report": tmp_path / "r.html",
        }
        merge_to(tmp_path / "o.bam", odd.path, device, sort=True, sort_bytes=memory, **options)
    qc_tools.check_samtools(tmp_path / "b", tmp_path / "o.bam")
    assert contents_of(tmp_path / "a") == contents_of(tmp_path / "b")


def test_without_sorting_there_are_the_files_that_need_no_depth(tmp_path, sample, warned):
    run("map", sample.prefix, *sample.reads, "-o", tmp_path / "o.bam", "--qc", tmp_path / "qc")
    assert {path.name for path in tmp_path.glob("qc.*")} == {f"qc.{suffix}" for suffix in SUFFIXES[:3]}
    assert warned == ["without --sort, --qc writes no files on depth"]
    assert qc_tools.lines_of(tmp_path / "qc.flagstat") == pysam.flagstat(str(tmp_path / "o.bam")).splitlines()


@pytest.mark.slow
@pytest.mark.picard
@pytest.mark.parametrize(
    "command", ["aln -q 20 -f", "map -T 1000 -o"], ids=["unmapped with a CIGAR", "none mapped"]
)
def test_unmapped_reads_count_as_in_picard(tmp_path, sample, command):
    name, *flags = command.split()
    run(name, sample.prefix, *sample.reads, *flags, tmp_path / "o.bam", "--sort", "--qc", tmp_path / "qc")
    pysam.faidx(str(sample.prefix))
    qc_tools.check_picard(tmp_path / "qc", tmp_path / "o.bam", sample.prefix)


@pytest.mark.slow
@pytest.mark.multiqc
def test_multiqc_shows_a_section_for_each_file(tmp_path, sample):
    reads, bed = write_untrimmed(tmp_path, sample.genome, 1, 1500, 100), tmp_path / "t.bed"
    bed.write_text("contig0\t100\t9000\n")
    (tmp_path / "sites.bed").write_text("contig0\t200\t201\n")
    (out := tmp_path / "out").mkdir()
    for name, files in ("paired", reads), ("single", reads[:1]):
        outputs = "-o", out / f"{name}.bam", "--qc", out / name, "--targets", bed
        recalibration = *GROUP, "--known-sites", tmp_path / "sites.bed"
        run("map", sample.prefix, *files, "--trim", "--sort", "--mark-duplicates", *recalibration, *outputs)
    (tmp_path / "none.fq").write_text("")
    run(
        "map",
        sample.prefix,
        tmp_path / "none.fq",
        "--trim",
        "--sort",
        "-o",
        out / "empty.bam",
        "--qc",
        out / "empty",
    )
    qc_tools.run("multiqc", "--strict", "--no-version-check", "--no-ai", out, cwd=tmp_path)
    data = json.loads((tmp_path / "multiqc_data" / "multiqc_data.json").read_text())
    found = {
        f"{tool.partition(':')[0]}/{part}": set(own) - {"empty"}
        for tool, parts in data["report_data_sources"].items()
        for part, own in parts.items()
    }
    assert found.pop("Picard/InsertSizeMetrics") == {"paired"}
    assert list(found.values()) == [{"paired", "single"}] * 8, found


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("plain.bed", "chr1\t10\t20\ta\nchr1\t999\t2000\tb c\nchr2\t0\t3000\td\n"),
        (
            "vendor.bed",
            'browser position chr1:1-9\ntrack name="x y"\n#c\n'
            "chr2\t0\t3000\td\t0\t+\n\nchr1\t999\t2000\tb c\nchr1 10 20 a",
        ),
        (
            "excel.txt",
            "\ufeffChrom\tStart\tEnd\tName\r\n"
            'chr1\t10\t20\ta\t\r\nchr1\t999\t2000\t"b c"\r\nchr2\t0\t3000\td\r\n\t\t\r\n',
        ),
        (
            "picard.txt",
            "@HD\tVN:1.6\n@SQ\tSN:chr1\tLN:5000\n"
            "chr1\t11\t20\t+\ta\nchr1\t1000\t2000\t-\tb c\nchr2\t1\t3000\t+\td\n",
        ),
        ("bare.interval_list", "chr1\t11\t20\t+\ta\nchr1\t1000\t2000\t-\tb c\nchr2\t1\t3000\t+\td\n"),
        ("gatk.list", "chr1:11-20\nchr1:1,000-2,000\nchr2\n"),
    ],
)
@pytest.mark.parametrize(
    "stored", [str.encode, lambda text: gzip.compress(text.encode("utf-16"))], ids=["plain", "packed"]
)
def test_targets_are_read_as_they_are_shipped(tmp_path, name, text, stored):
    (tmp_path / name).write_bytes(stored(text))
    found = [*zip(*read_targets(tmp_path / name, HEADER), strict=True)]
    assert found == [(*region[:3], region[3] * ("gatk" not in name)) for region in CLEAN]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("chr1\t1\t2\n1\t5\t9\n", "line 2: it says '1' where the reference says 'chr1'"),
        ("MT\t5\t9\n", "it says 'MT' where the reference says 'chrM'"),
        ("NC_000001.11\t5\t9\n", "no contig 'NC_000001.11'; it has 'chr1', 'chr2'"),
        ("chr2\t5\t3001\n", "chr2 has only 3,000 bases; are the targets for another build"),
        ("chr2\t9\t5\n", "ends before it starts"),
        ("chr1\t1\t2\nchr1\t1.5E+3\t2000\n", "line 2: .* is not a contig, a start and an end"),
        ("track name=x\n", "has no region"),
    ],
)
def test_targets_of_another_kind_are_refused(tmp_path, text, message):
    (tmp_path / "t.bed").write_text(text)
    with pytest.raises(InputError, match=message):
        read_targets(tmp_path / "t.bed", HEADER)


def test_wrong_targets_stop_the_run_before_it_maps(tmp_path, sample):
    (bed := tmp_path / "t.bed").write_text("chrcontig0\t1\t2\n")
    arguments = "map", sample.prefix, *sample.reads, "-o", tmp_path / "o.bam", "--targets", bed
    assert "it needs --sort" in refusal(*arguments)
    assert "where the reference says 'contig0'" in refusal(*arguments, "--sort", "--qc", tmp_path / "qc")
    assert "the start of the files' names" in refusal(*arguments, "--sort", "--qc", f"{tmp_path}/")
    bed.write_text("contig0\t1\t2\n")
    assert "is one of the inputs" in refusal(*arguments, "--sort", "--report", bed)
    assert [path.name for path in tmp_path.iterdir()] == ["t.bed"]
