"""The host kernels that reading needs, so that they can be compiled together."""

from mapper.reads.decoder import decode, resolve
from mapper.reads.mates import match_mates, pair_neighbours
from mapper.reads.parser import find_records
from mapper.reads.windows import take_reads

READING_KERNELS = decode, find_records, match_mates, pair_neighbours, take_reads, resolve
