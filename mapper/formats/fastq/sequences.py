"""The scanner's verbatim records as names and letters, for `sphyra pairwise` and `sphyra search`."""

import re
from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path
from string import ascii_letters
from typing import NamedTuple

import numpy as np

from kernelkit.devices.cpu import Cpu, borrow
from kernelkit.host.errors import InputError
from kernelkit.host.files import BYTE_ORDER_MARK, label_of, open_stored, reading, unpacked
from mapper.formats.fastq import scanner
from mapper.formats.fastq.reader import FAULTS, OTHER_FORMATS, Scanned, scan

BLOCK_BYTES, HEAD_BYTES = 1 << 22, 1 << 12
LONGEST_RECORD = (1 << 31) - 1  # bytes of text; a Read's offsets have 32 bits
LONGEST_TITLE = MOST_BLANKS = 64 << 20
ENDING = b"\n\n"  # added to a file: it ends the last line, and then qualities that are too few
FIELDS = ["name", "name_length", "bases", "length"]  # of a verbatim Read: its title and its sequence's lines
PROBLEMS = {
    scanner.INCOMPLETE: FAULTS[scanner.INCOMPLETE],
    scanner.NO_TITLE: FAULTS[scanner.NO_TITLE].format(marker="@"),
    scanner.UNEQUAL_LENGTHS: "the numbers of qualities and letters differ; the file may be truncated",
}
BLANKS = b" \t\r\n"
USUAL = ascii_letters.encode() + BLANKS
STRAY_TEXT = {  # among a record's lines, where a search would take it for letters
    rb">": "a '>' stands inside a line, as when a file that lacks its last newline is joined to another",
    rb"(?m)^[;#]": "a comment line stands inside the sequence; remove it",
    rb"(?m)^@": "a line starts with '@', as when FASTQ is joined to FASTA",
    rb"(?m)^\s*\d+[ \t]|[ \t]\d+\s*$": "the lines of the sequence are numbered; remove the numbers",
    rb"[^!-~ \t\r\n]": "the sequence holds a control character, or one that is not ASCII",
}
CONTROL = re.compile(rb"[\0-\x1f\x7f]")


class Named(NamedTuple):
    """A record's name and letters, as the file has them."""

    name: bytes
    letters: bytes


class BadRecordError(Exception):
    """A fault in the record that follows the last one yielded."""


def name_in(title: bytes) -> bytes:
    """Return the title's first word."""
    name = b"".join(title.split(maxsplit=1)[:1])
    if not name or CONTROL.search(name):
        raise BadRecordError("the name is empty, or holds a control character")
    return name


def letters_in(lines: bytes) -> bytes:
    """Return the lines without their blanks. Refuse text that is plainly no part of a sequence."""
    if lines.translate(None, USUAL) and (
        causes := [cause for sign, cause in STRAY_TEXT.items() if re.search(sign, lines)]
    ):
        raise BadRecordError(causes[0])
    return lines.translate(None, BLANKS)


def fastq_letters(lines: bytes) -> bytes:
    """Like `letters_in`, but wrapped lines count as one, so that a later one may start with any letter."""
    return letters_in(b"".join(map(bytes.strip, lines.split(b"\n"))))


def from_fasta(title: bytes, lines: bytes) -> Named:
    return Named(name_in(title), letters_in(lines))


def from_fastq(title: bytes, lines: bytes) -> Named:
    letters = fastq_letters(lines)
    return Named(name_in(title), letters)


def first_marker(file: BufferedReader) -> int:
    """Skip a byte-order mark and white space. Return the '>' or '@' that comes next, or 0 at the end."""
    if file.peek(len(BYTE_ORDER_MARK)).startswith(BYTE_ORDER_MARK):
        file.read(len(BYTE_ORDER_MARK))
    skipped = 0
    while (head := file.peek(HEAD_BYTES)[:HEAD_BYTES])[:1].isspace():
        if (skipped := skipped + len(file.read(len(head) - len(head.lstrip())))) > MOST_BLANKS:
            raise BadRecordError(f"the file starts with over {MOST_BLANKS >> 20} MiB of white space")
    if cause := next((cause for start, cause in OTHER_FORMATS.items() if re.match(start, head)), None):
        raise BadRecordError(cause)
    if head[:1] not in b">@":
        raise BadRecordError("the file is neither FASTA nor FASTQ: a record should start with '>' or '@'")
    return head[0] if head else 0


def scan_verbatim(host: Cpu, text: bytearray, is_last: bool, marker: int) -> Scanned:
    data = borrow(np.frombuffer(text, np.uint8))
    block = scanner.ScanBlock(data, len(text), is_last, marker, LONGEST_RECORD)
    return scan(host, scanner.find_verbatim_records, block)


def check_unfinished(text: bytearray, marker: int, longest: int) -> None:
    """Refuse a record that has not ended yet, if it is sure to pass a limit."""
    title_end = text.find(b"\n", 0, LONGEST_TITLE + 1)
    if title_end < 0 and len(text) > LONGEST_TITLE:
        raise BadRecordError(f"the title line is longer than {LONGEST_TITLE >> 20} MiB")
    most = title_end + (2 * longest + title_end + 1 if marker == scanner.AT else longest)
    if len(text) > most and len(text) - sum(map(text.count, BLANKS)) > most:
        raise BadRecordError(f"it has over {longest:,} letters")
    if len(text) >= LONGEST_RECORD - len(ENDING):
        raise BadRecordError("the record is too long: with its title and line ends, the limit is 2 GiB")


def records_of(file: BufferedReader, host: Cpu, longest: int) -> Iterator[Named]:
    """Yield the records that the scanner finds in the file's text.

    A record that a block cuts is scanned again with the next. Blocks grow with it, so time stays linear.
    """
    marker = first_marker(file)
    named = from_fastq if marker == scanner.AT else from_fasta
    text, is_last = bytearray(), not marker
    while not is_last:
        check_unfinished(text, marker, longest)
        size = len(text)
        text += file.read(min(max(BLOCK_BYTES, size // 2), LONGEST_RECORD - len(ENDING) - size))
        if is_last := len(text) == size:
            text += ENDING
        fault = scanner.NO_FAULT
        while text and not fault:
            reads, found, offset, fault = scan_verbatim(host, text, is_last, marker)
            with memoryview(text) as view:
                for title, title_size, lines, lines_size in reads[FIELDS][:found].tolist():
                    yield named(
                        bytes(view[title : title + title_size]), bytes(view[lines : lines + lines_size])
                    )
            if fault == scanner.UNEQUAL_LENGTHS:  # stray text among the letters is the likelier cause
                fastq_letters(bytes(text[reads[found]["bases"] :][: reads[found]["length"]]))
            del text[:offset]
        if fault and (fault != scanner.INCOMPLETE or is_last):
            raise BadRecordError(PROBLEMS[fault])


def named_sequences(path: Path, longest: int = LONGEST_RECORD) -> Iterator[Named]:
    """Yield the records of a FASTA or FASTQ file, plain or compressed. The path "-" is standard input.

    An endless record is refused soon after it passes `longest` letters.
    """
    number = 1
    with Cpu(1) as host, reading(label_of(path)), open_stored(path) as stored, unpacked(stored) as file:
        try:
            for record in records_of(BufferedReader(file), host, longest):
                yield record
                number += 1
        except BadRecordError as error:
            raise InputError(f"{label_of(path)}, record {number:,}: {error}") from None
