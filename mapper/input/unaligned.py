"""Reads from BAM or CRAM. Each record becomes FASTQ text with its tags as the comment, and is parsed as such.

Flags tell what FASTQ cannot: which reads are mates, and which have no qualities.
"""

import logging
import re
from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import NamedTuple

import numpy as np
import pysam

from kernelkit.host.errors import InputError
from kernelkit.host.input_file import InputFile
from mapper.formats.fastq.reader import FastqReader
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
from mapper.formats.sam.magic import CRAM_MAGIC
from mapper.formats.sam.reader import NO_END_BLOCK, BamReader, UnreadableError
from mapper.formats.text_block import HEADROOM, TextBlock

log = logging.getLogger("sphyra")

ROLES = {PAIRED | READ1: FIRST_MATE, PAIRED | READ2: SECOND_MATE}
BASES_COLUMN = 9
COMPLEMENT = str.maketrans("ACGT", "TGCA")  # any other letter is read as N
OLD_ALIGNMENT = re.compile(r"\t(?:A[MS]|C[CGP]|H[012I]|IH|M[CDQ]|N[HM]|PQ|S[AM]|TS|UQ|X[AS]|ms|pa):[^\t]*")
FLOAT_TAG = re.compile(r"\t(\w\w):(f:|B:f,)[^\t]*")


class UnalignedRead(NamedTuple):
    name: str
    fastq: str
    role: int
    has_qualities: bool


def with_exact_floats(tags: str, record: pysam.AlignedSegment) -> str:
    """Return the tags with every digit of their floats. htslib prints six, and a float may need nine."""

    def exact(tag: re.Match[str]) -> str:
        values = np.array(record.get_tag(tag[1]), np.float32, ndmin=1)
        return f"\t{tag[1]}:{tag[2]}" + ",".join(str(value).removesuffix(".0") for value in values)

    return FLOAT_TAG.sub(exact, tags)


def read_of(record: pysam.AlignedSegment, flag: int) -> UnalignedRead:
    """Return a record as the read that was sequenced, without the tags of an earlier alignment."""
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
    """The reads of a BAM or CRAM file. `roles` is as in `ReadFile`, and `stack` closes the file."""

    def __init__(self, input_file: InputFile, roles: int | None, stack: ExitStack) -> None:
        self._input_file, self._roles = input_file, roles
        try:
            self._bam = stack.enter_context(BamReader(input_file))
        except UnreadableError as error:
            raise InputError(f"{input_file.label}: {self._problem(error, 'the header')}") from None
        self.header = self._bam.text

    def _problem(self, error: UnreadableError, part: str) -> str:
        if error.reason == NO_END_BLOCK:
            return error.reason
        if CRAM_MAGIC.match(self._input_file.head) and "reference" in error.reason.lower():
            return (
                "the reference that this CRAM was made with is not found, or the file is truncated or "
                "damaged; decode it with: samtools collate -Ou --reference FASTA"
            )
        return f"{part} is truncated or damaged"

    def _takes(self, flag: int) -> bool:
        if self._roles is None:
            return not flag & (SECONDARY | SUPPLEMENTARY)
        own = bool(flag & READ1) << FIRST_MATE | bool(flag & READ2) << SECOND_MATE
        return (own or 1 << SINGLE) & self._roles != 0

    def _reads(self) -> Iterator[tuple[UnalignedRead, int]]:
        """Yield the records that count as reads, each with its number in the file."""
        name, number, failed = self._input_file.label, 1, 0
        try:
            with closing(self._bam.records()) as records:
                for record in records:
                    if self._takes(flag := record.flag):
                        failed += bool(flag & QC_FAIL)
                        yield read_of(record, flag), number
                    number += 1
        except UnreadableError as error:
            raise InputError(f"{name}, record {number:,}: {self._problem(error, 'the file')}") from None
        except (ValueError, KeyError) as error:
            raise InputError(f"{name}, record {number:,}: it is not valid SAM: {error}") from None
        if failed:
            log.warning("%s flags %d reads as failing quality checks; the output does not", name, failed)

    def _templates(self) -> Iterator[tuple[UnalignedRead, ...]]:
        reads = self._reads()
        for read, number in reads:
            if read.role == SINGLE or self._roles is not None:
                yield (read._replace(role=SINGLE),)
                continue
            mate, _ = next(reads, (read, number))
            if mate.name != read.name or mate.role in (SINGLE, read.role):
                raise InputError(
                    f"{self._input_file.label}, record {number:,} ({read.name!a}): the read is paired, "
                    "but its mate is not next to it; bring mates together with: samtools collate -Ou"
                )
            yield (read, mate) if read.role == FIRST_MATE else (mate, read)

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
        """Yield chunks that never part two mates, each with how many bytes of the file have been read."""
        for block in self._blocks(block_bytes):
            _, texts, roles, has_qualities = zip(*block, strict=True)
            buffer = np.frombuffer(bytearray(HEADROOM) + "".join(texts).encode(), np.uint8)
            chunk = joined(*(chunk for chunk, _ in reader.chunks([TextBlock(buffer, 0)])))
            chunk.reads["role"], chunk.reads["has_qualities"] = roles, has_qualities
            yield chunk, self._input_file.position
