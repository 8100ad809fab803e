"""Random genomes, reads and options against bwa aln, samse and sampe: whole records, and .sai files."""

import random

import pytest
from support.running import aln_records, bwa_aln_records, command_records
from support.samples import Sample, make_genome, make_pairs

from sphyra.cli.app import bwa_app

SEARCH = {
    "-n": [0, 1, 2, 3, 0.01, 0.001, 0.2],
    "-o": [0, 1, 2, 3],
    "-e": [-1, 0, 1, 3, 12],
    "-i": [0, 1, 3, 12],
    "-d": [0, 2, 1000],
    "-l": [0, 5, 20, 1024],
    "-k": [0, 1, 3],
    "-m": [0, 1, 30, 200, 1000, 5000],
    "-M": [0, 1, 2, 4, 11],
    "-O": [0, 1, 3, 4, 16, 100],
    "-E": [0, 1, 3, 11],
    "-R": [0, 1, 5, 1000],
    "-q": [5, 15, 25],
    "-N": [None],
    "-L": [None],
}
SINGLES = {("-n", "--xa-hits"): [0, 1, 10, 500], ("-r", "--read-group"): [r"@RG\tID:x\tSM:y"]}
PAIRS = SINGLES | {
    ("-N", "--discordant-xa-hits"): [0, 2, 50],
    ("-a", "--max-insert"): [0, 150, 5000],
    ("-o", "--max-occurrences"): [0, 1, 8],
    ("-c", "--chimera-rate"): [1e-12, 0.01, 1],
    ("-s", "--skip-rescue"): [None],
    ("-A", "--skip-insert-estimate"): [None],
}


def draw_options(rng, table):
    share = rng.choice([0.05, 0.15, 0.4])
    drawn = [(name, rng.choice(values)) for name, values in table.items() if rng.random() < share]
    return rng.sample(drawn, len(drawn))


def words(options):
    return [str(word) for option in options for word in option if word is not None]


@pytest.mark.slow
@pytest.mark.bwa
def test_aln_differential(tmp_path, device_name, draw):
    rng = random.Random(draw)
    genome = make_genome(draw, rng.choice([1000, 10_000, 30_000]), unique_share=rng.choice([0.1, 0.5, 0.8]))
    search, length = draw_options(rng, SEARCH), rng.choice([20, 30, 36, 45, 50, 70, 100, 260])
    if length >= 100 and "-m" not in dict(search):
        search.append(("-m", 20_000))  # or bwa may take minutes
    sample = Sample.write(tmp_path, genome, make_pairs(genome, draw, rng.choice([15, 200, 200]), length))
    reads = sample.reads[: rng.choice([1, 2, 2])]
    pairing = draw_options(rng, PAIRS if len(reads) == 2 else SINGLES)
    short, long = (words((names[kind], value) for names, value in pairing) for kind in (0, 1))
    search, running = words(search), ["--device", device_name]
    print(*search, "|", *short, sample.prefix, *reads)
    expected = bwa_aln_records(tmp_path, search, short, sample.prefix, reads)

    ours = tmp_path / "ours.sai"
    bwa_app(
        ["aln", *running, *search, "-f", str(ours), str(sample.prefix), str(reads[0])], standalone_mode=False
    )
    assert ours.read_bytes() == (tmp_path / "bwa0.sai").read_bytes()
    assert aln_records(*running, *search, *long, sample.prefix, *reads) == expected
    stored, second_step = sorted(tmp_path.glob("bwa?.sai")), ("samse", "sampe")[len(reads) - 1]
    assert command_records(bwa_app, second_step, *running, *short, sample.prefix, *stored, *reads) == expected
