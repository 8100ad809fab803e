"""Write the optional fields of a record of `map`, in the order of bwa's `mem_aln2sam`."""

from align.kernels.sequence import part
from kernelkit.language import Array, inline, single, stack
from mapper.formats.reads import SINGLE, Read
from mapper.formats.sam.cigar import HARD_CLIP, SOFT_CLIP, Cigar, put_cigar, put_differences
from mapper.formats.sam.columns import Columns
from mapper.formats.sam.labels import (
    description_label,
    label_length,
    name_label,
    put_label,
    put_label_tag,
)
from mapper.formats.sam.read_tags import NAME_WORDS, claim, claim_none, put_comment, put_lane_tags
from mapper.formats.sam.sink import (
    COMMA,
    MINUS,
    PLUS,
    SEMICOLON,
    STRING,
    Sink,
    close_string,
    letters,
    open_tag,
    put,
    put_binary,
    put_decimal,
    put_integer_tag,
    put_thousandths_tag,
)
from mapper.mem.bisulfite import YC, YD, put_strand_tags, shown_mapq
from mapper.mem.cigars import sequences_of
from mapper.mem.hits import NOT_SECONDARY
from mapper.mem.mapq import single_mapq
from mapper.mem.options import Options
from mapper.mem.record_source import NO_ALIGNMENT, RecordSource, hit_of
from mapper.mem.selection import AS_PRIMARY, AS_SECONDARY, UNREPORTED, MemAlignment

AS, MC, MD, MQ, NM, PA, SA, XA, XB, XR, XS = map(letters, "AS MC MD MQ NM pa SA XA XB XR XS".split())  # noqa: SIM905


@inline
def clip_kind(source: RecordSource, shown: int, record: int, options: Options) -> int:
    """Return the kind of clip that a record uses for `shown`, which is its own alignment or its mate's."""
    if record == NO_ALIGNMENT or source.alignments.items[record].kind == AS_PRIMARY:
        return SOFT_CLIP
    return SOFT_CLIP if options.soft_clip_split or hit_of(source, shown).is_alt else HARD_CLIP


@inline
def cigar_of(source: RecordSource, alignment: MemAlignment, clip: int) -> Cigar:
    operations = source.operations + alignment.operations_at
    return Cigar(
        operations, alignment.operation_count, alignment.clipped_before, alignment.clipped_after, clip
    )


@inline
def put_md(sink: Sink, source: RecordSource, alignment: MemAlignment) -> None:
    hit, reference = source.hits[alignment.hit], source.reference
    query, target = sequences_of(alignment, source.reads, source.hits, reference)
    open_tag(sink, MD, STRING)
    if alignment.edits:
        skipped = alignment.position + reference.contig_starts[hit.contig] - target.start
        put_differences(
            sink, query, part(target, skipped, target.length), cigar_of(source, alignment, SOFT_CLIP)
        )
    else:
        put_decimal(sink, query.length)
    close_string(sink)


@inline
def put_other_alignments(sink: Sink, source: RecordSource, record: int, tag: int, options: Options) -> bool:
    """Write SA, the read's other parts, or XA or XB, the record's alternatives. Return whether it did."""
    own, start = source.alignments.items[record], sink.at
    for number in range(source.alignments.starts[own.read], source.alignments.starts[own.read + 1]):
        other = source.alignments.items[number]
        is_part = number != record and other.kind != UNREPORTED and other.kind != AS_SECONDARY
        if not (is_part if tag == SA else other.listed_under == own.hit):
            continue
        if sink.at == start:
            open_tag(sink, tag, STRING)
        strand = MINUS if other.reverse else PLUS
        put_label(sink, source.labels, name_label(hit_of(source, number).contig))
        put(sink, COMMA)
        if tag != SA:
            put(sink, strand)
        put_decimal(sink, other.position + 1)
        if tag == SA:
            put_binary(sink, COMMA | strand << 8, 2)
        put(sink, COMMA)
        put_cigar(sink, cigar_of(source, other, SOFT_CLIP), False)
        if tag == SA:
            put(sink, COMMA)
            put_decimal(sink, other.mapq)
        put(sink, COMMA)
        put_decimal(sink, other.edits)
        if tag == XB:
            hit = hit_of(source, number)
            put(sink, COMMA)
            put_decimal(sink, hit.score)
            put(sink, COMMA)
            put_decimal(sink, single_mapq(hit, options) if hit.secondary_to == NOT_SECONDARY else 0)
        put(sink, SEMICOLON)
    if sink.at != start:
        close_string(sink)
    return sink.at != start


@inline
def printed_thousandths(numerator: int, denominator: int) -> int:
    """Return the digits that "%.3f" prints for the quotient. A tie goes the way its double was rounded."""
    below, remainder = 1000 * numerator // denominator, 1000 * numerator % denominator
    if 2 * remainder != denominator:
        return below + (2 * remainder > denominator)
    quotient = numerator / denominator
    leading = single(quotient) + 0.0
    excess = (leading * denominator - numerator) + (quotient - leading) * denominator  # both terms are exact
    return below + (excess > 0 or (excess == 0 and below & 1 == 1))


@inline
def put_mate_tags(sink: Sink, source: RecordSource, record: int, mate: int, options: Options) -> None:
    """Write MC, if the mate is mapped, and MQ."""
    if mate != NO_ALIGNMENT:
        open_tag(sink, MC, STRING)
        clip = clip_kind(source, mate, record, options)
        put_cigar(sink, cigar_of(source, source.alignments.items[mate], clip), False)
        close_string(sink)
    put_integer_tag(sink, MQ, shown_mapq(source, mate) if mate != NO_ALIGNMENT else 0)


@inline
def claim_if(taken: Array[int], tag: int, is_written: bool) -> None:
    if is_written:
        claim(taken, tag)


@inline
def put_tags(
    sink: Sink, source: RecordSource, read: Read, record: int, mate: int, columns: Columns, options: Options
) -> None:
    """Write all of a record's tags. A tag in a copied comment gives way to one of the same name here."""
    contig, alternatives = columns.place.contig, XB if options.xb_for_xa else XA
    score = suboptimal_score = alt_score = 0
    secondary = has_parts = has_alternatives = False
    if record != NO_ALIGNMENT:
        alignment, hit = source.alignments.items[record], hit_of(source, record)
        score = hit.score
        suboptimal_score = max(hit.suboptimal_score, hit.tandem_score)
        alt_score = hit.alt_score
        secondary = alignment.kind == AS_SECONDARY
        put_integer_tag(sink, NM, alignment.edits)
        put_md(sink, source, alignment)
    if read.role != SINGLE:
        put_mate_tags(sink, source, record, mate, options)
    put_integer_tag(sink, AS, score)
    if not secondary:
        put_integer_tag(sink, XS, suboptimal_score)
    put_lane_tags(sink, source.labels, source.originals.text, read)
    if record != NO_ALIGNMENT and not secondary:
        has_parts = put_other_alignments(sink, source, record, SA, options)
        if alt_score > 0:
            put_thousandths_tag(sink, PA, printed_thousandths(score, alt_score))
        has_alternatives = put_other_alignments(sink, source, record, alternatives, options)
    is_described = options.contig_description and contig >= 0
    if options.copy_comment:
        taken = stack(int, NAME_WORDS)
        claim_none(taken)
        claim(taken, AS)
        claim_if(taken, NM, record != NO_ALIGNMENT)
        claim_if(taken, MD, record != NO_ALIGNMENT)
        claim_if(taken, MC, read.role != SINGLE and mate != NO_ALIGNMENT)
        claim_if(taken, MQ, read.role != SINGLE)
        claim_if(taken, XS, not secondary)
        claim_if(taken, SA, has_parts)
        claim_if(taken, PA, alt_score > 0 and not secondary)
        claim_if(taken, alternatives, has_alternatives)
        claim_if(taken, XR, is_described and label_length(source.labels, description_label(contig)) > 0)
        claim_if(taken, YC, source.conversion.bisulfite)
        claim_if(taken, YD, source.conversion.bisulfite)
        put_comment(sink, source.labels, source.originals.text, read, columns.bases, taken)
    if is_described:
        put_label_tag(sink, source.labels, XR, description_label(contig))
    if source.conversion.bisulfite:
        put_strand_tags(sink, source, read, record)
