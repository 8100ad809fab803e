"""Damaged reads and gzip streams give what a plain reader gives, or a refusal."""

import zlib
from collections import Counter

from fuzz.damage import damaged, seeded_cases
from oracles.plain_reads import plain_records
from support.gzip_streams import KINDS, inflated, member

from kernelkit.devices.cpu import Cpu
from kernelkit.host.errors import InputError
from mapper.formats.gzip.inflate.guesses import Guessing
from mapper.input.options import InputOptions
from mapper.input.read_file import ReadFile

HOST = Cpu(1)
LONGEST = 80
SPLINTERS = [*(bytes([byte]) for byte in b"\n\n\n\r \t@+>/1.\0\x7f\x80\xff"), b"\r\n", b"\xef\xbb\xbf", b"/2"]


def random_text(rng):
    is_fastq, end, width = (
        rng.random() < 0.7,
        rng.choice([b"\n", b"\r\n", b" \n"]),
        rng.choice([1, 9, 99, 99]),
    )

    def wrapped(line):
        return [line[at : at + width] for at in range(0, len(line) or 1, width)]

    lines = []
    for _ in range(rng.randint(0, 6)):
        name = bytes(rng.choices(b"abc:_*+>0", k=rng.choice([1, 7, 8, 9, 30, 30, 254])))
        title = name + rng.choice([b"", b"/1"]) + rng.choice([b"", b" 1:N:0", b"\tRX:Z:A\t@ \xe9"])
        length = rng.choice([0, 1, 7, 8, 9, 31, 32, 33, LONGEST, rng.randint(0, LONGEST + 1)])
        bases = bytes(rng.choices(rng.choice([b"ACGT", b"ACGTN", b"ACGTUacgtuNRy.-"]), k=length))
        lines += [(b"@" if is_fastq else b">") + title, *wrapped(bases)]
        if is_fastq:
            lines += [
                b"+" + rng.choice([b"", name, title]),
                *wrapped(bytes(rng.choices(b"!@+>I~", k=length))),
            ]
        lines += [b""] * (rng.random() < 0.1)
    return end.join(lines) + rng.choice([b"", end])


def found_records(path, block_bytes, threads):
    """As `plain_records`, with the message."""
    records = []
    try:
        for text, reads in ReadFile(path, HOST, LONGEST, InputOptions(block_bytes)).chunks(threads):
            for read in reads:
                name = text[read["name"] :][: read["name_length"]].tobytes()
                comment = text[read["comment"] :][: read["comment_length"]].tobytes()
                bases = bytes(b"ACGTN"[code] for code in text[read["bases"] :][: read["length"]])
                qualities = text[read["qualities"] :][: read["length"]].tobytes()
                records.append((name, comment, bases, qualities if read["has_qualities"] else None))
    except InputError as error:
        return records, str(error)
    return records, ""


def test_any_text_gives_the_plain_readers_records_and_stops_where_it_does(tmp_path, pytestconfig):
    path, outcomes = tmp_path / "reads", Counter()
    for rng in seeded_cases(pytestconfig, 10):
        data = damaged(rng, random_text(rng), SPLINTERS)
        path.write_bytes(member(rng, data) if rng.random() < 0.2 else data)
        expected, is_refused = plain_records(data, LONGEST)
        records, message = found_records(path, rng.choice([13, 100, 300, 10**4, 10**4]), rng.randint(1, 2))
        assert records == expected, data
        assert f"reads, record {len(records) + 1} " in message if is_refused else not message, data
        outcomes["refused" if is_refused else "read"] += 1
    print(dict(outcomes))
    assert outcomes["read"] and outcomes["refused"]


def plainly_inflated(data):
    """None if zlib refuses it."""
    text = b""
    while data := data.lstrip(b"\0"):
        inflater = zlib.decompressobj(31)
        try:
            text += inflater.decompress(data)
        except zlib.error:
            return None
        if not inflater.eof:
            return None
        data = inflater.unused_data
    return text


def test_any_stream_gives_zlibs_text_or_is_refused(pytestconfig):
    outcomes = Counter()
    for rng in seeded_cases(pytestconfig, 3):
        sizes = rng.choices([0, 1, 600, 3000, 40_000], k=rng.randint(1, 3))
        texts = [rng.choice(KINDS)(rng, size) for size in sizes]
        data = damaged(rng, b"".join(member(rng, text) for text in texts), SPLINTERS)
        try:
            text = inflated(
                data, rng.choice([1, 2, Guessing(HOST, 10**5, 300, 1)]), rng.choice([2000, 20_000, 10**5])
            )
        except (EOFError, zlib.error):
            text = None
        if (expected := plainly_inflated(data)) is not None:
            assert text == expected
        else:  # zlib also minds damage that leaves the text alone, as under a header's checksum
            assert text in (None, *(b"".join(texts[:count]) for count in range(1, len(texts) + 1)))
        outcomes["refused" if text is None else "read"] += 1
    print(dict(outcomes))
    assert outcomes["read"] and outcomes["refused"]
