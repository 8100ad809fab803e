"""CIGARs and the optional fields of a record, in bwa's order."""

from align.cigar import DELETION, INSERTION, KIND_BITS, KIND_MASK, MATCH
from align.sequence import letter
from kernelkit.language import Array, function, i32, inline, single, stack
from mapper.options import Options
from mapper.reads.batch import SINGLE, Read
from mapper.records.comments import NAME_WORDS, claim, put_comment
from mapper.records.sink import (
    MINUS,
    STRING,
    Sink,
    close_string,
    letter_at,
    letters,
    open_tag,
    put,
    put_binary,
    put_decimal,
    put_integer_tag,
    put_thousandths_tag,
)
from mapper.records.source import (
    READ_GROUP,
    UNMAPPED,
    Source,
    description_label,
    hit_of,
    label_length,
    name_label,
    put_label,
)
from mapper.stages.cigars import sequences_of
from mapper.stages.selection import PRIMARY, SECONDARY, UNREPORTED, Alignment

SOFT_CLIP, HARD_CLIP = 4, 5
OPERATION_LETTERS, BASE_LETTERS = letters("MIDNSH"), letters("ACGTN")
AS, MC, MD, MQ, NM, PA, RG, SA, XA, XR, XS = map(letters, "AS MC MD MQ NM pa RG SA XA XR XS".split())  # noqa: SIM905
COMMA, SEMICOLON, CARET, PLUS = b",;^+"


@inline
def clip_kind(source: Source, shown: int, record: int, options: Options) -> int:
    """How a record shows an alignment's clips: its own, or its mate's in MC."""
    if record == UNMAPPED or source.alignments.items[record].kind == PRIMARY:
        return SOFT_CLIP
    return SOFT_CLIP if options.soft_clip_split or hit_of(source, shown).is_alt else HARD_CLIP


@function
def put_cigar(sink: Sink, alignment: Alignment, operations: Array[i32], clip: int, binary: bool) -> None:
    for at in range(-1, alignment.operation_count + 1):
        if 0 <= at < alignment.operation_count:
            operation = operations[alignment.operations_at + at]
        else:
            operation = (alignment.clipped_before if at < 0 else alignment.clipped_after) << KIND_BITS | clip
        if operation >> KIND_BITS and binary:
            put_binary(sink, operation, 4)
        elif operation >> KIND_BITS:
            put_decimal(sink, operation >> KIND_BITS)
            put(sink, letter_at(OPERATION_LETTERS, operation & KIND_MASK))


@inline
def put_differences(sink: Sink, source: Source, alignment: Alignment) -> None:
    """The value of MD. A deletion at the end is left out."""
    hit, reference = source.hits[alignment.hit], source.reference
    query, target = sequences_of(alignment, source.reads, source.hits, reference)
    if not alignment.edits:
        put_decimal(sink, query.length)
        return
    row = alignment.position + reference.contig_starts[hit.contig] - target.start
    column = matching = 0
    for at in range(alignment.operation_count):
        operation = source.operations[alignment.operations_at + at]
        kind, length = operation & KIND_MASK, operation >> KIND_BITS
        if kind == MATCH:
            for offset in range(length):
                base = letter(target, row + offset)
                if base == letter(query, column + offset):
                    matching += 1
                else:
                    put_decimal(sink, matching)
                    put(sink, letter_at(BASE_LETTERS, base))
                    matching = 0
        elif kind == DELETION and at < alignment.operation_count - 1:
            put_decimal(sink, matching)
            put(sink, CARET)
            for offset in range(length):
                put(sink, letter_at(BASE_LETTERS, letter(target, row + offset)))
            matching = 0
        column += length if kind != DELETION else 0
        row += length if kind != INSERTION else 0
    put_decimal(sink, matching)


@inline
def put_other_alignments(sink: Sink, source: Source, record: int, tag: int) -> bool:
    """SA lists the read's other parts, and XA the record's alternatives. Returns whether there were any."""
    own, start = source.alignments.items[record], sink.at
    for number in range(source.alignments.starts[own.read], source.alignments.starts[own.read + 1]):
        other = source.alignments.items[number]
        is_part = number != record and other.kind != UNREPORTED and other.kind != SECONDARY
        if not (is_part if tag == SA else other.listed_under == own.hit):
            continue
        if sink.at == start:
            open_tag(sink, tag, STRING)
        strand = MINUS if other.reverse else PLUS
        put_label(sink, source.labels, name_label(hit_of(source, number).contig))
        put(sink, COMMA)
        if tag == XA:
            put(sink, strand)
        put_decimal(sink, other.position + 1)
        if tag == SA:
            put_binary(sink, COMMA | strand << 8, 2)
        put(sink, COMMA)
        put_cigar(sink, other, source.operations, SOFT_CLIP, False)
        if tag == SA:
            put(sink, COMMA)
            put_decimal(sink, other.mapq)
        put(sink, COMMA)
        put_decimal(sink, other.edits)
        put(sink, SEMICOLON)
    if sink.at != start:
        close_string(sink)
    return sink.at != start


@inline
def printed_thousandths(numerator: int, denominator: int) -> int:
    """The digits that C's "%.3f" prints for the quotient: a tie goes the way its double was rounded."""
    below, remainder = 1000 * numerator // denominator, 1000 * numerator % denominator
    if 2 * remainder != denominator:
        return below + (2 * remainder > denominator)
    quotient = numerator / denominator
    leading = single(quotient) + 0.0
    excess = (leading * denominator - numerator) + (quotient - leading) * denominator  # both terms are exact
    return below + (excess > 0 or (excess == 0 and below & 1 == 1))


@inline
def put_label_tag(sink: Sink, source: Source, tag: int, label: int) -> None:
    if label_length(source.labels, label):
        open_tag(sink, tag, STRING)
        put_label(sink, source.labels, label)
        close_string(sink)


@inline
def put_mate_tags(sink: Sink, source: Source, record: int, mate: int, options: Options) -> None:
    if mate != UNMAPPED:
        open_tag(sink, MC, STRING)
        put_cigar(
            sink,
            source.alignments.items[mate],
            source.operations,
            clip_kind(source, mate, record, options),
            False,
        )
        close_string(sink)
    put_integer_tag(sink, MQ, source.alignments.items[mate].mapq if mate != UNMAPPED else 0)


@inline
def claim_if(taken: Array[int], tag: int, is_written: bool) -> None:
    if is_written:
        claim(taken, tag)


@inline
def put_tags(
    sink: Sink, source: Source, read: Read, record: int, mate: int, contig: int, options: Options
) -> None:
    score = rival_score = alt_score = 0
    secondary = has_parts = has_alternatives = False
    if record != UNMAPPED:
        alignment, hit = source.alignments.items[record], hit_of(source, record)
        score, rival_score, alt_score = hit.score, max(hit.rival_score, hit.tandem_score), hit.alt_score
        secondary = alignment.kind == SECONDARY
        put_integer_tag(sink, NM, alignment.edits)
        open_tag(sink, MD, STRING)
        put_differences(sink, source, alignment)
        close_string(sink)
    if read.role != SINGLE:
        put_mate_tags(sink, source, record, mate, options)
    put_integer_tag(sink, AS, score)
    if not secondary:
        put_integer_tag(sink, XS, rival_score)
    put_label_tag(sink, source, RG, READ_GROUP)
    if record != UNMAPPED and not secondary:
        has_parts = put_other_alignments(sink, source, record, SA)
        if alt_score > 0:
            put_thousandths_tag(sink, PA, printed_thousandths(score, alt_score))
        has_alternatives = put_other_alignments(sink, source, record, XA)
    is_described = options.contig_description and contig >= 0
    if options.copy_comment:
        taken = stack(int, NAME_WORDS)
        for word in range(NAME_WORDS):
            taken[word] = 0
        claim(taken, AS)
        claim_if(taken, NM, record != UNMAPPED)
        claim_if(taken, MD, record != UNMAPPED)
        claim_if(taken, MC, read.role != SINGLE and mate != UNMAPPED)
        claim_if(taken, MQ, read.role != SINGLE)
        claim_if(taken, XS, not secondary)
        claim_if(taken, RG, label_length(source.labels, READ_GROUP) > 0)
        claim_if(taken, SA, has_parts)
        claim_if(taken, PA, alt_score > 0 and not secondary)
        claim_if(taken, XA, has_alternatives)
        claim_if(taken, XR, is_described and label_length(source.labels, description_label(contig)) > 0)
        put_comment(sink, source.reads.text + read.comment, read.comment_length, taken)
    if is_described:
        put_label_tag(sink, source, XR, description_label(contig))
