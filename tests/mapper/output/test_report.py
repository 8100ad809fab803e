"""The pages of --report: of one sample, and of many."""

import json
import random
import re
from html.parser import HTMLParser

import pytest
from support.running import map_to, sphyra
from support.samples import Sample, fastq, random_bases, reverse_complement

from mapper.output.options import OutputOptions
from mapper.output.qc.report.charts import Axis
from mapper.output.qc.report.page import NUMBERS
from mapper.output.qc.report.plate import outliers
from mapper.output.qc.report.plots import by_cycle
from sphyra.cli.app import app

HOSTILE = "<script>alert($x_1$)</script>&"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text, self.markup = set(), [], "", path.read_text()
        self.feed(self.markup)
        self.titles = re.findall("<h2>(.*?)</h2>", self.markup)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(autouse=True)
def genome(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Sample.write(tmp_path, {"g": (bases := random_bases(random.Random(1), 3000))}, [])
    return bases


def write_pairs(folder, name, text, count):
    rng = random.Random(name)
    fragments = [
        text[(at := rng.randrange(len(text) - 260)) : at + rng.randint(160, 260)] for _ in range(count)
    ]
    for mate, strand in (1, str), (2, reverse_complement):
        lines = (f"@{at}\n{strand(own)[:75]}\n+\n{'I' * 75}\n" for at, own in enumerate(fragments))
        (folder / f"{name}_{mate}.fq").write_text("".join(lines))
    return f"{name}_1.fq", f"{name}_2.fq"


def run(*arguments):
    app(list(map(str, arguments)), standalone_mode=False)


def test_the_report_stands_alone_and_names_stay_text(tmp_path, sample):
    own = Sample.write(tmp_path, {"<b>$a_$&": sample.genome["contig0"], "c": "ACGT" * 99}, sample.pairs[:400])
    options = OutputOptions(sort=True, mark_duplicates=True, report=tmp_path / "r.html")
    group, output = f"@RG\tID:{HOSTILE}\tLB:{HOSTILE}", tmp_path / "<i>{0}.bam"
    map_to(own.prefix, own.reads, output, read_group=group, output_options=options, command=[HOSTILE])
    page = Page(options.report)
    assert not page.tags & {"script", "b", "i"} and page.sources == ["data:,"]
    assert page.text.count(HOSTILE) == 3 and "<i>{0}.bam" in page.text and "<b>$a_$&" in page.text
    assert {"Lanes", "Coverage", "Depth along the genome", "GC bias", "Quality by cycle"} <= set(page.titles)
    assert "nan" not in re.findall("[a-z]+", page.markup)


def test_a_good_sample_has_no_warning_and_an_uneven_one_says_so(tmp_path, genome):
    for name, text in ("good", genome), ("uneven", genome[:1400]):
        run(
            "map",
            "ref.fa",
            *write_pairs(tmp_path, name, text, 600),
            "--sort",
            "-o",
            "o.bam",
            "--report",
            f"{name}.html",
        )
    assert "None of these numbers raises a warning" in Page(tmp_path / "good.html").text
    assert re.search(
        r"The mean depth is 30, but only 4\d% of the genome", Page(tmp_path / "uneven.html").text
    )


def test_aln_counts_damage_by_the_distance_from_each_end(tmp_path, genome, device_name):
    rng, reads, expected = (
        random.Random(2),
        [],
        {key: [0] * 25 for key in ("c_sites", "c_to_t", "g_sites", "g_to_a")},
    )
    for number in range(600):
        true = rng.choice([str, reverse_complement])(
            genome[(at := rng.randrange(2900)) : at + rng.randint(40, 70)]
        )
        bases = list(true)
        for sites, changes, places, (old, new) in (
            ("c_sites", "c_to_t", range(25), "CT"),
            ("g_sites", "g_to_a", range(-1, -26, -1), "GA"),
        ):
            for distance, place in enumerate(places):
                is_changed = true[place] == old and distance == number % 3 and rng.random() < 0.5
                bases[place] = new if is_changed else bases[place]
                expected[sites][distance] += true[place] == old
                expected[changes][distance] += is_changed
        reads.append((f"r{number}", "".join(bases)))
    (tmp_path / "r.fq").write_bytes(fastq(reads))
    run(
        "aln",
        "ref.fa",
        "r.fq",
        "-f",
        "o.bam",
        "--stats",
        "s.json",
        "--report",
        "r.html",
        "--device",
        device_name,
    )
    assert json.loads((tmp_path / "s.json").read_text())["damage"] == expected
    assert {"Damage", "Read length"} <= set(Page(tmp_path / "r.html").titles)


def test_sparse_cycles_do_not_set_the_scale():
    def chart(aligned, mismatches):
        mates = {"read1": {"aligned": aligned, "wrong": mismatches}, "read2": {"aligned": [], "wrong": []}}
        return by_cycle(mates, "wrong", "aligned", Axis())

    assert chart([1000, 1000, 2], [3, 5, 2]) == chart([1000, 1000], [3, 5]) != ""


def test_an_outlier_is_far_for_the_spread_and_by_the_margin():
    assert outliers([0.99, 0.991, 0.99, 0.98, 0.9], NUMBERS["mapped"]) == [False] * 4 + [True]
    assert not any(outliers([0.5, 0.6, 0.7, 0.8, 0.9], NUMBERS["mapped"]))
    assert outliers([1000, 1100, 900, 1900, 0], NUMBERS["reads"]) == [False] * 4 + [True]
    assert not any(outliers([1000, 1000, 0], NUMBERS["reads"]))


@pytest.fixture
def plate(tmp_path, genome):
    texts = dict.fromkeys(("a", "b", "<i>c #", "all_samples"), genome) | {"foreign": genome[::-1]}
    rows = [
        ",".join((name, *write_pairs(tmp_path, f"s{at}", text, 100)))
        for at, (name, text) in enumerate(texts.items())
    ]
    (tmp_path / "plate.csv").write_text("\n".join(["sample,r1,r2", *rows, "lost,lost.fq,"]))
    return "map", "ref.fa", "--lanes", "plate.csv", "--sort", "-o", "out/{sample}.bam"


def test_many_samples_get_one_page_with_a_row_for_each(tmp_path, plate):
    assert sphyra(*plate, "--report", "pages/plate.html").returncode == 1
    assert [path.name for path in tmp_path.rglob("*.html")] == ["plate.html"]
    page = Page(tmp_path / "pages/plate.html")
    rows = page.markup.split("<tr>")[2:]
    assert ["outlier" in row for row in rows] == [False] * 4 + [True, False]
    assert "foreign stands out: mapped 0.00%" in page.text and "lost: It failed: lost.fq" in page.text
    assert "i" not in page.tags and "<i>c #" in page.text


def test_the_page_links_to_each_samples_own_and_is_whole_after_a_resume(tmp_path, plate):
    assert sphyra(*plate, "--report", "out/{sample}.html").returncode == 1
    (tmp_path / "lost.fq").write_bytes((tmp_path / "s0_1.fq").read_bytes())
    assert "skipping 5 of 6" in sphyra(*plate, "--report", "out/{sample}.html", "--resume").stderr
    page = Page(tmp_path / "out/all_samples_.html")
    assert page.sources[1:5] == ["./a.html", "./b.html", "./%3Ci%3Ec%20%23.html", "./all_samples.html"]
    assert "failed" not in page.text and "foreign stands out" in page.text
    assert "Records" in Page(tmp_path / "out/all_samples.html").titles


def test_a_resumed_run_keeps_the_rows_and_minds_the_targets(tmp_path, plate):
    (tmp_path / "t.bed").write_text("g\t0\t1000\n")
    arguments = *plate, "--report", "plate.html", "--qc", "out/{sample}", "--resume", "--targets"
    assert sphyra(*arguments, "/dev/stdin", input="g\t0\t500\n").stderr.count("failed") == 2
    assert "skipping" not in sphyra(*arguments, "t.bed").stderr
    before = Page(tmp_path / "plate.html").markup
    assert "skipping 5 of 6" in sphyra(*arguments, "t.bed").stderr
    assert Page(tmp_path / "plate.html").markup == before
    (tmp_path / "plate.html").unlink()
    assert "plate.html is not written" in sphyra(*arguments, "t.bed").stderr
