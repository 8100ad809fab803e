import gzip
import random
import shutil
import subprocess
from itertools import pairwise
from pathlib import Path

import numpy as np
import probes
import pytest
from samples import fasta, make_genome, random_bases, reverse_complement

from index.build import build_index
from index.fasta import read_genome
from index.files import SAMPLE_INTERVAL, SUFFIXES, read_index
from index.load import load_index
from index.locate import locate
from kernelkit.cpu import Cpu
from kernelkit.errors import InputError
from kernelkit.language import i64

CONTIGS = {"one": random_bases(random.Random(1), 700), "two": "ACGT" * 20 + "A" * 90}


def contents(prefix):
    return {suffix: Path(f"{prefix}.{suffix}").read_bytes() for suffix in SUFFIXES}


def built(folder, text, name="ref.fa"):
    (folder / name).write_bytes(text)
    with Cpu(1) as cpu:
        build_index(cpu, folder / name, folder / name)
    return folder / name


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


@pytest.mark.parametrize(
    "resave",
    [
        gzip.compress,
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: b"\n" + text.replace(b"\n", b"\n\n"),
        lambda text: text.lower(),
        lambda text: text.rstrip(),
    ],
    ids=["gzip", "crlf", "byte-order mark", "blank lines", "lower case", "no last newline"],
)
def test_a_resaved_reference_gives_the_same_files(tmp_path, resave):
    assert contents(built(tmp_path, resave(fasta(CONTIGS)), "other")) == contents(
        built(tmp_path, fasta(CONTIGS))
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "is empty"),
        (b">hollow\n", "is empty"),
        (b"@read\nACGT\n", "line 1: not a FASTA file"),
        (b">a\nACGT\n>b\nAC\n>a x\nAC\n", "line 5: duplicate contig name a"),
        (b">a\nACGT\nAC>b\nAC\n", "line 3: the character '>'"),
        (b">a\nACGT\n> b\nAC\n", "line 3: the contig has no name"),
        (gzip.compress(fasta(CONTIGS))[:-30], "truncated"),
    ],
)
def test_a_bad_reference_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(InputError, match=f"ref.fa.*{message}"):
        built(tmp_path, text)
    assert [path.name for path in tmp_path.iterdir()] == ["ref.fa"]


@pytest.mark.parametrize("block_bytes", [1, 7, 50])
def test_where_blocks_are_cut_changes_nothing(tmp_path, block_bytes):
    (tmp_path / "ref.fa").write_bytes(
        b"\n \n>a x\nACNN\nNNnR\nRT\n>hollow\n>b\nN\n>c\nN\nN\n" + fasta(CONTIGS)
    )
    whole, cut = read_genome(tmp_path / "ref.fa"), read_genome(tmp_path / "ref.fa", block_bytes)
    assert cut.gaps == [(2, 4, "N"), (6, 1, "n"), (7, 2, "R"), (10, 1, "N"), (11, 2, "N")]
    assert (cut.contigs, cut.codes.tolist()) == (whole.contigs, whole.codes.tolist())


def test_ambiguous_bases_are_filled_from_lrand48(tmp_path):
    (tmp_path / "ref.fa").write_bytes(fasta({"a": "N" * 10, "b": "N" * (2**19 + 10)}))
    state, expected = 11 << 16 | 0x330E, []
    for _ in range(2**19 + 20):
        state = (state * 0x5DEECE66D + 0xB) % 2**48
        expected.append(state >> 17 & 3)
    assert read_genome(tmp_path / "ref.fa").codes.tolist() == expected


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


def flip(data, at):
    return data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1 :]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("damage", ["missing", "empty", "cut", "another length"])
def test_a_broken_index_file_is_refused_by_name(tmp_path, suffix, damage):
    prefix, other = built(tmp_path, fasta(CONTIGS)), built(tmp_path, fasta({"one": "ACGGT" * 9}), "other")
    path = Path(f"{prefix}.{suffix}")
    if damage == "missing":
        path.unlink()
    elif damage == "another length":
        shutil.copyfile(f"{other}.{suffix}", path)
    else:
        path.write_bytes(path.read_bytes()[: -8 if damage == "cut" else 0])
    # A foreign .ann is sound in itself, so the first file to disagree with it is named.
    named = "amb" if (suffix, damage) == ("ann", "another length") else suffix
    with pytest.raises(InputError, match=rf"ref\.fa\.{named}.*sphyra index"):
        read_index(prefix)


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [
        ("bwt", lambda data: flip(data, 80)),
        ("bwt", lambda data: flip(data, 112)),
        ("sa", lambda data: flip(data, 64)),
        ("pac", lambda data: data[:-2][::-1] + data[-2:]),
    ],
    ids=["symbol", "count", "sample", "other bases"],
)
def test_damage_inside_a_file_is_noticed_on_loading(tmp_path, device, suffix, damage):
    prefix = built(tmp_path, fasta(CONTIGS))
    path = Path(f"{prefix}.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match="index is damaged"):
        load_index(device, prefix, read_index(prefix))
