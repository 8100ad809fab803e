"""A container's compression header, which tells a reader how the data series and the tags are stored."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from mapper.formats.cram.blocks import COMPRESSION_HEADER, content_id, raw_block
from mapper.formats.cram.features import SUBSTITUTION_MATRIX
from mapper.formats.cram.integers import itf8, itf8_array, sized
from mapper.formats.cram.series import BASES, ENDED_BY_ZERO, FIRST_TAG, READ_GROUPS, SERIES_KEYS
from mapper.formats.cram.slices import NO_GROUP, TagLines
from mapper.formats.sam.bam_record import TAG_HEAD_BYTES, value_size
from mapper.formats.sam.sink import ARRAY, TAB

EXTERNAL, HUFFMAN, BYTE_ARRAY_LEN, BYTE_ARRAY_STOP = 1, 3, 4, 5


def external(block: int) -> bytes:
    return itf8(EXTERNAL) + sized(itf8(content_id(block)))


def constant(value: int) -> bytes:
    """Return a code with one symbol, which takes no bits."""
    return itf8(HUFFMAN) + sized(itf8_array([value]) + itf8_array([0]))


def ended_by(byte: int, block: int) -> bytes:
    return itf8(BYTE_ARRAY_STOP) + sized(bytes([byte]) + itf8(content_id(block)))


def tag_encoding(kind: int, block: int, has_tabs: bool) -> bytes:
    if not (size := value_size(kind)) and kind != ARRAY and not has_tabs:
        return ended_by(TAB, block)
    return itf8(BYTE_ARRAY_LEN) + sized((constant(size) if size else external(block)) + external(block))


def as_map(entries: Sequence[bytes]) -> bytes:
    return sized(itf8(len(entries)) + b"".join(entries))


def compression_header(lines: TagLines, tags: Sequence[int], has_groups: bool, is_one_contig: bool) -> bytes:
    heads = [head.to_bytes(TAG_HEAD_BYTES, "little") for head in lines.heads.tolist()]
    dictionary = b"".join(
        b"".join(heads[first:stop]) + b"\0" for first, stop in pairwise(lines.starts.tolist())
    )
    kept = [
        b"RN\1",
        b"AP" + bytes([is_one_contig]),
        b"RR\1",
        b"SM" + SUBSTITUTION_MATRIX,
        b"TD" + sized(dictionary),
    ]
    series = [ended_by(0, block) if block in ENDED_BY_ZERO else external(block) for block in range(FIRST_TAG)]
    if not has_groups:
        series[READ_GROUPS] = constant(NO_GROUP)
    of_tags = [
        itf8(int.from_bytes(head.to_bytes(TAG_HEAD_BYTES, "little")))
        + tag_encoding(head >> 16, block, lines.has_tabs)
        for block, head in enumerate(tags, FIRST_TAG)
    ]
    of_series = [key + encoding for key, encoding in zip(SERIES_KEYS, series, strict=True)]
    return raw_block(COMPRESSION_HEADER, b"".join(map(as_map, (kept, of_series, of_tags))))


def are_texts(tags: Sequence[int]) -> NDArray[np.bool_]:
    """Return for each block of a slice whether longer strings may repeat in it."""
    of_series = [block in (BASES, *ENDED_BY_ZERO) for block in range(FIRST_TAG)]
    return np.array(of_series + [not value_size(head >> 16) for head in tags])
