"""Reading a SAM, BAM or CRAM file as uncompressed BAM: in blocks for kernels, or as pysam's records.

BAM is inflated here. Anything else, and a file that must be sorted by name, passes through samtools first.
Nothing here changes a setting of the process, such as htslib's verbosity or the environment.
"""

import os
import struct
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing, suppress
from functools import partial
from io import BufferedReader
from itertools import chain
from pathlib import Path
from typing import IO, Any, Self, TypeVar

import pysam
from isal import igzip

from kernelkit.host.background import Background
from kernelkit.host.errors import InputError
from kernelkit.host.files import UNREADABLE, unpacked
from kernelkit.host.input_file import PIPE_BYTES, InputFile
from kernelkit.host.outputs import abandon
from mapper.formats.gzip import bgzf
from mapper.formats.sam.magic import (
    BAM_MAGIC,
    CRAM_MAGIC,
    is_bam,
    is_bam_or_cram,
    lacks_last_block,
)
from mapper.formats.sam.samtools import Samtools, samtools
from mapper.formats.text_block import TextBlock, text_block

T = TypeVar("T")
Inflate = Callable[[InputFile], Generator[TextBlock]]  # yields the text of the rest of a gzip file

BLOCK_BYTES = 1 << 20
BLOCKS_AHEAD = 4
LONGEST_LINE = 64 << 20  # of SAM text
SORT_MEMORY = "500M"
TRUNCATED = "the file is truncated"
NO_END_BLOCK = "the file is truncated: it has no end-of-file block"


class UnreadableError(InputError):
    """A file is not whole and valid. The `reason` lets a caller word the message for its own options."""

    def __init__(self, file: InputFile, reason: str) -> None:
        hint = "; CRAM needs its reference, which --reference names" if CRAM_MAGIC.match(file.head) else ""
        super().__init__(f"{file.label} is not whole, valid SAM, BAM or CRAM: {reason}{hint}")
        self.reason = reason


def feed(pipe: IO[bytes], blocks: Iterable[bytes]) -> Future[None]:
    """Write the blocks to a pipe and close it, on a thread of their own.

    The future has the outcome by the time that the pipe's reader sees its end.
    """
    fed: Future[None] = Future()

    def write() -> None:
        try:
            for block in blocks:
                pipe.write(block)
                pipe.flush()
        except BaseException as error:
            fed.set_exception(error)
        else:
            fed.set_result(None)
        abandon(pipe)

    threading.Thread(target=write, daemon=True).start()
    return fed


def stored_blocks(file: Any) -> Iterator[bytes]:
    return iter(partial(file.read, PIPE_BYTES), b"")


def sam_text(file: InputFile) -> Iterator[bytes]:
    """Yield a SAM file's text. Refuse an endless line, which htslib would read until memory ends."""
    length, stored = 0, BufferedReader(file)
    try:
        for block in stored_blocks(unpacked(stored)):
            length = len(block) - block.rfind(b"\n") - 1 + (0 if b"\n" in block else length)
            if length > LONGEST_LINE:
                raise UnreadableError(file, f"a line is longer than {LONGEST_LINE >> 20} MiB")
            yield block
    finally:
        with suppress(ValueError):  # the file may be closed by now
            stored.detach()


def inflated_blocks(file: Any) -> Iterator[bytes]:
    """Yield the data of each BGZF block, so that all that lies before a damaged one can be used."""
    while start := file.read(len(bgzf.HEADER) + 2):
        if len(start) < len(bgzf.HEADER) + 2:
            raise EOFError
        if not bgzf.START.match(start):
            raise OSError(bgzf.NOT_BGZF)
        yield igzip.decompress(start + file.read(max(bgzf.block_size(start, 0) - len(start), 0)))


def in_blocks(pieces: Iterable[bytes], size: int) -> Iterator[bytes]:
    """Yield the bytes in blocks of this size, and then any that are left."""
    data = bytearray()
    for piece in pieces:
        data += piece
        while len(data) >= size:
            yield bytes(data[:size])
            del data[:size]
    if data:
        yield bytes(data)


def decoded_records(header: bytes, blocks: Iterable[bytes]) -> Generator[pysam.AlignedSegment]:
    """Yield the records in uncompressed BAM. A malformed one raises OSError or ValueError."""
    outlet, intake = os.pipe()
    fed = feed(os.fdopen(intake, "wb"), chain([header], blocks))
    try:
        with os.fdopen(outlet, "rb") as pipe:
            file = pysam.AlignmentFile(pipe, check_sq=False)
        try:
            yield from file.fetch(until_eof=True)
        finally:
            with suppress(OSError):  # it repeats a failure to read
                file.close()
    except OSError:
        if fed.done() and isinstance(fed.exception(), InputError):
            fed.result()  # the blocks' own failure tells more than htslib's
        raise
    fed.result()


class BamReader:
    """An open file whose header has been read. Its rest is taken once, by `blocks`, `texts` or `records`.

    With `sort_in`, a prefix for temporary files, the records come sorted by name. `reference` is for CRAM.
    """

    def __init__(self, file: InputFile, reference: Path | None = None, sort_in: Path | None = None) -> None:
        self.file = file
        self._converter: Samtools | None = None
        with ExitStack() as stack:
            if sort_in or not is_bam(file.head):
                command = ["sort", "-N", "-m", SORT_MEMORY, "-T", str(sort_in)] if sort_in else ["view"]
                command += ["--reference", str(reference)] if reference else []
                self._converter = converter = stack.enter_context(samtools([*command, "-u", "--no-PG", "-"]))
                self._fed = feed(
                    converter.input, stored_blocks(file) if is_bam_or_cram(file.head) else sam_text(file)
                )
            source = self._converter.output if self._converter else file
            self._inflated, self._unread = self._checked(inflated_blocks(source)), bytearray()
            self._read_header()
            self._closing = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    def unreadable(self, reason: str) -> UnreadableError:
        return UnreadableError(self.file, reason)

    def _raise_refusal(self, converter: Samtools | None) -> None:
        """If the feeding has refused the text, say why. The converter saw only that its input was cut."""
        if converter and self._fed.done() and isinstance(self._fed.exception(), InputError):
            self._fed.result()

    def _checked(self, blocks: Iterator[T]) -> Iterator[T]:
        """Yield the file's inflated blocks. Raise UnreadableError if they fail, or the file is not whole."""
        converter = self._converter
        try:
            yield from blocks
            if converter and not converter.failure():
                self._fed.result()
        except EOFError:
            self._raise_refusal(converter)
            raise self.unreadable((converter and converter.failure()) or TRUNCATED) from None
        except UNREADABLE as error:
            raise self.unreadable(f"the file is damaged ({error})") from None
        if converter and (reason := converter.failure()):
            self._raise_refusal(converter)
            raise self.unreadable(reason)
        if lacks_last_block(self.file):
            raise self.unreadable(NO_END_BLOCK)

    def _read_header(self) -> None:
        """Set `header` to the stored bytes up to the first record, and `text` and `contigs` from them."""
        data, taken = self._unread, 0

        def take(size: int) -> bytes:
            nonlocal taken
            while len(data) < taken + size and (block := next(self._inflated, None)) is not None:
                data.extend(block)
            if not 0 <= size <= len(data) - taken:
                raise self.unreadable("the header is truncated or damaged")
            taken += size
            return bytes(data[taken - size : taken])

        def number() -> int:
            return int(struct.unpack("<i", take(4))[0])

        take(len(BAM_MAGIC))
        self.text = take(number()).partition(b"\0")[0].decode(errors="surrogateescape")
        self.contigs: list[bytes] = []
        for _ in range(number()):
            self.contigs.append(take(number()))
            number()  # the contig's length
        self.header = bytes(data[:taken])
        del data[:taken]

    def blocks(self) -> Iterator[bytes]:
        """Return the records' bytes in blocks, none empty, which another thread reads ahead."""
        blocks = in_blocks(chain([bytes(self._unread)], self._inflated), BLOCK_BYTES)
        return self._closing.enter_context(Background(blocks, BLOCKS_AHEAD))

    def texts(self, inflate: Inflate, block_bytes: int) -> Generator[TextBlock]:
        """Yield the records' bytes for a parser. Those of a BAM file itself are inflated by `inflate`."""
        yield text_block(bytes(self._unread), start := self.file.position)
        if self._converter:
            yield from (
                text_block(block, self.file.position) for block in in_blocks(self._inflated, block_bytes)
            )
            return
        with closing(inflate(self.file)) as texts:
            for block in self._checked(texts):
                yield block._replace(position=start + block.position)

    def records(self) -> Generator[pysam.AlignedSegment]:
        try:
            yield from decoded_records(self.header + self._unread, self._inflated)
        except (OSError, ValueError) as error:
            raise self.unreadable(f"a record is cut short or malformed ({error})") from None
