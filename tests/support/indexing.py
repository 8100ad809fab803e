"""Small references and their indexes."""

import random
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from support.running import mapped
from support.samples import random_bases

from index.building import build_index
from index.files import BWT_HEADER, COUNT_WORDS, GROUP_WORDS, SUFFIXES
from index.loading import load_index
from kernelkit.devices.cpu import Cpu

CONTIGS = {"one": random_bases(random.Random(1), 700), "two": "ACGT" * 20 + "A" * 90}


def contents(prefix):
    return {suffix: Path(f"{prefix}.{suffix}").read_bytes() for suffix in SUFFIXES}


def built(folder, text, name="ref.fa"):
    (folder / name).write_bytes(text)
    with Cpu(1) as cpu:
        build_index(cpu, folder / name, folder / name)
    return folder / name


def put_contents(prefix, files):
    """As new files, since an index that was loaded earlier may still have the old ones mapped."""
    for suffix, data in files.items():
        Path(f"{prefix}.{suffix}").unlink(missing_ok=True)
        Path(f"{prefix}.{suffix}").write_bytes(data)


def swap_symbols(bwt, one, other):
    """Within a group of 128, this leaves the file's counts right."""
    words = np.frombuffer(bytearray(bwt), np.uint32)
    places = [
        (2 * BWT_HEADER + at // 128 * GROUP_WORDS + COUNT_WORDS + at % 128 // 16, 30 - 2 * (at % 16))
        for at in (one, other)
    ]
    first, second = (words[word] >> shift & 3 for word, shift in places)
    for word, shift in places:
        words[word] ^= (first ^ second) << shift
    return words.tobytes()


def leave_unproven(monkeypatch):
    """As if the checks of a large index with a sparse suffix array had missed its damage."""
    monkeypatch.setattr("index.walks.SPOT_ROWS", 1)
    monkeypatch.setattr("index.loading.kmers_agree", lambda *_: True)
    monkeypatch.setattr("index.loading.samples_are_in_order", lambda *_: True)


def mapped_on(device, prefix, *reads, sample_bytes):
    """The records, from a device that is already open."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mapper.session.open_device", lambda *_: nullcontext(device))
        patch.setattr("mapper.session.load_index", partial(load_index, sample_bytes=sample_bytes))
        patch.setattr("index.growth.spare_bytes", lambda *_: 0)
        return mapped(prefix, list(reads))
