"""Trimming a lane's chunks on the device. They return to the host, since windows count the trimmed bases."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np

from kernelkit.collectives import SCAN_KERNELS
from kernelkit.devices.device import Device
from kernelkit.host.background import Background
from kernelkit.host.errors import InputError
from kernelkit.host.outputs import ScratchFile
from kernelkit.language import Kernels, i64, kernels_in
from mapper.engine.budget import halves_of_chunks, in_parts
from mapper.formats.fastq.scanner import LONGEST_NAME
from mapper.formats.reads import FIRST_MATE, SINGLE, ReadChunk
from mapper.input.batch import upload_reads
from mapper.input.mates import PairedChunk
from mapper.input.read_file import ReadFile
from mapper.input.trimming import cycles, rewriting, templates
from mapper.input.trimming.adapters import TWO_COLOURS, codes_of, recognised_adapter
from mapper.input.trimming.cycles import cycles_of
from mapper.input.trimming.ends import AdapterCodes, MateRules, Rules
from mapper.input.trimming.options import AUTO, ON, UMI_READS, TrimOptions
from mapper.input.trimming.rewriting import rewritten
from mapper.input.trimming.templates import COUNTS, Fate, trim_template
from mapper.input.trimming.totals import TrimTotals
from mapper.input.trimming.waiting import WaitingChunk, put_aside, taken_back

log = logging.getLogger("sphyra")

T = TypeVar("T")

TRIMMING_KERNELS: Kernels = (*kernels_in(templates, rewriting, cycles), *SCAN_KERNELS)
CHUNKS_AHEAD = 4
EXAMINED_READS = 100_000  # for their adapter


class Trimmed(NamedTuple):
    """The kept reads of a chunk. With --merge-mates those are the merged ones, and the others wait."""

    chunk: ReadChunk
    waiting: list[WaitingChunk]
    totals: TrimTotals


class Trimmer:
    """Trims one lane. Once `trimmed` has ended, `unmerged` and `final_totals` may follow.

    `scratch` is for the reads that are not merged, if mates are to be.
    """

    def __init__(
        self, device: Device, options: TrimOptions, file: ReadFile, longest: int, scratch: ScratchFile | None
    ) -> None:
        self._device, self._options, self._file = device, options, file
        self._longest, self._scratch, self._waiting = longest, scratch, list[WaitingChunk]()
        self._totals, self._given, self._kept = TrimTotals(merges_mates=options.merge_mates), 0, 0  # reads
        self._settings: dict[str, Any] = {
            "adapter": options.adapter,
            "adapter2": options.adapter2 or options.adapter,
            "poly_g": options.poly_g == ON,
        }

    def _placed(self, bases: str) -> AdapterCodes:
        return AdapterCodes(self._device.upload(np.frombuffer(codes_of(bases), np.uint8)), len(bases))

    def _rules_for(self, head: list[PairedChunk]) -> Rules:
        """Return the rules for a lane that starts with these chunks."""
        options, examined, count = self._options, list[ReadChunk](), 0
        for chunk, *_ in head:
            examined.append(chunk.part(0, EXAMINED_READS - count))
            count += len(examined[-1].reads)
        singles = [ReadChunk(text, reads[reads["role"] == SINGLE]) for text, reads in examined]
        if (found := sum(len(chunk.reads) for chunk in singles)) and not options.adapter:
            self._settings["adapter"] = recognised_adapter(singles, self._file.name)
        if found == count and (options.merge_mates or options.adapter2 or options.umi_read == "2"):
            log.warning("%s has single reads, which the options for mates leave as they are", self._file.name)
        if options.poly_g == AUTO:
            self._settings["poly_g"] = bool(TWO_COLOURS.match(examined[0].name(0)))
        first, second = (
            MateRules(
                self._placed(adapter),
                options.trim_front[mate],
                options.trim_tail[mate],
                options.umi_length * (UMI_READS[options.umi_read] >> mate & 1),
            )
            for mate, adapter in enumerate((options.adapter, self._settings["adapter2"]))
        )
        single, longest = self._placed(self._settings["adapter"]), self._longest * bool(self._scratch)
        self._device.synchronize()
        limits = *options.quality_window, options.umi_skip, options.min_length
        return Rules(first, second, single, *limits, self._settings["poly_g"], longest)

    def _trim(self, rules: Rules, paired_chunks: list[PairedChunk]) -> Trimmed:
        device = self._device
        reads = upload_reads(device, paired_chunks)
        before = cycles_of(device, reads, 0, reads.size)
        fates, counts = device.empty(Fate, reads.size), device.zeros(i64, COUNTS)
        device.launch(trim_template, reads.size, reads, rules, fates, counts)
        kept, unmerged, longest_name = rewritten(device, reads, fates, cuts_tags=bool(self._file.unaligned))
        if longest_name > LONGEST_NAME:
            raise InputError(f"{self._file.name}: with its UMI, a name is longer than {LONGEST_NAME} letters")
        after, merged = cycles_of(device, kept, 0, unmerged), cycles_of(device, kept, unmerged, kept.size)
        totals = TrimTotals(device.download(counts), before, after, merged)
        chunk = ReadChunk(device.download(kept.text), device.download(kept.items))
        if not self._scratch:
            return Trimmed(chunk, [], totals)
        waiting = [put_aside(self._scratch, chunk.part(0, unmerged))] if unmerged else []
        return Trimmed(chunk.part(unmerged), waiting, totals)

    def _trim_in_parts(self, rules: Rules, paired: PairedChunk) -> list[Trimmed]:
        return list(in_parts(lambda part: self._trim(rules, part), [paired], halves_of_chunks))

    def _ahead(self, work: Callable[[Any], T], items: Iterator[Any]) -> Iterator[T]:
        jobs: Iterator[Future[T]] = (self._device.submit_aside(work, item) for item in items)
        with Background(jobs, CHUNKS_AHEAD) as started:
            yield from (job.result() for job in started)

    def trimmed(self, paired_chunks: Iterator[PairedChunk]) -> Iterator[PairedChunk]:
        """Yield the kept reads in order, with mates as neighbours. If merging, yield only the merged."""
        filled, head = (paired for paired in paired_chunks if len(paired[0].reads)), list[PairedChunk]()
        for paired in filled:
            head.append(paired)
            if len(paired) == 2 and paired[0].reads["role"][0] == FIRST_MATE:
                break
            if sum(len(own[0].reads) for own in head) >= EXAMINED_READS:
                break
        if not head:
            return
        rules, head = self._rules_for(head), head[::-1]
        everything = chain((head.pop() for _ in range(len(head))), filled)
        for parts in self._ahead(lambda paired: self._trim_in_parts(rules, paired), everything):
            for chunk, waiting, totals in parts:
                self._totals.add(totals)
                self._waiting += waiting
                self._given += len(chunk.reads)
                self._kept += len(chunk.reads) + sum(own.reads for own in waiting)
                yield (chunk,)

    def unmerged(self) -> Iterator[PairedChunk]:
        """Yield the kept reads that have waited."""
        if scratch := self._scratch:
            for chunk in self._ahead(lambda waiting: taken_back(scratch, waiting), iter(self._waiting)):
                self._given += len(chunk.reads)
                yield (chunk,)

    def share_given(self) -> float:
        """Return the share of the kept reads so far that do not wait."""
        return self._given / self._kept if self._kept else 1

    def final_totals(self, read_group: str) -> TrimTotals:
        return replace(self._totals, lanes=[{"id": read_group, **self._settings, **self._totals.numbers()}])
