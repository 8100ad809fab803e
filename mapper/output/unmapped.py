"""The templates of which no read mapped, as FASTQ."""

from functools import partial

from kernelkit.devices.device import Device
from kernelkit.language import Array, inline, kernel, stack, u8
from mapper.formats.fastq.scanner import AT
from mapper.formats.reads import FIRST_MATE, PHRED_OFFSET, SECOND_MATE, SINGLE
from mapper.formats.sam.bam_record import (
    LENGTH_AT,
    NAME_AT,
    NAME_SIZE_AT,
    bases_at,
    flag_of,
    role_of,
    tags_at,
    unsigned,
)
from mapper.formats.sam.columns import NO_QUALITY
from mapper.formats.sam.encoder import (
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
from mapper.output.sort.pool import Bytes

ROLES = SINGLE, FIRST_MATE, SECOND_MATE
SEPARATOR = letters("\n+\n")
LETTERS, COMPLEMENTS = letters("ACGTN"), letters("TGCAN")
ASSUMED_QUALITY = 1  # for a read that has none, as in samtools fastq


@inline
def put_fastq(sink: Sink, record: Array[u8]) -> None:
    length, is_reverse = unsigned(record, LENGTH_AT, 4), flag_of(record) & REVERSE != 0
    bases, qualities = record + bases_at(record), record + (tags_at(record) - length)
    put(sink, AT)
    put_bytes(sink, record + NAME_AT, record[NAME_SIZE_AT] - 1)
    put(sink, NEWLINE)
    place, count = take(sink, length)
    for at in range(count):
        code = bases[at >> 1] >> 4 * (~at & 1) & 15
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


def unmapped_blocks(device: Device, records: Records) -> list[Bytes]:
    """BGZF for each role."""

    def launch(role: int, output: EncoderOutput) -> None:
        device.launch(encode_unmapped, records.reads, records, role, output)

    return [
        encode_in_bulk(device, records.reads, OutputFormat(False, True), partial(launch, role)).data
        for role in ROLES
    ]
