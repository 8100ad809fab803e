"""The steps that index a sorted BAM or CRAM file."""

from collections.abc import Mapping
from pathlib import Path

import pysam

from kernelkit.language import Kernels
from mapper.formats.sam.bai import IndexChunks, chunks_in, find_chunks, moved, packed_index
from mapper.formats.sam.bins import layout_for
from mapper.formats.sam.cram import index_cram
from mapper.output.options import BAM, CRAM
from mapper.output.sort.pool import Bytes
from mapper.output.step import SortedSlab, Step, StepContext


class IndexBam(Step[None]):
    """Writes a BAI index, or CSI if a contig is too long for that, from the slabs as they go by."""

    def is_wanted(self) -> bool:
        return self.options.sort and self.options.format == BAM and bool(self.options.plain_file)

    def kernels(self) -> Kernels:
        return [find_chunks]

    def paths(self, header: pysam.AlignmentHeader) -> Mapping[str, Path]:
        return {"index": Path(f"{self.options.path}{layout_for(header.lengths).suffix}")}

    def start(self, context: StepContext) -> None:
        super().start(context)
        self.layout, self.chunks = layout_for(context.header.lengths), list[IndexChunks]()

    def inspect_sorted(self, slab: SortedSlab, blocks: Bytes) -> IndexChunks:
        return chunks_in(self.context.host, slab.data, len(slab.entries), blocks, self.layout.depth)

    def take_sorted(self, blocks: Bytes, found: IndexChunks) -> None:
        self.chunks.append(moved(found, self.context.files["records"].tell() - len(blocks)))

    def finish(self) -> None:
        self.context.files["index"].write(
            packed_index(self.chunks, self.context.header.nreferences, self.layout)
        )


class IndexCram(Step[None]):
    """Writes a .crai index from the finished file."""

    def is_wanted(self) -> bool:
        return self.options.sort and self.options.format == CRAM and bool(self.options.plain_file)

    def paths(self, header: pysam.AlignmentHeader) -> Mapping[str, Path]:
        return {"index": Path(f"{self.options.path}.crai")}

    def finish(self) -> None:
        index_cram(self.context.files["records"], self.context.files["index"], self.options.name)
