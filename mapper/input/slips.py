"""Naming the slips that would give a run with status 0 and a wrong result. Most show in the first reads."""

import logging
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pysam

from kernelkit.devices.cpu import borrow
from kernelkit.host.errors import InputError
from kernelkit.host.files import identity_of
from kernelkit.language import Array, host_kernel, i64, u8
from mapper.formats.reads import SECOND_MATE, SINGLE, ReadChunk
from mapper.formats.sam.header import read_group_fields
from mapper.formats.sam.read_groups import some_of
from mapper.formats.umis import FROM_NAME, umi_start
from mapper.input.conversion import check_conversion
from mapper.input.mates import PairedChunk
from mapper.input.read_file import ReadFile
from mapper.input.trimming.adapters import warn_of_adapter

log = logging.getLogger("sphyra")

SAMPLED_READS, FEWEST_EQUAL_MATES = 200, 10
# Phred+64, and Solexa's encoding before it, span ';' to about 'j'. Sequencers' Phred+33 ends at 'S'.
LOWEST_OLD, HIGHEST_NEW, HIGHEST_OLD = b";Sn"
GROUP_TAG = re.compile(r"\tRG:Z:([^\t]+)")


@host_kernel
def find_umi(_item: int, name: Array[u8], length: int, start: Array[i64]) -> None:
    start[0] = umi_start(name, length)


def fields_of(chunk: ReadChunk, field: str, length_field: str = "length") -> list[bytes]:
    """Return a field, such as "bases", of reads from all over the chunk, as the first are often poor."""
    places = chunk.reads[[field, length_field]][:: len(chunk.reads) // SAMPLED_READS + 1].tolist()
    return [chunk.text[start : start + length].tobytes() for start, length in places]


def warn_of_phred64(file: ReadFile, chunk: ReadChunk) -> None:
    qualities = b"".join(fields_of(chunk, "qualities")) if chunk.reads["has_qualities"][0] else b""
    if qualities and min(qualities) >= LOWEST_OLD and HIGHEST_NEW < max(qualities) <= HIGHEST_OLD:
        log.warning("the qualities in %s look like Phred+64; if they are, give --phred64", file.name)


def warn_of_equal_mates(files: Sequence[ReadFile], paired: PairedChunk) -> None:
    one, other = (fields_of(chunk, "bases") + fields_of(chunk, "qualities") for chunk in paired)
    if identity_of(files[0].input_file.path) == identity_of(files[1].input_file.path):
        log.warning("%s is given twice, as both mates; R2 is usually another file", files[0].name)
    elif one == other and len(paired[0].reads) >= FEWEST_EQUAL_MATES:
        log.warning(
            "%s and %s start with the same reads; is one a copy of the other?", *(f.name for f in files)
        )


def check_umi(file: ReadFile, chunk: ReadChunk) -> None:
    read, start = chunk.reads[0], np.zeros(1, np.int64)
    if file.options.drops_umis and not file.unaligned and "RX:Z:" in chunk.comment(0):
        log.warning(
            "the reads of %s carry a UMI, which duplicate marking ignores without --umi RX", file.name
        )
    if file.options.umi == FROM_NAME and not (file.options.trimming and file.options.trimming.umi_length):
        file.host.launch(
            find_umi, 1, borrow(chunk.text[read["name"] :]), int(read["name_length"]), borrow(start)
        )
        if start[0] == read["name_length"]:
            raise InputError(
                f"{file.name}: --umi name needs a UMI at the end of each name, after ':' or '_', "
                f"but the first read is {chunk.name(0)!r}"
            )


def looks_interleaved(chunk: ReadChunk) -> bool:
    """Return whether the first two reads are single and have one name, which the third does not have."""
    names = [chunk.name(number) for number in range(min(len(chunk.reads), 3))]
    return chunk.reads["role"][0] == SINGLE and names[:1] == names[1:2] and names[:1] != names[2:]


def check_first_reads(files: Sequence[ReadFile], paired: PairedChunk, is_interleaved: bool) -> None:
    file, chunk = files[0], paired[0]
    check_umi(file, chunk)
    if file.roles is not None:  # bwa aln's way of reading, with one file for both mates
        return
    first_mates = ReadChunk(chunk.text, chunk.reads[chunk.reads["role"] != SECOND_MATE])
    options = file.options
    check_conversion(
        file.name, fields_of(first_mates, "bases"), options.conversion, options.needs_converted_reads
    )
    for own, part in zip(files, paired, strict=True):
        warn_of_phred64(own, part)
    if not file.options.trimming:
        file.adapter_share = warn_of_adapter(chunk, file.name)
    if len(files) == 2:
        warn_of_equal_mates(files, paired)
    elif not is_interleaved and looks_interleaved(chunk):
        log.warning(
            "the first two reads of %s have one name; if they are mates, give --interleaved", file.name
        )


def checked(
    paired_chunks: Iterator[PairedChunk], files: Sequence[ReadFile], is_interleaved: bool
) -> Iterator[PairedChunk]:
    """Yield a lane's chunks as they are, and log a warning for each slip that they show."""
    has_reads = has_pairs = False
    for paired in paired_chunks:
        if len(paired[0].reads) and not has_reads:
            has_reads = True
            check_first_reads(files, paired, is_interleaved)
        has_pairs = has_pairs or not is_interleaved or bool((paired[0].reads["role"] != SINGLE).any())
        yield paired
    if has_reads and not has_pairs:
        log.warning(
            "-p finds no pair in %s, so all its reads are mapped as single; "
            "mates must be neighbours with one name",
            files[0].name,
        )


def with_groups_checked(
    paired_chunks: Iterator[PairedChunk], file: ReadFile, header: pysam.AlignmentHeader
) -> Iterator[PairedChunk]:
    """Yield a lane's chunks as they are, and warn once if their RG tags name groups that the header lacks.

    Every chunk is sampled, since `samtools cat` joins files under the first one's header.
    """
    groups = {group["ID"] for group in read_group_fields(header)}
    for paired in paired_chunks:
        comments = b"\t".join([b"", *fields_of(paired[0], "comment", "comment_length")])
        yield paired
        if unknown := sorted(set(GROUP_TAG.findall(comments.decode(errors="replace"))) - groups):
            log.warning(
                "%s has RG tags with no @RG line, such as %s, so those reads count as one library, "
                "and Picard or GATK would refuse them; give the lines with -H",
                file.name,
                some_of(unknown),
            )
            break
    yield from paired_chunks
