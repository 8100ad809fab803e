"""Small references and their indexes."""

import random
from pathlib import Path

from samples import random_bases

from index.build import build_index
from index.files import SUFFIXES
from kernelkit.cpu import Cpu

CONTIGS = {"one": random_bases(random.Random(1), 700), "two": "ACGT" * 20 + "A" * 90}


def contents(prefix):
    return {suffix: Path(f"{prefix}.{suffix}").read_bytes() for suffix in SUFFIXES}


def built(folder, text, name="ref.fa"):
    (folder / name).write_bytes(text)
    with Cpu(1) as cpu:
        build_index(cpu, folder / name, folder / name)
    return folder / name
