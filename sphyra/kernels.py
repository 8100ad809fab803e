"""All of Sphyra's kernels, gathered from the lists of its pipelines, for compiling them ahead of time."""

from collections.abc import Collection

from align.api.kernels import LIBRARY_KERNELS
from index.api import QUERY_KERNELS
from index.bisulfite import convert_bases
from index.building import BUILDING_KERNELS
from index.letters import encode_letters
from index.loading import LOADING_KERNELS
from kernelkit.compiler.processes import GPU_TARGET, Build
from kernelkit.language import Kernel, Kernels
from mapper.aln.pipeline import Aln
from mapper.aln.two_steps import FirstStep, SecondStep
from mapper.engine.trimmer import TRIMMING_KERNELS
from mapper.evaluate.differences import compare_reads
from mapper.formats.gzip.inflate.guesses import GUESSING_KERNELS
from mapper.input.bam.reader import BAM_KERNELS
from mapper.input.kernels import READING_KERNELS
from mapper.mem.kernels import BISULFITE_KERNELS, MEM_KERNELS
from mapper.output.options import OutputOptions
from mapper.output.pipeline import all_steps
from mapper.shards.merge import MERGE_KERNELS
from mapper.shards.writing import add_checksums


def all_kernels() -> list[Kernel[...]]:
    lists: list[Kernels] = [
        BUILDING_KERNELS,
        LOADING_KERNELS,
        QUERY_KERNELS,
        READING_KERNELS,
        BAM_KERNELS,
        TRIMMING_KERNELS,
        GUESSING_KERNELS,
        MEM_KERNELS,
        BISULFITE_KERNELS,
        *(algorithm.kernels for algorithm in (Aln, FirstStep, SecondStep)),
        *(step.kernels() for step in all_steps(OutputOptions())),
        MERGE_KERNELS,
        LIBRARY_KERNELS,
        [encode_letters, convert_bases, add_checksums, compare_reads],
    ]
    return list(dict.fromkeys(kernel for kernels in lists for kernel in kernels))


def builds_for(targets: Collection[str]) -> list[Build]:
    """Return a build of every kernel for each of the targets that can run it."""
    return [
        Build(kernel, target)
        for kernel in all_kernels()
        for target in targets
        if not (kernel.host_only and target.startswith(GPU_TARGET))
    ]
