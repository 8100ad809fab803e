"""The protocol of an output step, as a new step sees it."""

from itertools import groupby

import pytest
from support.running import map_to, viewed

from kernelkit.host.errors import InputError
from mapper.formats.sam.bam_record import FLAG_AT
from mapper.formats.sam.flags import QC_FAIL
from mapper.output import pipeline
from mapper.output.options import OutputOptions
from mapper.output.step import Step


class FailEveryRecord(Step):
    """Counts the records on both passes, flags the sorted ones, and writes its counts to a file."""

    inspects = True

    def __init__(self, options):
        super().__init__(options)
        self.calls, self.unsorted, self.sorted = [], 0, 0

    def is_wanted(self):
        return True

    def paths(self, header):
        self.calls.append("paths")
        return {"counts": self.options.path.with_suffix(".counts")}

    def prepare(self, files, header):
        self.calls.append("prepare")

    def start(self, context):
        super().start(context)
        self.calls.append("start")

    def inspect(self, records):
        return records.reads

    def take(self, batch, found):
        assert self.context.summary.reads == self.unsorted
        self.calls.append("take")
        self.unsorted += found

    def end_input(self):
        self.calls.append("end_input")

    def edit_sorted(self, slab):
        at = 0
        while at < len(slab.data):
            slab.data[at + FLAG_AT + 1] |= QC_FAIL >> 8
            at += 4 + int.from_bytes(slab.data[at : at + 4], "little")

    def inspect_sorted(self, slab, blocks):
        return len(slab.entries)

    def take_sorted(self, blocks, found):
        self.calls.append("take_sorted")
        self.sorted += found

    def finish(self):
        self.calls.append("finish")
        self.context.files["counts"].write(f"{self.unsorted} {self.sorted}".encode())


def run_with(step_class, monkeypatch, sample, path, device):
    others, made = pipeline.all_steps, []

    def all_steps(options, writer):
        made.append(step_class(options))
        return [made[0], *others(options, writer)]

    monkeypatch.setattr(pipeline, "all_steps", all_steps)
    outputs, limits = OutputOptions(sort=True), {"batch_bytes": 100_000}
    map_to(sample.prefix, sample.reads, path, output_options=outputs, device=device, limits=limits)
    return made[0]


@pytest.mark.parametrize("name", ["out.bam", "out.sam"])
def test_a_new_step_needs_no_change_to_the_others(tmp_path, monkeypatch, sample, device_name, name):
    step = run_with(FailEveryRecord, monkeypatch, sample, tmp_path / name, device_name)
    order = ["paths", "prepare", "start", "take", "end_input", "take_sorted", "finish"]
    assert [call for call, _ in groupby(step.calls)] == order
    assert step.calls.count("take") > 1
    records = viewed(tmp_path / name)
    assert (tmp_path / "out.counts").read_text() == f"{2 * len(sample.pairs)} {len(records)}"
    assert all(int(record[1]) & QC_FAIL for record in records)


def test_a_step_that_fails_leaves_no_file(tmp_path, monkeypatch, sample):
    class Failing(FailEveryRecord):
        def finish(self):
            raise OSError("the disk is full")

    with pytest.raises(InputError, match="the disk is full"):
        run_with(Failing, monkeypatch, sample, tmp_path / "out.bam", "cpu")
    assert not list(tmp_path.iterdir())
