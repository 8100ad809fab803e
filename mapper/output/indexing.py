"""The steps that index a sorted BAM file, or a CRAM file that htslib has written."""

from collections.abc import Mapping
from pathlib import Path

import pysam

from kernelkit.language import Kernels, kernels_in
from mapper.formats.sam import bai
from mapper.formats.sam.bai import IndexChunks, chunks_in, moved, packed_index
from mapper.formats.sam.bins import layout_for
from mapper.formats.sam.placements import place_record, placements_of
from mapper.formats.sam.writers import index_cram
from mapper.output.options import BAM, CRAM
from mapper.output.sort.slabs import SortedSlab
from mapper.output.step import Step, StepContext


class IndexBam(Step[None]):
    """Writes a BAI index, or CSI if a contig is too long for that, from the slabs as they go by."""

    def is_wanted(self) -> bool:
        return self.options.sort and self.options.format == BAM and bool(self.options.plain_file)

    def kernels(self) -> Kernels:
        return [place_record, *kernels_in(bai)]

    def paths(self, header: pysam.AlignmentHeader) -> Mapping[str, Path]:
        return {"index": Path(f"{self.options.path}{layout_for(header.lengths).suffix}")}

    def start(self, context: StepContext) -> None:
        super().start(context)
        self.layout, self.chunks = layout_for(context.header.lengths), list[IndexChunks]()

    def inspect_sorted(self, slab: SortedSlab) -> tuple[IndexChunks, int]:
        placements, blocks = placements_of(self.context.device, slab.records), slab.blocks()
        return chunks_in(self.context.host, placements, slab.starts, blocks, self.layout.depth), len(blocks)

    def take_sorted(self, found: tuple[IndexChunks, int]) -> None:
        chunks, size = found
        self.chunks.append(moved(chunks, self.context.files["records"].tell() - size))

    def finish(self) -> None:
        context = self.context
        context.files["index"].write(
            packed_index(context.host, self.chunks, context.header.nreferences, self.layout)
        )


class IndexPysamCram(Step[None]):
    """Writes a .crai index from the finished file."""

    def is_wanted(self) -> bool:
        options = self.options
        return options.sort and options.format == CRAM and options.through_pysam and bool(options.plain_file)

    def paths(self, header: pysam.AlignmentHeader) -> Mapping[str, Path]:
        return {"index": Path(f"{self.options.path}.crai")}

    def finish(self) -> None:
        index_cram(self.context.files["records"], self.context.files["index"], self.options.name)
