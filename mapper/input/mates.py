"""Finding each read's mate: at the same place in a second file, or next to it in an interleaved one."""

from collections.abc import Iterator, Sequence

import numpy as np

from kernelkit.devices.cpu import borrow
from kernelkit.host.errors import InputError
from kernelkit.language import Array, host_kernel, i64, inline, prefetch, u8
from mapper.formats.fastq.scanner import same_text
from mapper.formats.gzip.inflate.guesses import Guessing
from mapper.formats.reads import FIRST_MATE, SECOND_MATE, SINGLE, Read, ReadChunk, joined
from mapper.formats.sam.magic import is_bam_or_cram
from mapper.input.read_file import ReadFile

POINT, ONE, TWO = b".12"
MOST_THREADS_PER_FILE = 6  # each adds to the memory
PREFETCHED_READS = 16

PairedChunk = tuple[ReadChunk, ...]  # equally long chunks, one from each file; mates stay together


@inline
def same_name(text: Array[u8], read: Read, other_text: Array[u8], other: Read) -> bool:
    if read.name_length != other.name_length:
        return False
    return same_text(text + read.name, other_text + other.name, read.name_length)


@host_kernel
def match_mates(
    _item: int,
    text: Array[u8],
    reads: Array[Read],
    other_text: Array[u8],
    others: Array[Read],
    matched: Array[i64],
) -> None:
    """Mark the first matched[0] reads of two files as mates, or lower it to the first whose names differ.

    Two names that end in .1 and .2 lose those suffixes.
    """
    count = matched[0]
    for number in range(count):
        ahead = min(number + PREFETCHED_READS, count - 1)
        prefetch(text, reads[ahead].name)
        prefetch(other_text, others[ahead].name)
        read, other = reads[number], others[number]
        end, other_end = text + (read.name + read.name_length), other_text + (other.name + other.name_length)
        dotted = min(read.name_length, other.name_length) > 2 and end[-2] == POINT == other_end[-2]
        if dotted and end[-1] == ONE and other_end[-1] == TWO:
            read.name_length -= 2
            other.name_length -= 2
        if not same_name(text, read, other_text, other):
            matched[0] = number
            return
        read.role, other.role = FIRST_MATE, SECOND_MATE


@host_kernel
def pair_neighbours(_item: int, text: Array[u8], reads: Array[Read], count: int) -> None:
    """Mark consecutive single reads of one name as mates, as bwa's -p does."""
    for number in range(1, count):
        before, read = reads[number - 1], reads[number]
        if before.role == SINGLE == read.role and same_name(text, before, text, read):
            before.role, read.role = FIRST_MATE, SECOND_MATE


def unequal_counts_error(short: ReadFile, long: ReadFile, count: int) -> InputError:
    return InputError(f"{short.name} has fewer reads than {long.name}: it ends before record {count + 1:,}")


def chunks_of_two_files(
    files: Sequence[ReadFile], streams: Sequence[Iterator[ReadChunk]]
) -> Iterator[PairedChunk]:
    """Yield chunks of equal length from two files. Refuse files whose names or counts differ."""
    waiting: list[ReadChunk | None] = [None, None]
    taken = 0
    while True:
        one, other = (chunk or next(stream, None) for chunk, stream in zip(waiting, streams, strict=True))
        if one is None or other is None:
            if one is not other:
                raise unequal_counts_error(files[one is not None], files[one is None], taken)
            return
        count = min(len(one.reads), len(other.reads))
        matched = np.array([count])
        files[0].host.launch(match_mates, 1, *map(borrow, (*one, *other, matched)))
        if (at := int(matched[0])) < count:
            raise InputError(
                f"the mates are out of step at record {taken + at + 1:,}: "
                f"{files[0].name} has {one.name(at)!r} but {files[1].name} has {other.name(at)!r}"
            )
        yield one.part(0, count), other.part(0, count)
        waiting = [chunk.part(count) if len(chunk.reads) > count else None for chunk in (one, other)]
        taken += count


def paired_up(file: ReadFile, chunk: ReadChunk) -> ReadChunk:
    file.host.launch(pair_neighbours, 1, borrow(chunk.text), borrow(chunk.reads), len(chunk.reads))
    return chunk


def chunks_of_interleaved_file(file: ReadFile, chunks: Iterator[ReadChunk]) -> Iterator[PairedChunk]:
    """Yield the chunks with their mates marked. A last read waits, as the next chunk may have its mate."""
    held = None
    for chunk in chunks:
        if held:
            both = paired_up(file, joined(held, chunk.part(0, 1)))
            is_pair = both.reads["role"][0] == FIRST_MATE
            yield (both if is_pair else held,)
            chunk = chunk.part(int(is_pair))
        roles = paired_up(file, chunk).reads["role"]
        held = chunk.part(-1) if len(roles) and roles[-1] == SINGLE else None
        yield (chunk.part(0, -1) if held else chunk,)
    if held:
        yield (held,)


def paired_chunks_of(
    files: Sequence[ReadFile], interleaved: bool, threads: int = 1, on_gpu: Guessing | None = None
) -> Iterator[PairedChunk]:
    """Start reading the files, and return their paired chunks. The files share the `threads` and the GPU."""
    if len(files) == 2:
        files[0].input_file.partner, files[1].input_file.partner = files[1].input_file, files[0].input_file
        for file in files:
            if file.roles is None and is_bam_or_cram(file.input_file.head):
                raise InputError(
                    f"{file.name} is BAM or CRAM, which holds both mates: give it as the only file"
                )
    on_gpu = on_gpu and on_gpu._replace(chunks_ahead=on_gpu.chunks_ahead // len(files))
    streams = [
        file.chunks(min(max(threads // len(files), 1), MOST_THREADS_PER_FILE), on_gpu) for file in files
    ]
    if len(files) == 2:
        return chunks_of_two_files(files, streams)
    if interleaved:
        return chunks_of_interleaved_file(files[0], streams[0])
    return zip(streams[0])
