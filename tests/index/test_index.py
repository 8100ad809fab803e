"""The index's files against bwa's, and its searches against a plainly sorted text."""

import random
import subprocess
from itertools import pairwise

import numpy as np
import pytest
from support import probes
from support.indexing import CONTIGS, built, contents
from support.samples import fasta, make_genome, random_bases, reverse_complement

from index.building import build_index
from index.files import SAMPLE_INTERVAL, read_index
from index.loading import load_index
from index.locating import locate
from kernelkit.language import i64


def sorted_suffixes(contigs):
    forward = "".join(contigs.values())
    text = forward + reverse_complement(forward)
    return text, sorted(range(len(text) + 1), key=lambda start: text[start:])


@pytest.mark.bwa
@pytest.mark.parametrize(
    "text",
    [
        *(
            fasta({"short": random_bases(random.Random(size), size)})
            for size in (1, 3, 4, 16, 63, 64, 65, 128)
        ),
        fasta(make_genome(3, 30_000)),
        fasta({"gap": "ACGT" + "N" * 1_700_000 + "GATTACA"}),
        fasta({"a first\tcontig ": "acgtNNnnRYacgt-A", "b": "NACGTN", "c  spaced": "N" * 600_000 + "ACGT"}),
        fasta(
            dict.fromkeys(["HLA-A*01:01:01", "gi|1|ref|x a\x01b", "a,b;(é)", "=@"], "NNBDHKMRSVWYXUacgtnN")
        ),
        fasta({f"contig{number}": "NAC"[number % 3 :] + "GRN" for number in range(3000)}, width=1),
    ],
    ids=lambda text: str(len(text)),
)
def test_the_files_equal_those_of_bwa(tmp_path, text):
    ours = built(tmp_path, text)
    subprocess.run(["bwa", "index", "-p", tmp_path / "bwa", ours], check=True, capture_output=True)
    assert contents(ours) == contents(tmp_path / "bwa")


def repetitive(kind):
    draw = random.Random(kind)
    unit, long_unit = random_bases(draw, 171), random_bases(draw, 9000)
    return {
        "one base": "A" * 20_000,
        "its own complement": "AT" * 9000,
        "satellite": random_bases(draw, 500) + unit * 150 + "C" + unit * 60,
        "long copies": long_unit + "A" + long_unit + "C" + long_unit[:8500],
        "a whole number of periods": unit[:128] * 64,
    }[kind]


@pytest.mark.parametrize("most_suffixes", [0, 3000])
@pytest.mark.parametrize(
    "kind", ["one base", "its own complement", "satellite", "long copies", "a whole number of periods"]
)
def test_long_repeats_are_sorted_in_shares_of_any_size(tmp_path, device, kind, most_suffixes):
    contigs, prefix, shares = {"repeat": repetitive(kind)}, tmp_path / "ref.fa", []
    prefix.write_bytes(fasta(contigs))
    build_index(device, prefix, prefix, shares.append, most_suffixes)
    text = contigs["repeat"] + reverse_complement(contigs["repeat"])
    files = read_index(prefix)
    rows = device.upload(np.arange(len(text) + 1))
    locate(device, load_index(device, prefix, files, sample_bytes=0).fm, rows)
    starts = device.download(rows).tolist()
    assert all(text[one:] < text[other:] for one, other in pairwise(starts))
    assert files.samples.tolist() == starts[::SAMPLE_INTERVAL]
    assert shares == sorted(shares)
    assert (shares[-1], len(shares) > 1) == (1, most_suffixes > 0)


@pytest.mark.parametrize(("sample_bytes", "shift"), [(0, 5), (2000, 3), (10**6, 0)])
def test_every_row_is_located_at_any_density(tmp_path, device, sample_bytes, shift):
    prefix, (_, suffixes) = built(tmp_path, fasta(CONTIGS)), sorted_suffixes(CONTIGS)
    index = load_index(device, prefix, read_index(prefix), sample_bytes=sample_bytes)
    rows = device.upload(np.arange(len(suffixes)))
    locate(device, index.fm, rows)
    assert index.fm.sample_shift == shift
    assert device.download(rows).tolist() == suffixes


@pytest.mark.parametrize("length", [1, 4, 9, 40])
def test_search_in_both_directions_finds_the_rows_of_both_strands(tmp_path, device, length):
    prefix, (text, suffixes) = built(tmp_path, fasta(CONTIGS)), sorted_suffixes(CONTIGS)
    patterns = [text[start : start + length] for start in range(0, len(text) - length + 1, 7)] + [
        text[-length:]
    ]
    patterns += [random_bases(random.Random(seed), length) for seed in range(20)]
    stored = device.upload(np.array(["ACGT".index(base) for base in "".join(patterns)], np.uint8))
    index, results = load_index(device, prefix, read_index(prefix)), device.empty(i64, 3 * len(patterns))
    device.launch(probes.search_outwards, len(patterns), index.fm, stored, length, results)
    for pattern, (first, twin, size) in zip(patterns, device.download(results).reshape(-1, 3), strict=True):
        for sought, start in ((pattern, first), (reverse_complement(pattern), twin)):
            assert [row for row, at in enumerate(suffixes) if text.startswith(sought, at)] == list(
                range(start, start + size)
            )


def test_counts_and_rows_keep_42_bits(device):
    numbers = np.random.default_rng(1).integers(0, 2**42, 300)
    numbers[:3] = 2**42 - 1
    words, back = device.empty(i64, 200), device.empty(i64, 300)
    device.launch(probes.pack_numbers, 100, device.upload(numbers), words)
    device.launch(probes.unpack_numbers, 100, words, back)
    assert device.download(back).tolist() == numbers.tolist()
