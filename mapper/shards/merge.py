"""Joining shards into the output of one run."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from index.fasta import read_genome
from index.reference import place_reference
from kernelkit.devices.choice import open_device
from kernelkit.devices.device import Device, load_kernels
from kernelkit.host.background import Background
from kernelkit.host.errors import InputError
from kernelkit.language import u8
from mapper.engine.budget import MemoryBudget, in_parts
from mapper.engine.progress import OnProgress, Summary
from mapper.engine.resources import Resources
from mapper.formats.cram.reference import CramReference
from mapper.formats.gzip.deflate.text import WORD_BYTES
from mapper.formats.sam.contigs import PlacedGenome
from mapper.formats.sam.encoder import EncodedBatch, OutputFormat, Records, packaged
from mapper.formats.sam.read_groups import samples_in
from mapper.output.options import CRAM, OutputOptions
from mapper.output.pipeline import OutputPipeline, step_host
from mapper.output.records import CopyRecords
from mapper.output.sample_names import SAMPLE_MARK, folders_made, for_sample, is_by_sample
from mapper.shards.reading import ShardBatch, batches_in_order, find_reads, merged_header, open_shards

BATCH_DIVISOR = 4  # on a GPU
MERGE_KERNELS = (find_reads,)


def encoded_again(device: Device, output_format: OutputFormat, batch: ShardBatch) -> EncodedBatch:
    """Return a shard's batch as if it had just been mapped on the device."""

    def work(batch: ShardBatch) -> EncodedBatch:
        data = device.empty(u8, len(batch.data) + WORD_BYTES)
        device.copy_in(data.part(0, len(batch.data)), batch.data)
        records = Records(data, len(batch.data), device.upload(batch.starts), len(batch.starts) - 1)
        return packaged(device, output_format, records, records, batch.mapped, batch.properly_paired)

    return next(in_parts(work, batch, lambda _: ()))


def merge_shards(
    paths: Sequence[Path],
    options: OutputOptions,
    resources: Resources,
    command: Sequence[str] = ("sphyra",),
    on_progress: OnProgress = lambda *_: None,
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
        output = OutputPipeline(options, header, paths, stack, writer=CopyRecords(options))
        device = stack.enter_context(open_device(resources.device, resources.threads, resources.gpu_bytes))
        load_kernels([*MERGE_KERNELS, *output.kernels], device, host)
        output.stopwatch.end_phase("start")

        summary, total = Summary(device.name, time.perf_counter()), sum(shards[0].manifest.windows)
        genome, cram_reference = None, None
        if options.format == CRAM and options.reference:
            stored = read_genome(options.reference)
            genome = PlacedGenome(stored, place_reference(device, stored.contigs, stored.packed))
            cram_reference = stack.enter_context(CramReference(stored, options.reference, resources.threads))
        output_format = output.start(
            device, host, header, genome, cram_reference, command, resources.threads, summary, on_progress
        )
        divisor = BATCH_DIVISOR if device.is_gpu else 1
        resident = device.capacity_bytes() - device.free_bytes()
        batch_bytes = MemoryBudget(device, resident, resources.limits, divisor).batch_bytes()
        with Background(
            batches_in_order(host, shards, header.lengths, batch_bytes), device.workers
        ) as batches:
            for batch in device.in_order(partial(encoded_again, device, output_format), batches):
                output.take(batch, "merging", (summary.reads + batch.reads) / max(total, 1))
        output.stopwatch.end_phase("merge")
        output.finish()
    return summary.ended()
