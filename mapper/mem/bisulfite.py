"""What bwa-meth does before `bwa mem` and after it: converting the reads, and failing chimeras."""

from align.kernels.cigar import KIND_BITS, KIND_MASK, MATCH
from index.bisulfite import A, C, G, T
from kernelkit.collectives import sizes_to_starts
from kernelkit.devices.device import Device
from kernelkit.language import EACH_BYTE, WORD_BYTES, Array, i64, inline, kernel, load_word, store_word, u8
from mapper.formats.reads import SECOND_MATE, SINGLE, Read
from mapper.formats.sam.sink import STRING, Sink, close_string, letters, open_tag, put, put_binary
from mapper.input.batch import Reads, mate_of
from mapper.input.conversion import Conversion
from mapper.mem.record_source import NO_ALIGNMENT, RecordSource, hit_of
from mapper.mem.selection import UNREPORTED

SETTINGS = {  # bwa-meth's -T 40 -B 2 -L 10 -U 100 -M
    "min_score": 40,
    "mismatch": 2,
    "left_clip": 10,
    "right_clip": 10,
    "unpaired_penalty": 100,
    "split_as_secondary": True,
}
LEAST_MATCH_SHARE = 0.44  # of a read, in a record's longest M; with less it is a chimera
YC, YD, C_TO_T, G_TO_A, OF_REVERSE, OF_FORWARD = map(letters, ("YC", "YD", "CT", "GA", "r", "f"))


@inline
def loses_g(read: Read, conversion: Conversion) -> bool:
    """Return whether a read is a copy of the converted strand, and so has A for G, not T for C."""
    return (read.role == SECOND_MATE) != conversion.pbat


@kernel
def count_words(number: int, reads: Reads, sizes: Array[i64]) -> None:
    sizes[number] = -(-reads.items[number].length // WORD_BYTES)


@kernel
def convert_read(number: int, reads: Reads, conversion: Conversion, starts: Array[i64], new: Reads) -> None:
    read, first = reads.items[number], WORD_BYTES * (starts[number] + 1)
    new.items[number] = read
    new.items[number].bases = first
    old, change = (G, G ^ A) if loses_g(read, conversion) else (C, C ^ T)
    for at in range(0, read.length, WORD_BYTES):
        codes = load_word(reads.text, read.bases + at)
        unlike = codes ^ old * EACH_BYTE
        store_word(new.text, first + at, codes ^ (~(unlike | unlike >> 1 | unlike >> 2) & EACH_BYTE) * change)


def converted(device: Device, reads: Reads, conversion: Conversion) -> Reads:
    """Return the reads to map. Converted ones have a text of their own, which holds only their bases."""
    if not conversion.bisulfite:
        return reads
    device.launch(count_words, reads.size, reads, starts := device.empty(i64, reads.size + 1))
    text = device.empty(i64, sizes_to_starts(device, starts) + 2).view(u8)
    new = reads._replace(text=text, items=device.empty(Read, reads.size))
    device.launch(convert_read, reads.size, reads, conversion, starts, new)
    return new


@inline
def is_chimeric(source: RecordSource, record: int) -> bool:
    if not source.conversion.bisulfite or source.conversion.keep_chimeras:
        return False
    alignment, longest = source.alignments.items[record], 0
    for at in range(alignment.operations_at, alignment.operations_at + alignment.operation_count):
        if source.operations[at] & KIND_MASK == MATCH:
            longest = max(longest, source.operations[at] >> KIND_BITS)
    return longest < source.reads.items[alignment.read].length * LEAST_MATCH_SHARE


@inline
def shown_mapq(source: RecordSource, record: int) -> int:
    """Return the MAPQ of a record. SA keeps the one that it had before it was found chimeric."""
    mapq = source.alignments.items[record].mapq
    return min(mapq, 1) if is_chimeric(source, record) else mapq


@kernel
def fail_chimera(number: int, source: RecordSource) -> None:
    """Fail a read and make its pair improper, if any record of it or its mate is chimeric."""
    read, alignments = source.originals.items[number], source.alignments
    mate = number if read.role == SINGLE else mate_of(source.reads, number)
    for record in range(alignments.starts[min(number, mate)], alignments.starts[max(number, mate) + 1]):
        if alignments.items[record].kind != UNREPORTED and is_chimeric(source, record):
            read.failed_qc, source.pairings[number].proper = True, False


@inline
def put_strand_tags(sink: Sink, source: RecordSource, read: Read, record: int) -> None:
    """Write YC, how the read was converted, and YD, the converted strand that it has mapped to."""
    open_tag(sink, YC, STRING)
    put_binary(sink, G_TO_A if loses_g(read, source.conversion) else C_TO_T, 2)
    close_string(sink)
    if record != NO_ALIGNMENT:
        open_tag(sink, YD, STRING)
        put(sink, OF_FORWARD if hit_of(source, record).contig & 1 else OF_REVERSE)
        close_string(sink)
