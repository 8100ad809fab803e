"""Writing the tags that come with a read: its read group, its UMI, and its comment (-C).

Each tab-separated part of a comment that is a valid SAM tag is copied. The others, such as Illumina's
1:N:0:ACGT, would make the record invalid, so they go together into one CO:Z. A record may hold a tag only
once, so the first of a name stands, and Sphyra's own come before all.
"""

from align.kernels.sequence import Sequence
from kernelkit.language import Array, function, inline, u8
from mapper.formats.reads import Read
from mapper.formats.sam.base_tags import has_value_for_each_base, put_shown_values
from mapper.formats.sam.labels import READ_GROUP, Labels, label_length, put_label_tag
from mapper.formats.sam.sink import (
    STRING,
    TAB,
    ZERO,
    Sink,
    close_string,
    letters,
    open_tag,
    put,
    put_bytes,
)
from mapper.formats.sam.tag_text import (
    DELETE,
    LOWER_A,
    LOWER_CASE,
    SPACE,
    VALUE_AT,
    is_digit,
    is_tag,
    name_of,
    put_binary_tag,
)
from mapper.formats.umis import umi_letter, umi_start

QUESTION = ord("?")
CO, RG, RX = map(letters, ("CO", "RG", "RX"))
ALPHABET = 26
NAME_WORDS = 64  # of a set of tag names: a word for each first character, and in it a bit for each second


@inline
def claim_none(taken: Array[int]) -> None:
    """Empty a set of tag names."""
    for word in range(NAME_WORDS):
        taken[word] = 0


@function
def claim(taken: Array[int], name: int) -> bool:
    """Add a tag's name to the set. Return whether it was free."""
    word, second = name & NAME_WORDS - 1, name >> 8
    place = (second | LOWER_CASE) - LOWER_A + ALPHABET * (second >= LOWER_A)
    bit = 1 << (2 * ALPHABET + second - ZERO if is_digit(second) else place)
    was_free = taken[word] & bit == 0
    taken[word] |= bit
    return was_free


@inline
def part_size(comment: Array[u8], start: int, length: int) -> int:
    end = start
    while end < length and comment[end] != TAB:
        end += 1
    return end - start


@inline
def put_co_tag(sink: Sink, comment: Array[u8], length: int) -> None:
    """Write one CO tag, of any CO's value and the parts that are not tags, in characters SAM allows."""
    open_tag(sink, CO, STRING)
    start, opened = 0, sink.at
    while start < length:
        part, size = comment + start, part_size(comment, start, length)
        start += size + 1
        first = 0 if not is_tag(part, size) else VALUE_AT if name_of(part) == CO else size
        if first < size and sink.at > opened:
            put(sink, SPACE)
        for at in range(first, size):
            put(
                sink, QUESTION if part[at] > DELETE else SPACE if part[at] == DELETE else max(part[at], SPACE)
            )
    close_string(sink)


@inline
def name_umi_start(labels: Labels, text: Array[u8], read: Read) -> int:
    """Return where the UMI that is to become RX starts in the read's name, or the name's length."""
    return umi_start(text + read.name, read.name_length) if labels.umi_from_name else read.name_length


@inline
def put_lane_tags(sink: Sink, labels: Labels, text: Array[u8], read: Read) -> None:
    """Write RG if the lane has a read group, and RX if the read's name is to give its UMI."""
    put_label_tag(sink, labels, RG, READ_GROUP)
    start = name_umi_start(labels, text, read)
    if start < read.name_length:
        open_tag(sink, RX, STRING)
        for at in range(read.name + start, read.name + read.name_length):
            if umi_letter(text[at]):
                put(sink, umi_letter(text[at]))
        close_string(sink)


@function
def put_comment(
    sink: Sink, labels: Labels, text: Array[u8], read: Read, shown: Sequence, taken: Array[int]
) -> None:
    """Write the read's comment as tags, for a record whose SEQ is `shown`.

    `taken` is the set of tag names that the record has already, apart from those of `put_lane_tags`.
    """
    comment, length = text + read.comment, read.comment_length
    if label_length(labels, READ_GROUP):
        claim(taken, RG)
    if name_umi_start(labels, text, read) < read.name_length:
        claim(taken, RX)
    start, has_free_text = 0, False
    while start < length and not has_free_text:
        size = part_size(comment, start, length)
        has_free_text = size > 0 and not is_tag(comment + start, size)
        start += size + 1
    if has_free_text:
        claim(taken, CO)
    start = 0
    while start < length:
        part, size = comment + start, part_size(comment, start, length)
        start += size + 1
        if not size or (has_free_text and not is_tag(part, size)) or not claim(taken, name_of(part)):
            continue
        if labels.turns_tags and has_value_for_each_base(part, size, read.length):
            put_shown_values(sink, part, size, shown.start - read.bases, shown)
        elif sink.binary:
            put_binary_tag(sink, part, size)
        else:
            put(sink, TAB)
            put_bytes(sink, part, size)
    if has_free_text:
        put_co_tag(sink, comment, length)
