"""Bringing together the mates of a BAM or CRAM file that are not neighbours, with `samtools collate`."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from kernelkit.devices.cpu import Cpu, borrow
from kernelkit.host.buffers import recycled
from kernelkit.host.errors import InputError
from kernelkit.host.files import UNREADABLE
from kernelkit.host.outputs import abandon
from kernelkit.language import dtype_of
from mapper.formats.sam.magic import BAM_MAGIC
from mapper.formats.sam.reader import in_blocks, inflated_blocks
from mapper.formats.sam.samtools import Samtools, samtools
from mapper.formats.text_block import continued, text_block
from mapper.input.bam.groups import WRAPPER_BYTES, Grouping, list_groups, wrap_records
from mapper.input.bam.lists import HostRecordList
from mapper.input.bam.neighbours import LONGEST_RECORD
from mapper.input.bam.old_records import OldRecord

log = logging.getLogger("sphyra")

COLLATE = ["collate", "-O", "-u", "--no-PG", "-"]
EMPTY_HEADER = BAM_MAGIC + bytes(8)


class Collator:
    """Records whose mates are elsewhere, kept in temporary files in `temp_dir`. `stack` removes those."""

    def __init__(self, label: str, host: Cpu, temp_dir: Path | None, stack: ExitStack) -> None:
        log.info("%s has mates that are not neighbours; collating them", label)
        self._label, self._host, self._state = label, host, np.zeros(1, dtype_of(Grouping))
        self._samtools: Samtools = stack.enter_context(samtools(COLLATE, temp_dir))
        stack.callback(abandon, self._samtools.input)
        self._write(memoryview(EMPTY_HEADER))

    @property
    def alone(self) -> int:
        """How many reads have come out without a mate."""
        return int(self._state["alone"][0])

    def _failure(self) -> InputError:
        abandon(self._samtools.input)
        reason = self._samtools.failure() or "samtools ended early"
        return InputError(f"cannot collate {self._label}: {reason}; check the room in --temp-dir")

    def _write(self, data: memoryview) -> None:
        try:
            self._samtools.input.write(data)
        except OSError:
            raise self._failure() from None

    def add(self, records: HostRecordList) -> None:
        wrapped, size = recycled(2 * len(records.data) + WRAPPER_BYTES * len(records)), np.zeros(1, np.int64)
        self._host.launch(wrap_records, 1, records.for_kernels, borrow(wrapped), borrow(size))
        self._write(wrapped[: size[0]].data)

    def _output(self, block_bytes: int) -> Iterator[bytes]:
        """Yield the wrappers' bytes, and then an empty block."""
        abandon(self._samtools.input)
        try:
            blocks = inflated_blocks(self._samtools.output)
            next(blocks, None)  # the header, which htslib gives a block of its own
            yield from in_blocks(blocks, block_bytes)
        except (EOFError, *UNREADABLE):
            raise self._failure() from None
        if self._samtools.failure():
            raise self._failure()
        yield b""

    def lists(self, block_bytes: int, position: int) -> Iterator[HostRecordList]:
        """Yield all records that were added, in an order that depends only on their names."""
        rest = np.empty(0, np.uint8)
        for block in self._output(block_bytes):
            reads = HostRecordList(data := continued(rest, text_block(block, position)), position)
            group = recycled(2 * len(data) // WRAPPER_BYTES + 1, dtype_of(OldRecord))
            arguments = len(data), not block, reads.for_kernels, borrow(group), borrow(self._state)
            self._host.launch(list_groups, 1, *arguments)
            if len(rest := data[self._state["at"][0] :]) > LONGEST_RECORD:
                raise InputError(f"cannot collate {self._label}: too many of its reads have one name")
            yield reads
