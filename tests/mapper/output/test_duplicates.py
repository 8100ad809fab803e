"""--mark-duplicates against Picard, over lanes of two libraries with every kind of duplicate."""

import random
import subprocess

import pytest
from support.running import command_records, viewed
from support.samples import Sample, make_genome, make_pairs, random_bases

from mapper.output.duplicates.metrics import library_size
from sphyra.cli.app import app

LANES = {"a": "one", "b": "one", "c": "two", "d": "", "e": "two"}  # the last has single reads


def cluster_name(rng, number):
    """Coordinates lie close together, some on both sides of what 16 bits hold."""
    x, y = (rng.choice([1000, 32_700, 65_536 + 1000]) + rng.randrange(0, 250, 50) for _ in range(2))
    names = (
        f"M{number}:1:FC:2:{rng.choice([7, 7, 8])}:{x}:{y}",
        f"M{number}:2:7:{x}:{y}#AC",
        f"r{number}",
        f"r{number}:1:2:x:4",
    )
    return rng.choices(names, [6, 2, 1, 1])[0]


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
    sheet = ["id,sample,library,r1,r2"]
    for lane, library in LANES.items():
        texts = ["", ""]
        for number, (_, *mates) in enumerate(
            rng.choices(molecules, [1 / (n + 3) for n in range(len(molecules))], k=500)
        ):
            name = cluster_name(rng, f"{lane}{number}")
            for mate, bases in enumerate(another_copy(rng, *mates)):
                texts[mate] += f"@{name}\n{bases}\n+\n{rng.choice('/0II') * len(bases)}\n"
        for mate, text in enumerate(texts):
            (folder / f"{lane}{mate}.fq").write_text(text)
        sheet.append(f"{lane},s,{library},{lane}0.fq,{f'{lane}1.fq' * (lane != 'e')}")
    (folder / "none.fq").touch()
    (folder / "lanes.csv").write_text("\n".join([*sheet, "f,s,without reads,none.fq"]))
    return Sample.write(folder, genome, []).prefix, folder / "lanes.csv"


def figures(path):
    return path.read_text().partition("## METRICS CLASS")[2].partition("\n\n")[0].split("\n")


@pytest.fixture(scope="module", params=["map", "aln"])
def picards(request, tmp_path_factory, lanes):
    folder, (prefix, sheet) = tmp_path_factory.mktemp("picard"), lanes
    app(
        [request.param, str(prefix), "--lanes", str(sheet), "--sort", "-f", str(folder / "in.bam")],
        standalone_mode=False,
    )
    options = "-I in.bam -O out.bam -M metrics.txt --PROGRAM_RECORD_ID null --VALIDATION_STRINGENCY SILENT"
    subprocess.run(
        ["PicardCommandLine", "MarkDuplicates", *options.split()], cwd=folder, check=True, capture_output=True
    )
    return request.param, [row[:4] for row in viewed(folder / "out.bam")], figures(folder / "metrics.txt")


@pytest.mark.slow
@pytest.mark.picard
@pytest.mark.parametrize("memory", ["1G", "30k"])
def test_flags_and_metrics_are_picards(tmp_path, lanes, picards, device_name, memory):
    (prefix, sheet), (command, records, metrics) = lanes, picards
    options = "--sort", "--mark-duplicates", "--sort-memory", memory, "--metrics", tmp_path / "m.txt"
    found = command_records(app, command, prefix, "--lanes", sheet, *options, "--device", device_name)
    assert [row[:4] for row in found] == records
    assert figures(tmp_path / "m.txt") == metrics
    assert len(metrics) == 6 and all(int(count) for row in metrics[2:5] for count in row.split("\t")[5:8])


@pytest.mark.parametrize(
    ("pairs", "distinct", "size"), [(14_546, 14_538, 13_219_283), (3947, 342, 342), (9, 9, None)]
)
def test_library_sizes_are_those_that_picard_gave(pairs, distinct, size):
    assert library_size(pairs, distinct) == size
