"""Indexes that are cut short, mixed from two builds or damaged."""

import random
import re
import shutil
import subprocess
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from support.indexing import CONTIGS, built, contents, leave_unproven, mapped_on, put_contents, swap_symbols
from support.samples import fasta, fastq, random_bases

from index.alt import read_alt_names
from index.files import BWT_HEADER, SA_HEADER, SUFFIXES, read_index
from index.loading import load_index
from index.locating import LOST, locate
from index.reference import place_reference
from index.spectrum import kmers_agree
from kernelkit.host.errors import InputError

ONE, TWO = (random_bases(random.Random(seed), 3000) for seed in (1, 2))
GAPPED = ONE[:1000] + "N" * 100 + ONE[1100:]
AT = ONE.index("A", 1500)
TWO_BUILDS = {
    "one base": ({"one": ONE, "two": TWO}, {"one": ONE[:AT] + "T" + ONE[AT + 1 :], "two": TWO}),
    "order": ({"one": GAPPED, "two": TWO}, {"two": TWO, "one": GAPPED}),
    "masking": ({"one": GAPPED}, {"one": ONE[:1001] + "N" * 100 + ONE[1101:]}),
}


def load(device, prefix, sample_bytes=None):
    return load_index(device, prefix, read_index(prefix), sample_bytes=sample_bytes)


def change_words(path, change):
    """`change` edits the file's 64-bit words in place."""
    data = bytearray(Path(path).read_bytes())
    change(np.frombuffer(data, np.int64, len(data) // 8))
    Path(path).write_bytes(data)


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
    with pytest.raises(InputError, match=rf"ref\.fa\.{suffix}.*sphyra index"):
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
    with pytest.raises(InputError, match=rf"ref\.fa\.{suffix}.*sphyra index"):
        load_index(device, prefix, read_index(prefix))


@pytest.mark.bwa
def test_an_index_that_bwa_left_half_built_is_refused(tmp_path):
    prefix = built(tmp_path, fasta(CONTIGS))
    for step, named in [(["fa2pac", prefix], "ann"), (["pac2bwt", f"{prefix}.pac", f"{prefix}.bwt"], "bwt")]:
        subprocess.run(["bwa", *step], check=True, capture_output=True)
        if named == "bwt":
            subprocess.run(["bwa", "fa2pac", "-f", prefix], check=True, capture_output=True)
        with pytest.raises(InputError, match=rf"ref\.fa\.{named}: "):
            read_index(prefix)


@pytest.mark.bwa
@pytest.mark.parametrize("interval", [1, 128, 4096, 8192])
def test_samples_load_at_any_interval_up_to_the_limit(tmp_path, device, interval):
    prefix = built(tmp_path, fasta({"one": GAPPED, "two": TWO}))
    subprocess.run(
        ["bwa", "bwt2sa", "-i", str(interval), f"{prefix}.bwt", f"{prefix}.sa"],
        check=True,
        capture_output=True,
    )
    if interval > 4096:
        with pytest.raises(InputError, match=r"ref\.fa\.sa: .* above the limit of 4,096"):
            read_index(prefix)
    else:
        assert load(device, prefix).fm.is_proven


@pytest.mark.parametrize("size", ["small", "large"])
@pytest.mark.parametrize("difference", TWO_BUILDS)
def test_every_mixture_of_two_builds_is_refused_by_name(tmp_path, device, monkeypatch, difference, size):
    ours, theirs = (contents(built(tmp_path, fasta(contigs))) for contigs in TWO_BUILDS[difference])
    differing = [suffix for suffix in SUFFIXES if ours[suffix] != theirs[suffix]]
    assert len(differing) > 2
    if size == "large":
        monkeypatch.setattr("index.walks.SPOT_ROWS", 1000)
    for count in range(1, len(differing)):
        for swapped in combinations(differing, count):
            put_contents(tmp_path / "mixed", ours | {suffix: theirs[suffix] for suffix in swapped})
            with pytest.raises(InputError, match="different builds") as refusal:
                load(device, tmp_path / "mixed", 0 if size == "large" else None)
            named = re.findall(r"mixed\.(\w+)", str(refusal.value))
            assert {suffix in swapped for suffix in named} == {True, False}


@pytest.mark.parametrize("sample_bytes", [0, None])
def test_alleles_in_another_order_are_noticed_though_their_kmers_are_the_same(tmp_path, device, sample_bytes):
    first, second = (ONE[:200] + base + ONE[200:400] for base in "AC")
    prefix, other = (
        built(tmp_path, fasta({"a": first + second})),
        built(tmp_path, fasta({"a": second + first}), "other"),
    )
    shutil.copyfile(f"{other}.pac", f"{prefix}.pac")
    with pytest.raises(InputError, match=r"ref\.fa\.pac: "):
        load(device, prefix, sample_bytes)


@pytest.mark.parametrize("length", [33, 600, 3001, 40_002])
def test_the_kmer_sums_agree_only_for_the_text_itself(tmp_path, device, length):
    rng = random.Random(length)
    prefix = built(tmp_path, fasta({"a": random_bases(rng, length)}))
    files, index = read_index(prefix), load(device, prefix)
    assert kmers_agree(device, *index)
    for position in [0, length - 1, *rng.choices(range(length), k=50)]:
        packed = files.packed.copy()
        packed[position // 4] ^= rng.choice([1, 2]) << 6 - 2 * (position % 4)  # 3 can hide in a palindrome
        assert not kmers_agree(device, index.fm, place_reference(device, files.contigs, packed))


@pytest.mark.parametrize(
    ("suffix", "text", "message"),
    [
        ("ann", f"{2**41} 1 11\n0 a b\n0 {2**41} 0\n", "number of bases is .* above the limit"),
        ("ann", f"{2**31} 1 11\n0 a b\n0 {2**31} 0\n", "length of a contig is .* above the limit"),
        ("ann", f"8 {10**30} 11\n0 a b\n0 8 1\n", "number of contigs is .* above the limit"),
        ("ann", "8 2 11\n0 a b\n0 -1 0\n0 c d\n-1 9 1\n", "does not start where"),
        ("ann", f"8 1 11\n0 a b\n0 8 {10**30}\n", "different builds"),
        *(
            ("amb", f"8 1 1\n{gap} N\n", "different builds")
            for gap in ("-1 2", "2 -2", "2 7", f"2 {2**63 - 1}")
        ),
        ("amb", f"8 1 1\n2 {10**30} N\n", "malformed"),
        ("amb", f"8 1 {10**30}\n2 2 N\n", "truncated"),
    ],
)
def test_absurd_numbers_are_refused(tmp_path, suffix, text, message):
    prefix = built(tmp_path, b">a\nACNNACGT\n")
    Path(f"{prefix}.{suffix}").write_text(text)
    with pytest.raises(InputError, match=message) as refusal:
        read_index(prefix)
    assert f"ref.fa.{suffix}" in str(refusal.value)


@pytest.mark.parametrize("sample_bytes", [0, None])
@pytest.mark.parametrize("step", [-1, 1, 500])
def test_a_wrong_primary_row_is_refused(tmp_path, device, sample_bytes, step):
    prefix = built(tmp_path, fasta(CONTIGS))
    for suffix in ("bwt", "sa"):
        change_words(
            f"{prefix}.{suffix}", lambda words: words.put(0, (words[0] + step) % words[BWT_HEADER - 1])
        )
    with pytest.raises(InputError, match=r"ref\.fa\.bwt"):
        load(device, prefix, sample_bytes)


def test_a_walk_that_never_reaches_a_sample_ends_the_run(tmp_path, device, monkeypatch):
    """Swapping two neighbouring symbols cuts the rows' cycle in two. In a run of A, one is a single row."""
    text = ONE[:500] + "C" + "A" * 60 + "C" + TWO[:500]
    prefix = built(tmp_path, fasta({"a": text}))
    sound = contents(prefix)
    leave_unproven(monkeypatch)
    put_contents(prefix, sound | {"bwt": swap_symbols(sound["bwt"], 1, 2)})
    rows = device.upload(np.arange(2 * len(text) + 1))
    locate(device, load(device, prefix, 0).fm, rows)
    assert device.download(rows).tolist().count(LOST) == 1
    (tmp_path / "r.fq").write_bytes(fastq([("read", "A" * 100)]))
    with pytest.raises(InputError, match="no place on the reference"):
        mapped_on(device, prefix, tmp_path / "r.fq", sample_bytes=0)


def test_a_moved_sample_that_no_walk_visits_is_noticed_on_loading(tmp_path, device, monkeypatch):
    rng, prefix = random.Random(1), built(tmp_path, fasta({"one": ONE, "two": TWO}))
    sound = contents(prefix)
    monkeypatch.setattr("index.walks.SPOT_ROWS", 1)
    for _ in range(20):
        samples = np.frombuffer(bytearray(sound["sa"]), np.int64)
        samples[rng.randrange(SA_HEADER, len(samples))] ^= 1 << rng.randrange(10)
        put_contents(prefix, sound | {"sa": samples.tobytes()})
        with pytest.raises(InputError, match=r"ref\.fa\.sa"):
            load(device, prefix, 0)


def test_a_seed_at_other_bases_ends_the_run(tmp_path, device, monkeypatch):
    prefix = built(tmp_path, fasta({"a": ONE}))
    change_words(f"{prefix}.sa", lambda words: words[SA_HEADER:].fill(700))
    leave_unproven(monkeypatch)
    monkeypatch.setattr("index.loading.follow_samples", lambda _device, index, *_: (index, True, True))
    (tmp_path / "r.fq").write_bytes(fastq([("read", ONE[100:250])]))
    with pytest.raises(InputError, match="no place on the reference"):
        mapped_on(device, prefix, tmp_path / "r.fq", sample_bytes=0)


def test_a_seed_past_the_end_of_the_text_ends_the_run(tmp_path, device, monkeypatch):
    prefix = built(tmp_path, fasta({"a": ONE}))
    change_words(f"{prefix}.sa", lambda words: words[SA_HEADER:].fill(2 * len(ONE)))
    monkeypatch.setattr("index.loading.follow_samples", lambda _device, index, *_: (index, True, True))
    (tmp_path / "r.fq").write_bytes(fastq([("read", ONE[100:250])]))
    with pytest.raises(InputError, match="no place on the reference"):
        mapped_on(device, prefix, tmp_path / "r.fq", sample_bytes=0)


@pytest.mark.parametrize("text", [b"other\t0\tchr1\n", "two\n".encode("utf-16"), bytes(range(256))])
def test_an_alt_file_that_names_no_contig_gets_a_warning(tmp_path, monkeypatch, text):
    prefix, warnings = built(tmp_path, fasta(CONTIGS)), []
    Path(f"{prefix}.alt").write_bytes(text)
    monkeypatch.setattr("index.alt.log.warning", lambda form, *values: warnings.append(form % values))
    assert not read_alt_names(prefix, read_index(prefix).contigs)
    assert ["ref.fa.alt names no contig" in warning for warning in warnings] == [True]
