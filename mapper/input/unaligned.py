"""Reads from BAM or CRAM. Each record becomes FASTQ text with its tags as the comment, and is parsed as such.

Flags tell what FASTQ cannot: which reads are mates, and which have no qualities.
"""

import io
import logging
import os
import re
import threading
import zlib
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import closing, redirect_stderr, suppress
from typing import NamedTuple

import numpy as np
import pysam

from kernelkit.host.errors import InputError
from kernelkit.host.files import reading
from kernelkit.host.input_file import PIPE_BYTES, InputFile
from mapper.formats.fastq.reader import FastqReader
from mapper.formats.gzip import bgzf
from mapper.formats.reads import FIRST_MATE, SECOND_MATE, SINGLE, ReadChunk, joined
from mapper.formats.sam.flags import (
    PAIRED,
    QC_FAIL,
    READ1,
    READ2,
    REVERSE,
    SECONDARY,
    SUPPLEMENTARY,
)
from mapper.formats.text_block import HEADROOM, TextBlock

log = logging.getLogger("sphyra")

BAM_MAGIC, CRAM_MAGIC = b"BAM\1", re.compile(rb"CRAM[\x01-\x04]")
BGZF_START = re.compile(rb"\x1f\x8b\x08\x04.{8}BC", re.DOTALL)
CRAM_ENDS = {  # the last container, by the version; earlier versions have none
    b"CRAM\2\1": bytes.fromhex("e0454f460000000001000001000606010001000100"),
    b"CRAM\3": bytes.fromhex("e0454f4600000000010005bdd94f0001000606010001000100ee63014b"),
}
ROLES = {PAIRED | READ1: FIRST_MATE, PAIRED | READ2: SECOND_MATE}
BASES_COLUMN = 9
COMPLEMENT = str.maketrans("ACGT", "TGCA")  # any other letter is read as N
OLD_ALIGNMENT = re.compile(r"\t(?:A[MS]|C[CGP]|H[012I]|IH|M[CDQ]|N[HM]|PQ|S[AM]|TS|UQ|X[AS]|ms|pa):[^\t]*")
FLOAT_TAG = re.compile(r"\t(\w\w):(f:|B:f,)[^\t]*")
REMOTE_PLACE = re.compile(r"://|https?:|ftp:|URL=")


class UnalignedRead(NamedTuple):
    name: str
    fastq: str
    role: int
    has_qualities: bool


def holds_sam_records(head: bytes) -> bool:
    if BGZF_START.match(head):
        with suppress(zlib.error):  # whoever reads it as gzip will say what is wrong
            head = zlib.decompressobj(bgzf.AS_GZIP).decompress(head, len(BAM_MAGIC))
    return head.startswith(BAM_MAGIC) or bool(CRAM_MAGIC.match(head))


def lacks_last_block(input_file: InputFile) -> bool:
    """Whether a BGZF or CRAM file that has been read lacks the mark of its end."""
    if BGZF_START.match(input_file.head):
        return not input_file.tail.endswith(bgzf.END_OF_FILE)
    return any(
        input_file.head.startswith(start) and not input_file.tail.endswith(end)
        for start, end in CRAM_ENDS.items()
    )


def with_exact_floats(tags: str, record: pysam.AlignedSegment) -> str:
    """htslib prints six digits, and a float may need nine."""

    def exact(tag: re.Match[str]) -> str:
        values = np.array(record.get_tag(tag[1]), np.float32, ndmin=1)
        return f"\t{tag[1]}:{tag[2]}" + ",".join(str(value).removesuffix(".0") for value in values)

    return FLOAT_TAG.sub(exact, tags)


def entry_of(record: pysam.AlignedSegment, flag: int) -> UnalignedRead:
    line = record.to_string()
    name, *_, rest = line.split("\t", BASES_COLUMN)
    if "\n" in line or " " in name or name != record.query_name:
        raise ValueError("a name or a tag holds a blank or a line end where SAM forbids it")
    bases, qualities, tags = f"{rest}\t".split("\t", 2)  # the last tab keeps a value's trailing spaces
    has_qualities = qualities != "*" or (len(bases) == 1 and record.query_qualities is not None)
    if bases == "*":
        bases = qualities = ""
    elif not has_qualities:
        qualities = "!" * len(bases)
    if flag & REVERSE:
        bases, qualities = bases.translate(COMPLEMENT)[::-1], qualities[::-1]
    tags = OLD_ALIGNMENT.sub("", f"\t{tags}")
    if ":f" in tags:
        tags = with_exact_floats(tags, record)
    role = ROLES.get(flag & (PAIRED | READ1 | READ2), SINGLE)
    return UnalignedRead(name, f"@{name}{tags}\n{bases}\n+\n{qualities}\n", role, has_qualities)


class UnalignedReader:
    """htslib reads from a pipe of our own, since the start of the input has been taken to tell its format."""

    def __init__(self, input_file: InputFile, roles: int | None) -> None:
        self._input_file, self._roles = input_file, roles
        self._fed: Future[None] = Future()
        if REMOTE_PLACE.search(os.environ.get("REF_PATH") or "://"):  # htslib would download references
            os.environ["REF_PATH"] = os.devnull
        pysam.set_verbosity(0)
        outlet, intake = os.pipe()
        threading.Thread(target=self._feed, args=[intake], daemon=True).start()
        try:
            # After a damaged header, pysam's destructor prints a traceback.
            with os.fdopen(outlet, "rb") as pipe, redirect_stderr(io.StringIO()):
                self._file = pysam.AlignmentFile(pipe, check_sq=False)
            self.header = str(self._file.header)
        except (OSError, ValueError) as error:
            raise InputError(f"{input_file.label}: the header is truncated or damaged ({error})") from None
        self._may_need_reference = self._file.is_cram and self._file.nreferences > 0

    def _feed(self, intake: int) -> None:
        try:
            with reading(self._input_file.label), closing(self._input_file), os.fdopen(intake, "wb") as pipe:
                while data := self._input_file.read(PIPE_BYTES):
                    pipe.write(data)
        except BaseException as error:
            self._fed.set_exception(error)
        else:
            self._fed.set_result(None)

    def _takes(self, flag: int) -> bool:
        if self._roles is None:
            return not flag & (SECONDARY | SUPPLEMENTARY)
        own = bool(flag & READ1) << FIRST_MATE | bool(flag & READ2) << SECOND_MATE
        return (own or 1 << SINGLE) & self._roles != 0

    def _entries(self) -> Iterator[tuple[UnalignedRead, int]]:
        """The records that it takes, each with its number in the file."""
        name, number, failed = self._input_file.label, 1, 0
        try:
            for record in self._file.fetch(until_eof=True):
                if self._takes(flag := record.flag):
                    failed += bool(flag & QC_FAIL)
                    yield entry_of(record, flag), number
                number += 1
        except (ValueError, KeyError) as error:
            raise InputError(f"{name}, record {number:,}: it is not valid SAM: {error}") from None
        except OSError:
            problem = "the file is truncated or damaged"
            if self._may_need_reference:
                problem = (
                    "the reference that this CRAM was made with is not found, or the file is truncated or "
                    "damaged; decode it with: samtools collate -Ou --reference FASTA"
                )
            raise InputError(f"{name}, record {number:,}: {problem}") from None
        finally:
            with suppress(OSError):  # it repeats a failure to read
                self._file.close()
        self._fed.result()
        if lacks_last_block(self._input_file):
            raise InputError(f"{name} is truncated: it has no end-of-file block after record {number - 1:,}")
        if failed:
            log.warning("%s flags %d reads as failing quality checks; the output does not", name, failed)

    def _templates(self) -> Iterator[tuple[UnalignedRead, ...]]:
        entries = self._entries()
        for entry, number in entries:
            if entry.role == SINGLE or self._roles is not None:
                yield (entry._replace(role=SINGLE),)
                continue
            mate, _ = next(entries, (entry, number))
            if mate.name != entry.name or mate.role in (SINGLE, entry.role):
                raise InputError(
                    f"{self._input_file.label}, record {number:,} ({entry.name!a}): the read is paired, "
                    "but its mate is not next to it; bring mates together with: samtools collate -Ou"
                )
            yield (entry, mate) if entry.role == FIRST_MATE else (mate, entry)

    def _blocks(self, block_bytes: int) -> Iterator[list[UnalignedRead]]:
        block: list[UnalignedRead] = []
        size = 0
        for template in self._templates():
            block += template
            size += len(template[0].fastq) + len(template[-1].fastq) * (len(template) - 1)
            if size >= block_bytes:
                yield block
                block, size = [], 0
        if block:
            yield block

    def chunks(self, reader: FastqReader, block_bytes: int) -> Iterator[tuple[ReadChunk, int]]:
        """Each with its position. No run parts two mates."""
        for block in self._blocks(block_bytes):
            _, texts, roles, has_qualities = zip(*block, strict=True)
            buffer = np.frombuffer(bytearray(HEADROOM) + "".join(texts).encode(), np.uint8)
            chunk = joined(*(chunk for chunk, _ in reader.chunks([TextBlock(buffer, 0)])))
            chunk.reads["role"], chunk.reads["has_qualities"] = roles, has_qualities
            yield chunk, self._input_file.position
