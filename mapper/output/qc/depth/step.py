"""The step that measures the depth of the sorted records, and writes mosdepth's files and Picard's."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from kernelkit.collectives import SCAN_KERNELS
from kernelkit.language import Kernels, kernels_in
from mapper.output.pileup import layout
from mapper.output.pileup import tiles as used_tiles
from mapper.output.pileup.layout import Layout
from mapper.output.qc.depth import footprints, measuring, tiles
from mapper.output.qc.depth.measuring import DepthMeter, Measured
from mapper.output.qc.depth.totals import DepthTotals
from mapper.output.qc.files.mosdepth import MosdepthFiles
from mapper.output.qc.files.picard import wgs_text
from mapper.output.sort.slabs import SortedSlab
from mapper.output.step import Step, StepContext

WGS_METRICS = "wgs_metrics.txt"
OF_MOSDEPTH = "mosdepth.summary.txt", "mosdepth.global.dist.txt"
OF_REGIONS = "mosdepth.region.dist.txt", "regions.bed.gz"


class MeasureDepth(Step[None]):
    def is_wanted(self) -> bool:
        return self.options.sort and self.options.has_statistics

    def kernels(self) -> Kernels:
        return (*kernels_in(layout, used_tiles, footprints, tiles, measuring), *SCAN_KERNELS)

    def reports(self) -> Mapping[str, Path]:
        return self.options.qc_files(WGS_METRICS, *OF_MOSDEPTH, *(OF_REGIONS if self.options.targets else ()))

    def start(self, context: StepContext) -> None:
        super().start(context)
        assert context.contigs
        tiled = Layout(context.header, context.genome, self.options.regions)
        self.meter = DepthMeter(context.device, tiled, context.contigs)
        self.totals = DepthTotals(tiled, tiled.gc_tiles(context.device, self.meter.tiling))

    def inspect_sorted(self, slab: SortedSlab) -> Measured:
        return self.meter.measure(slab)

    def take_sorted(self, found: Measured) -> None:
        self.totals.add(found)

    def finish(self) -> None:
        context = self.context
        self.totals.end()
        context.statistics.update(self.totals.results())
        files = MosdepthFiles(self.totals, context.header.references, self.options.regions)
        texts: list[Callable[[], str | bytes]] = [
            partial(wgs_text, self.totals, self.options.qc_name),
            *(files.summary, files.global_distribution),
            *(files.region_distribution, files.regions),
        ]
        for kind, text in zip(self.reports(), texts, strict=False):
            context.files.report(kind, text)
