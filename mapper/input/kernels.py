"""The host kernels that reading needs, so that they can be compiled together."""

from mapper.formats.fastq.scanner import find_records
from mapper.formats.gzip.inflate.decoder import decode, resolve
from mapper.input.mates import match_mates, pair_neighbours
from mapper.input.windows import take_reads

READING_KERNELS = decode, find_records, match_mates, pair_neighbours, take_reads, resolve
