"""Encode the records of `map`, as bwa's `mem_aln2sam` does. One thread writes all the records of a read.

Here `record` and `mate` are numbers of alignments, or NO_ALIGNMENT for an unmapped read.
"""

from align.kernels.sequence import Sequence, other_strand, part
from kernelkit.language import inline, kernel, stack
from mapper.formats.reads import SINGLE
from mapper.formats.sam.cigar import HARD_CLIP, no_cigar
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
    SECONDARY,
    SUPPLEMENTARY,
    UNMAPPED,
)
from mapper.formats.sam.sink import Sink
from mapper.input.batch import bases_of, mate_of
from mapper.mem.bisulfite import fail_chimera, shown_mapq
from mapper.mem.context import Context
from mapper.mem.options import Options
from mapper.mem.record_source import NO_ALIGNMENT, RecordSource, first_record, hit_of
from mapper.mem.selection import AS_PRIMARY, AS_SECONDARY, AS_SUPPLEMENTARY, UNREPORTED, MemAlignment
from mapper.mem.tags import cigar_of, clip_kind, put_tags


@inline
def place_of(source: RecordSource, record: int, fallback: int) -> Locus:
    """Return a record's place and strand. An unmapped read takes those of `fallback`, its mate."""
    record = fallback if record == NO_ALIGNMENT else record
    if record == NO_ALIGNMENT:
        return Locus(-1, -1, False)
    alignment = source.alignments.items[record]
    return Locus(hit_of(source, record).contig, alignment.position, alignment.reverse)


@inline
def five_prime_end(alignment: MemAlignment) -> int:
    return alignment.position + (alignment.ref_length - 1 if alignment.reverse else 0)


@inline
def shown_bases(source: RecordSource, number: int, record: int, reverse: bool, options: Options) -> Sequence:
    """Return a record's SEQ, as a view of the read."""
    bases = bases_of(source.originals, number)
    bases = other_strand(bases) if reverse else bases
    if record == NO_ALIGNMENT:
        return bases
    alignment = source.alignments.items[record]
    if alignment.kind == AS_SECONDARY:
        return part(bases, 0, 0)
    if clip_kind(source, record, record, options) == HARD_CLIP:
        return part(bases, alignment.clipped_before, bases.length - alignment.clipped_after)
    return bases


@inline
def columns_of(source: RecordSource, number: int, record: int, mate: int, options: Options) -> Columns:
    """Return the fixed fields of one record of the read `number`."""
    role, alignments = source.reads.items[number].role, source.alignments.items
    place = place_of(source, record, mate)
    mate_place = place_of(source, mate, NO_ALIGNMENT if role == SINGLE else record)
    bases = shown_bases(source, number, record, place.reverse, options)
    flag = REVERSE * place.reverse | MATE_REVERSE * mate_place.reverse
    flag |= mate_flags(role, source.pairings[number].proper, mate == NO_ALIGNMENT)
    if record == NO_ALIGNMENT:
        return Columns(flag | UNMAPPED, place, 0, no_cigar(source.operations), 0, mate_place, 0, bases)
    alignment, length = alignments[record], 0
    if mate != NO_ALIGNMENT and place.contig == mate_place.contig:
        length = five_prime_end(alignments[mate]) - five_prime_end(alignment)
        length += (length > 0) - (length < 0)
    if alignment.kind != AS_PRIMARY:
        flag |= SUPPLEMENTARY if alignment.kind == AS_SUPPLEMENTARY else SECONDARY
    cigar = cigar_of(source, alignment, clip_kind(source, record, record, options))
    return Columns(
        flag, place, shown_mapq(source, record), cigar, alignment.ref_length, mate_place, length, bases
    )


@kernel
def encode_read(number: int, source: RecordSource, options: Options, output: EncoderOutput) -> None:
    """Write all the records of one read. An unmapped read gets one."""
    sink, read = stack(Sink, 1)[0], source.originals.items[number]
    open_read(sink, output, number)
    mate = NO_ALIGNMENT if read.role == SINGLE else first_record(source, mate_of(source.reads, number))
    first = first_record(source, number)
    for record in range(first, 0 if first == NO_ALIGNMENT else source.alignments.starts[number + 1]):
        if record == NO_ALIGNMENT or source.alignments.items[record].kind != UNREPORTED:
            columns = columns_of(source, number, record, mate, options)
            start = open_record(sink, source.labels, source.originals.text, read, columns)
            put_tags(sink, source, read, record, mate, columns, options)
            close_record(sink, start)
    close_read(sink, output, number, first != NO_ALIGNMENT, source.pairings[number].proper)


def encode(context: Context, source: RecordSource, output_format: OutputFormat) -> EncodedBatch:
    """Return a batch's records as SAM or BAM."""
    device, size = context.device, source.reads.size
    if source.conversion.bisulfite:
        device.launch(fail_chimera, size, source)
    return encode_in_bulk(
        device,
        size,
        output_format,
        lambda output: device.launch(encode_read, size, source, context.options, output),
    )
