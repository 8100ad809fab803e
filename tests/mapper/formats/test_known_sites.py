"""Known sites give the same bits in every form that users have them in, and wrong ones are named."""

import gzip
import os
import random
import re
import threading

import numpy as np
import pysam
import pytest
from support.recalibration import COLUMNS, as_bcf, random_sites, vcf_text

from kernelkit.devices.cpu import Cpu
from kernelkit.host.errors import InputError
from mapper.formats.gzip import bgzf
from mapper.formats.regions.known_sites import KnownSites

GENOME = {"chr1": "A" * 5000, "chr10": "C" * 777, "chrM": "G" * 64}
HEADER = pysam.AlignmentHeader.from_references(list(GENOME), list(map(len, GENOME.values())))
SITES = sorted([*random_sites(random.Random(1), GENOME, 300), ("chr1", 1000, 2000), ("chr1", 0, 1)])
VCF = vcf_text(GENOME, SITES)
BED = "".join(f"{name}\t{start}\t{end}\n" for name, start, end in SITES)


@pytest.fixture(scope="module")
def host():
    with Cpu(1) as cpu:
        yield cpu


def bits_of(host, *paths):
    with KnownSites(paths, HEADER) as sites:
        sites.start(host)
        sites.wait()
        words, _ = sites.window(0, sites.origins[-1])
        return set(np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little")).tolist())


def expected_bits(sites):
    origins = {"chr1": 1, "chr10": 5001, "chrM": 5778}
    return {
        bit
        for name, start, end in sites
        for bit in range(2 * (origins[name] + start), 2 * (origins[name] + end) - 1)
    }


def as_bgzf(data):
    return bgzf.compress(memoryview(data)) + bgzf.END_OF_FILE


FORMS = {
    "plain.vcf": VCF.encode(),
    "gzip.vcf.gz": gzip.compress(VCF.encode()),
    "bgzf.vcf.bgz": as_bgzf(VCF.encode()),
    "no suffix": VCF.encode(),
    "windows.vcf": b"\xef\xbb\xbf" + VCF.replace("\n", "\r\n").encode(),
    "wide.vcf": VCF.encode("utf-16"),
    "no_newline.vcf": VCF.rstrip().encode(),
    "no_header.vcf": VCF.partition(COLUMNS)[2].encode(),
    "joined.vcf": (vcf_text(GENOME, SITES[200:]) + "\n\ufeff" + vcf_text(GENOME, SITES[:200])).encode(),
    "samples.vcf": VCF.replace("9999\n", "9999\tGT:XX\t0/1:END=4999\n").encode(),
    "spreadsheet.vcf": VCF.replace("C,G", '"C,G"')
    .replace("##contig", '"##contig')
    .replace(">\n", '>"\t\t\n')
    .encode(),
    "more_contigs.vcf": vcf_text({"chr2": "T" * 9} | GENOME, [("chr2", 1, 2), *SITES]).encode(),
    "plain.bed": BED.encode(),
    "gzip.bed.gz": gzip.compress(BED.encode()),
    "vendor.bed": (
        "browser position chr1:1-9\ntrack name=a\n# note\n" + BED.replace("\n", "\tname\t0\t+\n")
    ).encode(),
    "titles.bed": ("chrom\tchromStart\tchromEnd\n" + BED + "chr1\t4000\t4000\n\n").encode(),
    "spaces.bed": BED.replace("\t", "  ").encode(),
    "quoted.bed": BED.replace("chr", '"chr').replace("\t", '"\t"').replace("\n", '"\r\n').encode(),
    "old_mac.bed": BED.replace("\n", "\r").encode(),
    "wide.bed": BED.replace("\n", "\r\n").encode("utf-16"),
}


@pytest.mark.parametrize("block_bytes", [37, 4 << 20])
@pytest.mark.parametrize("name", [*FORMS, "wb", "wb0"])
def test_every_form_gives_the_same_bits(tmp_path, monkeypatch, host, warned, name, block_bytes):
    monkeypatch.setattr("mapper.formats.regions.site_file.BLOCK_BYTES", block_bytes)
    monkeypatch.setattr("mapper.formats.regions.site_file.HEAD_BYTES", 2 * block_bytes)
    others = vcf_text({"chr2": "T" * 9} | dict(reversed(GENOME.items())), [*SITES, ("chr2", 1, 2)])
    (path := tmp_path / name).write_bytes(FORMS.get(name) or as_bcf(tmp_path, others, name))
    assert bits_of(host, path) == expected_bits(SITES)
    assert not warned


def test_several_files_and_a_pipe_add_up(tmp_path, host):
    (tmp_path / "one.vcf").write_text(vcf_text(GENOME, SITES[::2]))
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[as_bcf(tmp_path, vcf_text(GENOME, SITES[1::2]))]).start()
    assert bits_of(host, tmp_path / "one.vcf", pipe, pipe) == expected_bits(SITES)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (VCF.replace("length=777", "length=778"), "another build of the genome: its chr10 has 778 bases"),
        (VCF.replace("chr", ""), "it says '1' where the reference says 'chr1'"),
        (VCF.replace("chr1", "1"), "it says '1' where the reference says 'chr1'"),
        (VCF.replace("chr", "NC_0"), "the reference has no contig 'NC_01'"),
        (vcf_text(GENOME, SITES, False).replace("chr", ""), "it says '1' where the reference says 'chr1'"),
        (BED.replace("chr", ""), "it says '1' where the reference says 'chr1'"),
        (VCF[:-25], "is not a line of VCF"),
        (VCF.replace("\t1001\t", "\t1e3\t"), r"'chr1\\t1e3.* is not a line of VCF"),
        (BED + "chr1\t9\t5\n", "is not a contig, a start and an end"),
        (BED.replace("\t", ","), "is not a contig, a start and an end"),
        ("<html>Not found</html>", "known sites come as BED, as BCF, or as VCF"),
        (gzip.compress(VCF.encode())[:-30], "truncated"),
        (as_bgzf(VCF.encode()).removesuffix(bgzf.END_OF_FILE), "truncated"),
        (as_bgzf(b"BAM\1"), "holds reads"),
        (b"BCF\2\2\xff\0\0\0##", "BCF header is damaged"),
    ],
    ids=lambda value: f"{len(value)}",
)
def test_wrong_sites_are_refused(tmp_path, host, data, message):
    (path := tmp_path / "sites").write_bytes(data if isinstance(data, bytes) else data.encode())
    with pytest.raises(InputError, match=message):
        bits_of(host, path)


@pytest.mark.parametrize(
    ("text", "sites", "message"),
    [
        ("", [], "no site of .* lies on the reference, so"),
        (vcf_text(GENOME, []), [], "no site of .* lies on the reference, so"),
        ("chrM\t1\t2\nMT\t5\t6\n", [("chrM", 1, 2)], "says 'MT' where .* says 'chrM'"),
        ("NC_1\t1\t2\n", [], r"lies on the reference \(its first is on 'NC_1'\)"),
        ("chrM\t60\t70\nchrM\t80\t81\n", [("chrM", 60, 64)], r"past the ends of their contigs \(1 in all"),
        (
            VCF.replace("chrM", "MT"),
            [own for own in SITES if own[0] != "chrM"],
            "says 'MT' where .* says 'chrM'",
        ),
    ],
    ids=["empty", "only a header", "mixed names", "other contigs", "past the end", "one other name"],
)
def test_doubtful_sites_get_a_warning(tmp_path, host, warned, text, sites, message):
    (path := tmp_path / "sites").write_text(text)
    assert bits_of(host, path) == expected_bits(sites)
    assert len(warned) == 1 and re.search(message, warned[0])
