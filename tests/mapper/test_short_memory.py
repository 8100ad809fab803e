"""A device that runs short of memory takes longer, and gives the same records."""

import threading
import weakref
from contextlib import nullcontext

import pytest
from support.indexing import contents
from support.running import map_to, mapped, viewed
from support.samples import fastq

from index import building
from index.walks import follow_samples
from kernelkit.devices.cpu import Cpu
from kernelkit.host.errors import OutOfDeviceMemoryError
from mapper import session
from mapper.engine import budget, lane, scheduler
from mapper.formats.cram import records as cram_records
from mapper.input.batch import uploaded_bytes
from mapper.mem import pipeline
from mapper.mem.options import Options
from mapper.output.options import OutputOptions
from mapper.output.sort.slabs import SortedRecords


class Card(Cpu):
    """A CPU with so much memory as a test leaves it."""

    def __init__(self, threads, capacity):
        super().__init__(threads)
        self.capacity, self.used, self.counting = capacity, 0, threading.RLock()

    def count(self, size):
        with self.counting:
            if size > max(self.free_bytes(), 0):
                raise OutOfDeviceMemoryError("the card is full")
            self.used += size

    def empty(self, kind, size):
        array = super().empty(kind, size)
        self.count(array.nbytes)
        weakref.finalize(array.owner, self.count, -array.nbytes)
        return array

    def download(self, array):
        return super().download(array).copy()

    def capacity_bytes(self):
        return self.capacity

    def free_bytes(self):
        return self.capacity - self.used


@pytest.fixture(scope="module")
def expected(sample):
    return mapped(sample.prefix, sample.reads, options=Options(window_bases=50_000))


def batch_sizes_as_room_changes(sample, monkeypatch, threads, before, after):
    """The card has so much room beside the index when mapping starts, and from then on."""
    whole, card, sizes = mapped(sample.prefix, sample.reads), Card(threads, 12 << 20), []
    real_budget, real_batches = session.MemoryBudget, lane.batches

    def make_budget(*arguments):
        card.capacity = card.used + before
        return real_budget(*arguments)

    def batches(*arguments):
        card.capacity = card.used + after
        for batch in real_batches(*arguments):
            sizes.append(uploaded_bytes(batch.paired_chunks))
            yield batch

    monkeypatch.setattr(session, "open_device", lambda *_: card)
    monkeypatch.setattr(session, "MemoryBudget", make_budget)
    monkeypatch.setattr(lane, "batches", batches)
    monkeypatch.setattr(budget, "cpu_limits", budget.gpu_limits)
    monkeypatch.setattr(budget, "BYTES_PER_TEXT_BYTE", 240 // threads)
    assert mapped(sample.prefix, sample.reads) == whole
    return sizes


@pytest.mark.parametrize("threads", [1, 3])
def test_another_job_may_take_most_of_the_card_during_a_run(sample, monkeypatch, threads):
    """The one window has more text than is left room for, so its batches cannot all wait on the card."""
    sizes = batch_sizes_as_room_changes(sample, monkeypatch, threads, 12 << 20, 900 << 10)
    assert sizes[0] > 50_000 > 5 * max(sizes[-3:])


def test_batches_grow_once_a_job_that_was_there_first_has_left(sample, monkeypatch):
    sizes = batch_sizes_as_room_changes(sample, monkeypatch, 1, 100 << 10, 12 << 20)
    assert sizes[0] < 2000 and max(sizes) > 50_000


def test_the_parts_of_a_batch_grow_once_the_other_job_has_left(sample, monkeypatch):
    whole, card, sizes = mapped(sample.prefix, sample.reads), Card(1, 1 << 30), []
    real_batches, real_upload = lane.batches, scheduler.upload_reads

    def batches(*arguments):
        card.capacity = card.used + (900 << 10)
        yield from real_batches(*arguments)

    def upload_reads(device, paired_chunks):
        sizes.append(uploaded_bytes(paired_chunks))
        if len(sizes) == 3:
            card.capacity = 1 << 30
        return real_upload(device, paired_chunks)

    monkeypatch.setattr(session, "open_device", lambda *_: card)
    monkeypatch.setattr(lane, "batches", batches)
    monkeypatch.setattr(scheduler, "upload_reads", upload_reads)
    monkeypatch.setattr(budget, "cpu_limits", budget.gpu_limits)
    monkeypatch.setattr(budget, "BYTES_PER_TEXT_BYTE", 240)
    assert mapped(sample.prefix, sample.reads) == whole
    assert sizes[0] < 10_000 and len(sizes) < 20


def test_an_index_that_does_not_fit_is_refused_with_its_size(sample, monkeypatch):
    card = Card(1, 1000)
    card.is_gpu = True
    monkeypatch.setattr(session, "open_device", lambda *_: card)
    with pytest.raises(OutOfDeviceMemoryError, match=r"the index needs .* GB.*--gpu-memory"):
        mapped(sample.prefix, sample.reads)


@pytest.mark.parametrize("stage", ["draft_chains", "merge", "select", "encode"])
def test_a_stage_that_runs_out_of_memory_changes_no_record(sample, expected, monkeypatch, stage):
    real, refused = getattr(pipeline, stage), []

    def short_of_memory(context, given, *arguments):
        result = real(context, given, *arguments)
        if (size := getattr(given, "reads", given).size) > 100:
            refused.append(size)
            raise OutOfDeviceMemoryError("the card is full")
        return result

    monkeypatch.setattr(pipeline, stage, short_of_memory)
    assert mapped(sample.prefix, sample.reads, options=Options(window_bases=50_000), threads=2) == expected
    assert refused


def test_heavy_batches_are_cut_in_advance_and_alike_in_every_run(sample, expected, monkeypatch):
    real, runs = pipeline.find_matches, []

    def counted(context, reads, *arguments):
        runs[-1].append(reads.size)
        return real(context, reads, *arguments)

    monkeypatch.setattr(pipeline, "find_matches", counted)
    limits = {"batch_bytes": 40_000, "seeds": 1000, "uploads": 1, "jobs": 2}
    for threads in (1, 3):
        runs.append([])
        options = Options(window_bases=50_000)
        assert (
            mapped(sample.prefix, sample.reads, options=options, limits=limits, threads=threads) == expected
        )
    assert sorted(runs[0]) == sorted(runs[1])
    assert max(runs[0]) > 1.5 * max(runs[0][-20:])
    assert sum(runs[0]) < 1.8 * 2 * len(sample.pairs)  # or else every read would be seeded twice at least


def test_work_that_is_known_to_be_far_too_large_is_cut_without_further_tries():
    tried = []

    def work(items):
        tried.append(len(items))
        if len(items) > 5:
            raise OutOfDeviceMemoryError("too many", (len(items) // 5).bit_length())
        return items

    def halves(items):
        return items[: len(items) // 2], items[len(items) // 2 :]

    assert list(budget.in_parts(work, "abcdefgh" * 4, halves)) == ["abcd", "efgh"] * 4
    assert tried == [32, *[4] * 8]


@pytest.mark.parametrize("interleaved", [False, True])
def test_a_batch_that_does_not_fit_the_device_is_uploaded_in_parts(
    tmp_path, sample, expected, monkeypatch, interleaved
):
    real, sizes = scheduler.upload_reads, []

    def short_of_memory(device, paired_chunks):
        reads = real(device, paired_chunks)
        sizes.append(reads.size)
        if reads.size > 25:
            raise OutOfDeviceMemoryError("the card is full")
        return reads

    (tmp_path / "both.fq").write_bytes(
        fastq((pair[0], pair[mate]) for pair in sample.pairs for mate in (1, 2))
    )
    reads, options = (
        [tmp_path / "both.fq"] if interleaved else sample.reads,
        Options(window_bases=50_000, interleaved=interleaved),
    )
    monkeypatch.setattr(scheduler, "upload_reads", short_of_memory)
    assert mapped(sample.prefix, reads, options=options, block_bytes=20_000) == expected
    assert max(sizes) > 100


def test_tables_shrink_if_their_memory_is_taken_while_loading(sample, expected, monkeypatch):
    shifts = []

    def short_of_memory(device, index, reference, shift):
        shifts.append(shift)
        if shift < 3:
            raise OutOfDeviceMemoryError("the card is full")
        return follow_samples(device, index, reference, shift)

    monkeypatch.setattr("index.loading.follow_samples", short_of_memory)
    assert mapped(sample.prefix, sample.reads, options=Options(window_bases=50_000)) == expected
    assert (shifts[0], shifts[-1]) == (0, 3)


@pytest.mark.parametrize("fitting", [20_000, 0])
def test_an_index_is_sorted_again_in_shares_that_fit(tmp_path, sample, monkeypatch, fitting):
    real = building.sorted_shares

    def short_of_memory(device, text, most):
        for suffixes in real(device, text, most):
            yield suffixes
            if most > fitting:
                raise OutOfDeviceMemoryError("the card is full")

    monkeypatch.setattr(building, "sorted_shares", short_of_memory)
    monkeypatch.setattr(building, "SMALLEST_SHARE", 3000)
    with Cpu(1) as cpu, nullcontext() if fitting else pytest.raises(OutOfDeviceMemoryError):
        building.build_index(cpu, sample.prefix, tmp_path / "again", most_suffixes=50_000)
    if fitting:
        assert contents(tmp_path / "again") == contents(sample.prefix)
    else:
        assert not list(tmp_path.iterdir())


def test_memory_that_never_comes_free_is_an_error(sample, monkeypatch):
    def never(*_):
        raise OutOfDeviceMemoryError("none is left")

    monkeypatch.setattr(pipeline, "find_matches", never)
    monkeypatch.setattr(budget, "PAUSES", (0, 0))
    with pytest.raises(OutOfDeviceMemoryError, match="none is left"):
        mapped(sample.prefix, sample.reads)


@pytest.mark.parametrize("name", ["out.bam", "out.cram"])
def test_sorted_records_return_to_a_full_card_in_parts(tmp_path, sample, monkeypatch, name):
    outputs = OutputOptions(sort=True, mark_duplicates=True, sort_bytes=50 << 20)
    map_to(sample.prefix, sample.reads, tmp_path / "whole.bam", output_options=outputs, device="cpu")
    card, real_each = Card(1, 1 << 30), SortedRecords.each

    def each(*arguments):
        card.capacity = card.used + (300 << 10)
        return real_each(*arguments)

    monkeypatch.setattr(card, "share", card.upload)
    monkeypatch.setattr(session, "open_device", lambda *_: card)
    monkeypatch.setattr(SortedRecords, "each", each)
    monkeypatch.setattr(cram_records, "CPU_SHARE", cram_records.GPU_SHARE)
    map_to(sample.prefix, sample.reads, tmp_path / name, output_options=outputs)
    for region in [], ["contig1:3000-9000"]:
        assert viewed(tmp_path / name, "-T", sample.prefix, *region) == viewed(
            tmp_path / "whole.bam", *region
        )


@pytest.mark.gpu
def test_the_least_gpu_memory_changes_no_record(sample, expected):
    options = Options(window_bases=50_000)
    assert mapped(sample.prefix, sample.reads, "gpu:0", options=options, gpu_bytes=2 * 10**9) == expected
