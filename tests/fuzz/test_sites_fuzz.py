"""Damaged known sites give sites or a message, and never a crash."""

import gzip
from collections import Counter

import pysam
from fuzz.damage import damaged, seeded_cases
from support.recalibration import as_bcf, vcf_text

from kernelkit.devices.cpu import Cpu
from kernelkit.host.errors import InputError
from mapper.formats.regions.known_sites import KnownSites

GENOME = {"one": "A" * 300, "two": "C" * 31}
SITES = [("one", 0, 1), ("one", 7, 200), ("one", 298, 300), ("two", 30, 31)]
PIECES = [
    *(bytes([byte]) for byte in b'\n\r\t \0;=#"-9\xff'),
    b"END=",
    b"9" * 11,
    b"9" * 30,
    b"\xff\xff\xff\x7f",
]


def test_damaged_sites(tmp_path, pytestconfig, monkeypatch, warned):
    header = pysam.AlignmentHeader.from_references(list(GENOME), list(map(len, GENOME.values())))
    vcf, bed = vcf_text(GENOME, SITES), "".join(f"{name}\t{start}\t{end}\n" for name, start, end in SITES)
    forms, outcomes = [vcf.encode(), bed.encode(), as_bcf(tmp_path, vcf, "wb")], Counter()
    forms[2] = gzip.decompress(forms[2])
    with Cpu(1) as host:
        for rng in seeded_cases(pytestconfig, 25):
            monkeypatch.setattr("mapper.formats.regions.site_file.BLOCK_BYTES", rng.choice([11, 1000]))
            (tmp_path / "sites").write_bytes(data := damaged(rng, rng.choice(forms), PIECES))
            try:
                with KnownSites([tmp_path / "sites"], header) as sites:
                    sites.start(host)
                    count = sites.wait()
            except InputError as error:
                assert data not in forms and "sites" in str(error)
                outcomes["refused"] += 1
            else:
                assert count == len(SITES) or data not in forms
                outcomes["read"] += 1
    assert min(outcomes["refused"], outcomes["read"]) > 0
