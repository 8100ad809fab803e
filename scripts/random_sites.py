#!/usr/bin/env python3
"""Write seeded known sites for a reference, as bgzipped VCF with lines as long as dbSNP's.

    random_sites.py ref.fa.fai sites.vcf.gz [--count 60000000]

A tenth of the sites are deletions of three bases. Their alleles are not the reference's.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from kernelkit.host.resources import usable_cores
from mapper.formats.gzip import bgzf

BASES_AT_A_TIME = 5_000_000
INFO = (
    "RS=rrrrrrrrr;RSPOS=ppppppppp;dbSNPBuildID=138;SSR=0;SAO=0;VP=0x050000020005000002000100;WGT=1;VC=SNV;ASP"
)
UNUSED = 0  # a byte that is dropped


def blocks_for(contig: str, first: int, stop: int, count: int, seed: int) -> bytes:
    rng, fields = np.random.default_rng([seed, first]), f"\t{'p' * 9}\trs{'r' * 9}\tAddd\tG\t.\t.\t{INFO}\n"
    lines = np.tile(np.frombuffer(f"{contig}{fields}".encode(), np.uint8), (count, 1))
    numbers = {"p": np.sort(rng.integers(first, stop, count)) + 1, "r": rng.integers(1, 10**9, count)}
    for letter, values in numbers.items():
        leading = values[:, None] // 10 ** np.arange(8, -1, -1)
        for start in fields.index(letter * 9), fields.rindex(letter * 9):
            lines[:, len(contig) + start :][:, :9] = np.where(leading, ord("0") + leading % 10, UNUSED)
    lines[:, len(contig) + fields.index("ddd") :][:, :3] = np.where(
        rng.random((count, 1)) < 0.1, ord("T"), UNUSED
    )
    return bgzf.compress(lines[lines != UNUSED].data)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("fai", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--count", type=int, default=60_000_000)
    given = parser.parse_args()
    lengths = {cells[0]: int(cells[1]) for cells in map(str.split, given.fai.read_text().splitlines())}
    parts, total, before = [], sum(lengths.values()), 0
    for seed, (contig, length) in enumerate(lengths.items()):
        for first in range(0, length, BASES_AT_A_TIME):
            stop = min(first + BASES_AT_A_TIME, length)
            count = (before + stop) * given.count // total - (before + first) * given.count // total
            parts.append((contig, first, stop, count, seed))
        before += length
    header = [
        "##fileformat=VCFv4.2",
        *(f"##contig=<ID={name},length={size}>" for name, size in lengths.items()),
    ]
    header.append("#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n")
    with given.output.open("wb") as file, ThreadPoolExecutor(usable_cores()) as pool:
        file.write(bgzf.compress(memoryview("\n".join(header).encode())))
        file.writelines(pool.map(lambda part: blocks_for(*part), parts))
        file.write(bgzf.END_OF_FILE)


if __name__ == "__main__":
    main()
