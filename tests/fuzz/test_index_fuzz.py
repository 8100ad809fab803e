"""A damaged index gives records or an InputError. Run with SPHYRA_CHECK_BOUNDS=1 to catch stray reads."""

import re
from collections import Counter

import numpy as np
from fuzz.damage import edited, seeded_cases
from support.indexing import contents, leave_unproven, mapped_on, put_contents, swap_symbols
from support.samples import Sample, make_genome, make_pairs

from index.files import BWT_HEADER, SA_HEADER
from kernelkit.host.errors import InputError

NUMBERS = [0, 1, -1, 2, 31, 64, 4096, 2**31 - 1, 2**31, 2**32, 2**42, 2**62, 2**63 - 1, -(2**63)]
WORDS = [np.int64(number).tobytes() for number in NUMBERS]
PIECES = [b"\n", b"\r", b" ", b"\t", b"\0", b"-", b"\xff", b"0", b"9" * 30, b"contig1\n", *WORDS]
TEXT_FILES = ("amb", "ann", "alt")


def with_word(data, at, number):
    return data[: 8 * at] + np.int64(number).tobytes() + data[8 * at + 8 :]


def any_bytes(rng, files, _length):
    suffix = rng.choice(list(files))
    return {suffix: edited(rng, files[suffix], PIECES)}


def one_bit(rng, files, _length):
    suffix = rng.choice(list(files))
    data = bytearray(files[suffix])
    data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
    return {suffix: bytes(data)}


def stated_number(rng, files, _length):
    suffix = rng.choice(TEXT_FILES)
    found = rng.choice(list(re.finditer(rb"\d+", files[suffix])))
    number = rng.choice([*NUMBERS, 10**30, int(found[0]) + 1, int(found[0]) - 1])
    return {suffix: b"%s%d%s" % (files[suffix][: found.start()], number, files[suffix][found.end() :])}


def contig_bounds(rng, _files, length):
    """They add up, and may leave contigs empty or a base long."""
    cuts = sorted(
        rng.choices([0, 1, 2, length - 1, length, *rng.sample(range(length), 9)], k=rng.randint(0, 9))
    )
    bounds = list(zip([0, *cuts], [*cuts, length], strict=True))
    lines = [f"0 contig{number} x\n{start} {end - start} 0\n" for number, (start, end) in enumerate(bounds)]
    totals = f"{length} {len(bounds)}"
    return {"ann": f"{totals} 11\n{''.join(lines)}".encode(), "amb": f"{totals} 0\n".encode()}


def both_headers(rng, files, length):
    at, number = (
        rng.choice([0, 0, 0, *range(BWT_HEADER)]),
        rng.choice([*NUMBERS, *rng.sample(range(2 * length), 30)]),
    )
    return {suffix: with_word(files[suffix], at, number) for suffix in ("bwt", "sa")}


def permuted_symbols(rng, files, length):
    bwt = files["bwt"]
    for _ in range(rng.choice([1, 3, 30, 300])):
        one = rng.randrange(2 * length // 128 * 128)
        bwt = swap_symbols(bwt, one, one ^ rng.choice([1, rng.randrange(128)]))
    return {"bwt": bwt}


def moved_samples(rng, files, length):
    samples = files["sa"]
    for _ in range(rng.choice([1, 3, 30])):
        position = rng.choice([0, length - 9, length, 2 * length - 40, 2 * length, rng.randrange(2 * length)])
        samples = with_word(samples, rng.randrange(SA_HEADER, len(samples) // 8), position)
    return {"sa": samples}


def wider_interval(rng, files, _length):
    words, factor = np.frombuffer(files["sa"], np.int64), 1 << rng.choice([1, 3, 7, 8, 57])
    header = with_word(words[: SA_HEADER - 1].tobytes(), BWT_HEADER, 32 * factor)
    return {"sa": header + words[SA_HEADER - 1 :: factor].tobytes()}


def other_bases(rng, files, length):
    start, size = rng.randrange(length // 4 - 99), rng.choice([1, 9, 99])
    return {"pac": files["pac"][:start] + rng.randbytes(size) + files["pac"][start + size :]}


DAMAGE = [
    any_bytes,
    one_bit,
    stated_number,
    contig_bounds,
    both_headers,
    permuted_symbols,
    permuted_symbols,
    moved_samples,
    wider_interval,
    other_bases,
]


def test_any_damage_gives_records_or_an_input_error(tmp_path, device, pytestconfig, monkeypatch):
    monkeypatch.setattr("index.alt.log.disabled", True)
    genome, outcomes = make_genome(5, 4000), Counter()
    sample = Sample.write(tmp_path, genome, make_pairs(genome, 6, 24))
    sound, length = contents(sample.prefix) | {"alt": b"contig2\t0\n"}, sum(map(len, genome.values()))
    put_contents(sample.prefix, sound)
    expected = mapped_on(device, sample.prefix, *sample.reads, sample_bytes=None)
    for number, rng in enumerate(seeded_cases(pytestconfig, 3)):
        changed = rng.choice(DAMAGE)(rng, sound, length)
        put_contents(sample.prefix, sound | changed)
        mode = rng.choice(["dense", "sparse", "unproven", "unproven"])
        with monkeypatch.context() as patch:
            if mode == "unproven":
                leave_unproven(patch)
            try:
                records = mapped_on(
                    device, sample.prefix, *sample.reads, sample_bytes=None if mode == "dense" else 0
                )
            except InputError as error:
                outcomes["refused while mapping" if "no place" in str(error) else "refused on loading"] += 1
                continue
        outcomes["mapped"] += 1
        assert len(records) >= 2 * len(sample.pairs), number
        if mode != "unproven" and not {"ann", "alt"} & set(changed):
            assert records == expected, number
    print(dict(outcomes))
    assert outcomes["mapped"] and outcomes["refused on loading"]
