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
from mapper.engine.budget import Allowance, in_parts
from mapper.formats.gzip.deflate.text import WORD_BYTES
from mapper.formats.sam.encoder import Encoded, Form, Records, packaged
from mapper.job import Job, OnProgress, Summary
from mapper.output.pipeline import Delivery
from mapper.shards.reading import Batch, batches_in_order, merged_header, open_shards

BATCH_DIVISOR = 4


def encoded_again(device: Device, form: Form, batch: Batch) -> Encoded:
    def work(batch: Batch) -> Encoded:
        data = device.empty(u8, len(batch.data) + WORD_BYTES)
        device.copy_in(data.part(0, len(batch.data)), batch.data)
        records = Records(data, len(batch.data), device.upload(batch.starts), len(batch.starts) - 1)
        return packaged(device, form, records, records, batch.mapped, batch.properly_paired)

    return next(in_parts(work, batch, lambda _: ()))


def merge_shards(paths: Sequence[Path], job: Job, on_progress: OnProgress) -> Summary:
    with ExitStack() as stack:
        host = stack.enter_context(Cpu(1))
        shards = open_shards(paths, job.wishes.reference, stack)
        header = merged_header(shards[0], job.command)
        delivery = Delivery(job.output, job.wishes, paths, header, job.threads, stack)
        device = stack.enter_context(open_device(job.device, job.threads, job.gpu_bytes))
        delivery.prepare(device, header)
        delivery.passed("start")

        summary, total = Summary(device.name, started=time.perf_counter()), sum(shards[0].manifest.windows)
        batch_bytes = Allowance(device, job.limits, BATCH_DIVISOR if device.is_gpu else 1).batch_bytes()
        batches = Background(batches_in_order(host, shards, header.lengths, batch_bytes), device.workers)
        for encoded in device.in_order(partial(encoded_again, device, delivery.begin()), batches):
            delivery.take(encoded)
            summary.count(encoded)
            on_progress(summary.progress(), summary.reads / total)
        delivery.passed("merge")
        summary.duplicates = delivery.finish(job.command, on_progress)
    return summary.ended()
