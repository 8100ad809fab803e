"""Writing the reads that trimming has kept into a new text, with their UMIs in their names.

    name | :UMI_UMI | comment | bases | qualities | name | ...

The merged reads follow all others, in the text and in the table.
"""

from align.kernels.sequence import PLAIN, Sequence
from kernelkit.collectives import scan
from kernelkit.devices.device import Device
from kernelkit.language import (
    WORD_BYTES,
    Array,
    atomic_max,
    function,
    i64,
    inline,
    kernel,
    stack,
    team_threads,
    u8,
)
from kernelkit.teamwork import Team, copy_as_team, whole_team
from mapper.formats.reads import SECOND_MATE, SINGLE, Read
from mapper.formats.sam.base_tags import has_value_for_each_base, put_shown_values
from mapper.formats.sam.cigar import BASE_LETTERS
from mapper.formats.sam.read_tags import part_size
from mapper.formats.sam.sink import TAB, Sink, letter_at, put, put_bytes
from mapper.formats.sam.tag_text import is_tag
from mapper.formats.umis import COLON, UNDERSCORE
from mapper.input.batch import Reads
from mapper.input.trimming.overlap import complement
from mapper.input.trimming.templates import DROPPED, KEPT, MERGED, Fate

READ_SHIFT = 32  # a place has a count of reads above this bit, and of bytes below it
BYTES_MASK = (1 << READ_SHIFT) - 1


@inline
def template_of(reads: Reads, number: int) -> tuple[int, int]:
    """Return the number of the first read of this one's template, and of the read after its last."""
    role = reads.items[number].role
    first = number - (role == SECOND_MATE)
    return first, first + 1 + (role != SINGLE)


@inline
def new_sizes(reads: Reads, fates: Array[Fate], number: int) -> tuple[int, int]:
    """Return the new lengths of a read's name and of its bases."""
    read, (first, stop) = reads.items[number], template_of(reads, number)
    name_length = read.name_length
    for mate in range(first, stop):
        name_length += fates[mate].umi_length + (fates[mate].umi_length > 0)
    return name_length, read.length + (reads.items[stop - 1].length if fates[number].kind == MERGED else 0)


@function
def put_cut_comment(target: Array[u8], writing: bool, text: Array[u8], read: Read, fate: Fate) -> int:
    """Write a comment from BAM, and return its size. A tag with a value for each base is cut as they are.

    Merged mates lose such tags.
    """
    sink, start = stack(Sink, 1)[0], 0
    sink.data, sink.at, sink.writing, sink.binary = target, 0, writing, False
    kept = Sequence(text, read.bases, 1, read.length * (fate.kind == KEPT), PLAIN)
    while start < read.comment_length:
        part, size = text + (read.comment + start), part_size(text + read.comment, start, read.comment_length)
        if is_tag(part, size) and has_value_for_each_base(part, size, fate.old_length):
            put_shown_values(sink, part, size, read.bases - fate.old_bases, kept)
        else:
            put(sink, TAB)
            put_bytes(sink, part, size)
        start += size + 1
    return sink.at


@inline
def is_cut(read: Read, fate: Fate) -> bool:
    return fate.kind == MERGED or (fate.kind == KEPT and read.length < fate.old_length)


@kernel
def measure_read(
    number: int, reads: Reads, fates: Array[Fate], cuts_tags: bool, places: Array[i64], longest: Array[i64]
) -> None:
    """Give a read's size as the other reads' or as the merged reads'. `longest` gets that of the names."""
    read, (name_length, length), fate = reads.items[number], new_sizes(reads, fates, number), fates[number]
    kind, fate.comment_length = fate.kind, read.comment_length
    if cuts_tags and is_cut(read, fate):
        fate.comment_length = put_cut_comment(reads.text, False, reads.text, read, fate)
    size = 1 << READ_SHIFT | name_length + fate.comment_length + length * (1 + read.has_qualities)
    places[number], places[reads.size + number] = size * (kind == KEPT), size * (kind == MERGED)
    if kind != DROPPED and name_length > longest[0]:
        atomic_max(longest, 0, name_length)


@inline
def put_umis(team: Team, reads: Reads, fates: Array[Fate], number: int, target: Array[u8]) -> None:
    (first, stop), at = template_of(reads, number), 0
    for mate in range(first, stop):
        fate = fates[mate]
        if fate.umi_length:
            target[at] = UNDERSCORE if at else COLON
            for base in range(team.member, fate.umi_length, team.size):
                target[at + 1 + base] = letter_at(BASE_LETTERS, reads.text[fate.old_bases + base])
            at += 1 + fate.umi_length


@kernel
def rewrite_read(
    thread: int, reads: Reads, fates: Array[Fate], cuts_tags: bool, places: Array[i64], kept: Reads
) -> None:
    team, number = whole_team(), thread // team_threads()
    if fates[number].kind == DROPPED:
        return
    read, is_merged, text = reads.items[number], fates[number].kind == MERGED, kept.text
    place, (name_length, length) = places[number + reads.size * is_merged], new_sizes(reads, fates, number)
    name = place & BYTES_MASK
    bases = name + name_length + fates[number].comment_length
    qualities = bases + length * read.has_qualities
    copy_as_team(team, reads.text + read.name, read.name_length, text + name)
    put_umis(team, reads, fates, number, text + (name + read.name_length))
    if not cuts_tags or not is_cut(read, fates[number]):
        copy_as_team(team, reads.text + read.comment, read.comment_length, text + (name + name_length))
    elif team.member == 0:
        put_cut_comment(text + (name + name_length), True, reads.text, read, fates[number])
    copy_as_team(team, reads.text + read.bases, read.length, text + bases)
    copy_as_team(team, reads.text + read.qualities, read.length * read.has_qualities, text + qualities)
    for at in range(read.length + team.member, length, team.size):
        mate = reads.items[number + 1]
        text[bases + at] = complement(reads.text[mate.bases + length - 1 - at])
        if read.has_qualities:
            text[qualities + at] = reads.text[mate.qualities + length - 1 - at]
    if team.member == 0:
        kept.items[place >> READ_SHIFT] = read
        new = kept.items[place >> READ_SHIFT]
        new.name, new.name_length, new.comment = name, name_length, name + name_length
        new.comment_length = bases - new.comment
        new.bases, new.qualities, new.length = bases, qualities, length
        new.role = SINGLE if is_merged else read.role


def rewritten(device: Device, reads: Reads, fates: Array[Fate], cuts_tags: bool) -> tuple[Reads, int, int]:
    """Return the kept reads, how many of them are not merged, and the length of their longest name."""
    places = device.zeros(i64, 2 * reads.size + 2)
    device.launch(measure_read, reads.size, reads, fates, cuts_tags, places, places + (2 * reads.size + 1))
    scan(device, places.part(0, 2 * reads.size + 1))
    total, longest_name = device.download(places + 2 * reads.size).tolist()
    text, items = device.empty(u8, (total & BYTES_MASK) + WORD_BYTES), device.empty(Read, total >> READ_SHIFT)
    kept = Reads(text, items, len(items), 2 * reads.longest)
    device.launch(rewrite_read, reads.size * device.team_threads, reads, fates, cuts_tags, places, kept)
    return kept, device.item(places, reads.size) >> READ_SHIFT, longest_name
