"""No name, comment, option or file name makes the output invalid."""

import random
import re
import subprocess

import pysam
import pytest
from support.running import bwa_records, map_to, mapped, rows, without_mq
from support.samples import fasta, fastq

from kernelkit.host.errors import InputError
from mapper.mem.options import Options

COPYING = Options(copy_comment=True, contig_description=True)
OWN_TAGS = [
    "NM:i:9",
    "MD:Z:9",
    "MC:Z:9M",
    "MQ:i:9",
    "AS:i:9",
    "XS:i:9",
    "RG:Z:g",
    "SA:Z:s",
    "XA:Z:x",
    "pa:f:9",
]
TAG = re.compile(r"[A-Za-z][A-Za-z0-9]:[AifZHB]:[ -~]*")


def with_comments(folder, pairs, comments):
    paths = [folder / "r1.fq", folder / "r2.fq"]
    for mate, path in enumerate(paths, 1):
        records = (fastq([(pair[0], pair[mate])]) for pair in pairs)
        titled = zip(records, comments, strict=True)
        path.write_bytes(b"".join(text.replace(b"\n", b" " + comment + b"\n", 1) for text, comment in titled))
    return paths


@pytest.mark.parametrize(
    ("comment", "tags"),
    [
        (b"XY:i:1\tXy:i:2\tX9:i:3\txY:i:4\tXY:Z:again", ["XY:i:1", "Xy:i:2", "X9:i:3", "xY:i:4"]),
        (b"CO:Z:one\tRX:Z:A", ["CO:Z:one", "RX:Z:A"]),
        (b"CO:Z:one\tRX:Z:A\ttwo", ["RX:Z:A", "CO:Z:one two"]),
        (b"XZ:Z:\xc3\xa9\t\xff\0\r\x7f.", ["CO:Z:XZ:Z:?? ?   ."]),
        (b"AS:i:9\tNM:i:9", ["NM:i:9"]),
    ],
)
def test_a_comment_gives_each_tag_once_and_only_ascii(tmp_path, sample, device_name, comment, tags):
    paths = with_comments(tmp_path, [("a", "ACGT", "ACGT")], [comment])
    assert mapped(sample.prefix, paths[:1], device_name, options=COPYING)[0][13:] == tags


@pytest.mark.bwa
@pytest.mark.parametrize("files", [1, 2])
def test_a_tag_is_left_out_only_where_bwa_would_write_it_twice(tmp_path, sample, device_name, files):
    comment = "\t".join(tag for tag in OWN_TAGS if not tag.startswith("MQ")).encode()
    paths = with_comments(tmp_path, sample.pairs[:400], [comment] * 400)[:files]
    expected = [
        record[:11]
        + [tag for at, tag in enumerate(record[11:]) if tag[:2] not in {t[:2] for t in record[11:][:at]}]
        for record in bwa_records("-C", sample.prefix, *paths)
    ]
    assert (
        without_mq(mapped(sample.prefix, paths, device_name, options=Options(copy_comment=True))) == expected
    )


def test_any_comment_and_command_give_valid_sam_and_the_same_bam(tmp_path, sample, device_name):
    rng = random.Random(1)
    words = [*(tag.encode() for tag in OWN_TAGS), b"CO:Z:", b"XZ:Z:", b"XB:B:c,1", b"XH:H:", b"@", b"*"]

    def comment():
        parts = (
            rng.choice(words) + rng.randbytes(rng.choice([0, 0, 1, 9])) for _ in range(rng.randint(0, 8))
        )
        return b"\t".join(parts).replace(b"\n", b"")

    paths = with_comments(tmp_path, sample.pairs[:300], [comment() for _ in range(300)])
    command = ["sphyra", "a\tb\n@SQ\r", "\udcff\x01\x7f\u2028é", "", "'"]
    views = []
    for name in "o.sam", "o.bam":
        output = tmp_path / name
        map_to(sample.prefix, paths, output, COPYING, r"@RG\tID:g", command=command, device=device_name)
        views.append(pysam.view("-h", "--no-PG", str(output)))
    assert views[0] == views[1]
    text = (tmp_path / "o.sam").read_text()
    header = [line for line in text.splitlines() if line.startswith("@")]
    assert [line[:3] for line in header] == ["@HD", "@SQ", "@SQ", "@SQ", "@RG", "@PG"]
    assert [field[:3] for field in header[-1].split("\t") if field.isprintable()] == [
        "@PG",
        "ID:",
        "PN:",
        "VN:",
        "DS:",
        "CL:",
    ]
    assert len(rows(text)) >= 600
    for record in rows(text):
        assert all(map(TAG.fullmatch, record[11:]))
        assert len({tag[:2] for tag in record[11:]}) == len(record[11:])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("@RG\tID:é", "not ASCII"),
        ("@RG\tID:a\tSM:\udcff", "not UTF-8"),
        (r"@RG\tID:a\rb", "not of the form"),
        ("@RG\tID:a\tSM:", "not of the form"),
        ("@CO\ta\x01", "needs @HD"),
        ("@SQ\tSN:a\tLN:2147483648", "no LN:"),
        ("@SQ\tSN:*\tLN:1", "SN: that SAM does not allow"),
        ("@SQ\tSN:a b\tLN:1", "SN: that SAM does not allow"),
    ],
)
def test_a_line_that_would_break_the_header_is_refused(sample, line, message):
    with pytest.raises(InputError, match=message):
        mapped(sample.prefix, sample.reads, header_lines=[line])


@pytest.mark.bwa
@pytest.mark.parametrize("name", ["*", "=", "one", "a\x01b"])
def test_an_index_from_bwa_with_a_name_that_sam_cannot_hold_is_refused(tmp_path, sample, name):
    (tmp_path / "ref.fa").write_bytes(fasta({"one x": "ACGT" * 9, name: "GGCA" * 9}))
    subprocess.run(["bwa", "index", tmp_path / "ref.fa"], check=True, capture_output=True)
    with pytest.raises(InputError, match="repeated or cannot stand in SAM"):
        mapped(tmp_path / "ref.fa", sample.reads)


@pytest.mark.parametrize("through_pysam", [False, True])
def test_an_odd_read_name_stays_the_same_text(tmp_path, sample, through_pysam):
    names = ["a@b", "é日本", "*", "=", "a\\tb", "%s{0}$(x)", "'\";,"]
    (tmp_path / "r.fq").write_bytes(fastq((name, sample.pairs[0][1]) for name in names))
    for output in tmp_path / "o.sam", tmp_path / "o.bam":
        map_to(sample.prefix, [tmp_path / "r.fq"], output, device="cpu", through_pysam=through_pysam)
        assert [record[0] for record in rows(pysam.view("-F", "0x900", str(output)))] == names
