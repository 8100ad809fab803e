"""Named sequences of any letters and any length, as `sphyra pairwise` and `sphyra search` read them."""

import re
from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path
from string import ascii_letters
from typing import NamedTuple

from kernelkit.host.errors import InputError
from kernelkit.host.files import BYTE_ORDER_MARK, label_of, open_stored, reading, unpacked
from mapper.formats.fastq.reader import OTHER_FORMATS

BLOCK_BYTES, HEAD_BYTES = 1 << 22, 1 << 12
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
    name: bytes
    letters: bytes


class BadRecordError(Exception):
    """In the record after the last that was given."""


def name_in(title: bytes) -> bytes:
    """Its first word."""
    name = b"".join(title.split(maxsplit=1)[:1])
    if not name or CONTROL.search(name):
        raise BadRecordError("the name is empty, or holds a control character")
    return name


def letters_in(lines: bytes) -> bytes:
    if lines.translate(None, USUAL) and (
        causes := [cause for sign, cause in STRAY_TEXT.items() if re.search(sign, lines)]
    ):
        raise BadRecordError(causes[0])
    return lines.translate(None, BLANKS)


def fasta_record(text: bytes) -> Named:
    title, _, lines = text.partition(b"\n")
    return Named(name_in(title), letters_in(lines))


def fasta_records(file: BufferedReader) -> Iterator[Named]:
    """The first '>' has been read. A record is a few calls however many lines it has."""
    unfinished: list[bytes] = []
    while block := file.read(BLOCK_BYTES):
        if block.endswith(b"\n") and file.peek(1).startswith(b">"):
            block += file.read(1)
        *endings, rest = block.split(b"\n>")
        for ending in endings:
            yield fasta_record(b"".join([*unfinished, ending]))
            unfinished.clear()
        unfinished.append(rest)
    yield fasta_record(b"".join(unfinished))


def fastq_records(file: BufferedReader) -> Iterator[Named]:
    """Lines may be wrapped."""
    lines = map(bytes.strip, file)
    for title in filter(None, lines):
        if not title.startswith(b"@"):
            raise BadRecordError("a record should start here, with '@'")
        parts, qualities = [], 0
        for line in lines:
            if line.startswith(b"+"):
                break
            parts.append(line)
        else:
            raise BadRecordError("the file is truncated: its last record is incomplete")
        letters = letters_in(b"".join(parts))
        while qualities < len(letters) and (line := next(lines, b"")):
            qualities += len(line)
        if qualities != len(letters):
            raise BadRecordError("the numbers of qualities and letters differ; the file may be truncated")
        yield Named(name_in(title[1:]), letters)


def records_of(file: BufferedReader) -> Iterator[Named]:
    if file.peek(len(BYTE_ORDER_MARK)).startswith(BYTE_ORDER_MARK):
        file.read(len(BYTE_ORDER_MARK))
    while (head := file.peek(HEAD_BYTES)[:HEAD_BYTES])[:1].isspace():
        file.read(len(head) - len(head.lstrip()))
    if cause := next((cause for start, cause in OTHER_FORMATS.items() if re.match(start, head)), None):
        raise BadRecordError(cause)
    if head.startswith(b">"):
        file.read(1)
        yield from fasta_records(file)
    elif head.startswith(b"@"):
        yield from fastq_records(file)
    elif head:
        raise BadRecordError("the file is neither FASTA nor FASTQ: a record should start with '>' or '@'")


def named_sequences(path: Path) -> Iterator[Named]:
    """From FASTA or FASTQ, plain or compressed; "-" is standard input."""
    number = 1
    with reading(label_of(path)), open_stored(path) as stored, unpacked(stored) as file:
        try:
            for record in records_of(BufferedReader(file)):
                yield record
                number += 1
        except BadRecordError as error:
            raise InputError(f"{label_of(path)}, record {number:,}: {error}") from None
