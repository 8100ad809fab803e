"""Joining shards into the output of one run."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from kernelkit.devices.choice import open_device
from kernelkit.devices.cpu import Cpu
from kernelkit.devices.device import Device
from kernelkit.host.background import Background
from kernelkit.language import u8
from mapper.engine.budget import MemoryBudget, in_parts
from mapper.formats.gzip.deflate.text import WORD_BYTES
from mapper.formats.sam.encoder import EncodedBatch, OutputFormat, Records, packaged
from mapper.job import Job, OnProgress, Summary
from mapper.output.pipeline import OutputPipeline
from mapper.shards.reading import ShardBatch, batches_in_order, merged_header, open_shards

BATCH_DIVISOR = 4


def encoded_again(device: Device, output_format: OutputFormat, batch: ShardBatch) -> EncodedBatch:
    def work(batch: ShardBatch) -> EncodedBatch:
        data = device.empty(u8, len(batch.data) + WORD_BYTES)
        device.copy_in(data.part(0, len(batch.data)), batch.data)
        records = Records(data, len(batch.data), device.upload(batch.starts), len(batch.starts) - 1)
        return packaged(device, output_format, records, records, batch.mapped, batch.properly_paired)

    return next(in_parts(work, batch, lambda _: ()))


def merge_shards(paths: Sequence[Path], job: Job, on_progress: OnProgress) -> Summary:
    with ExitStack() as stack:
        host = stack.enter_context(Cpu(1))
        shards = open_shards(paths, job.output_options.reference, stack)
        header = merged_header(shards[0], job.command)
        output = OutputPipeline(job.output, job.output_options, paths, header, job.threads, stack)
        device = stack.enter_context(open_device(job.device, job.threads, job.gpu_bytes))
        output.prepare(device, header)
        output.passed("start")

        summary, total = Summary(device.name, started=time.perf_counter()), sum(shards[0].manifest.windows)
        batch_bytes = MemoryBudget(device, job.limits, BATCH_DIVISOR if device.is_gpu else 1).batch_bytes()
        batches = Background(batches_in_order(host, shards, header.lengths, batch_bytes), device.workers)
        for encoded in device.in_order(partial(encoded_again, device, output.begin()), batches):
            output.take(encoded)
            summary.count(encoded)
            on_progress(summary.progress(), summary.reads / total)
        output.passed("merge")
        summary.duplicates = output.finish(job.command, on_progress)
    return summary.ended()
