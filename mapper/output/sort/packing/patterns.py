"""A pattern describes a typical record of one batch. Its records are packed as differences from that."""

import numpy as np

from kernelkit.devices.cpu import Cpu, borrow
from kernelkit.devices.device import Device
from kernelkit.language import Array, bit_length, host_kernel, inline, stack, u8
from mapper.formats.sam.bam_record import (
    LENGTH_AT,
    MAPQ_AT,
    NAME_AT,
    NAME_SIZE_AT,
    flag_of,
    record_size,
    tag_end,
    tags_at,
    unsigned,
)
from mapper.formats.sam.encoder import Records
from mapper.formats.sam.flags import NOT_PRIMARY, UNMAPPED
from mapper.output.sort.strings import Bytes

SAMPLED_BYTES = 64 << 10
BYTE_VALUES, MOST_TAGS, HIGHEST_ORDER = 256, 63, 7
# Offsets in a pattern. It has each quality's rank, from the most frequent down, and each rank's quality.
RANKS, QUALITIES, NAME, TAGS, TAG_STARTS = range(0, 5 * BYTE_VALUES, BYTE_VALUES)
TAG_COUNT, NAME_SIZE, MAPQ, RUN_ORDER, RANK_ORDER, LENGTH = range(
    TAG_STARTS + MOST_TAGS + 1, TAG_STARTS + MOST_TAGS + 7
)
PATTERN_BYTES = LENGTH + 4


@inline
def rank_qualities(counts: Array[int], pattern: Array[u8]) -> None:
    """Rank the qualities, and choose the codes for runs of the first and for the others."""
    others = 0
    for quality in range(BYTE_VALUES):
        rank = 0
        for other in range(BYTE_VALUES):
            rank += counts[other] + (other < quality) > counts[quality]
        pattern[RANKS + quality], pattern[QUALITIES + rank] = rank, quality
        others += counts[quality] if rank else 0
    pattern[RUN_ORDER] = min(
        max(bit_length(counts[pattern[QUALITIES]] // (others + 1)) - 1, 0), HIGHEST_ORDER
    )
    fewest = 0
    for order in range(HIGHEST_ORDER + 1):
        bits = 0
        for rank in range(1, BYTE_VALUES):
            bits += counts[pattern[QUALITIES + rank]] * (2 * bit_length(rank - 1 + (1 << order)) - order)
        if not order or bits < fewest:
            pattern[RANK_ORDER], fewest = order, bits


@inline
def copy_model(record: Array[u8], pattern: Array[u8]) -> None:
    """Copy a record's name, length and MAPQ, and as many of its tags as fit."""
    pattern[NAME_SIZE], pattern[MAPQ] = record[NAME_SIZE_AT] - 1, record[MAPQ_AT]
    for at in range(4):
        pattern[LENGTH + at] = record[LENGTH_AT + at]
    for at in range(pattern[NAME_SIZE]):
        pattern[NAME + at] = record[NAME_AT + at]
    first = at = tags_at(record)
    while at < record_size(record):
        stop = tag_end(record, at, record_size(record))
        if stop - first >= BYTE_VALUES:
            break
        for place in range(at, stop):
            pattern[TAGS + place - first] = record[place]
        pattern[TAG_COUNT] += 1
        pattern[TAG_STARTS + pattern[TAG_COUNT]], at = stop - first, stop


@host_kernel
def choose_pattern(_item: int, data: Array[u8], size: int, pattern: Array[u8]) -> None:
    """Fill in a zeroed pattern from the whole records in a sample.

    Its model is a mapped record with the fewest bytes of tags, since that is likely to be a perfect match.
    """
    counts, at, best, best_cost = stack(int, BYTE_VALUES), 0, -1, 0
    for quality in range(BYTE_VALUES):
        counts[quality] = 0
    while at + 4 <= size and at + record_size(data + at) <= size:
        record = data + at
        tags = tags_at(record)
        for place in range(tags - unsigned(record, LENGTH_AT, 4), tags):
            counts[record[place]] += 1
        cost = record_size(record) - tags + SAMPLED_BYTES * (flag_of(record) & (UNMAPPED | NOT_PRIMARY) != 0)
        if best < 0 or cost < best_cost:
            best, best_cost = at, cost
        at += record_size(record)
    rank_qualities(counts, pattern)
    if best >= 0:
        copy_model(data + best, pattern)


def pattern_of(device: Device, host: Cpu, records: Records) -> Bytes:
    """Return a pattern for the batch, from its first records."""
    sample = device.download(records.data.part(0, min(records.size, SAMPLED_BYTES)))
    pattern = np.zeros(PATTERN_BYTES, np.uint8)
    host.launch(choose_pattern, 1, borrow(sample), len(sample), borrow(pattern))
    return pattern
