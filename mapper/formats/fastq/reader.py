"""Turning blocks of FASTQ or FASTA text into chunks of reads, or into a message that says what is wrong."""

import re
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelkit.devices.cpu import Cpu, borrow
from kernelkit.host.background import Background
from kernelkit.host.buffers import recycled
from kernelkit.host.errors import InputError
from kernelkit.host.files import BYTE_ORDER_MARK
from kernelkit.language import Kernel, dtype_of
from mapper.formats.fastq import scanner
from mapper.formats.reads import READ, ReadChunk
from mapper.formats.text_block import HEADROOM, TextBlock, continued

LONGEST_RECORD = 16 << 20  # bytes; bounds the memory that endless blanks can take
USUAL_RECORD_BYTES = 100
LEAST_FIRST_CUT = 1 << 16  # bytes; a small file stays one chunk, since the first is checked for slips
SHOWN_BYTES = 60  # of a refused record
FAULTS = {
    scanner.INCOMPLETE: "the file is truncated: its last record is incomplete",
    scanner.NO_TITLE: "a record should start here, with '{marker}'",
    scanner.BAD_NAME: "the name is empty, starts with a second '@', or holds a control character",
    scanner.LONG_NAME: f"the name is too long: SAM allows {scanner.LONGEST_NAME} characters",
    scanner.LONG_TITLE: f"the name and comment are too long: the limit is {scanner.LONGEST_TITLE >> 20} MiB",
    scanner.BAD_BASE: "the sequence holds a character that is not a base, or a line of the record is missing",
    scanner.LONG_READ: "the read is longer than {longest:,} bases; use a long-read mapper such as minimap2",
    scanner.OTHER_TITLE: "the '+' line has another title than the '@' line",
    scanner.UNEQUAL_LENGTHS: "the numbers of qualities and bases differ",
    scanner.BAD_QUALITY: "a quality is not a character from '!' to '~'",
}
RECORD_START = re.compile(rb"\n(?=@.*+\n[A-Z]++\r?\n\+)")  # only wrapped qualities can look like this too
NO_TEXT = np.empty(0, np.uint8)
LONE_RETURN = rb"\s*+[@>][^\r\n]*+\r++[A-Za-z]"
OTHER_FORMATS = {  # by how a refused record starts
    LONE_RETURN: "the lines end in a lone CR; convert them with: tr '\\r' '\\n'",
    rb"\xff\xfe|\xfe\xff|[@>]\0.\0|\0[@>]\0": "the text is UTF-16 or UTF-32; save it as ASCII or UTF-8",
    BYTE_ORDER_MARK: "a byte-order mark lies inside the file, as when files that have one are joined",
    rb"@(HD|SQ|RG|PG)\t[A-Z]{2}:|[!-?A-~]++\t\d++\t\S++\t\d++\t": (
        "this is SAM text; give it as BAM, as from: samtools view -b"
    ),
    rb"\x1f\x8b|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd|BAM\x01|CRAM[\x01-\x04]": (
        "the data is compressed twice, or joined to a file of another format"
    ),
    rb"PK\x03\x04|(?s:.{257})ustar[\0 ]": "this is a zip or tar archive; take the reads out of it",
    rb"NCBI\.sra": "this is an SRA archive; convert it with fasterq-dump",
}

Scanned = tuple[NDArray[Any], int, int, int]  # a table of reads, then the fields of a ScanResult


class Piece(NamedTuple):
    """Some of a file's text, with the job that scans it as if it started with a record."""

    text: NDArray[np.uint8]
    position: int
    job: Future[Scanned] | None
    is_last: bool


def scan(host: Cpu, kernel: Kernel[...], block: scanner.ScanBlock) -> Scanned:
    """Run one of the scanner's two kernels on a block."""
    reads = recycled(block.size // USUAL_RECORD_BYTES + 1, READ)
    outcome = np.zeros(1, dtype_of(scanner.ScanResult))
    host.launch(kernel, 1, block, borrow(reads), len(reads), borrow(outcome))
    count, offset, fault = outcome.item()
    return reads, count, offset, fault


class FastqReader:
    """The parser of one file of reads. It counts the records, so that a message can name one.

    Blocks are cut where a record seems to start, and other threads scan them ahead. One thread follows the
    true records. If it arrives at a cut, it takes over that scan; if not, it has the scan undone.
    """

    def __init__(self, name: str, host: Cpu, longest_read: int) -> None:
        self._name, self._host, self._longest_read = name, host, longest_read
        self.records = 0

    def _guess(self, text: NDArray[np.uint8]) -> Scanned:
        block = scanner.ScanBlock(
            borrow(text), len(text), False, scanner.AT, self._longest_read, is_guess=True
        )
        return scan(self._host, scanner.find_records, block)

    def _scanned_ahead(self, texts: Generator[TextBlock]) -> Iterator[Piece]:
        """Yield the text in pieces, of which the last ends with an added newline."""
        rest, position = NO_TEXT, 0
        with closing(texts):
            for number, block in enumerate(texts):
                text, position = continued(rest, block), max(position, block.position)
                cut = RECORD_START.search(text.data, max(len(text) - HEADROOM // 2, 0))
                cut = cut if number or len(text) >= LEAST_FIRST_CUT else None
                text, rest = np.split(text, [cut.end() if cut else len(text)])
                yield Piece(
                    text, position, self._host.submit_aside(self._guess, text) if cut else None, False
                )
        yield Piece(np.append(rest, np.uint8(scanner.NEWLINE)), position, None, True)

    def chunks(self, texts: Generator[TextBlock], ahead: int = 1) -> Iterator[tuple[ReadChunk, int]]:
        """Yield each chunk of reads with its position in the file. The last record must be whole."""
        with Background(self._scanned_ahead(texts), ahead) as pieces:
            yield from self._follow(pieces)

    def _follow(self, pieces: Iterable[Piece]) -> Iterator[tuple[ReadChunk, int]]:
        text, marker, may_have_mark = NO_TEXT, 0, True
        for piece, position, job, is_last in pieces:
            guessed = job.result() if job else None
            if guessed and (len(text) or not guessed[1]):
                self._host.launch(scanner.restore_bases, guessed[1], borrow(piece), borrow(guessed[0]))
                guessed = None
            text = np.concatenate([text, piece]) if len(text) else piece
            if may_have_mark:
                if len(text) < len(BYTE_ORDER_MARK) and not is_last:
                    continue
                if text[: len(BYTE_ORDER_MARK)].tobytes() == BYTE_ORDER_MARK:
                    text = text[len(BYTE_ORDER_MARK) :]
                may_have_mark = False
            if not marker and (first := re.search(rb"\S", text.data)):
                marker = scanner.GREATER if first[0] == b">" else scanner.AT
            if not self.records and re.match(LONE_RETURN, text.data):  # it could pass as one long comment
                raise self._refusal(text, OTHER_FORMATS[LONE_RETURN])
            fault = scanner.NO_FAULT
            while len(text) and not fault:
                scanned = scanner.ScanBlock(borrow(text), len(text), is_last, marker, self._longest_read)
                reads, found, offset, fault = guessed or scan(self._host, scanner.find_records, scanned)
                fault, guessed = scanner.NO_FAULT if guessed else fault, None
                if found:
                    yield ReadChunk(text, reads[:found]), position
                text = text[offset:]
                self.records += found
            if fault and (fault != scanner.INCOMPLETE or is_last):
                causes = (cause for start, cause in OTHER_FORMATS.items() if re.match(start, text.data))
                problem = FAULTS[fault].format(marker=chr(marker or scanner.AT), longest=self._longest_read)
                raise self._refusal(text, next(causes, problem))
            if len(text) > LONGEST_RECORD:
                raise self._refusal(text, f"the record has no end within {LONGEST_RECORD >> 20} MiB")

    def _refusal(self, text: NDArray[np.uint8], problem: str) -> InputError:
        title = ascii(text[:SHOWN_BYTES].tobytes().splitlines()[0].decode("latin-1"))
        return InputError(f"{self._name}, record {self.records + 1:,} ({title}): {problem}")
