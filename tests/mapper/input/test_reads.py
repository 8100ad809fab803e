import bz2
import gzip
import lzma
import os
import random
import subprocess
import sys
import threading
from contextlib import suppress

import pytest
from oracles.plain_reads import plain_records
from support.reading import HOST, records_of
from support.running import SHARED_DATA, mapped
from support.samples import fasta, fastq, random_bases
from xopen import zstd

from kernelkit.host.errors import InputError
from mapper.formats.fastq.scanner import LONGEST_TITLE
from mapper.formats.gzip import bgzf
from mapper.formats.reads import FIRST_MATE
from mapper.input.mates import paired_chunks_of
from mapper.input.options import InputOptions
from mapper.input.read_file import ReadFile
from mapper.input.windows import Window, batches

READS = [(f"read{number}", random_bases(random.Random(number), 30 + number)) for number in range(20)]
CLEAN = fastq(READS)
PACKERS = {"bzip2": bz2.compress, "xz": lzma.compress, "zstd": zstd.compress}
CHECKED_PACKERS = PACKERS | {
    "zstd": lambda text: zstd.compress(text, options={zstd.CompressionParameter.checksum_flag: 1})
}
OBF_SUITE = SHARED_DATA / "obf_fastq"


def opened(path, data, block_bytes=1000):
    path.write_bytes(data)
    return ReadFile(path, HOST, 100, InputOptions(block_bytes))


def parsed(path, data, block_bytes=1000, threads=1):
    return records_of(opened(path, data, block_bytes).chunks(threads))


def rewritten(change):
    lines = CLEAN.splitlines()
    return b"".join(b"\n".join(change(*lines[at : at + 4])) + b"\n" for at in range(0, len(lines), 4))


def wrapped(line):
    return b"\n".join(line[at : at + 7] for at in range(0, len(line), 7))


FORMS = {
    "clean": CLEAN,
    "gzip members": gzip.compress(CLEAN[:333]) + gzip.compress(b"") + gzip.compress(CLEAN[333:]),
    "gzip with a byte-order mark": gzip.compress(b"\xef") + gzip.compress(b"\xbb\xbf" + CLEAN),
    "bgzf": bgzf.compress(memoryview(CLEAN)) + bgzf.END_OF_FILE,
    **{name: pack(CLEAN[:333]) + pack(b"") + pack(CLEAN[333:]) for name, pack in PACKERS.items()},
    "pzstd": b"\x50\x2a\x4d\x18\4\0\0\0size" + zstd.compress(CLEAN),
    "crlf": CLEAN.replace(b"\n", b"\r\n"),
    "byte-order mark": b"\xef\xbb\xbf" + CLEAN,
    "no last newline": CLEAN.rstrip(),
    "blank lines": b"\n" + rewritten(lambda *lines: [*lines, b""]),
    "trailing spaces": CLEAN.replace(b"\n", b" \n"),
    "wrapped": rewritten(
        lambda title, bases, plus, qualities: [title, wrapped(bases), plus + title[1:], wrapped(qualities)]
    ),
    "rna in lower case": rewritten(
        lambda title, bases, *rest: [title, bases.lower().replace(b"t", b"u"), *rest]
    ),
    "suffix and comment": rewritten(lambda title, *rest: [title + b"/1\t1:N:0", *rest]),
}


@pytest.mark.parametrize("block_bytes", [1, 50, 10**6])
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("form", FORMS)
def test_every_ordinary_form_gives_the_same_reads(tmp_path, form, threads, block_bytes):
    expected = [(*read, qualities) for read, qualities in zip(READS, CLEAN.splitlines()[3::4], strict=True)]
    assert parsed(tmp_path / "reads", FORMS[form], block_bytes, threads) == expected


@pytest.mark.parametrize("form", ["clean", "gzip members", "bgzf", "byte-order mark", *PACKERS])
def test_a_pipe_may_give_a_byte_at_a_time(tmp_path, form):
    def drip():
        with (tmp_path / "pipe").open("wb", buffering=0) as pipe:
            for byte in FORMS[form]:
                pipe.write(bytes([byte]))

    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=drip, daemon=True).start()
    chunks = ReadFile(tmp_path / "pipe", HOST, 100, InputOptions(500)).chunks(2)
    assert records_of(chunks) == parsed(tmp_path / "file", CLEAN)


def test_a_record_may_be_longer_than_the_room_before_a_block(tmp_path):
    text = b"@a " + b"c" * 100_000 + b"\nACGT\n+\nIIII\n"
    assert parsed(tmp_path / "reads", text * 2, 20_000) == [("a", "ACGT", b"IIII")] * 2


@pytest.mark.parametrize("place", [7, 17])
def test_every_byte_is_judged_alike_wherever_it_lies_in_a_word(tmp_path, place):
    def outcome(line, byte):
        lines = [bytearray(b"n" * 19), bytearray(b"C" * 19), bytearray(b"I" * 19)]
        lines[line][place] = byte
        try:
            return parsed(tmp_path / "reads", b"@%s\n%s\n+\n%s\n" % tuple(lines))[0][line]
        except InputError:
            return None

    for byte in sorted(set(range(256)) - set(b"\n/")):
        letter = bytes([byte]).upper().replace(b"U", b"T")
        base = letter.decode() if letter in b"ACGT" else "N" if letter.isalpha() or letter in b".-" else None
        name_length = place if byte in b" \t" else 19 if byte > 32 and byte != 127 else 0
        assert len(outcome(0, byte) or "") == name_length
        assert outcome(1, byte) == (base and "C" * place + base + "C" * (18 - place))
        assert bool(outcome(2, byte)) == (33 <= byte <= 126)


@pytest.mark.parametrize("block_bytes", [1, 10**6])
def test_fasta_empty_reads_and_ambiguous_bases(tmp_path, block_bytes):
    assert parsed(tmp_path / "a", fasta(dict(READS), width=9), block_bytes) == [
        (*read, None) for read in READS
    ]
    text = b"@a\n\n+\n\n@b\nAR.n\n+\n@+II\n@c\n\n+\n"
    assert parsed(tmp_path / "b", text, block_bytes) == [
        ("a", "", b""),
        ("b", "ANNN", b"@+II"),
        ("c", "", b""),
    ]


@pytest.mark.parametrize("block_bytes", [7, 10**6])
@pytest.mark.parametrize(
    ("record", "message"),
    [
        (b"bad\nACGT\n+\nIIII\n", "should start here, with '@'"),
        (b"@\nACGT\n+\nIIII\n", "name is empty"),
        (b"@@SQ\nACGT\n+\nIIII\n", "a second '@'"),
        (b"@a\0b\nACGT\n+\nIIII\n", "a control character"),
        (b"\xef\xbb\xbf@bad\nACGT\n+\nIIII\n", "(byte-order mark|should start here)"),
        (b"@" + b"n" * 255 + b"\nACGT\n+\nIIII\n", "254"),
        (b"@bad\nAC1T\n+\nIIII\n", "not a base"),
        (b"@bad\nACGT\nIIII\n", "a line of the record is missing"),
        (b"@bad\nACGT\n+other\nIIII\n", "another title"),
        (b"@bad\nACGT\n+\nIII\n", "numbers of qualities and bases differ"),
        (b"@bad\nACGT\n+\nIIIII\n", "numbers of qualities and bases differ"),
        (b"@bad\nACGT\n+\nI II\n", "a quality is not"),
        (fastq([("bad", "A" * 101)]), "longer than 100 bases"),
    ],
)
def test_a_malformed_record_is_refused_with_file_and_number(tmp_path, record, message, block_bytes):
    with pytest.raises(InputError, match=f"reads.fq, record 21 .*{message}"):
        parsed(tmp_path / "reads.fq", CLEAN + record + CLEAN, block_bytes)


def test_a_file_cut_anywhere_in_its_last_record_is_refused(tmp_path):
    for cut in range(len(fastq(READS[:-1])) + 1, len(CLEAN) - 1):
        with pytest.raises(InputError, match=r"reads.fq, record 20 .*(truncated|name is empty)"):
            parsed(tmp_path / "reads.fq", CLEAN[:cut])


@pytest.mark.parametrize(
    ("damage", "message"),
    [(lambda data: data[:-20], "truncated"), (lambda data: data[:-6] + b"\0\0" + data[-4:], "damaged")],
)
def test_a_damaged_gzip_file_is_refused(tmp_path, damage, message):
    with pytest.raises(InputError, match=f"reads.gz.*{message}"):
        parsed(tmp_path / "reads.gz", damage(gzip.compress(CLEAN)))


@pytest.mark.parametrize("form", PACKERS)
def test_a_packed_file_that_is_cut_or_damaged_in_any_stream_is_refused(tmp_path, form):
    first, second = (CHECKED_PACKERS[form](fastq(reads)) for reads in (READS[:3], READS[3:6]))
    whole, expected = first + second, parsed(tmp_path / "clean", fastq(READS[:6]))
    for at in sorted({*range(7, len(whole), 5), len(first) + 1, len(whole) - 1} - {len(first)}):
        with pytest.raises(InputError, match=r"reads: .*truncated"):
            parsed(tmp_path / "reads", whole[:at])
        try:
            assert (
                parsed(tmp_path / "reads", whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :]) == expected
            )
        except InputError as error:
            assert str(error).startswith(str(tmp_path / "reads"))


def test_bgzf_with_no_end_of_file_block_gets_a_warning(tmp_path, monkeypatch):
    warnings = []
    monkeypatch.setattr("mapper.input.read_file.log.warning", lambda text, name: warnings.append(text % name))
    whole = parsed(tmp_path / "whole", FORMS["bgzf"], 50)
    assert parsed(tmp_path / "gzip", FORMS["gzip members"]) == whole
    assert parsed(tmp_path / "open", FORMS["bgzf"].removesuffix(bgzf.END_OF_FILE), 50) == whole
    assert warnings == [f"{tmp_path}/open is BGZF with no end-of-file block: it may have been cut short"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        *((CLEAN.decode().encode(name), "UTF-16") for name in ("utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        (CLEAN.replace(b"\n", b"\r"), "lone CR"),
        (b">a comment\rACGT\r>b\rACGT\r", "lone CR"),
        (b"@HD\tVN:1.6\n@SQ\tSN:a\tLN:1\n", "SAM text"),
        (b"a\t4\t*\t0\t0\t*\t*\t0\t0\tACGT\tIIII\n", "SAM text"),
        (gzip.compress(gzip.compress(CLEAN)), "compressed twice"),
        (b"PK\3\4" + CLEAN, "zip or tar"),
    ],
    ids=range(10),
)
def test_another_kind_of_file_is_refused_as_what_it_is(tmp_path, data, message):
    with pytest.raises(InputError, match=f"record 1 .*{message}"):
        parsed(tmp_path / "reads", data, 10**6)


@pytest.mark.slow
@pytest.mark.skipif(not OBF_SUITE.is_dir(), reason="the OBF's FASTQ suite is not beside the checkout")
def test_the_obf_suite_is_mapped_or_refused_as_its_names_say(sample):
    paths = sorted(OBF_SUITE.glob("*.fast*"))
    assert len(paths) > 60
    for path in paths:
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".bgz" else path.read_bytes()
        expected, _ = plain_records(data, 10**4)
        if path.name.startswith("error_"):
            with pytest.raises(InputError, match=f"{path.name}, record {len(expected) + 1} "):
                mapped(sample.prefix, [path])
        else:
            primaries = [record for record in mapped(sample.prefix, [path]) if int(record[1]) < 256]
            assert [record[0].encode() for record in primaries] == [name for name, *_ in expected] != []


@pytest.mark.parametrize("block_bytes", [300_000, 10**7])
def test_the_limit_on_a_title_is_exact(tmp_path, block_bytes):
    def record(size):
        return b"@a " + b"c" * (size - 2) + b"\r\nACGT\n+\nIIII\n"

    assert parsed(tmp_path / "reads", record(LONGEST_TITLE), block_bytes) == [("a", "ACGT", b"IIII")]
    with pytest.raises(InputError, match="name and comment are too long: the limit is 1 MiB"):
        parsed(tmp_path / "reads", record(LONGEST_TITLE + 1), block_bytes)


CAPPED_READER = """
import resource, sys
from contextlib import suppress
from pathlib import Path
from kernelkit.devices.cpu import Cpu
from mapper.input.kernels import READING_KERNELS
from mapper.input.read_file import ReadFile
(host := Cpu(1)).load(READING_KERNELS)
used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (1 << 30),) * 2)
list(ReadFile(Path("-"), host, 1000).chunks())
"""


@pytest.mark.parametrize(
    ("start", "filling", "pack", "message"),
    [
        (b"@", b"n", bytes, "too long"),
        (b"@a ", b"c", gzip.compress, "too long"),
        (b">a\n", b"A", bz2.compress, "longer than 1,000 bases"),
        (b"@a\nA\n+\n", b"I", zstd.compress, "no end within 16 MiB"),
        (b"@a\n", b"\n", gzip.compress, "no end within 16 MiB"),
    ],
)
def test_an_endless_record_is_refused_in_bounded_memory(start, filling, pack, message):
    def feed():
        block = pack(filling * (1 << 20))
        with suppress(BrokenPipeError), os.fdopen(intake, "wb") as pipe:
            pipe.write(pack(start))
            while True:
                pipe.write(block)

    outlet, intake = os.pipe()
    threading.Thread(target=feed, daemon=True).start()
    with os.fdopen(outlet) as pipe:
        done = subprocess.run(
            [sys.executable, "-c", CAPPED_READER],
            stdin=pipe,
            capture_output=True,
            text=True,
            timeout=120,
            env=os.environ | {"MALLOC_ARENA_MAX": "2"},  # each arena reserves addresses that it never uses
        )
    assert "InputError: standard input, record 1 " in done.stderr
    assert message in done.stderr


def batched(files, window=10**6, interleaved=False):
    return list(batches(paired_chunks_of(files, interleaved), files, Window(window), lambda: 10**6))


def paired(folder, first, second, window=10**6):
    return batched([opened(folder / "r1", fastq(first)), opened(folder / "r2", fastq(second), 300)], window)


def test_mates_must_keep_step(tmp_path):
    with pytest.raises(InputError, match=r"record 8: .*r1 has 'read7' but .*r2 has 'read8'"):
        paired(tmp_path, READS, READS[:7] + READS[8:])
    with pytest.raises(InputError, match=r"r2 has fewer reads than .*r1: it ends before record 19"):
        paired(tmp_path, READS, READS[:18])
    with pytest.raises(InputError, match=r"r1 has fewer reads than .*r2: it ends before record 1$"):
        paired(tmp_path, [], READS)


def test_mate_names_may_end_in_dot_one_and_dot_two(tmp_path):
    (batch,) = paired(tmp_path, [("run.7.1", "ACGT"), ("run.1", "A")], [("run.7.2", "ACGT"), ("run.1", "A")])
    names = [
        chunk.name(at)
        for mates in batch.paired_chunks
        for at in range(len(mates[0].reads))
        for chunk in mates
    ]
    assert names == ["run.7", "run.7", "run.1", "run.1"]


def test_a_window_closes_at_its_bases_and_an_even_number_of_reads(tmp_path):
    reads = [(f"r{number}", "A" * 10) for number in range(11)]
    assert [batch.singles for batch in batched([opened(tmp_path / "r", fastq(reads), 40)], 25)] == [
        4,
        4,
        3,
    ]
    assert [batch.pairs for batch in paired(tmp_path, reads, reads, window=60)] == [3, 3, 3, 2]


@pytest.mark.parametrize("seed", range(10))
def test_interleaved_reads_get_the_same_windows_and_ranks_however_they_are_cut(tmp_path, seed):
    rng = random.Random(seed)
    reads = [(f"r{name}", "A" * rng.randint(0, 20)) for name in range(60) for _ in range(rng.randint(1, 3))]

    def ranks(block_bytes, batch_bytes):
        files, found = [opened(tmp_path / "r", fastq(reads), block_bytes)], []
        for batch in batches(
            paired_chunks_of(files, interleaved=True), files, Window(70), lambda: batch_bytes
        ):
            found += [
                pair for (chunk,) in batch.paired_chunks for pair in chunk.reads[["role", "rank"]].tolist()
            ]
            assert found[-1][0] != FIRST_MATE
            found += [(batch.singles, batch.pairs, "closed")] * batch.closes_window
        return found

    assert ranks(rng.randint(1, 200), rng.randint(1, 200)) == ranks(10**6, 10**6)


@pytest.mark.parametrize("block_bytes", range(150, 400, 19))
def test_wrapped_qualities_that_look_like_records_stay_qualities(tmp_path, block_bytes):
    """A scan that starts among them finds whole records, which it must undo."""
    lines = ["!" * 36, *["@abc", "ACGT", "+", "IIII"] * 4]
    qualities = "".join(lines)
    bases = random_bases(random.Random(1), len(qualities))
    data = "".join("\n".join([f"@r{number}", bases, "+", *lines, ""]) for number in range(30)).encode()
    found = records_of(opened(tmp_path / "reads", data, block_bytes).chunks(2))
    assert found == [(f"r{number}", bases, qualities.encode()) for number in range(30)]
