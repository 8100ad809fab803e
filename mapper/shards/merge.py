"""Joining shards into the output of one run."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pysam

from index.bisulfite import restore_bases
from index.fasta import Genome, read_genome
from index.reference import place_reference
from kernelkit.devices.choice import open_device
from kernelkit.devices.device import Device, load_kernels
from kernelkit.host.background import Background
from kernelkit.host.errors import InputError
from kernelkit.language import WORD_BYTES, Array, Kernels, i64, u8
from mapper.engine.budget import MemoryBudget, in_parts
from mapper.engine.progress import OnProgress, Summary
from mapper.engine.reference import IndexedReference
from mapper.engine.resources import Resources
from mapper.formats.cram.reference import CramReference, check_contigs
from mapper.formats.sam.contigs import PlacedGenome
from mapper.formats.sam.encoder import EncodedBatch, OutputFormat, Records, packaged
from mapper.formats.sam.read_groups import samples_in
from mapper.output.options import CRAM, OutputOptions
from mapper.output.pipeline import OutputPipeline, step_host
from mapper.output.records import CopyRecords
from mapper.output.sample_names import SAMPLE_MARK, folders_made, for_sample, is_by_sample
from mapper.shards.checking import UNSOUND, check_read
from mapper.shards.reading import ShardBatch, batches_in_order, find_reads, merged_header, open_shards

log = logging.getLogger("sphyra")

NAME_BASES = "name its index with --index, or its FASTA with --reference"
BATCH_DIVISOR = 4  # on a GPU
MOST_INFLATERS = 64  # threads, for all shards together; each holds some blocks of text
CPU_THREADS_PER_INFLATER = 4
MERGE_KERNELS: Kernels = (find_reads, check_read)


def encoded_again(
    device: Device, output_format: OutputFormat, lengths: Array[i64], batch: ShardBatch
) -> EncodedBatch:
    """Return a shard's batch as if it had just been mapped on the device."""

    def work(batch: ShardBatch) -> EncodedBatch:
        size, totals = int(batch.starts[-1]), device.zeros(i64, UNSOUND + 1)
        device.copy_in(data := device.empty(u8, size + WORD_BYTES), *batch.parts)
        records = Records(data, size, device.upload(batch.starts), len(batch.starts) - 1)
        device.launch(check_read, records.reads, records, lengths, len(lengths), totals)
        mapped, proper, is_unsound = device.download(totals).tolist()
        if is_unsound:
            raise batch.shard.changed()
        return packaged(
            device, output_format._replace(are_merged=batch.are_merged), records, records, mapped, proper
        )

    return next(in_parts(work, batch, lambda _: ()))


def needs_bases(options: OutputOptions, has_source: bool) -> bool:
    """Return whether the outputs need the reference's bases or gain from them. Refuse to go without."""
    needs = {
        "CRAM needs the reference's bases": options.format == CRAM,
        "--known-sites needs the reference's bases": options.known_sites,
        "--methylation needs the reference's bases": options.methylation,
        "--control-contig needs the reference's bases": options.call_options.control_contig,
        "--qc must know where the reference has N": options.qc and options.sort,
    }
    need = next(filter(needs.get, needs), None)
    if need and not has_source:
        raise InputError(f"{need}; {NAME_BASES}")
    gains = options.sort and options.has_statistics
    if gains and options.is_bisulfite and not has_source:
        log.warning("methylation is not reported without the reference's bases; %s", NAME_BASES)
    return has_source and bool(need or gains)


def genome_for(
    device: Device, header: pysam.AlignmentHeader, source: IndexedReference | Path
) -> tuple[PlacedGenome, Callable[[], Genome]]:
    """Return the reference on the device, from an index or a FASTA, and a call that gives it on the host."""
    if isinstance(source, Path):
        stored, name, role = read_genome(source), source, "the index's reference"
        bases = place_reference(device, stored.contigs, stored.packed)
        placed = PlacedGenome(stored.contigs, stored.gaps, bases)
        on_host = partial(Genome, stored.contigs, stored.gaps, stored.packed)
    else:
        files, name, role = source.files, source.prefix, "the shards' index"
        placed = source.placed(device, place_reference(device, files.contigs, files.packed))
        on_host = partial(source.on_host, device, placed)
    check_contigs(name, {contig.name: contig.length for contig in placed.contigs}, header, role)
    return placed, on_host


def merge_shards(
    paths: Sequence[Path],
    options: OutputOptions,
    resources: Resources,
    command: Sequence[str] = ("sphyra",),
    on_progress: OnProgress = lambda *_: None,
    index: Path | None = None,
) -> Summary:
    """Pass the shards' records through the output steps, in the order of the run that they are parts of."""
    with ExitStack() as stack:
        host = stack.enter_context(step_host(resources.threads))
        shards = open_shards(paths, options.reference, stack)
        header = merged_header(shards[0], command)
        if is_by_sample(pattern := options):
            if len(samples := samples_in(header)) != 1:
                raise InputError(f"{SAMPLE_MARK} needs shards of one sample, but these have {len(samples)}")
            options = for_sample(pattern, samples[0])
            stack.enter_context(folders_made(pattern, options))
        manifest = shards[0].manifest
        are_merged = any(shard.manifest.merged_windows for shard in shards)
        options = options.for_reads(manifest.is_bisulfite, are_merged)
        options = replace(options, is_trimmed=bool(manifest.trimming))
        indexed = IndexedReference(index, manifest.is_bisulfite) if index else None
        if indexed and options.format == CRAM:
            options = replace(options, reference=options.reference or indexed.fasta)
        source, inputs = indexed or options.reference, [*paths, *(indexed.paths() if indexed else ())]
        source = source if needs_bases(options, bool(source)) else None
        output = OutputPipeline(options, header, inputs, stack, writer=CopyRecords(options))
        device = stack.enter_context(open_device(resources.device, resources.threads, resources.gpu_bytes))
        load_kernels([*MERGE_KERNELS, *output.kernels, *[restore_bases] * options.is_bisulfite], device, host)
        output.stopwatch.end_phase("start")

        summary, total = Summary(device.name, time.perf_counter()), sum(manifest.windows)
        summary.add_trimming(manifest.trim_totals())
        summary.adapter_share = manifest.adapter_share
        genome, cram_reference = None, None
        if source:
            genome, on_host = genome_for(device, header, source)
            if options.format == CRAM:
                cram_reference = CramReference(on_host(), options.reference, resources.threads)
                stack.enter_context(cram_reference)
        output_format = output.start(
            device, host, header, genome, cram_reference, command, resources.threads, summary, on_progress
        )
        divisor = BATCH_DIVISOR if device.is_gpu else 1
        resident = device.capacity_bytes() - device.free_bytes()
        batch_bytes = MemoryBudget(device, resident, resources.limits, divisor).batch_bytes()
        encode = partial(
            encoded_again, device, output_format, device.upload(np.array(header.lengths, np.int64))
        )
        device.synchronize()
        inflaters = resources.threads // (1 if device.is_gpu else CPU_THREADS_PER_INFLATER)
        for shard in shards:
            shard.start(
                host, max(min(inflaters, MOST_INFLATERS // len(shards)), 1), resources.block_bytes, stack
            )
        with Background(batches_in_order(shards, batch_bytes), device.workers) as batches:
            for batch in device.in_order(encode, batches):
                output.take(batch, "merging", (summary.reads + batch.reads) / max(total, 1))
        output.stopwatch.end_phase("merge")
        output.finish()
    return summary.ended()
