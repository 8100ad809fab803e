"""One run on several machines. Shard i of n maps windows i, i + n and so on, and only parses the others.

A comment in its header says what `merge` needs. As that is known only at the end, its records wait in a
temporary file.
"""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

import numpy as np
import pysam

from kernelkit.arithmetic import scramble
from kernelkit.devices.cpu import Cpu, borrow
from kernelkit.host.errors import InputError
from kernelkit.host.outputs import ScratchFile
from kernelkit.language import Array, host_kernel, i64, inline, load_word, u8, unsigned_shift, wrapping_add
from mapper.formats.gzip import bgzf
from mapper.formats.reads import Read
from mapper.formats.sam.header import SHARD_MARK
from mapper.formats.sam.writers import Write
from mapper.input.windows import HostBatch

FORMAT = 1
DIGEST_LETTERS = 32


class Shard(NamedTuple):
    number: int  # from 1
    shards: int


class Manifest(NamedTuple):
    format: int
    number: int
    shards: int
    setup: str  # a digest of the version, the index, the options and the header
    reads: str  # and one of the whole input
    windows: list[int]  # how many reads each of the whole run's has
    size: int  # of this shard's records, uncompressed


def manifest_in(header_text: str, name: str) -> Manifest:
    lines = [line for line in header_text.split("\n") if line.startswith(SHARD_MARK)]
    if not lines:
        raise InputError(f"{name} is no shard: it was not made with --shard")
    try:
        fields = json.loads(lines[-1].removeprefix(SHARD_MARK))
        if fields["format"] > FORMAT:
            raise InputError(f"{name} was made by a later Sphyra; merge it with that")
        manifest = Manifest(**fields)
        counts = manifest.number - 1, manifest.shards - manifest.number, *manifest.windows
        if all(isinstance(count, int) and count >= 0 for count in counts):
            return manifest
    except (KeyError, TypeError, ValueError):
        pass
    raise InputError(f"{name} is damaged: its header's note on the shard cannot be read")


@inline
def mixed(state: int, text: Array[u8], size: int) -> int:
    for at in range(0, size - 7, 8):
        state = wrapping_add(state << 7 | unsigned_shift(state, 57), load_word(text, at))
    for at in range(size & ~7, size):
        state = wrapping_add(state << 7 | unsigned_shift(state, 57), text[at])
    return scramble(state)


@host_kernel
def add_checksums(_item: int, text: Array[u8], reads: Array[Read], count: int, total: Array[i64]) -> None:
    """A sum, so that it does not depend on how the reads were cut into runs."""
    for number in range(count):
        read = reads[number]
        state = mixed(4 * read.rank + read.role, text + read.name, read.name_length)
        state = mixed(mixed(state, text + read.comment, read.comment_length), text + read.bases, read.length)
        total[0] = wrapping_add(
            total[0], mixed(state, text + read.qualities, read.length * read.has_qualities)
        )


class Sharding:
    def __init__(self, shard: Shard, setup: object, host: Cpu) -> None:
        self.shard, self.host, self.windows = shard, host, list[int]()
        self.setup, self.reads = hashlib.sha256(ascii(setup).encode()), hashlib.sha256()

    def own(self, batches: Iterator[HostBatch]) -> Iterator[HostBatch]:
        """Another shard's window is left empty, and so only moves the ordinals on."""
        checksum = np.zeros(1, np.int64)
        for batch in batches:
            for chunk in (chunk for paired in batch.paired_chunks for chunk in paired):
                self.host.launch(
                    add_checksums,
                    1,
                    borrow(chunk.text),
                    borrow(chunk.reads),
                    len(chunk.reads),
                    borrow(checksum),
                )
            is_own = len(self.windows) % self.shard.shards == self.shard.number - 1
            if batch.closes_window:
                self.windows.append(batch.singles + 2 * batch.pairs)
                self.reads.update(checksum.tobytes())
            if is_own or batch.closes_window:
                yield batch if is_own else batch._replace(paired_chunks=[])

    @contextmanager
    def writer(
        self,
        open_output: Callable[[pysam.AlignmentHeader], AbstractContextManager[Write]],
        header: pysam.AlignmentHeader,
        waiting: ScratchFile,
    ) -> Iterator[Write]:
        size = 0

        def keep(blocks: memoryview) -> None:
            nonlocal size
            size += bgzf.text_size(blocks)
            waiting.append(blocks)

        yield keep
        digests = (digest.hexdigest()[:DIGEST_LETTERS] for digest in (self.setup, self.reads))
        note = json.dumps(
            Manifest._make([FORMAT, *self.shard, *digests, self.windows, size])._asdict(),
            separators=(",", ":"),
        )
        with open_output(pysam.AlignmentHeader.from_text(f"{header}{SHARD_MARK}{note}\n")) as write:
            for data in waiting.contents():
                write(memoryview(data))
