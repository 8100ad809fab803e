"""References as they are published and edited, and where their index may go."""

import bz2
import gzip
import lzma
import random
import shutil

import pytest
from support.indexing import CONTIGS, built, contents
from support.running import mapped
from support.samples import fasta, fastq, random_bases
from xopen import zstd

from index.building import build_index
from index.fasta import read_genome
from kernelkit.host.errors import InputError
from mapper.mem.options import Options


@pytest.mark.parametrize(
    "resave",
    [
        gzip.compress,
        lambda text: gzip.compress(text[:100]) + gzip.compress(text[100:]),
        bz2.compress,
        lzma.compress,
        zstd.compress,
        lambda _: fasta(CONTIGS, width=1),
        lambda _: fasta(CONTIGS, width=10**6),
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: b"\n" + text.replace(b"\n", b"\n\n"),
        lambda text: text.lower(),
        lambda text: text.rstrip(),
    ],
    ids=[
        "gzip",
        "gzip members",
        "bzip2",
        "xz",
        "zstd",
        "narrow",
        "wide",
        "crlf",
        "byte-order mark",
        "blank lines",
        "lower case",
        "no last newline",
    ],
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
        (b">a\nACGT\n >b\nAC\n", "line 3: .*a title must start its line"),
        (b">a\rACGT\r>b\rAC\r", "line 1: .*lone carriage return"),
        (b">a\nACGT\r>b\rAC\r", "line 2: .*lone carriage return"),
        *((">a\nACGT\n".encode(code), "line 1: .*UTF-16") for code in ("utf-16", "utf-16-le", "utf-16-be")),
        (b">a\nACGT\n\xef\xbb\xbf>b\nAC\n", "line 3: .*byte-order mark"),
        (b">a\n        1 acgtacgtac gtacgtacgt\n", "line 2: .*position numbers"),
        (b"\n; made by hand\n>a\nACGT\n", "line 2: comment lines"),
        (b">a\n; made by hand\nACGT\n", "line 2: .*comment lines"),
        (b">insulin\nMALWMRLLPLLALLALWGPDPAAAFVNQHLCGSHLVEALYLVCGERGFFYTPKT\n", "line 2: .*protein"),
        (b">a\nACGT\n>*\nAC\n", "line 3: a contig cannot be named '\\*'"),
        (b">= x\nAC\n", "line 1: a contig cannot be named '='"),
        (">chr1\xa0human\nAC\n".encode(), "line 1: .*invisible or not UTF-8"),
        (b">caf\xe9\nAC\n", "line 1: .*invisible or not UTF-8"),
        (b">" + b"n" * 8192 + b"\nAC\n", "line 1: .*name is longer than the limit of 8,191"),
        (gzip.compress(fasta(CONTIGS))[:-30], "truncated"),
        (bz2.compress(fasta(CONTIGS))[:-30], "truncated"),
        (lzma.compress(fasta(CONTIGS))[:-30], "truncated"),
        *((pack(b">a\nAC\n") + pack(b">b\nGT\n")[1:], "damaged") for pack in (bz2.compress, lzma.compress)),
        (zstd.compress(fasta(CONTIGS))[:-30], "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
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
    assert cut.gaps.tolist() == [(2, 4, b"N"), (6, 1, b"n"), (7, 2, b"R"), (10, 1, b"N"), (11, 2, b"N")]
    assert (cut.contigs, cut.codes.tolist()) == (whole.contigs, whole.codes.tolist())


def test_ambiguous_bases_are_filled_from_lrand48(tmp_path):
    (tmp_path / "ref.fa").write_bytes(fasta({"a": "N" * 10, "b": "N" * (2**19 + 10)}))
    state, expected = 11 << 16 | 0x330E, []
    for _ in range(2**19 + 20):
        state = (state * 0x5DEECE66D + 0xB) % 2**48
        expected.append(state >> 17 & 3)
    assert read_genome(tmp_path / "ref.fa").codes.tolist() == expected


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (b">a\nACG\nACGU\nuU\n", "line 3 (the first of 3): 'U' is read as an unknown base"),
        (b">a\nAC--GT\n", "line 2 (the first of 2): '-' is read as an unknown base"),
        (b">a\nACGTACGTACGT\nE\n", "line 3: 'E' is no IUPAC code"),
        (b">a\nAC\n>b,c\nAC\n>d;e\nAC\n>*f\nAC\n", "line 3 (the first of 3): the contig name b,c has"),
        (b">a\n>b\nAC\n>c\n", "line 1 (the first of 2): the contig a has no bases"),
    ],
)
def test_what_is_doubtful_gets_one_warning_with_its_line(tmp_path, monkeypatch, text, warning):
    warnings = []
    monkeypatch.setattr("index.fasta.log.warning", lambda form, *values: warnings.append(form % values))
    (tmp_path / "ref.fa").write_bytes(text)
    read_genome(tmp_path / "ref.fa")
    assert [warning in message for message in warnings] == [True]


def test_odd_but_legal_names_reach_the_records_without_a_warning(tmp_path, monkeypatch):
    monkeypatch.setattr("index.fasta.log.warning", pytest.fail)
    names = ["HLA-A*01:01:01", "gi|1|ref|x", "1", "a=b", "@SQ", "chr1:5-10/1", "#!$%&+?^~", "n" * 8191]
    contigs = {name: random_bases(random.Random(name), 80) + "NRYKMSWBDHVXn" for name in names}
    (tmp_path / "r.fq").write_bytes(fastq(("read", bases[:80]) for bases in contigs.values()))
    records = mapped(built(tmp_path, fasta(contigs)), [tmp_path / "r.fq"], options=Options(ignore_alt=True))
    assert [record[2] for record in records] == names


@pytest.mark.parametrize("link", [None, "symlink_to", "hardlink_to"])
def test_the_reference_is_never_overwritten(tmp_path, device, link):
    reference = tmp_path / ("ref.fa" if link else "out.pac")
    reference.write_bytes(fasta(CONTIGS))
    if link:
        getattr(tmp_path / "out.pac", link)(reference)
    with pytest.raises(InputError, match=r"out\.pac is one of the inputs"):
        build_index(device, reference, tmp_path / "out")
    assert reference.read_bytes() == fasta(CONTIGS)


@pytest.mark.parametrize("obstacle", ["no folder", "a folder in the way", "a link to nowhere", "a full disk"])
def test_an_index_that_cannot_be_written_is_not_sorted(tmp_path, device, monkeypatch, obstacle):
    (tmp_path / "ref.fa").write_bytes(fasta(CONTIGS))
    prefix = tmp_path / ("absent/out" if obstacle == "no folder" else "out")
    if obstacle == "a folder in the way":
        (tmp_path / "out.sa").mkdir()
    elif obstacle == "a link to nowhere":
        (tmp_path / "out.sa").symlink_to(tmp_path / "absent/out.sa")
    elif obstacle == "a full disk":
        full = shutil.disk_usage(tmp_path)._replace(free=1000)
        monkeypatch.setattr("shutil.disk_usage", lambda _: full)
    before = sorted(tmp_path.iterdir())
    with pytest.raises(InputError, match=r"cannot write .*out"):
        build_index(device, tmp_path / "ref.fa", prefix, lambda _: pytest.fail("sorting began"))
    assert sorted(tmp_path.iterdir()) == before
