"""Encoding records as CRAM slices. The device makes their blocks, and the host describes each slice."""

from concurrent.futures import Future
from itertools import pairwise

import numpy as np
import pysam

from kernelkit.collectives import SCAN_KERNELS
from kernelkit.devices.cpu import Cpu
from kernelkit.devices.device import Device
from kernelkit.language import Kernels, kernels_in
from mapper.formats.cram import compression, rans, records, slices
from mapper.formats.cram.compression import external_blocks
from mapper.formats.cram.containers import NO_MD5, Extent, Slice
from mapper.formats.cram.encodings import are_texts, compression_header
from mapper.formats.cram.records import series_of
from mapper.formats.cram.reference import CramReference
from mapper.formats.cram.slices import NO_GROUP, SEVERAL_CONTIGS, UNPLACED, SlicePlan, plan_slices
from mapper.formats.gzip.deflate.kernels import MEMBER_KERNELS
from mapper.formats.sam.contigs import HeaderContigs
from mapper.formats.sam.header import read_group_fields
from mapper.formats.sam.name_lookup import place_names
from mapper.formats.sam.placements import RecordList, place_record

CRAM_KERNELS: Kernels = (
    place_record,
    *kernels_in(slices, records, rans, compression),
    *MEMBER_KERNELS,
    *SCAN_KERNELS,
)
NOWHERE = Extent(UNPLACED, 0, 1)  # with a span of 0, htslib's query for "*" would find only the last slice


class CramEncoder:
    """Any thread may call `slices_of`. If the records are sorted, the reference must be ready by then."""

    def __init__(
        self,
        device: Device,
        host: Cpu,
        header: pysam.AlignmentHeader,
        known: HeaderContigs,
        reference: CramReference,
        is_sorted: bool,
    ) -> None:
        self._device, self._host, self._reference, self._is_sorted = device, host, reference, is_sorted
        self._names, self._lengths, self._known = header.references, np.array(header.lengths, np.int64), known
        numbers = {group["ID"]: number for number, group in enumerate(read_group_fields(header))}
        self._groups = place_names(device, numbers, NO_GROUP)

    def _extents(self, plan: SlicePlan) -> list[list[Extent]]:
        """Return what each slice of sorted records covers of each of its contigs."""
        placements = plan.placements
        firsts = np.union1d(plan.firsts[:-1], np.flatnonzero(np.diff(placements["contig"])) + 1)
        contigs, starts = placements["contig"][firsts], placements["start"][firsts].astype(np.int64)
        ends = np.minimum(np.maximum.reduceat(placements["end"], firsts), self._lengths[contigs])
        extents = [
            NOWHERE if contig == UNPLACED else Extent(contig, start + 1, end - start)
            for contig, start, end in zip(contigs.tolist(), starts.tolist(), ends.tolist(), strict=True)
        ]
        return [extents[first:stop] for first, stop in pairwise(firsts.searchsorted(plan.firsts).tolist())]

    def _with_md5(self, own: Slice) -> Slice:
        contig, start, span = own.extent
        if contig < 0:
            return own
        return own._replace(md5=self._reference.md5_between(self._names[contig], start - 1, start - 1 + span))

    def slices_of(self, listed: RecordList) -> list[Future[Slice]]:
        """Return the records' slices, for which the host's workers are still to find the MD5 sums."""
        if not listed.length:
            return []
        plan = plan_slices(self._device, self._host, listed, self._groups, self._is_sorted)
        series = series_of(self._device, listed, plan, self._known, self._groups)
        headers = {
            is_one_contig: compression_header(plan.lines, series.tags, bool(self._groups.size), is_one_contig)
            for is_one_contig in set((plan.contigs != SEVERAL_CONTIGS).tolist())
        }
        texts = are_texts(series.tags)
        blocks = external_blocks(self._device, series.data, series.bounds, texts)
        indexed = self._extents(plan) if self._is_sorted else [[] for _ in blocks]
        counts = np.diff(plan.firsts).tolist()
        base_counts = np.add.reduceat(plan.lengths, plan.firsts[:-1], dtype=np.int64).tolist()
        jobs = []
        for extents, count, bases, stored in zip(indexed, counts, base_counts, blocks, strict=True):
            extent = extents[0] if len(extents) == 1 else Extent(SEVERAL_CONTIGS)
            own = Slice(extent, extents, NO_MD5, count, bases, headers[len(extents) == 1], len(texts), stored)
            jobs.append(self._host.submit(self._with_md5, own))
        return jobs
