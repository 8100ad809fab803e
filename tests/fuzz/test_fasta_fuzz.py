"""The reference parser against a plain one, on random and damaged text."""

import re
import string
from collections import Counter
from io import BytesIO
from itertools import groupby
from pathlib import Path

from fuzz.damage import damaged, seeded_cases

from index.fasta import FastaReader
from kernelkit.devices.cpu import Cpu
from kernelkit.host.errors import InputError

MARK = b"\xef\xbb\xbf"
PIECES = [
    *(bytes([byte]) for byte in b">\n\r\t \x0b\0;1*=-.,@[`{NnUE\xff"),
    *(
        b"\r\n",
        b"\n\n",
        b"\n>",
        b"\n>c0\n",
        b"\n>new ",
        b"\n>*\n",
        b"N" * 30,
        b"ELIF" * 9,
        MARK,
        "é".encode(),
    ),
]
LETTERS = set((string.ascii_letters + ".*-").encode())


class RefusedError(Exception):
    """With the line, or with none for an empty reference."""


def plain_records(text):
    """Each contig's name, description and letters, with the line of each."""
    records = []
    for number, line in enumerate(text.removeprefix(MARK).split(b"\n"), 1):
        line = line if records else line.lstrip()
        if line.startswith(b">"):
            name, *rest = re.split(rb"\s", line[1:].removesuffix(b"\r"), maxsplit=1)
            name, description = (part.decode(errors="surrogateescape") for part in (name, b"".join(rest)))
            taken = [record[0] for record in records if record[2]]
            if (
                name in ("", "*", "=", *taken)
                or not name.isprintable()
                or b"\r" in line.rstrip()
                or 0 in line
            ):
                raise RefusedError(number)
            records.append((name, description, []))
        elif letters := b"".join(line.split()):
            if not records or set(letters) - LETTERS:
                raise RefusedError(number)
            records[-1][2].extend((chr(letter), number) for letter in letters)
    return [record for record in records if record[2]]


def plain_genome(text):
    records, contigs, gaps, codes, state = plain_records(text), [], [], [], 11 << 16 | 0x330E
    protein = [line for record in records for letter, line in record[2] if letter.upper() in "EFIJLOPQZ"]
    for name, description, letters in records:
        start, earlier_gaps = len(codes), len(gaps)
        for letter, run in groupby(letter for letter, _ in letters):
            length = len(list(run))
            if letter in "ACGTacgt":
                codes += ["ACGT".index(letter.upper())] * length
                continue
            gaps.append((len(codes), length, letter.encode()))
            for _ in range(length):
                state = (state * 0x5DEECE66D + 0xB) % 2**48
                codes.append(state >> 17 & 3)
        contigs.append((name, description, start, len(letters), len(gaps) - earlier_gaps))
    if not codes or len(protein) > 0.1 * len(codes):
        raise RefusedError(*protein[:1])
    return contigs, gaps, codes


def random_text(rng):
    lines = []
    for number in range(rng.randint(1, 4)):
        lines.append(f">c{number}{rng.choice(['', '', ' about', '|x*1:2', '  a > b '])}")
        alphabet = rng.choice(["ACGT", "ACGTacgt", "ACGTNNNNnRY", "N"])
        lines += ["".join(rng.choices(alphabet, k=rng.randint(0, 40))) for _ in range(rng.randint(0, 4))]
    return damaged(rng, rng.choice(["\n", "\n", "\r\n"]).join([*lines, ""]).encode(), PIECES)


def test_any_text_gives_the_plain_result_or_is_refused_at_the_same_line(pytestconfig, monkeypatch):
    monkeypatch.setattr("index.fasta.log.disabled", True)
    outcomes = Counter()
    with Cpu(1) as host:
        for rng in seeded_cases(pytestconfig, 25):
            text = random_text(rng)
            try:
                expected = plain_genome(text)
            except RefusedError as refused:
                expected = list(refused.args)
            try:
                genome = FastaReader(Path("ref"), host).read(
                    BytesIO(text), rng.choice([1, 2, 7, 30, 1000, 1000])
                )
                found = genome.contigs, genome.gaps.tolist(), genome.codes.tolist()
            except InputError as error:
                found = [int(line) for line in re.findall(r"^ref, line (\d+)", str(error))]
            assert found == expected, text
            outcomes["refused" if isinstance(found, list) else "read"] += 1
    print(dict(outcomes))
    assert outcomes["read"] and outcomes["refused"]
