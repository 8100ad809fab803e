"""A file of reads, in any format, as a stream of chunks. Threads read, inflate and parse ahead."""

import logging
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property
from io import BufferedReader
from itertools import count, starmap
from pathlib import Path

from kernelkit.devices.cpu import Cpu
from kernelkit.host.background import Background
from kernelkit.host.buffers import recycled
from kernelkit.host.files import read_into_at, reading, unpacked
from kernelkit.host.input_file import InputFile
from mapper.formats.fastq.reader import FastqReader
from mapper.formats.gzip.inflate.guesses import Guessing, guessing_on_threads
from mapper.formats.gzip.inflate.stream import GZIP_MAGIC, GzipReader
from mapper.formats.reads import ReadChunk
from mapper.formats.sam.magic import is_bam_or_cram, lacks_last_block
from mapper.formats.sam.reader import Inflate
from mapper.formats.text_block import HEADROOM, TextBlock
from mapper.input.bam.reader import UnalignedReader
from mapper.input.conversion import without_mate_suffixes
from mapper.input.options import InputOptions

log = logging.getLogger("sphyra")

BLOCKS_AHEAD = 3
MOST_READERS, MOST_PARSERS = 3, 4  # threads, for one file


class ReadFile:
    """A FASTQ, FASTA, BAM or CRAM file, or "-" for standard input.

    `position` and `size` count bytes as stored, and a pipe has size 0. `roles` has a bit for single reads,
    first mates and second mates. With it, a BAM file is read as by bwa aln: every record of those roles is a
    single read, in the file's order.
    """

    def __init__(
        self,
        path: Path,
        host: Cpu,
        longest_read: int,
        options: InputOptions = InputOptions(),
        roles: int | None = None,
    ) -> None:
        self.roles, self.options = roles, options
        self.input_file, self.host, self._block_bytes = InputFile(path), host, options.block_bytes
        self.name, self.size, self.position = self.input_file.label, self.input_file.size, 0
        self.reads = 0  # that have been taken so far
        self.adapter_share = 0.0  # of its first reads, once they have been checked
        self._longest_read, self._closing = longest_read, ExitStack()

    @cached_property
    def unaligned(self) -> UnalignedReader | None:
        """The file as BAM or CRAM, if it is that. This waits for a pipe's first bytes."""
        if not is_bam_or_cram(self.input_file.head):
            return None
        return UnalignedReader(
            self.input_file, self.host, self._longest_read, self.roles, self.options, self._closing
        )

    def chunks(self, threads: int = 1, on_gpu: Guessing | None = None) -> Iterator[ReadChunk]:
        """Start to read ahead with about so many threads, and return the chunks. A GPU may inflate them."""
        guessing = on_gpu or guessing_on_threads(self.host, threads, self._block_bytes)

        def inflate(file: InputFile) -> Generator[TextBlock]:
            return GzipReader(file, self.host, self._block_bytes, guessing).texts()

        if self.unaligned:
            parsed = self.unaligned.chunks(inflate, min(threads, MOST_PARSERS))
        else:
            reader = FastqReader(self.name, self.host, self._longest_read)
            parsed = reader.chunks(self._texts(threads, inflate), min(threads, MOST_PARSERS))
        if self.options.conversion.bisulfite:
            parsed = ((without_mate_suffixes(chunk), position) for chunk, position in parsed)
        return starmap(self._advance, self._closing.enter_context(Background(parsed, BLOCKS_AHEAD)))

    def close(self) -> None:
        """End the threads that read ahead, without waiting for them, and close the file."""
        self._closing.close()
        self.input_file.release()

    def _advance(self, chunk: ReadChunk, position: int) -> ReadChunk:
        self.position, self.reads = position, self.reads + len(chunk.reads)
        return chunk

    def _texts(self, threads: int, inflate: Inflate) -> Generator[TextBlock]:
        with reading(self.name):
            if self.input_file.head.startswith(GZIP_MAGIC):
                yield from inflate(self.input_file)
            else:
                yield from Background(self._read_other(threads), BLOCKS_AHEAD)
        if lacks_last_block(self.input_file):  # Illumina's converter writes none
            log.warning("%s is BGZF with no end-of-file block: it may have been cut short", self.name)

    def _read_other(self, threads: int) -> Iterator[TextBlock]:
        """Yield the blocks of plain text, or of any compressed format but gzip."""
        with BufferedReader(self.input_file) as stored, unpacked(stored) as file:
            if file is stored and self.size:
                yield from self._read_plain(threads)
                return
            while True:
                buffer = recycled(HEADROOM + self._block_bytes)
                if not (size := file.readinto(buffer[HEADROOM:])):
                    return
                yield TextBlock(buffer[: HEADROOM + size], self.input_file.position)

    def _read_plain(self, threads: int) -> Iterator[TextBlock]:
        """Yield a plain file's blocks. Several threads read, as one cannot copy as fast as a GPU maps."""
        jobs: deque[Future[TextBlock]] = deque()
        with ThreadPoolExecutor(min(threads, MOST_READERS), "read") as readers:
            for offset in count(self.input_file.start, self._block_bytes):
                jobs.append(readers.submit(self._read_at, offset))
                if len(jobs) == min(threads, MOST_READERS):
                    yield (text := jobs.popleft().result())
                    if len(text.buffer) < HEADROOM + self._block_bytes:
                        return

    def _read_at(self, offset: int) -> TextBlock:
        buffer, filled = recycled(HEADROOM + self._block_bytes), HEADROOM
        while size := read_into_at(self.input_file.fileno(), buffer[filled:].data, offset):
            filled, offset = filled + size, offset + size
        return TextBlock(buffer[:filled], offset)
