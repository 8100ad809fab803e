"""Any BAM records give the reads that pysam finds in them. Damaged ones give reads or a refusal."""

import gzip
import re
from array import array
from collections import Counter

import numpy as np
import pysam
from fuzz.damage import damaged, seeded_cases
from oracles.plain_old_records import plain_reads
from support.reading import HOST, records_of
from support.unaligned_files import FIRST, SECOND, written

from kernelkit.host.errors import InputError
from mapper.formats.gzip import bgzf
from mapper.input.options import InputOptions
from mapper.input.read_file import ReadFile

HEADER = "@SQ\tSN:c\tLN:999\n"
NAMES = """AM AS BQ CC CP H0 H1 H2 HI IH MC MD MQ NH NM PQ SA SM TS UQ XA XS ms pa XB XT X0 X1 XC XE XF XG XM
XN XO XP YF YT YS ZS Zs nM jI jM uT ch tp ts cm nn rl s1 s2 zd de dv cg cs XQ sd ZN MF Aq XR YC YD DT dt DI
DS do ct OQ U2 BD BI t0 ad ae aq bd be bq cd ce E2 SQ ac bc RG RX MM ML zz X2 H3"""
TEXTS = "", "CT", "GA", "CTA", "f", "r", "..hZx", "LB", "SQ", "1F9M", "c,+1;", " a:f:1 ", "café"
WORDS = [number.to_bytes(4, "little", signed=True) for number in (0, 1, -1, 32, 2**28, 2**31 - 1)]
SPLINTERS = [*(bytes([byte]) for byte in b"\0\n\t @BZHdf\xff"), *WORDS]


def random_floats(rng, count):
    values = np.frombuffer(rng.randbytes(4 * count), np.float32)
    plain = [
        0,
        -0.0,
        1e6,
        1e-4,
        2.0 ** rng.randint(-149, 127),
        round(rng.uniform(-999, 999), rng.randrange(4)),
    ]
    return [float(value) if rng.random() < 0.5 else rng.choice(plain) for value in values]


def random_tag(rng, length):
    """Return a value and its type, as pysam takes them."""
    count, kind = rng.choice([length, length, 1, 3]), rng.choice("bBhHiI")
    limits = np.iinfo(kind)
    numbers = [rng.choice([limits.min, limits.max, rng.randrange(99)]) for _ in range(count + 1)]
    return rng.choice(
        [
            (rng.choice("R!~"), "A"),
            (numbers[0], "cCsSiI"["bBhHiI".index(kind)]),
            (random_floats(rng, 1)[0], "f"),
            (rng.choice(TEXTS), "Z"),
            ("".join(rng.choices("ACGTacgtN#", k=count)), "Z"),
            ("1AE3", "H"),
            (array(kind, numbers[1:]), None),
            (array("f", random_floats(rng, count)), None),
        ]
    )


def random_record(rng, flags):
    record, length = pysam.AlignedSegment(), rng.choice([0, 1, 2, 31, 32, 33, 77])
    record.query_name = rng.choice(["a", "b", "a/1", "a/2", "a.1", "a.2", "n" * 254])
    record.flag = rng.choice(flags) | rng.choice([0, 16]) | rng.choice([0, 0, 0, 0x100, 0x200, 0x800])
    record.query_sequence = "".join(rng.choices(rng.choice(["ACGT", "ACGTNRYB"]), k=length))
    if length and rng.random() < 0.8:
        record.query_qualities = array("B", rng.choices([0, 9, 40, 93], k=length))
    for name in rng.sample(NAMES.split(), rng.choice([0, 1, 9, 30])):
        value, kind = random_tag(rng, length)
        record.set_tag(name, value, kind)
    return record


def found_reads(rng, path):
    file = ReadFile(path, HOST, 100, InputOptions(rng.choice([50, 700, 10**5])))
    try:
        chunks = list(file.chunks(rng.randint(1, 2)))
    finally:
        file.close()
    extras = [
        (one.comment(at), bool(read["failed_qc"])) for one in chunks for at, read in enumerate(one.reads)
    ]
    pairs = zip(records_of(chunks), extras, strict=True)
    return [(name, tags, bases, qualities, failed) for (name, bases, qualities), (tags, failed) in pairs]


def repacked(rng, path, change=lambda records: records):
    """Write the file again with its records changed, in BGZF blocks that part them anywhere."""
    data, step = gzip.decompress(path.read_bytes()), rng.choice([99, 1000, 10**5])
    start = 22 + int.from_bytes(data[4:8], "little")
    data = memoryview(data[:start] + change(data[start:]))
    blocks = (bgzf.compress(data[at : at + step]) for at in range(0, len(data), step))
    path.write_bytes(b"".join(blocks) + bgzf.END_OF_FILE)
    return path


def test_any_records_give_the_reads_that_pysam_finds(tmp_path, pytestconfig):
    for rng in seeded_cases(pytestconfig, 3):
        path = written(
            tmp_path / "in.bam", [random_record(rng, [4]) for _ in range(rng.randrange(20))], HEADER
        )
        assert found_reads(rng, repacked(rng, path)) == plain_reads(path)


def test_any_damage_gives_reads_or_names_the_record(tmp_path, pytestconfig, warned):
    outcomes = Counter()
    for rng in seeded_cases(pytestconfig, 4):
        flags = [4, FIRST, SECOND] if rng.random() < 0.05 else [4]  # collating starts a process
        path = written(tmp_path / "in.bam", [random_record(rng, flags) for _ in range(8)], HEADER)
        try:
            reads = found_reads(rng, repacked(rng, path, lambda data, rng=rng: damaged(rng, data, SPLINTERS)))
        except InputError as error:
            assert re.search(r"in\.bam, record \d+", str(error))
            outcomes["refused"] += 1
            continue
        outcomes["read"] += 1
        for name, tags, _, qualities, _ in reads:
            assert not re.search(r"[\0- ]", name) and "\n" not in tags
            assert re.fullmatch(b"[!-~]*", qualities or b"")
    print(dict(outcomes))
    assert outcomes["read"] and outcomes["refused"]
