"""Past a limit, a reference that never ends is refused within a cap on memory and time."""

import os
import re
import resource
import subprocess
import sys
from contextlib import suppress
from itertools import chain, count, repeat
from threading import Timer

import pytest
from support.indexing import CONTIGS, built
from support.samples import fasta

from index.fasta import read_genome
from kernelkit.host.errors import InputError

CAP_BYTES, CAP_SECONDS = 2 << 30, 60
WITH_LIMITS = "import index.fasta, sphyra.cli.main; vars(index.fasta).update({}); sphyra.cli.main.main()"
BASES = b"ACGT" * 1000 + b"\n"


def endless_contigs():
    return (b">c%d\n%s" % (number, BASES) for number in count())


def capped_refusal(folder, pieces, limits):
    built(folder, fasta(CONTIGS))  # so that no compiler runs under the cap
    command = [sys.executable, "-c", WITH_LIMITS.format(limits), "index", "-", "-p", folder / "out"]
    with subprocess.Popen(
        [*command, "--device", "cpu", "-t", "1"],
        bufsize=0,
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # whose stacks would count against the cap
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES)),
    ) as process:
        timer = Timer(CAP_SECONDS, process.kill)
        timer.start()
        with suppress(BrokenPipeError):
            process.stdin.writelines(pieces)
        message = process.stderr.read().decode()
        timer.cancel()
    assert process.returncode == 1
    assert not list(folder.glob("*out*"))
    return " ".join(message.split())


@pytest.mark.parametrize(
    ("pieces", "limits", "message"),
    [
        (
            chain([b">a\n"], repeat(BASES)),
            {"LONGEST_CONTIG": 10**7},
            "line 1: a is longer .* 10,000,000 bases",
        ),
        (endless_contigs(), {"LONGEST_TO_INDEX": 10**7}, "line 5001: .* limit of 10,000,000 bases"),
        (endless_contigs(), {"MOST_CONTIGS": 1000}, "line 2001: .* more contigs than the limit of 1,000"),
        (chain([b">a "], repeat(b"title" * 999)), {}, "line 1: the title is longer .* 1,048,576 bytes"),
        (chain([b">a\r"], repeat(b"ACGT\r" * 999)), {}, "line 1: .* lone carriage return"),
        (chain([b">a\n"], repeat(b"MALWMRLLPEF\n" * 999)), {}, "line 2: .* protein"),
        (repeat(bytes(4096)), {}, "line 1: .* not text"),
    ],
    ids=["contig", "genome", "contigs", "title", "old Mac", "protein", "zeros"],
)
def test_an_endless_reference_is_refused(tmp_path, pieces, limits, message):
    assert re.search(message, capped_refusal(tmp_path, pieces, limits))


@pytest.mark.parametrize(
    ("limit", "value"), [("LONGEST_CONTIG", 700), ("LONGEST_TO_INDEX", 870), ("MOST_CONTIGS", 2)]
)
def test_a_limit_itself_is_allowed(tmp_path, monkeypatch, limit, value):
    (tmp_path / "ref.fa").write_bytes(fasta(CONTIGS))
    monkeypatch.setattr(f"index.fasta.{limit}", value)
    assert read_genome(tmp_path / "ref.fa").length == 870
    monkeypatch.setattr(f"index.fasta.{limit}", value - 1)
    with pytest.raises(InputError, match=f"limit of {value - 1}"):
        read_genome(tmp_path / "ref.fa")
