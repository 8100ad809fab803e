"""Tables that grow with the work, and walks that are shared. None of it changes a position or a record."""

import random
from functools import partial

import numpy as np
import pytest
from support.indexing import built, contents, leave_unproven, mapped_on, put_contents, swap_symbols
from support.running import mapped
from support.samples import fasta, random_bases

from index.files import read_index
from index.growth import GrowingTables
from index.loading import load_index
from index.locating import Notes, locate
from kernelkit.devices.cpu import Cpu
from kernelkit.host.errors import InputError
from kernelkit.language import u32

BASES = 200_000


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return built(tmp_path_factory.mktemp("growth"), fasta({"a": random_bases(random.Random(1), BASES)}))


@pytest.fixture
def cpu(monkeypatch):
    """A CPU on which a lean index of this size has next to no tables."""
    monkeypatch.setattr("index.loading.LEAN_TABLE_BYTES", 2000)
    with Cpu(2) as opened:
        yield opened


def growing(cpu, prefix):
    return GrowingTables(cpu, prefix, load_index(cpu, prefix, read_index(prefix), is_lean=True), False)


def stage_of(tables):
    return "filled" if tables.fm.sample_shift < 5 else "notes" if tables.notes else "stored"


@pytest.mark.parametrize(
    ("bases", "length", "stage"),
    [(0, 2, "stored"), (300, 3, "stored"), (10**5, 7, "notes"), (10**8, 7, "filled")],
)
def test_an_announced_job_gets_the_tables_that_it_pays_for(cpu, prefix, bases, length, stage):
    (tables := growing(cpu, prefix)).announce(bases)
    assert (tables.fm.kmer_length, stage_of(tables)) == (length, stage)


def test_a_pipe_gets_them_as_it_goes_on(cpu, prefix):
    tables, stages = growing(cpu, prefix), []
    for _ in range(200):
        tables.count(10_000, 800)
        stages.append(stage_of(tables))
    assert list(dict.fromkeys(stages)) == ["stored", "notes", "filled"]


def test_a_small_job_in_repeats_gets_them_too(cpu, prefix):
    (tables := growing(cpu, prefix)).announce(20_000)
    assert stage_of(tables) == "stored"
    tables.count(2000, 10**6)
    assert stage_of(tables) == "filled"


def test_filling_finds_damage_that_the_first_checks_have_missed(tmp_path, cpu, prefix, monkeypatch):
    sound = contents(prefix)
    changed = next(
        bwt
        for at in range(99_968, 100_000)
        if (bwt := swap_symbols(sound["bwt"], at, at + 1)) != sound["bwt"]
    )
    put_contents(tmp_path / "damaged", sound | {"bwt": changed})
    leave_unproven(monkeypatch)
    tables = growing(cpu, tmp_path / "damaged")
    with pytest.raises(InputError, match=r"damaged\.bwt"):
        tables.announce(10**8)


@pytest.mark.parametrize("shift", [0, 2, 4])
def test_notes_give_the_positions_of_whole_walks(cpu, prefix, shift):
    fm, rng = load_index(cpu, prefix, read_index(prefix), sample_bytes=0).fm, np.random.default_rng(shift)
    notes, every_row = (
        Notes(cpu.zeros(u32, (2 * BASES >> shift) + 1), shift),
        cpu.upload(np.arange(2 * BASES + 1)),
    )
    locate(cpu, fm, every_row)
    for count in 5000, 50_000, 500_000:
        rows = cpu.upload(chosen := rng.integers(2 * BASES + 1, size=count))
        locate(cpu, fm, rows, notes)
        assert np.array_equal(cpu.download(rows), cpu.download(every_row)[chosen])
    assert np.count_nonzero(cpu.download(notes.items)) > len(notes.items) // 3


def test_shared_walks_change_no_record(sample, device):
    records = partial(mapped_on, device, sample.prefix, *sample.reads)
    assert records(sample_bytes=0) == records(sample_bytes=10**8)


def test_tables_that_grow_in_a_run_change_no_record(sample, monkeypatch):
    expected, stages, count = mapped(sample.prefix, sample.reads), set(), GrowingTables.count
    monkeypatch.setattr("index.loading.LEAN_TABLE_BYTES", 2000)
    monkeypatch.setattr("mapper.engine.lane.LaneReaders.expected_bases", lambda _: 0)
    monkeypatch.setattr(
        GrowingTables, "count", lambda own, *work: count(own, *work) or stages.add(stage_of(own))
    )
    assert mapped(sample.prefix, sample.reads, limits={"batch_bytes": 3000}) == expected
    assert stages == {"stored", "notes", "filled"}
