"""A device with an index on it, which runs many jobs. The command and the Python API both use it."""

import logging
import time
from collections.abc import Callable, Generator, Iterator, Sequence, Set
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import pysam

from index.growth import GrowingTables
from index.loading import LOADING_KERNELS, DeviceIndex, load_index
from index.reference import with_alt_contigs
from index.tables import spare_bytes
from kernelkit.devices.choice import open_device
from kernelkit.devices.cpu import Cpu
from kernelkit.devices.device import Device, load_kernels
from kernelkit.language import Kernels
from mapper import __version__
from mapper.engine.algorithm import Algorithm, LaneSetup
from mapper.engine.budget import MemoryBudget
from mapper.engine.lane import LaneReader, LaneReaders, with_inherited_lines
from mapper.engine.progress import OnProgress, Summary
from mapper.engine.reference import IndexedReference
from mapper.engine.resources import Resources
from mapper.engine.scheduler import Scheduler
from mapper.engine.trimmer import TRIMMING_KERNELS
from mapper.formats.cram.reference import CramReference, check_reference
from mapper.formats.gzip.inflate.guesses import GUESSING_KERNELS, guessing_on_gpu
from mapper.formats.sam.encoder import EncodedBatch, OutputFormat
from mapper.formats.sam.header import HeaderLine, make_header
from mapper.formats.sam.labels import place_labels
from mapper.formats.umis import FROM_NAME
from mapper.input.kernels import READING_KERNELS
from mapper.input.lanes import Lane
from mapper.input.options import InputOptions
from mapper.input.trimming.options import TrimOptions, merges_mates
from mapper.input.windows import HostBatch
from mapper.job import Job
from mapper.output.options import CRAM, OutputOptions
from mapper.output.pipeline import OutputPipeline, paths_of, step_host, wanted_steps
from mapper.output.step import Step
from mapper.shards.writing import WriteShard

log = logging.getLogger("sphyra")

SelectBatches = Callable[[Iterator[HostBatch]], Iterator[HostBatch]]


class Session:
    """Opens its device and loads its index when a job first needs them, and keeps them until it is closed.

    A job that fails leaves it ready for the next. Once `load` has returned for an algorithm, several threads
    may run jobs with that algorithm at once. With `is_bisulfite`, the algorithms must convert their reads.
    """

    def __init__(self, prefix: Path, resources: Resources, is_bisulfite: bool = False) -> None:
        self.reference, self.resources = IndexedReference(prefix, is_bisulfite), resources
        self._closing = ExitStack()
        self._host = self._closing.enter_context(Cpu(1))
        self._step_host = self._closing.enter_context(step_host(resources.threads))
        self._cram_references: dict[Path | None, CramReference] = {}
        self._index: DeviceIndex | None = None
        self._index_with_alt: DeviceIndex | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Give up the device and its memory."""
        self._index = self._index_with_alt = None
        vars(self).pop("_growth", None)
        vars(self).pop("_genome", None)
        self._cram_references.clear()
        self._closing.close()

    @cached_property
    def device(self) -> Device:
        wanted = self.resources
        return self._closing.enter_context(open_device(wanted.device, wanted.threads, wanted.gpu_bytes))

    @cached_property
    def _memory_at_start(self) -> tuple[int, int]:
        """The device's capacity and free memory before reading, which borrows some while the index loads."""
        return self.device.capacity_bytes(), self.device.free_bytes()

    def alt_names(self, algorithm: Algorithm) -> Set[str]:
        return frozenset() if algorithm.ignores_alt else self.reference.alt_names

    def header(
        self, algorithm: Algorithm, lines: Sequence[HeaderLine], command: Sequence[str]
    ) -> pysam.AlignmentHeader:
        return make_header(self.reference.contigs, self.alt_names(algorithm), lines, command)

    def load_kernels(self, algorithm: Algorithm, others: Kernels = (), trims: bool = False) -> None:
        """Open the device, and load the kernels together, so that those not in the cache compile at once."""
        kernels = [*LOADING_KERNELS, *READING_KERNELS, *algorithm.kernels, *others]
        kernels += TRIMMING_KERNELS if trims else ()
        load_kernels(
            [*kernels, *GUESSING_KERNELS] if self.device.is_gpu else kernels, self.device, self._host
        )

    def load(self, algorithm: Algorithm) -> DeviceIndex:
        """Return the index on the device. The first algorithm decides whether it gets optional tables.

        A GPU builds them at once, which takes it little time. On a CPU they grow with the work.
        """
        device, files = self.device, self.reference.files
        if not self._index:
            grows = algorithm.gains_from_tables and not device.is_gpu
            is_lean, (capacity, free) = grows or not algorithm.gains_from_tables, self._memory_at_start
            index = load_index(device, self.reference.prefix, files, is_lean=is_lean, free=free)
            self._genome = self.reference.placed(device, index.reference)
            self._growth = GrowingTables(device, self.reference.prefix, index, is_final=not grows)
            own_bytes = self._genome.reference.packed.nbytes * self.reference.is_bisulfite
            self._index, self._resident_bytes = index, capacity - free + index.nbytes + own_bytes
        if not (names := self.alt_names(algorithm)):
            return self._index
        if not self._index_with_alt:
            reference = with_alt_contigs(device, self._index.reference, self.reference.indexed_contigs, names)
            self._index_with_alt = self._index._replace(reference=reference)
            device.synchronize()
        return self._index_with_alt

    def open_lane(
        self,
        lane: Lane,
        algorithm: Algorithm,
        output: OutputOptions = OutputOptions(),
        trimming: TrimOptions | None = None,
    ) -> LaneReader:
        options = InputOptions(
            self.resources.block_bytes,
            reference=output.reference or self.reference.fasta,
            pipes_reference=output.reference if output.format != CRAM else None,
            temp_dir=output.temp_folder,
            umi=output.umi,
            drops_umis=output.mark_duplicates and not output.umi and not algorithm.copies_comments,
            trimming=trimming,
            conversion=algorithm.conversion,
            needs_converted_reads=self.reference.needs_converted_reads,
        )
        return LaneReader(lane, algorithm, self._host, options)

    def threads(self, share: float) -> int:
        return max(round(self.resources.threads * share), 1)

    def start_reading(self, lane: LaneReader, share: float = 1) -> None:
        """Without a GPU the cores are better spent on mapping, so one thread inflates each file."""
        if not (device := self.device).is_gpu:
            lane.start(1)
            return
        beside_index = self._memory_at_start[1] - self.reference.files.nbytes
        room = beside_index - spare_bytes(device, beside_index)
        lane.start(self.threads(share), guessing_on_gpu(device, int(room * share)))

    def scheduler(
        self, lane: LaneReader, header: pysam.AlignmentHeader, output_format: OutputFormat, share: float = 1
    ) -> Scheduler[Any, Any, Any]:
        """Return a scheduler for the lane's batches, with a new pipeline and a memory budget of its own."""
        device, files, algorithm = self.device, self.reference.files, lane.algorithm
        index = self.load(algorithm)
        budget = MemoryBudget(
            device, self._resident_bytes, self.resources.limits, algorithm.batch_divisor, share
        )
        umi = lane.files[0].options.umi
        labels = place_labels(device, lane.group_id, self.reference.indexed_contigs, header.references)
        labels = labels._replace(umi_from_name=umi == FROM_NAME, turns_tags=lane.is_bam)
        setup = LaneSetup(
            index, self._growth, files.gaps, labels, budget, output_format, lane.copies_comments
        )
        pipeline = algorithm.pipeline(setup)
        device.synchronize()
        return Scheduler(pipeline, budget)

    def map_lane(
        self,
        lane: LaneReader,
        header: pysam.AlignmentHeader,
        output_format: OutputFormat,
        select: SelectBatches = iter,
        share: float = 1,
    ) -> Generator[tuple[EncodedBatch, int]]:
        """Yield the lane's records in input order, each batch with how many bytes of input are then done."""
        self.start_reading(lane, share)
        for part in lane.parts(self.device, header):
            scheduler = self.scheduler(
                lane, header, output_format._replace(are_merged=part.are_merged), share
            )
            yield from scheduler.run(select(lane.batches(part, scheduler.budget.batch_bytes)))

    def output_options(self, job: Job, share: float = 1) -> OutputOptions:
        """Return the job's options with what follows from the index, the algorithm and its share."""
        options = job.output.for_reads(job.algorithm.conversion.bisulfite, merges_mates(job.trimming))
        return replace(
            options,
            reference=options.reference or (self.reference.fasta if options.format == CRAM else None),
            preamble=job.algorithm.preamble,
            is_trimmed=bool(job.trimming),
            counts_damage=job.algorithm.counts_damage,
            sort_bytes=max(int(options.sort_memory() * share), 1),
        )

    def _shard_writer(self, job: Job) -> WriteShard | None:
        if not job.shard:
            return None
        files, alt_names = self.reference.files, sorted(self.alt_names(job.algorithm))
        setup = __version__, job.algorithm.options, files.contigs, files.primary, files.cumulative, alt_names
        return WriteShard(self.output_options(job), job.shard, (*setup, job.output.umi, *job.preparation()))

    def _steps_of(self, job: Job) -> list[Step[Any]]:
        return wanted_steps(self.output_options(job), self._shard_writer(job))

    def digest_of(self, job: Job) -> str:
        files = self.reference.files
        return job.digest((files.primary, files.cumulative, sorted(self.alt_names(job.algorithm))))

    def header_of(self, job: Job, lines: Sequence[HeaderLine] | None = None) -> pysam.AlignmentHeader:
        """Return the job's header. `lines` replace its own, once those of a BAM file of reads are known."""
        digest = self.digest_of(job) if job.output.plain_file else ""
        contigs, alt_names = self.reference.contigs, self.alt_names(job.algorithm)
        return make_header(contigs, alt_names, lines or job.lines(), job.command, digest)

    def inputs_of(self, job: Job) -> list[Path]:
        """Return the files that no output of the job may overwrite."""
        return [*job.inputs(), *self.reference.paths()]

    def outputs_of(self, job: Job) -> list[Path]:
        return [
            path for paths in paths_of(self._steps_of(job), self.header_of(job)) for path in paths.values()
        ]

    def _cram_reference(self, options: OutputOptions) -> CramReference | None:
        """Return a CRAM file's reference, after `load`. Jobs share it, since making it reads the genome."""
        if options.format != CRAM:
            return None
        reference = self._cram_references.get(fasta := options.reference)
        if not reference or reference.has_failed():  # the FASTA may have been put right since
            reference = CramReference(
                self.reference.on_host(self.device, self._genome), fasta, self.resources.threads
            )
            self._cram_references[fasta] = self._closing.enter_context(reference)
        return reference

    def prepare(self, job: Job) -> None:
        """Do what jobs like this one share, so that a failure of it is no single job's."""
        if (options := self.output_options(job)).format == CRAM and options.reference:
            check_reference(options.reference, self.header_of(job))
        kernels = [kernel for step in self._steps_of(job) for kernel in step.kernels()]
        self.load_kernels(job.algorithm, kernels, bool(job.trimming))
        self.load(job.algorithm)
        if cram_reference := self._cram_reference(options):
            cram_reference.wait()

    def run(self, job: Job, on_progress: OnProgress = lambda *_: None, share: float = 1) -> Summary:
        """Run a job to its end. Its files and options are checked before anything is compiled or loaded.

        While other jobs run too, `share` is this one's part of the threads and the memory.
        """
        algorithm, lines, options = job.algorithm, job.lines(), self.output_options(job, share)
        with ExitStack() as stack:
            lanes = LaneReaders(
                job.lanes,
                partial(self.open_lane, algorithm=algorithm, output=options, trimming=job.trimming),
                stack,
            )
            header, shard = self.header_of(job), self._shard_writer(job)
            output = OutputPipeline(options, header, self.inputs_of(job), stack, shard)
            self.load_kernels(algorithm, output.kernels, bool(job.trimming))
            output.stopwatch.end_phase("start")

            summary = Summary(self.device.name, time.perf_counter(), algorithm.interleaved)
            self.start_reading(lanes.first, share)  # it goes on while the index loads
            if (all_lines := with_inherited_lines(lanes, lines)) != lines:
                header = self.header_of(job, all_lines)
            self.load(algorithm)
            self._growth.announce(lanes.expected_bases() // (job.shard.shards if job.shard else 1))
            output_format = output.start(
                self.device,
                self._step_host,
                header,
                self._genome,
                self._cram_reference(options),  # only now, since its threads would slow the loading
                job.command,
                self.threads(share),
                summary,
                on_progress,
            )
            output.stopwatch.end_phase("load the index")

            select, before = shard.own_batches if shard else iter, 0
            for lane in stack.enter_context(closing(iter(lanes))):
                summary.is_paired |= len(lane.files) == 2
                with lane, closing(self.map_lane(lane, header, output_format, select, share)) as batches:
                    for batch, position in batches:
                        output.take(
                            batch, "mapping", (before + position) / lanes.size if lanes.size else None
                        )
                summary.add_trimming(lane.trim_totals())
                summary.adapter_share = max(summary.adapter_share, lane.files[0].adapter_share)
                if not lane.files[0].reads and len(job.lanes) > 1:
                    log.warning("the lane %s has no reads", " and ".join(file.name for file in lane.files))
                before += sum(file.size for file in lane.files)
            output.stopwatch.end_phase("map")
            output.finish()
        return summary.ended()
