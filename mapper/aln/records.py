"""Encode the records of `aln`, one for each read, as bwa's `bwa_print_sam1` does."""

from typing import NamedTuple

from align.kernels.cigar import count_edits
from align.kernels.sequence import Sequence, other_strand
from index.reference import Reference, contig_at
from kernelkit.language import Array, i32, inline, kernel, stack
from kernelkit.sorting.intervals import Intervals
from mapper.aln.alignments import AlnAlignment, AlnAlignments, forward_text, query_of
from mapper.aln.options import AlnContext, AlnOptions
from mapper.aln.placing import RESCUED, UNPLACED, Placement
from mapper.formats.reads import SINGLE
from mapper.formats.sam.cigar import SOFT_CLIP, Cigar, no_cigar, put_cigar, put_differences
from mapper.formats.sam.columns import Columns, Locus, close_record, mate_flags, open_record
from mapper.formats.sam.encoder import (
    EncodedBatch,
    EncoderOutput,
    OutputFormat,
    close_read,
    encode_in_bulk,
    open_read,
)
from mapper.formats.sam.flags import (
    MATE_REVERSE,
    REVERSE,
    UNMAPPED,
)
from mapper.formats.sam.labels import Labels, name_label, put_label
from mapper.formats.sam.read_tags import NAME_WORDS, claim, claim_none, put_comment, put_lane_tags
from mapper.formats.sam.sink import (
    CHARACTER,
    COMMA,
    MINUS,
    PLUS,
    SEMICOLON,
    STRING,
    Sink,
    close_string,
    letter_at,
    letters,
    open_tag,
    put,
    put_decimal,
    put_integer_tag,
)
from mapper.input.batch import Reads, bases_of, mate_of

AM, MD, NM, SM = map(letters, ("AM", "MD", "NM", "SM"))
X0, X1, XA, XC, XG, XM, XN, XO, XT = (letters(f"X{second}") for second in "01ACGMNOT")
KIND_LETTERS = letters("NURM")
MOST_AMBIGUOUS = 10  # bases of the reference; with more, XT is N
LARGEST_COUNT = 2**31 - 1
NO_MATE = -1


class AlnRecordSource(NamedTuple):
    """Everything that the encoder reads about a batch."""

    reads: Reads
    placements: Array[Placement]
    alignments: AlnAlignments
    operations: Array[i32]
    reference: Reference
    ambiguous: Intervals
    labels: Labels


@inline
def ambiguous_bases(runs: Intervals, start: int, end: int) -> int:
    """Count the ambiguous bases in a range. As in bwa, only the first run that a bisection meets counts."""
    low, high = 0, runs.size
    while low < high:
        middle = (low + high) >> 1
        if start >= runs.ends[middle]:
            low = middle + 1
        elif end <= runs.starts[middle]:
            high = middle
        else:
            return min(end, runs.ends[middle]) - max(start, runs.starts[middle])
    return 0


@inline
def own_alignment(source: AlnRecordSource, number: int) -> AlnAlignment:
    return source.alignments.items[source.alignments.starts[number]]


@inline
def placed_mate(source: AlnRecordSource, number: int) -> int:
    """Return the number of the read's mate, or NO_MATE if it has none or that is unplaced."""
    if source.reads.items[number].role == SINGLE:
        return NO_MATE
    mate = mate_of(source.reads, number)
    return NO_MATE if source.placements[mate].kind == UNPLACED else mate


@inline
def place_of(reference: Reference, alignment: AlnAlignment) -> Locus:
    contig = contig_at(reference, alignment.position)
    return Locus(contig, alignment.position - reference.contig_starts[contig], alignment.reverse)


@inline
def cigar_of(source: AlnRecordSource, alignment: AlnAlignment, trimmed: int) -> Cigar:
    """Return an alignment's CIGAR, with `trimmed` more bases clipped at the read's 3' end."""
    before = alignment.clipped_before + (trimmed if alignment.reverse else 0)
    after = alignment.clipped_after + (0 if alignment.reverse else trimmed)
    return Cigar(
        source.operations + alignment.operations_at, alignment.operation_count, before, after, SOFT_CLIP
    )


@inline
def five_prime_edge(alignment: AlnAlignment) -> int:
    return alignment.position + (alignment.span if alignment.reverse else 0)


@inline
def columns_of(source: AlnRecordSource, number: int, mate: int) -> Columns:
    """Return the fixed fields of a read's record.

    As in bwa, a read that runs on into the next contig is flagged as unmapped but keeps all else, and an
    unplaced read beside its mate has a CIGAR if it was trimmed.
    """
    read = source.reads.items[number]
    placement = source.placements[number]
    own = own_alignment(source, number)
    is_placed, trimmed = placement.kind != UNPLACED, read.length - own.length
    flag = mate_flags(read.role, placement.proper, mate == NO_MATE) | UNMAPPED * (not is_placed)
    bases, nowhere = bases_of(source.reads, number), Locus(-1, -1, False)
    if not is_placed and mate == NO_MATE:
        return Columns(flag, nowhere, 0, no_cigar(source.operations), 0, nowhere, 0, bases)
    other = own if mate == NO_MATE else own_alignment(source, mate)
    place = place_of(source.reference, own if is_placed else other)
    mate_place = place_of(source.reference, other)
    flag |= REVERSE * place.reverse | MATE_REVERSE * (mate != NO_MATE and other.reverse)
    if is_placed and own.position + own.span > source.reference.contig_starts[place.contig + 1]:
        flag |= UNMAPPED
    length = (
        five_prime_edge(other) - five_prime_edge(own)
        if is_placed and place.contig == mate_place.contig
        else 0
    )
    cigar = cigar_of(source, own, trimmed) if is_placed or trimmed else no_cigar(source.operations)
    shown = other_strand(bases) if place.reverse else bases
    return Columns(
        flag,
        place,
        placement.mapq,
        cigar,
        own.span,
        nowhere if read.role == SINGLE else mate_place,
        length,
        shown,
    )


@inline
def put_other_places(sink: Sink, source: AlnRecordSource, number: int) -> None:
    """Write XA, if the read has other places to list."""
    first, stop = source.alignments.starts[number] + 1, source.alignments.starts[number + 1]
    if first == stop:
        return
    open_tag(sink, XA, STRING)
    for at in range(first, stop):
        other = source.alignments.items[at]
        place = place_of(source.reference, other)
        put_label(sink, source.labels, name_label(place.contig))
        put(sink, COMMA)
        put(sink, MINUS if other.reverse else PLUS)
        put_decimal(sink, place.position + 1)
        put(sink, COMMA)
        put_cigar(sink, cigar_of(source, other, 0), False)
        put(sink, COMMA)
        put_decimal(sink, other.differences)
        put(sink, SEMICOLON)
    close_string(sink)


@inline
def put_placement_tags(
    sink: Sink, source: AlnRecordSource, number: int, mate: int, options: AlnOptions
) -> None:
    """Write the tags of a placed read, from XT to XA."""
    placement, own = source.placements[number], own_alignment(source, number)
    query, target = query_of(own, source.reads), forward_text(source.reference, own.position, own.span)
    cigar = cigar_of(source, own, 0)
    ambiguous = ambiguous_bases(source.ambiguous, own.position, own.position + own.span)
    open_tag(sink, XT, CHARACTER)
    put(sink, letter_at(KIND_LETTERS, UNPLACED if ambiguous > MOST_AMBIGUOUS else placement.kind))
    put_integer_tag(sink, NM, count_edits(query, target, cigar.operations, cigar.size))
    if ambiguous:
        put_integer_tag(sink, XN, ambiguous)
    if source.reads.items[number].role != SINGLE:
        put_integer_tag(sink, SM, placement.own_mapq)
        put_integer_tag(
            sink, AM, 0 if mate == NO_MATE else min(placement.own_mapq, source.placements[mate].own_mapq)
        )
    if placement.kind != RESCUED:
        put_integer_tag(sink, X0, min(placement.best_places, LARGEST_COUNT))
        if placement.best_places <= options.max_best_hits:
            put_integer_tag(sink, X1, min(placement.other_places, LARGEST_COUNT))
    put_integer_tag(sink, XM, placement.mismatches)
    put_integer_tag(sink, XO, placement.opens)
    put_integer_tag(sink, XG, placement.opens + placement.extensions)
    open_tag(sink, MD, STRING)
    put_differences(sink, query, target, cigar)
    close_string(sink)
    put_other_places(sink, source, number)


@inline
def put_own_comment(
    sink: Sink, source: AlnRecordSource, number: int, shown: Sequence, is_trimmed: bool
) -> None:
    """Copy the read's comment as tags. A placed read's may not use any name that aln could give it."""
    read, taken = source.reads.items[number], stack(int, NAME_WORDS)
    claim_none(taken)
    if source.placements[number].kind != UNPLACED:
        for tag in (XT, NM, XN, SM, AM, X0, X1, XM, XO, XG, MD, XA):
            claim(taken, tag)
    if is_trimmed:
        claim(taken, XC)
    put_comment(sink, source.labels, source.reads.text, read, shown, taken)


@kernel
def encode_record(number: int, source: AlnRecordSource, options: AlnOptions, output: EncoderOutput) -> None:
    """Write the record of one read."""
    sink, read, placement = stack(Sink, 1)[0], source.reads.items[number], source.placements[number]
    mate, length = placed_mate(source, number), own_alignment(source, number).length
    columns = columns_of(source, number, mate)
    open_read(sink, output, number)
    start = open_record(sink, source.labels, source.reads.text, read, columns)
    put_lane_tags(sink, source.labels, source.reads.text, read)
    if length < read.length:
        put_integer_tag(sink, XC, length)
    if placement.kind != UNPLACED:
        put_placement_tags(sink, source, number, mate, options)
    if options.copy_comment:
        put_own_comment(sink, source, number, columns.bases, length < read.length)
    close_record(sink, start)
    close_read(sink, output, number, not columns.flag & UNMAPPED, placement.proper)


def encode(context: AlnContext, source: AlnRecordSource, output_format: OutputFormat) -> EncodedBatch:
    """Return a batch's records as SAM or BAM."""
    device, size = context.device, source.reads.size
    return encode_in_bulk(
        device,
        size,
        output_format,
        lambda output: device.launch(encode_record, size, source, context.options, output),
    )
