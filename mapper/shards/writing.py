"""Writing a shard. Shard i of n maps windows i, i + n and so on, and only parses the others.

Its manifest is known only at the end but belongs in the header, so its records wait in a temporary file.
"""

import hashlib
from collections.abc import Iterator

import numpy as np
import pysam

from kernelkit.devices.cpu import borrow
from kernelkit.language import (
    Array,
    Kernels,
    host_kernel,
    i64,
    u8,
    wrapping_add,
)
from mapper.formats.gzip import bgzf
from mapper.formats.gzip.deflate.kernels import DEFLATE_KERNELS
from mapper.formats.hashes import mixed
from mapper.formats.reads import Read
from mapper.formats.sam.encoder import BAM_BLOCKS, EncodedBatch, OutputFormat
from mapper.formats.sam.header import SHARD_MARK
from mapper.input.trimming.adapters import WARNING_SHARE
from mapper.input.windows import HostBatch
from mapper.output.files import OutputFiles
from mapper.output.options import OutputOptions
from mapper.output.records import RecordsFile
from mapper.shards.manifest import FORMAT, Manifest, Shard

DIGEST_LETTERS = 32


@host_kernel
def add_checksums(_item: int, text: Array[u8], reads: Array[Read], count: int, total: Array[i64]) -> None:
    """Add a hash of each read to the total. A sum does not depend on how the reads were cut into chunks."""
    for number in range(count):
        read = reads[number]
        state = mixed(4 * read.rank + read.role, text + read.name, read.name_length)
        state = mixed(mixed(state, text + read.comment, read.comment_length), text + read.bases, read.length)
        total[0] = wrapping_add(
            total[0], mixed(state, text + read.qualities, read.length * read.has_qualities)
        )


class WriteShard(RecordsFile):
    """The step that takes the place of the records' writer. `setup` is all that the shards must agree on."""

    def __init__(self, options: OutputOptions, shard: Shard, setup: object) -> None:
        super().__init__(options)
        self.shard, self.windows, self.size = shard, list[int](), 0
        self.merged_windows = list[int]()
        self.setup, self.reads = hashlib.sha256(ascii(setup).encode()), hashlib.sha256()

    def is_wanted(self) -> bool:
        return True

    def kernels(self) -> Kernels:
        return (add_checksums, *DEFLATE_KERNELS)

    def prepare(self, files: OutputFiles, header: pysam.AlignmentHeader) -> None:
        self.waiting = files.scratch_file()

    def batch_format(self) -> OutputFormat:
        return BAM_BLOCKS

    def own_batches(self, batches: Iterator[HostBatch]) -> Iterator[HostBatch]:
        """Yield this shard's batches. Another shard's window comes as one empty batch, to keep the count."""
        host, checksum = self.context.host, np.zeros(1, np.int64)
        for batch in batches:
            for text, reads in (chunk for paired in batch.paired_chunks for chunk in paired):
                host.launch(add_checksums, 1, borrow(text), borrow(reads), len(reads), borrow(checksum))
            is_own = len(self.windows) % self.shard.shards == self.shard.number - 1
            if batch.closes_window:
                self.merged_windows += [len(self.windows)] * batch.are_merged
                self.windows.append(batch.singles + 2 * batch.pairs)
                self.reads.update(checksum.tobytes())
            if is_own or batch.closes_window:
                yield batch if is_own else batch._replace(paired_chunks=[])

    def take(self, batch: EncodedBatch, found: None) -> None:
        self.size += bgzf.text_size(batch.data.data)
        self.waiting.append(batch.data.data)

    def end_input(self) -> None:
        header = str(self.context.header)
        self.setup.update(header.rpartition("@PG\t")[0].encode())  # the last line has this shard's command
        setup, reads = (digest.hexdigest()[:DIGEST_LETTERS] for digest in (self.setup, self.reads))
        trimming, share = self.context.summary.trimming, self.context.summary.adapter_share
        manifest = Manifest(FORMAT, *self.shard, setup, reads, self.windows, self.size)._replace(
            merged_windows=self.merged_windows,
            trimming=trimming.stored() if trimming else None,
            adapter_share=share * (share >= WARNING_SHARE),
            is_bisulfite=self.options.is_bisulfite,
        )
        self.open(pysam.AlignmentHeader.from_text(f"{header}{SHARD_MARK}{manifest.note()}\n"))
        for data in self.waiting.contents():
            self.write(memoryview(data))
