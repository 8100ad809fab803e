"""The protocol of an output step, as a new step sees it."""

from itertools import groupby

import numpy as np
import pysam
import pytest
from support.running import map_to, viewed

from kernelkit.host.errors import InputError
from mapper.formats.sam.bam_record import FLAG_AT
from mapper.formats.sam.flags import DUPLICATE, QC_FAIL
from mapper.formats.sam.placements import placements_of
from mapper.output import pipeline
from mapper.output.options import OutputOptions
from mapper.output.records import WriteRecords
from mapper.output.sort.step import SortRecords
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
        device = self.context.device
        data = device.download(slab.records.data).copy()
        data[slab.starts[:-1] + FLAG_AT + 1] |= QC_FAIL >> 8
        device.copy_in(slab.records.data, data)

    def inspect_sorted(self, slab):
        return slab.records.length

    def take_sorted(self, found):
        self.calls.append("take_sorted")
        self.sorted += found

    def finish(self):
        self.calls.append("finish")
        self.context.files["counts"].write(f"{self.unsorted} {self.sorted}".encode())


class MeasureDepth(Step):
    """Goes through the sorted records twice, and counts the unmarked reads over each slab's own range."""

    def is_wanted(self):
        return True

    def depths_in(self, slab):
        device, changes = self.context.device, np.zeros(slab.stop - slab.start + 1, int)
        origins = device.download(self.sorting.axis.origins)
        for part in [slab, *slab.earlier()]:
            places, data = placements_of(device, part.records), device.download(part.records.data)
            places = places[
                (places["is_unmapped"] == 0) & (data[part.starts[:-1] + FLAG_AT + 1] & DUPLICATE >> 8 == 0)
            ]
            for edge, change in ("start", 1), ("end", -1):
                offsets = origins[places["contig"]] + places[edge] - slab.start
                np.add.at(changes, offsets.clip(0, len(changes) - 1), change)
        depths = changes.cumsum()[:-1]
        return depths[depths > 0].tolist()

    def end_input(self):
        self.passes = [list(self.each_sorted("depth", self.depths_in)) for _ in range(2)]


def run_with(step_class, monkeypatch, sample, path, device, before=WriteRecords, **options):
    others, made = pipeline.all_steps, []

    def all_steps(options, writer):
        steps = others(options, writer)
        made.append(step_class(options))
        steps.insert(list(map(type, steps)).index(before), made[0])
        return steps

    monkeypatch.setattr(pipeline, "all_steps", all_steps)
    outputs, limits = OutputOptions(sort=True, **options), {"batch_bytes": 100_000}
    map_to(sample.prefix, sample.reads, path, output_options=outputs, device=device, limits=limits)
    return made[0]


def test_a_step_sees_the_marked_records_twice_with_those_that_overlap(
    tmp_path, monkeypatch, sample, device_name
):
    monkeypatch.setattr("mapper.output.sort.slabs.SMALLEST_SLAB", 20_000)
    path = tmp_path / "out.bam"
    step = run_with(
        MeasureDepth,
        monkeypatch,
        sample,
        path,
        device_name,
        SortRecords,
        mark_duplicates=True,
        sort_bytes=50_000,
    )
    assert step.passes[0] == step.passes[1] and len(step.passes[0]) > 20
    expected = [int(line.split()[2]) for line in pysam.depth("-J", str(path)).splitlines()]
    assert [depth for slab in step.passes[0] for depth in slab] == list(filter(None, expected))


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
