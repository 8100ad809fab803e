"""Mates from two pipes that one producer feeds."""

import gzip
import os
import random
import shlex
import subprocess
import threading
from contextlib import ExitStack

import pytest
from support.reading import HOST, records_of
from support.running import SPHYRA, mapped, rows
from support.samples import fastq, random_bases

from kernelkit.host import input_file
from mapper.input.mates import paired_chunks_of
from mapper.input.options import InputOptions
from mapper.input.read_file import ReadFile

SMALL_PIPE = 4096
MATES = [
    [(f"r{number}", random_bases(random.Random(number), length)) for number in range(1500)]
    for length in (20, 99)
]


def one_after_the_other(paths, texts, _rng):
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text)


def in_turns(paths, texts, rng):
    with ExitStack() as stack:
        pipes = [stack.enter_context(path.open("wb")) for path in paths]
        while any(texts):
            which, size = rng.randrange(2), rng.choice([1, 100, 5000, 100_000])
            pipes[which].write(texts[which][:size])
            pipes[which].flush()
            texts[which] = texts[which][size:]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("produce", [one_after_the_other, in_turns])
def test_one_producer_may_open_and_feed_the_pipes_in_any_order(tmp_path, monkeypatch, produce, order, pack):
    for name, value in {"PIPE_BYTES": SMALL_PIPE, "BACKLOG_MEMORY": 10_000, "PATIENCE_SECONDS": 0.02}.items():
        monkeypatch.setattr(input_file, name, value)
    paths, texts, paired_chunks = (
        [tmp_path / "mate 1", tmp_path / "mate 2"],
        [pack(fastq(one)) for one in MATES],
        [],
    )
    for path in paths:
        os.mkfifo(path)

    def consume():
        paired_chunks.extend(
            paired_chunks_of([ReadFile(path, HOST, 100, InputOptions(2000)) for path in paths], False)
        )

    reader = threading.Thread(target=consume, daemon=True)
    reader.start()
    threading.Thread(
        target=produce, args=[paths[::order], texts[::order], random.Random(1)], daemon=True
    ).start()
    reader.join(120)
    assert [
        [record[:2] for record in records_of(chunks)] for chunks in zip(*paired_chunks, strict=True)
    ] == MATES


def test_a_backlog_gives_its_bytes_in_order(monkeypatch):
    monkeypatch.setattr(input_file, "BACKLOG_MEMORY", 50)
    rng, backlog, held = random.Random(1), input_file.Backlog(), b""
    for _ in range(500):
        backlog.add(data := rng.randbytes(rng.randint(0, 40)))
        held += data
        while backlog.size and rng.random() < 0.6:
            taken = backlog.take(rng.randint(1, 40))
            assert taken and held.startswith(taken)
            held = held[len(taken) :]
        assert backlog.size == len(held)


def test_standard_input_and_process_substitution(sample):
    prefix, first, second = (shlex.quote(str(path)) for path in (sample.prefix, *sample.reads))
    command = f"gzip < {first} | {shlex.join(SPHYRA)} map --device cpu -t 1 {prefix} - <(cat {second})"
    done = subprocess.run(["bash", "-c", command], capture_output=True, text=True, check=True, timeout=600)
    assert rows(done.stdout) == mapped(sample.prefix, sample.reads)
