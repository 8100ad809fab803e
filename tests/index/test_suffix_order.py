"""The suffix sorter, and the .bwt and .sa files made from its order, against pydivsufsort."""

import random
from pathlib import Path

import numpy as np
import pytest
from pydivsufsort import bw_transform, divsufsort
from support.samples import fasta, random_bases, reverse_complement

from index import building
from index.filling import PERIOD_BITS
from index.suffixes.order import PERIOD, ROOT, start_of
from index.suffixes.shares import sorted_shares

CODES = bytes.maketrans(b"ACGT", bytes(range(4)))


def drawn(length, seed=0):
    return random_bases(random.Random(f"{length} {seed}"), length)


def tandem_repeat(period):
    """Return over three of the cover's periods of a repeat, so that only ranks can order its suffixes."""
    return drawn(period) * (3 * PERIOD // period + 2)


def fibonacci_word(first, second, length):
    while len(second) < length:
        first, second = second, second + first
    return second


COPY = drawn(2 * PERIOD + 500)
REFERENCES = {
    # The text has twice as many bases, so these end around a word, a group, a tile and a period.
    **{f"random {size}": drawn(size) for size in (2, 15, 16, 17, 64, 511, 512, 513, PERIOD // 2, 50_000)},
    "random of two letters": drawn(20_000).replace("C", "A").replace("G", "T"),
    **{f"only {base}": base * (3 * PERIOD + 1) for base in "ACGT"},
    "homopolymers": "".join(base * (PERIOD + extra) for extra in (-1, 0, 1) for base in "ACGT"),
    **{
        f"period {period}": tandem_repeat(period)
        for period in (2, 3, ROOT - 1, ROOT, ROOT + 1, PERIOD - 1, PERIOD, PERIOD + 1, 2 * PERIOD)
    },
    "Fibonacci word": fibonacci_word("C", "A", 40_000),
    "Fibonacci word of complements": fibonacci_word("A", "T", 40_000),
    "its own reverse complement": COPY + reverse_complement(COPY),
    "exact copies": "".join(COPY + drawn(spacer, seed=1) for spacer in (0, 1, ROOT, 777, 0)),
    "runs of N": drawn(100) + "N" * 30_000 + drawn(7) + "N" * PERIOD,
    "more N than the filling's period": "N" * (2**PERIOD_BITS + 3 * PERIOD) + drawn(100),
}


def indexed_text(prefix, bases):
    """Return both strands as codes. The bases that stand in for N are taken from the .pac file."""
    bits = np.unpackbits(np.fromfile(f"{prefix}.pac", np.uint8))[: 2 * len(bases)]
    given = np.frombuffer(bases.encode().translate(CODES), np.uint8)
    forward = np.where(given == ord("N"), 2 * bits[::2] + bits[1::2], given)
    return np.concatenate([forward, 3 - forward[::-1]])


def expected_files(text, order):
    """Return the bytes of the .bwt and .sa files, laid out from pydivsufsort's transform and order."""
    primary, symbols = bw_transform(text, order)
    header = np.array([primary, *np.bincount(text, minlength=4).cumsum()], "<i8").tobytes()
    padded = np.pad(symbols, (0, -len(symbols) % 16)).reshape(-1, 16)
    words = (padded.astype(np.int64) << np.arange(30, -1, -2)).sum(axis=1).astype("<u4")
    bwt, counts = [header], np.zeros(4, "<i8")
    for first in range(0, len(symbols), 128):
        bwt += counts.tobytes(), words[first // 16 : first // 16 + 8].tobytes()
        counts += np.bincount(symbols[first : first + 128], minlength=4)
    samples = order[31::32]  # row 0 is the empty suffix, which neither the order nor the file has
    return b"".join([*bwt, counts.tobytes()]), header + np.array([32, len(text), *samples], "<i8").tobytes()


@pytest.mark.parametrize("many_shares", [False, True], ids=["one share", "many shares"])
@pytest.mark.parametrize("kind", REFERENCES)
def test_the_order_and_the_files_equal_those_of_divsufsort(tmp_path, monkeypatch, device, kind, many_shares):
    bases, prefix, shares = REFERENCES[kind], tmp_path / "ref.fa", []

    def recorded_shares(*arguments):
        for suffixes in sorted_shares(*arguments):
            shares.append(start_of(device.download(suffixes)["tail"]))
            yield suffixes

    monkeypatch.setattr(building, "sorted_shares", recorded_shares)
    prefix.write_bytes(fasta({"contig": bases}))
    # A hundredth of the suffixes is fewer than the cover has, so it too is sorted in several shares.
    building.build_index(device, prefix, prefix, most_suffixes=len(bases) // 50 + 1 if many_shares else 0)

    text = indexed_text(prefix, bases)
    order = divsufsort(text)
    assert (len(shares) > 1) == many_shares
    np.testing.assert_array_equal(np.concatenate(shares), order)
    bwt, sa = expected_files(text, order)
    assert Path(f"{prefix}.bwt").read_bytes() == bwt
    assert Path(f"{prefix}.sa").read_bytes() == sa
