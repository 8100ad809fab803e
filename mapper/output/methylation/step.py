"""The step that calls methylation in the sorted records, for --methylation and for the report."""

import logging
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pysam

from index.files import Contig
from kernelkit.collectives import SCAN_KERNELS
from kernelkit.language import Kernels, i64, kernels_in
from kernelkit.sorting.intervals import Numbers
from mapper.formats.regions.targets import unknown_contig
from mapper.formats.sam.labels import place_labels
from mapper.output.files import OutputFiles
from mapper.output.methylation import bedgraph, evidence, piling
from mapper.output.methylation.bedgraph import lines_of, track_line
from mapper.output.methylation.evidence import (
    BIAS_CELLS,
    BIAS_COPIES,
    CYCLES,
    NO_CONTROL,
    STATES,
    Calling,
    trace,
)
from mapper.output.methylation.options import CHH, CONTEXT_NAMES, CONTEXTS, LEAST_CONVERSION, LOW_CONVERSION
from mapper.output.methylation.piling import TOTAL_CELLS, TOTAL_COPIES, Pile, pile_up
from mapper.output.pileup import tiles
from mapper.output.pileup.footprints import with_earlier
from mapper.output.pileup.layout import Layout
from mapper.output.pileup.tiles import used_tiles
from mapper.output.sort.slabs import SortedSlab
from mapper.output.sort.strings import Bytes
from mapper.output.step import Step, StepContext

log = logging.getLogger("sphyra")


class Called(NamedTuple):
    lines: dict[str, Bytes]  # by context
    bias: Numbers
    totals: Numbers


def by_context(counts: Numbers) -> dict[str, dict[str, Any]]:
    return {
        name: {"methylated": methylated, "unmethylated": unmethylated}
        for name, (methylated, unmethylated) in zip(CONTEXT_NAMES, counts.tolist(), strict=True)
    }


class CallMethylation(Step[None]):
    def is_wanted(self) -> bool:
        options = self.options
        return options.is_bisulfite and options.sort and bool(options.methylation or options.has_statistics)

    def kernels(self) -> Kernels:
        return (*kernels_in(tiles, evidence, piling, bedgraph), *SCAN_KERNELS)

    def contexts(self) -> list[int]:
        """Return those that get a file."""
        return self.options.call_options.contexts() if self.options.methylation else []

    def paths(self, header: pysam.AlignmentHeader) -> Mapping[str, Path]:
        names = (CONTEXT_NAMES[context] for context in self.contexts())
        return {name: Path(f"{self.options.methylation}_{name}.bedGraph") for name in names}

    def prepare(self, files: OutputFiles, header: pysam.AlignmentHeader) -> None:
        if (control := self.options.call_options.control_contig) and control not in header.references:
            raise unknown_contig("--control-contig", control, header)

    def start(self, context: StepContext) -> None:
        super().start(context)
        assert context.contigs
        device, names, own = context.device, context.header.references, self.options.call_options
        self.layout, planes = Layout(context.header, None, None), np.full(CONTEXTS, -1)
        planes[self.contexts()] = range(len(self.contexts()))
        self.calling = Calling(
            self.layout.placed(device, context.contigs),
            own.call_mapq,
            own.call_quality,
            device.upload(np.array([own.ignore_front, own.ignore_tail]).T.ravel()),
            device.upload(planes),
            own.merge_context,
            self.options.has_statistics or bool(own.control_contig),
            names.index(own.control_contig) if own.control_contig else NO_CONTROL,
        )
        self.labels = place_labels(device, "", [Contig(name, "", 0, 0, 0) for name in names], names)
        self.bias, self.totals = np.zeros(BIAS_CELLS, np.int64), np.zeros(TOTAL_CELLS, np.int64)
        self.has_lines = False
        for kind in self.contexts():
            assert self.options.methylation
            line = track_line(self.options.methylation, kind, own.merge_context)
            context.files[CONTEXT_NAMES[kind]].write(line)

    def inspect_sorted(self, slab: SortedSlab) -> Called:
        device, calling, places = self.context.device, self.calling, self.layout.places_of(slab)
        biases, unused = (device.zeros(i64, BIAS_COPIES * BIAS_CELLS) for _ in range(2))
        earlier = partial(trace, device, calling, unused) if places else None
        items, details = with_earlier(device, slab, partial(trace, device, calling, biases), earlier)
        totals, lines = device.zeros(i64, TOTAL_COPIES * TOTAL_CELLS), {}
        if places:
            used, buckets = used_tiles(device, calling.tiling, items, places, len(self.contexts()))
            pile = Pile(items, details, buckets, used, len(self.contexts()))
            device.launch(pile_up, len(items), pile, calling, totals)
            lines = {
                CONTEXT_NAMES[own]: lines_of(device, pile, calling, own, self.labels)
                for own in self.contexts()
            }
        bias = device.download(biases).reshape(BIAS_COPIES, -1).sum(0)
        return Called(lines, bias, device.download(totals).reshape(TOTAL_COPIES, -1).sum(0))

    def take_sorted(self, found: Called) -> None:
        for name, lines in found.lines.items():
            self.context.files[name].write(lines.data)
            self.has_lines |= len(lines) > 0
        self.bias += found.bias
        self.totals += found.totals

    def finish(self) -> None:
        if not self.context.genome:
            return
        control = self.options.call_options.control_contig
        others, on_control = self.totals.reshape(2, CONTEXTS, STATES)
        methylated, unmethylated = (on_control.sum(0) if control else others[CHH]).tolist()
        rate = unmethylated / calls if (calls := methylated + unmethylated) else None
        self.tell(rate)
        bias = self.bias.reshape(2, CONTEXTS, STATES, CYCLES)
        cycles = np.flatnonzero(bias.sum((0, 1, 2))).max(initial=-1) + 1
        self.context.statistics["methylation"] = {
            "contexts": by_context(others),
            "control": {"name": control, "contexts": by_context(on_control)} if control else None,
            "conversion_rate": rate,
            "cycles": {f"read{mate}": by_context(own[..., :cycles]) for mate, own in enumerate(bias, 1)},
        }

    def tell(self, conversion_rate: float | None) -> None:
        if self.contexts() and not self.has_lines:
            self.warn(
                "No cytosine has a call, which needs a mapped single read or a proper pair, "
                "and a base that is good enough and not ignored."
            )
        if conversion_rate is None or not self.calling.has_statistics:
            return
        if conversion_rate < LEAST_CONVERSION:
            self.warn(LOW_CONVERSION.format(conversion_rate))
        else:
            log.info("%s: the conversion rate is %.1f%%", self.options.name, 100 * conversion_rate)
