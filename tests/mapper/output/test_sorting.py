"""--sort: the order, the indexes, spilling, and what a failure leaves."""

import random
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pysam
import pytest
from support.odd_records import merge_to, odd_shard, stored_records
from support.running import SPHYRA, map_to, refusal, rows, sphyra, viewed
from support.samples import fasta

from kernelkit.devices.cpu import Cpu
from kernelkit.host.outputs import ScratchFile
from mapper.aln.options import AlnOptions
from mapper.mem.options import Options
from mapper.output.options import OutputOptions
from mapper.output.sort.slabs import SortedRecords
from mapper.output.sort.sorter import Sorter
from mapper.output.sort.store import SortStore
from mapper.output.sort.strings import SORT_ENTRY, gathered, strings_in

SMALL = {"limits": {"batch_bytes": 8000}, "threads": 2}


def sorted_by_samtools(path):
    pysam.sort("-o", str(path.with_name("samtools.bam")), str(path))
    pysam.index("-c", str(path.with_name("samtools.bam")))
    return path.with_name("samtools.bam")


@pytest.fixture(scope="module")
def expected(tmp_path_factory, sample):
    map_to(
        sample.prefix, sample.reads, path := tmp_path_factory.mktemp("expected") / "plain.bam", device="cpu"
    )
    return sorted_by_samtools(path)


def assert_same_regions(ours, theirs, regions):
    with pysam.AlignmentFile(ours) as one, pysam.AlignmentFile(theirs) as other:
        found = [[record.to_string() for record in one.fetch(*region)] for region in regions]
        assert found == [[record.to_string() for record in other.fetch(*region)] for region in regions]
        assert sum(map(bool, found)) > len(regions) // 4
    assert pysam.idxstats(str(ours)) == pysam.idxstats(str(theirs))
    assert viewed(ours, "*") == viewed(theirs, "*") != []


def regions_in(genome, count=150):
    rng = random.Random(1)
    starts = [(name, rng.randrange(len(genome[name]))) for name in rng.choices(list(genome), k=count)]
    return [(name, start, start + rng.choice([1, 50, 3000])) for name, start in starts] + [
        (name,) for name in genome
    ]


@pytest.mark.parametrize("seed", range(8))
def test_the_sorter_is_stable_however_often_it_spills(tmp_path, seed, monkeypatch):
    """The widest keys leave too few bits to number the strings. With little memory, runs merge twice."""
    monkeypatch.setattr("mapper.output.sort.runs.MARK_BYTES", 300)
    monkeypatch.setattr("mapper.output.sort.sorter.MOST_LAYERS", 5)
    rng = np.random.default_rng(seed)
    keys = rng.integers(0, [1, 50, 10**9, 2**62][seed % 4], 6000)
    strings = [b"%d," % number * int(rng.integers(1, 40)) for number in range(len(keys))]
    with Cpu(3) as host, ScratchFile(tmp_path) as spill:
        sorter = Sorter(host, SortStore([200_000, 10**7][seed // 4], spill))
        for first in range(0, len(keys), 100):
            entries, own = np.zeros(100, SORT_ENTRY), strings[first : first + 100]
            entries["key"], entries["size"] = keys[first : first + 100], list(map(len, own))
            entries["address"], entries["read"] = np.cumsum(entries["size"]) - entries["size"], range(100)
            sorter.add(strings_in(np.frombuffer(b"".join(own) + bytes(8), np.uint8), entries), first)
        merged = sorter.merged()
        for _ in range(2):
            ranges = [gathered(host, own)[0][:-8].tobytes() for own in merged.ranges(20_000)]
            assert b"".join(ranges) == b"".join(strings[at] for at in keys.argsort(kind="stable"))
            assert max(map(len, ranges)) < 30_000  # also where all keys are equal
    assert (spill.size > 0) == (seed < 4)


@pytest.mark.parametrize("count", [255, 256, 257, 1000])
def test_one_batch_may_have_more_records_than_the_bits_below_a_key_can_count(tmp_path, count):
    """A key of 55 bits leaves 8 to number the records."""
    entries, numbers = np.zeros(count, SORT_ENTRY), np.arange(count + 1)
    keys = np.random.default_rng(1).integers(0, 40, count) << 49
    entries["key"], entries["address"], entries["size"] = keys, 8 * numbers[:-1], 8
    with Cpu(2) as host, ScratchFile(tmp_path) as spill:
        sorter = Sorter(host, SortStore(10**8, spill))
        sorter.add(strings_in(numbers.view(np.uint8), entries))
        found = np.concatenate([gathered(host, own)[0][:-8] for own in sorter.merged().ranges(10**8)])
    assert found.view(np.int64).tolist() == keys.argsort(kind="stable").tolist()


@pytest.mark.parametrize(("seed", "memory"), [(1, 0), (2, 100_000), (3, 3_000_000)])
def test_every_kind_of_record_is_sorted_with_its_bytes_unchanged(tmp_path, device_name, seed, memory):
    odd = odd_shard(tmp_path, seed, 2500)
    merge_to(tmp_path / "out.bam", odd.path, device_name, 50_000, sort=True, sort_bytes=memory)
    pysam.sort("--no-PG", "-o", str(tmp_path / "theirs.bam"), str(odd.path))
    assert stored_records(tmp_path / "out.bam") == stored_records(tmp_path / "theirs.bam")


def test_records_are_packed_once_the_memory_seems_short(tmp_path, sample, expected, monkeypatch):
    kinds, real_add = [], SortedRecords.add

    def add(sorting, batch, reads_before):
        kinds.append((batch.is_plain, batch.strings.entries["size"].mean()))
        real_add(sorting, batch, reads_before)

    monkeypatch.setattr("mapper.output.sort.store.LEAST_AMPLE", 0)
    monkeypatch.setattr(SortedRecords, "add", add)
    outputs = OutputOptions(sort=True, sort_bytes=400_000)
    map_to(sample.prefix, sample.reads, tmp_path / "out.bam", output_options=outputs, device="cpu", **SMALL)
    assert viewed(tmp_path / "out.bam") == viewed(expected)
    assert kinds[0][0] and not kinds[-1][0]
    assert 2 * kinds[-1][1] < kinds[0][1]


@pytest.mark.parametrize(("free", "warnings"), [(10_000, 1), (10**9, 0)])
def test_too_little_room_for_spills_is_said_early(tmp_path, monkeypatch, warned, free, warnings):
    odd, spilled = odd_shard(tmp_path, 1, 1000), []

    def free_bytes(spill):
        spilled.append(spill.size)
        return free

    monkeypatch.setattr(ScratchFile, "free_bytes", free_bytes)
    merge_to(tmp_path / "out.bam", odd.path, batch_bytes=10_000, sort=True, sort_bytes=100_000)
    assert len(warned) == warnings and all("give another --temp-dir" in text for text in warned)
    assert spilled[0] == 0


@pytest.mark.parametrize("memory", [0, 20_000])
def test_order_and_index_are_those_of_samtools(tmp_path, sample, expected, device_name, memory):
    output = tmp_path / "out.bam"
    (tmp_path / "out.bam.csi").write_text("of an earlier file")
    map_to(
        sample.prefix,
        sample.reads,
        output,
        output_options=OutputOptions(sort=True, sort_bytes=memory),
        device=device_name,
        **SMALL,
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.bam", "out.bam.bai"]
    assert viewed(output) == viewed(expected)
    assert pysam.view("-H", str(output)).startswith("@HD\tVN:1.5\tSO:coordinate\n")
    assert_same_regions(output, expected, regions_in(sample.genome))


def test_a_contig_too_long_for_bai_gets_csi(tmp_path, sample, expected):
    lines = [f"@SQ\tSN:{name}\tLN:{len(bases)}" for name, bases in sample.genome.items()] + [
        f"@SQ\tSN:huge\tLN:{2**29}"
    ]
    for name, output_options in ("plain.bam", OutputOptions()), ("out.bam", OutputOptions(sort=True)):
        map_to(
            sample.prefix,
            sample.reads,
            tmp_path / name,
            header_lines=lines[::-1],
            output_options=output_options,
            device="cpu",
        )
    assert {path.suffix for path in tmp_path.glob("out.*")} == {".bam", ".csi"}
    assert_same_regions(
        tmp_path / "out.bam", sorted_by_samtools(tmp_path / "plain.bam"), regions_in(sample.genome)
    )


@pytest.mark.parametrize("length", [2**29 - 1, 2**31 - 1])
def test_indexes_of_records_all_along_the_longest_contigs(tmp_path, length):
    """No genome of that size is needed: a shard can be written by hand."""
    rng = random.Random(length)
    note = '{"format":1,"number":1,"shards":1,"setup":"","reads":"","windows":[1201],"size":54128}'
    text = f"@HD\tVN:1.5\n@SQ\tSN:none\tLN:9\n@SQ\tSN:long\tLN:{length}\n@CO\tsphyra-shard {note}\n"
    edges = [rng.randrange(1, length >> shift) << shift for shift in (14, 17, 20, 23, 26) * 8] + [
        length - 400
    ]
    lines = [
        f"r{n}\t0\tlong\t{rng.choice(edges) + rng.randint(-300, 300)}\t9\t99M\t*\t0\t0\t*\t*\n"
        for n in range(1200)
    ]
    (tmp_path / "shard.sam").write_text("".join([text, *lines, "u\t4\t*\t0\t0\t*\t*\t0\t0\t*\t*\n"]))
    assert sphyra("merge", "--sort", "-o", tmp_path / "out.bam", tmp_path / "shard.sam").returncode == 0
    regions = [("long", edge + shift, edge + shift + 20) for edge in edges for shift in (-30, 0, 90, 300)]
    assert_same_regions(
        tmp_path / "out.bam", sorted_by_samtools(tmp_path / "shard.sam"), [*regions, ("none",)]
    )


def test_aln_and_secondary_records_are_sorted_too(tmp_path, sample, device_name):
    for options in AlnOptions(0, 2), Options(report_all=True):
        for name, output_options in (
            ("plain.bam", OutputOptions()),
            ("out.bam", OutputOptions(sort=True, sort_bytes=100_000)),
        ):
            map_to(
                sample.prefix,
                sample.reads,
                tmp_path / name,
                options,
                output_options=output_options,
                device=device_name,
                **SMALL,
            )
        assert viewed(tmp_path / "out.bam") == viewed(sorted_by_samtools(tmp_path / "plain.bam"))


def test_sorted_sam_on_standard_output(sample, expected):
    assert rows(sphyra("map", "--sort", sample.prefix, *sample.reads).stdout) == viewed(expected)


def test_a_reader_of_sorted_sam_may_leave(sample):
    with subprocess.Popen(
        [*SPHYRA, "map", "--sort", sample.prefix, *sample.reads], stdout=subprocess.PIPE
    ) as process:
        assert process.stdout.read(3) == b"@HD"
        process.stdout.close()
        assert process.wait() == 128 + signal.SIGPIPE


def test_the_index_of_a_replaced_file_goes_also_behind_a_link(tmp_path, sample):
    for name in "real.bam", "real.bam.bai", "link.bam.csi":
        (tmp_path / name).touch()
    (tmp_path / "link.bam").symlink_to("real.bam")
    map_to(
        sample.prefix,
        sample.reads[:1],
        tmp_path / "link.bam",
        output_options=OutputOptions(sort=True, mark_duplicates=True, sort_bytes=1),
        device="cpu",
    )
    assert {path.name for path in tmp_path.glob("*.bam*")} == {"real.bam", "link.bam", "link.bam.bai"}


def test_no_reads_give_a_valid_file_and_index(tmp_path, sample):
    (tmp_path / "none.fq").touch()
    output_options = OutputOptions(sort=True, mark_duplicates=True, report=tmp_path / "out.html")
    map_to(
        sample.prefix,
        [tmp_path / "none.fq"],
        tmp_path / "out.bam",
        output_options=output_options,
        device="cpu",
    )
    assert viewed(tmp_path / "out.bam", "contig1") == []
    assert "The sample has no reads" in output_options.report.read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o out.cram --reference other.fa", "has no contig0 of"),
        ("-o out.cram --reference changed.fa", "the bases of contig2 differ"),
        ("-o out.bam --stats -", "only the records"),
        ("-o out.cram --reference none.fa", "No such file"),
        ("--mark-duplicates", "needs --sort"),
        ("--sort --metrics m.txt", "needs --mark-duplicates"),
        ("--sort -o out.bam --temp-dir nowhere", "cannot write a temporary file in nowhere"),
        ("--sort -o out.bam --stats out.bam.bai", "the same file"),
    ],
)
def test_a_wish_that_cannot_be_met_is_refused_at_once(tmp_path, sample, options, message):
    (tmp_path / "other.fa").write_bytes(fasta({"contig0": "ACGT"}))
    last = sample.genome["contig2"].upper()
    (tmp_path / "changed.fa").write_bytes(
        fasta(sample.genome | {"contig2": last[:-1] + "AC"[last[-1] == "A"]})
    )
    assert message in refusal("map", *options.split(), sample.prefix, *sample.reads, cwd=tmp_path)
    assert not list(tmp_path.glob("*out*"))


def everything(sample, name="out.bam"):
    options = (
        "--sort --mark-duplicates --sort-memory 50k --stats s.json --report r.html --unmapped u -K 20000"
    )
    return [
        "map",
        *options.split(),
        "-o",
        name,
        "--reference",
        sample.prefix,
        "--device",
        "cpu",
        sample.prefix,
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "memory"), [("out.bam", "50k"), ("out.bam", "1G"), ("out.cram", "1G"), ("out.cram", "50k")]
)
def test_a_full_disk_leaves_nothing(tmp_path, sample, expected, name, memory):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    arguments = *everything(sample, name), *sample.reads
    assert sphyra(*arguments, cwd=tmp_path).returncode == 0  # so that no kernel is left to store
    (tmp_path / "full").mkdir()
    message = refusal(*arguments, "--sort-memory", memory, cwd=tmp_path / "full", preexec_fn=limit)
    assert ("cannot write a temporary file" if memory == "50k" else f"cannot write {name}") in message
    assert "File too large" in message
    assert not list((tmp_path / "full").iterdir())


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR2])
def test_a_signal_after_spills_leaves_nothing(tmp_path, sample, number):
    command = [*SPHYRA, *map(str, everything(sample)), "-"]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        files, deadline = Path(f"/proc/{process.pid}/fd"), time.monotonic() + 300

        def has_spilled():
            with suppress(FileNotFoundError):  # one was closed meanwhile
                return any(
                    path.resolve().parent == tmp_path
                    and "(deleted)" in path.resolve().name
                    and path.stat().st_size
                    for path in files.iterdir()
                )

        while not has_spilled():
            assert time.monotonic() < deadline
            process.stdin.write(sample.reads[0].read_bytes())
        process.send_signal(number)
        assert process.wait() == 128 + number
    assert not list(tmp_path.iterdir())


SIGNAL_IN_A_PHASE = """
import os, signal, sys
from sphyra.cli import console, main

def progress_lines(phase=sys.argv.pop()):
    yield lambda own, _, share: own == phase and share and os.kill(os.getpid(), signal.SIGTERM)

console.progress_lines = console.contextmanager(progress_lines)
main.main()
"""


@pytest.mark.parametrize("name", ["out.bam", "out.cram"])
@pytest.mark.parametrize("phase", ["mapping", "marking duplicates", "sorting"])
def test_a_signal_in_any_phase_leaves_nothing(tmp_path, sample, name, phase):
    command = [sys.executable, "-c", SIGNAL_IN_A_PHASE, *everything(sample, name), *sample.reads, phase]
    assert (
        subprocess.run(command, cwd=tmp_path, capture_output=True, check=False).returncode
        == 128 + signal.SIGTERM
    )
    assert not list(tmp_path.iterdir())
