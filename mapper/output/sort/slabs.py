"""A job's records in coordinate order. They wait packed on the host, and return to the device in slabs."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from kernelkit.devices.cpu import Cpu
from kernelkit.devices.device import Device
from kernelkit.language import Array
from mapper.engine.budget import in_parts
from mapper.engine.progress import OnProgress
from mapper.formats.gzip.deflate.blocks import compress
from mapper.formats.sam.contigs import HeaderContigs
from mapper.formats.sam.encoder import Records
from mapper.formats.sam.placements import RecordList
from mapper.output.sort.keys import MARGIN, contig_origins
from mapper.output.sort.merging import MergedRuns
from mapper.output.sort.packing.records import (
    Axis,
    PackedBatch,
    Patterns,
    packed_batch,
    record_starts,
    unpacked,
)
from mapper.output.sort.runs import Bound
from mapper.output.sort.sorter import Sorter
from mapper.output.sort.store import SortStore
from mapper.output.sort.strings import Bytes, Numbers, SortEntry, Strings

T = TypeVar("T")

SMALLEST_SLAB, CPU_SLAB_BYTES, GPU_SLAB_BYTES = 256 << 10, 4 << 20, 48 << 20  # unpacked
GPU_CRAM_SLAB_BYTES = 128 << 20  # rANS takes as long for many slices as for one
NEARBY = 2  # a record that ends so few bases before a range may still have a cytosine of a site in it
SLAB_SHARE = 32  # a slab has at most --sort-memory divided by this


class PackedSlab(NamedTuple):
    strings: Strings
    starts: Numbers  # of the records once they are unpacked, from any origin
    stop: Bound  # that of the next record
    before: Strings  # some of the records just before it, which happen to be loaded


class SortedSlab:
    """Consecutive records in coordinate order, on the device.

    The slabs' ranges from `start` to `stop` tile the axis of `contig_origins`, from the first record on. Each
    record starts in its slab's range or at its stop. The range's ends are also given as a contig and a
    position, and `contigs` has all that it touches.
    """

    def __init__(self, source: "SortedRecords", packed: PackedSlab, edit: "Edit") -> None:
        self._source, self._edit = source, edit
        self._blocks: Bytes | None = None
        self._packed, self._first = packed, bound_at(packed.strings, 0)
        self.start, self.stop = self._first.key >> 1, min(packed.stop.key >> 1, source.axis_length)
        self.first_position, self.stop_position = (
            source.position_at(self.start),
            source.position_at(self.stop),
        )
        self.contigs = range(self.first_position[0], min(self.stop_position[0] + 1, source.axis.size))
        self.starts = packed.starts - packed.starts[0]  # as in `records`, but on the host
        self.records: RecordList
        self.entries: Array[SortEntry]  # with each record's key, and its read's number in the input
        self.records, self.entries = source.unpacked(packed.strings, self.starts)
        self.longest_span = source.longest_span  # of any record of the job
        edit(self)

    def replace_records(self, records: RecordList) -> None:
        """Take the same records with other tags."""
        self.records, self.starts = records, self._source.device.download(records.starts)

    def last_position(self) -> tuple[int, int]:
        return self._source.position_at(bound_at(self._packed.strings, -1).key >> 1)

    def blocks(self) -> Bytes:
        """Return the records as BGZF on the host, in which every block but the last is full."""
        if self._blocks is None:
            self._blocks = compress(self._source.device, self.records.data, self.records.size)
        return self._blocks

    def used_contigs(self) -> Numbers:
        """Return the contigs on which it has records."""
        origins = self._source.origins[self.contigs.start : self.contigs.stop + 1]
        firsts = self._packed.strings.entries["key"].searchsorted(2 * (origins - MARGIN))
        return self.contigs.start + np.flatnonzero(np.diff(firsts))

    def earlier(self) -> Iterator["SortedSlab"]:
        """Yield the records before this slab that start near enough to reach its range, in slabs."""
        for packed in self._source.slabs_before(self._first, self._packed.before):
            yield SortedSlab(self._source, packed, self._edit)


Edit = Callable[[SortedSlab], None]


def bound_at(strings: Strings, at: int) -> Bound:
    return Bound(int(strings.entries["key"][at]), int(strings.entries["read"][at]))


def cut_into(count: int, whole: PackedSlab) -> list[PackedSlab]:
    """Return up to so many parts of about equal size, which start where bounds can."""
    (strings, starts, stop, _), entries = whole, whole.strings.entries
    cuts = {0}
    for at in starts.searchsorted(np.linspace(starts[0], starts[-1], count, endpoint=False)[1:]).tolist():
        while 0 < at < len(entries) and bound_at(strings, at) == bound_at(strings, at - 1):
            at += 1
        cuts.add(at)
    return [
        PackedSlab(
            strings.part(first, end),
            starts[first : end + 1],
            bound_at(strings, end) if end < len(entries) else stop,
            strings.part(0, first),
        )
        for first, end in pairwise(sorted({*cuts, len(entries)}))
    ]


def halves_of(slab: PackedSlab) -> list[PackedSlab]:
    return parts if len(parts := cut_into(2, slab)) > 1 else []


class SortedRecords:
    """Call `pack` on a worker and then `add` for each batch, `end` after the last, and `each` at will."""

    def __init__(
        self,
        device: Device,
        host: Cpu,
        store: SortStore,
        contigs: HeaderContigs,
        lengths: Sequence[int],
        for_cram: bool = False,
    ) -> None:
        self.device, self._host, self.store, self._sorter = device, host, store, Sorter(host, store)
        self.origins = origins = contig_origins(lengths)
        self.axis, self.axis_length = Axis(contigs, device.upload(origins), len(lengths)), int(origins[-1])
        largest = (GPU_CRAM_SLAB_BYTES if for_cram else GPU_SLAB_BYTES) if device.is_gpu else CPU_SLAB_BYTES
        self._slab_bytes = min(max(store.most_bytes // SLAB_SHARE, SMALLEST_SLAB), largest)
        self._patterns, self._first_reads, self.longest_span = list[Bytes](), list[int](), 0
        self._merged: MergedRuns | None = None

    def pack(self, records: Records) -> PackedBatch:
        return packed_batch(
            self.device, self._host, records, self.axis, self.store.is_ample and not self.device.is_gpu
        )

    def add(self, batch: PackedBatch, reads_before: int) -> None:
        if len(batch.strings.entries):
            self._sorter.add(batch.strings, reads_before)
            self.store.last_was_plain = batch.is_plain
            self._patterns.append(batch.pattern)
            self._first_reads.append(reads_before)
            self.longest_span = max(self.longest_span, batch.longest_span)

    def end(self) -> None:
        """Let the host sort the last batches, while other work goes on."""
        self._sorter.flush()
        data = self.device.upload(np.concatenate([np.empty(0, np.uint8), *self._patterns]))
        firsts = self.device.upload(np.array(self._first_reads, np.int64))
        self._placed, self._patterns = Patterns(data, firsts, len(firsts)), []
        self.device.synchronize()

    def unpacked(self, strings: Strings, starts: Numbers) -> tuple[RecordList, Array[SortEntry]]:
        return unpacked(self.device, self._host, strings, starts, self.axis, self._placed)

    def position_at(self, place: int) -> tuple[int, int]:
        """Return the contig and the position of a place on the axis. Unplaced ones follow the last."""
        contig = int(self.origins[1:].searchsorted(place + MARGIN, "right"))
        return contig, place - int(self.origins[contig])

    def _as_slabs(self, strings: Strings, stop: Bound) -> list[PackedSlab]:
        whole = PackedSlab(strings, record_starts(self._host, strings), stop, strings.part(0, 0))
        return cut_into(max(round(whole.starts[-1] / self._slab_bytes), 1), whole)

    def _slabs_between(self, bounds: tuple[Bound, Bound]) -> list[PackedSlab]:
        assert self._merged
        return self._as_slabs(self._merged.between(*bounds), bounds[1])

    def slabs_before(self, first: Bound, loaded: Strings) -> Iterator[PackedSlab]:
        """Yield the records before a bound that may reach its position. No record reaches an unplaced one."""
        low = Bound(2 * ((first.key >> 1) - self.longest_span - NEARBY))
        if first.key >> 1 >= self.axis_length - MARGIN:
            return
        if too_early := bisect_left(loaded.entries["key"], low.key):
            yield from self._as_slabs(loaded.part(too_early), first)
        else:
            inner = self._bounds[bisect_right(self._bounds, low) : bisect_left(self._bounds, first)]
            yield from chain.from_iterable(map(self._slabs_between, pairwise([low, *inner, first])))

    def each(
        self, work: Callable[[SortedSlab], T], edit: Edit, phase: str, on_progress: OnProgress
    ) -> Iterator[T]:
        """Yield the result of `work` for each slab in order, after `edit`. Both run on the device's workers.

        If memory runs out, they are called again for parts of the slab.
        """
        if not self._merged:
            self._merged = self._sorter.merged()
            self._bounds = self._merged.bounds(self._slab_bytes)

        def results(packed: PackedSlab) -> tuple[list[T], int]:
            parts = in_parts(lambda part: work(SortedSlab(self, part, edit)), packed, halves_of)
            return list(parts), len(packed.strings.entries)

        slabs, done = chain.from_iterable(self._host.in_order(self._slabs_between, pairwise(self._bounds))), 0
        on_progress(phase, "", 0)
        for found, records in self.device.in_order(results, slabs):
            yield from found
            done += records
            on_progress(phase, f"{done:,} records", done / self._merged.size)
