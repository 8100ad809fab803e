"""The step that writes the templates of which no read mapped as FASTQ."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import pysam

from kernelkit.host.errors import InputError
from kernelkit.language import Array, Kernels, inline, kernel, stack, u8
from mapper.formats.fastq.scanner import AT
from mapper.formats.gzip import bgzf
from mapper.formats.gzip.deflate.kernels import DEFLATE_KERNELS
from mapper.formats.reads import FIRST_MATE, PHRED_OFFSET, SECOND_MATE, SINGLE
from mapper.formats.sam.bam_record import (
    LENGTH_AT,
    NAME_AT,
    NAME_SIZE_AT,
    base_code,
    bases_at,
    flag_of,
    qualities_at,
    role_of,
    unsigned,
)
from mapper.formats.sam.columns import NO_QUALITY
from mapper.formats.sam.encoder import (
    EncodedBatch,
    EncoderOutput,
    OutputFormat,
    Records,
    close_read,
    encode_in_bulk,
    open_read,
)
from mapper.formats.sam.flags import (
    REVERSE,
    UNMAPPED,
)
from mapper.formats.sam.sink import NEWLINE, Sink, letter_at, letters, put, put_binary, put_bytes, take
from mapper.output.files import ONLY_RECORDS_TO_STDOUT
from mapper.output.sort.strings import Bytes
from mapper.output.step import Step

ENDINGS = {SINGLE: "_single.fq.gz", FIRST_MATE: "_1.fq.gz", SECOND_MATE: "_2.fq.gz"}
SEPARATOR = letters("\n+\n")
LETTERS, COMPLEMENTS = letters("ACGTN"), letters("TGCAN")
ASSUMED_QUALITY = 1  # for a read that has none, as in samtools fastq


@inline
def put_fastq(sink: Sink, record: Array[u8]) -> None:
    length, is_reverse = unsigned(record, LENGTH_AT, 4), flag_of(record) & REVERSE != 0
    bases, qualities = record + bases_at(record), record + qualities_at(record)
    put(sink, AT)
    put_bytes(sink, record + NAME_AT, record[NAME_SIZE_AT] - 1)
    put(sink, NEWLINE)
    place, count = take(sink, length)
    for at in range(count):
        code = base_code(bases, at)
        base = 4 if code & code - 1 else (code >> 1) - (code >> 3)  # a known base is one bit
        place[length - 1 - at if is_reverse else at] = letter_at(COMPLEMENTS if is_reverse else LETTERS, base)
    put_binary(sink, SEPARATOR, 3)
    place, count = take(sink, length)
    for at in range(count):
        quality = ASSUMED_QUALITY if qualities[at] == NO_QUALITY else qualities[at]
        place[length - 1 - at if is_reverse else at] = quality + PHRED_OFFSET
    put(sink, NEWLINE)


@kernel
def encode_unmapped(number: int, records: Records, role: int, output: EncoderOutput) -> None:
    sink, record = stack(Sink, 1)[0], records.data + records.starts[number]
    open_read(sink, output, number)
    if role_of(record) == role:
        mate = records.data + records.starts[number + (role == FIRST_MATE) - (role == SECOND_MATE)]
        if flag_of(record) & flag_of(mate) & UNMAPPED:
            put_fastq(sink, record)
    close_read(sink, output, number, False, False)


class WriteUnmapped(Step[list[Bytes]]):
    """Writes a BGZF file for each role: single reads, first mates and second mates."""

    inspects = True

    def is_wanted(self) -> bool:
        return bool(self.options.unmapped)

    def kernels(self) -> Kernels:
        return (encode_unmapped, *DEFLATE_KERNELS)

    def paths(self, header: pysam.AlignmentHeader) -> Mapping[str, Path]:
        prefix = self.options.unmapped
        if prefix == Path("-"):
            raise InputError(ONLY_RECORDS_TO_STDOUT)
        if prefix and prefix.is_dir():
            raise InputError(f"--unmapped takes the start of file names, such as {prefix / 'clean'}")
        return {ending: Path(f"{prefix}{ending}") for ending in ENDINGS.values()}

    def inspect(self, records: Records) -> list[Bytes]:
        device, compressed_text = self.context.device, OutputFormat(binary=False, compressed=True)

        def launch(role: int, output: EncoderOutput) -> None:
            device.launch(encode_unmapped, records.reads, records, role, output)

        return [
            encode_in_bulk(device, records.reads, compressed_text, partial(launch, role)).data
            for role in ENDINGS
        ]

    def take(self, batch: EncodedBatch, found: list[Bytes]) -> None:
        for ending, blocks in zip(ENDINGS.values(), found, strict=True):
            self.context.files[ending].write(blocks.data)

    def finish(self) -> None:
        for ending in ENDINGS.values():
            self.context.files[ending].write(bgzf.END_OF_FILE)
