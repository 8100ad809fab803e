"""Finding and checking the records in a block of FASTQ or FASTA text.

`find_records` takes reads for mapping. It holds them to SAM's limits and changes the text in place: wrapped
lines are joined, and bases become codes.

`find_verbatim_records` takes sequences of any letters. It checks only a record's layout, allows white space
around each line of FASTQ, and leaves the text as it is. A `Read`'s name is then the whole title, and its
bases are the sequence's lines with their line ends.

The flag `verbatim` is a constant in each kernel, so neither pays for the other's branches.
"""

from typing import NamedTuple

from kernelkit.devices.cpu import CACHE_LINE
from kernelkit.language import (
    EACH_BYTE,
    WORD_BYTES,
    Array,
    Record,
    bytewise,
    find_byte,
    host_kernel,
    i64,
    inline,
    load_word,
    prefetch,
    stack,
    trailing_zeros,
    u8,
)
from mapper.formats.fastq.letters import PLAIN_BASES, all_visible, are_plain, encode_bases
from mapper.formats.reads import SINGLE, Read

NEWLINE, RETURN, TAB, SPACE, AT, PLUS, GREATER, SLASH, ZERO, NINE, DELETE = b"\n\r\t @+>/09\x7f"
PREFETCH_DISTANCE, PREFETCHED_LINES = 2048, 6  # another core wrote the text
LONGEST_NAME = 254  # SAM's limit
LONGEST_TITLE = 1 << 20  # the name and the comment
(
    NO_FAULT,
    INCOMPLETE,
    NO_TITLE,
    BAD_NAME,
    LONG_NAME,
    LONG_TITLE,
    BAD_BASE,
    LONG_READ,
    OTHER_TITLE,
    UNEQUAL_LENGTHS,
    BAD_QUALITY,
    NOT_PLAIN,
    FAULT_COUNT,
) = range(13)


class ScanResult(Record):
    """How many records a scan found, where it stopped, and why."""

    count: i64
    offset: i64  # of the first record that was not taken
    fault: i64


class ScanBlock(NamedTuple):
    """The text to scan. If it is the file's last block, it ends with a newline."""

    text: Array[u8]
    size: int
    is_last: bool
    marker: int  # the byte that starts a record: AT or GREATER
    longest_read: int
    is_guess: bool = False  # that a record starts here; then a record that cannot be restored is a fault


class Lines(Record):
    """Consecutive lines that hold a record's bases or its qualities."""

    start: int
    end: int  # where the next line starts
    length: int  # without line ends and trailing blanks


@inline
def line_at(block: ScanBlock, start: int) -> tuple[int, int]:
    """Return a line's end, less trailing blanks, and the next line's start (past the block if it is cut)."""
    end = find_byte(block.text, start, block.size, NEWLINE)
    following = end + 1
    while end > start and (block.text[end - 1] == RETURN or block.text[end - 1] == SPACE):
        end -= 1
    return end, following


@inline
def is_white_space(byte: int) -> bool:
    return byte == SPACE or TAB <= byte <= RETURN


@inline
def skip_indent(block: ScanBlock, at: int) -> int:
    """Return the position after a line's leading white space, but not past its newline or the last byte."""
    while at + 1 < block.size and block.text[at] != NEWLINE and is_white_space(block.text[at]):
        at += 1
    return at


@inline
def count_letters(block: ScanBlock, lines: Lines) -> int:
    """Return how many bytes of the lines are neither white space nor control codes below it."""
    text, count = block.text + lines.start, 0
    for at in range(lines.end - lines.start):
        count += text[at] > SPACE
    return count


@inline
def add_stripped_line(block: ScanBlock, lines: Lines) -> bool:
    """Add the next line without the white space around it. Return whether anything was left of it."""
    start = skip_indent(block, lines.end)
    end, lines.end = line_at(block, start)
    while end > start and is_white_space(block.text[end - 1]):
        end -= 1
    lines.length += end - start
    return end > start


@inline
def add_line(block: ScanBlock, lines: Lines) -> None:
    """Extend the field by the line that follows it."""
    end, following = line_at(block, lines.end)
    lines.length += end - lines.end
    lines.end = following


@inline
def is_wrapped(block: ScanBlock, lines: Lines) -> bool:
    if lines.end - lines.start == lines.length + 1 or not lines.length:
        return False
    return line_at(block, lines.start)[0] < lines.start + lines.length


@inline
def join_lines(block: ScanBlock, lines: Lines) -> None:
    """Move a wrapped field's lines together at its start."""
    if not is_wrapped(block, lines):
        return
    filled, start = line_at(block, lines.start)
    while filled < lines.start + lines.length:
        end, following = line_at(block, start)
        for at in range(start, end):
            block.text[filled + at - start] = block.text[at]
        filled, start = filled + end - start, following


@inline
def invisible(word: int) -> int:
    """Return 0, or a word whose lowest set bit is the high bit of the first byte outside '!' to '~'."""
    return ((word - (SPACE + 1) * EACH_BYTE) | (word + EACH_BYTE) | word) & EACH_BYTE << 7


@inline
def parse_title(text: Array[u8], start: int, end: int, read: Read) -> int:
    """Split a title at its first blank, and drop a suffix such as /1 from the name. Return any fault."""
    stop, passed = start, WORD_BYTES
    while passed == WORD_BYTES and stop + WORD_BYTES <= end:
        passed = trailing_zeros(invisible(load_word(text, stop))) >> 3
        stop += passed
    while stop < end and text[stop] > SPACE and text[stop] != DELETE:
        stop += 1
    if stop == start or text[start] == AT or (stop < end and text[stop] != SPACE and text[stop] != TAB):
        return BAD_NAME
    read.comment = min(stop + 1, end)
    read.comment_length = end - read.comment
    if stop - start > 2 and text[stop - 2] == SLASH and ZERO <= text[stop - 1] <= NINE:
        stop -= 2
    read.name, read.name_length = start, stop - start
    return NO_FAULT if stop - start <= LONGEST_NAME else LONG_NAME


@inline
def same_text(one: Array[u8], other: Array[u8], length: int) -> bool:
    differences = 0
    for at in range(length):
        differences |= one[at] ^ other[at]
    return not differences


@inline
def find_bases(block: ScanBlock, bases: Lines, verbatim: bool) -> int:
    """Add lines to `bases` up to FASTQ's '+' line or FASTA's next title. Return a fault or SOUND."""
    is_fastq = block.marker == AT
    while bases.end < block.size:
        first = block.text[skip_indent(block, bases.end) if verbatim and is_fastq else bases.end]
        if first == (PLUS if is_fastq else GREATER):
            return NO_FAULT
        if first == AT and not verbatim:
            return BAD_BASE
        add_line(block, bases)
        if bases.length > block.longest_read:
            return LONG_READ
    return INCOMPLETE if is_fastq or not block.is_last else NO_FAULT


@inline
def find_qualities(
    block: ScanBlock, read: Read, title_end: int, bases: Lines, qualities: Lines, verbatim: bool
) -> int:
    """Pass the '+' line, and add lines to `qualities` until each base has one. Return a fault or SOUND.

    In a read, the '+' line may repeat only the title or the name. In a verbatim record it may hold anything,
    and a blank line ends the qualities.
    """
    end, following = line_at(block, bases.end)
    if following > block.size:
        return INCOMPLETE
    repeated = 0 if verbatim else end - bases.end - 1
    if repeated and (
        not read.name_length <= repeated <= title_end - read.name
        or not same_text(block.text + read.name, block.text + (bases.end + 1), repeated)
    ):
        return OTHER_TITLE
    qualities.start, qualities.end, qualities.length = following, following, 0
    while qualities.length < bases.length:
        if qualities.end >= block.size:
            return INCOMPLETE
        if not verbatim:
            add_line(block, qualities)
        elif not add_stripped_line(block, qualities):
            break
    if qualities.end > block.size:
        return INCOMPLETE
    return NO_FAULT if qualities.length == bases.length else UNEQUAL_LENGTHS


@inline
def parse_record(block: ScanBlock, start: int, read: Read, verbatim: bool) -> tuple[int, int]:
    """Fill in `read`. Return any fault, and the record's end. An incomplete record's text is not changed."""
    text, fields = block.text, stack(Lines, 2)
    bases, qualities, is_fastq = fields[0], fields[1], block.marker == AT
    if text[start] != block.marker:
        return NO_TITLE, start
    title_end, following = line_at(block, start)
    if title_end - (start + 1) > LONGEST_TITLE and not verbatim:
        return LONG_TITLE, start
    if following > block.size:
        return INCOMPLETE, start
    fault = NO_FAULT if verbatim else parse_title(text, start + 1, title_end, read)
    if fault:
        return fault, start
    bases.start, bases.end, bases.length = following, following, 0
    fault = find_bases(block, bases, verbatim)
    if fault:
        return fault, start
    qualities.start, qualities.end = bases.start, bases.end
    if is_fastq:
        bases.length = count_letters(block, bases) if verbatim else bases.length
        fault = find_qualities(block, read, title_end, bases, qualities, verbatim)
    if verbatim:  # even with a fault in the qualities, whose cause may lie among the letters
        read.name, read.name_length = start + 1, title_end - (start + 1)
        read.bases, read.length = bases.start, bases.end - bases.start
        return fault, qualities.end
    if fault:
        return fault, start
    is_plain = are_plain(text + bases.start, bases.length)  # which wrapped lines are not
    if block.is_guess and (not is_plain or is_wrapped(block, qualities)):
        return NOT_PLAIN, start
    if is_fastq:
        join_lines(block, qualities)
        if not all_visible(text + qualities.start, bases.length):
            return BAD_QUALITY, start
    join_lines(block, bases)
    read.bases = bases.start
    read.length = bases.length
    read.has_qualities, read.failed_qc = is_fastq, False
    read.qualities = qualities.start
    read.role, read.rank = SINGLE, 0
    return NO_FAULT if encode_bases(text + bases.start, bases.length, is_plain) else BAD_BASE, qualities.end


@inline
def scan_block(
    block: ScanBlock, reads: Array[Read], capacity: int, outcome: Array[ScanResult], verbatim: bool
) -> None:
    """Take records until the text ends, `capacity` are found, or one has a fault."""
    count, offset, fault = 0, 0, NO_FAULT
    while count < capacity and offset < block.size and not fault:
        byte = block.text[offset]
        if is_white_space(byte) if verbatim else byte in (NEWLINE, RETURN, SPACE):
            offset += 1
            continue
        for line in range(PREFETCHED_LINES):
            prefetch(block.text, offset + PREFETCH_DISTANCE + line * CACHE_LINE)
        fault, end = parse_record(block, offset, reads[count], verbatim)
        if not fault:
            count, offset = count + 1, end
    outcome[0].count, outcome[0].offset, outcome[0].fault = count, offset, fault


@bytewise
@host_kernel
def find_records(
    _item: int, block: ScanBlock, reads: Array[Read], capacity: int, outcome: Array[ScanResult]
) -> None:
    """Find, check and encode the block's reads."""
    scan_block(block, reads, capacity, outcome, False)


@host_kernel
def restore_bases(item: int, text: Array[u8], reads: Array[Read]) -> None:
    """Undo what a guessed scan has done to a read."""
    for at in range(reads[item].bases, reads[item].bases + reads[item].length):
        text[at] = PLAIN_BASES[text[at]]


@bytewise
@host_kernel
def find_verbatim_records(
    _item: int, block: ScanBlock, reads: Array[Read], capacity: int, outcome: Array[ScanResult]
) -> None:
    """Find the title and the sequence lines of each record, and leave the text as it is."""
    scan_block(block, reads, capacity, outcome, True)
