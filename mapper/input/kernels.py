"""The kernels that reading needs. All run on the host."""

from kernelkit.language import kernels_in
from mapper.formats.fastq import scanner
from mapper.formats.gzip.inflate import decoder
from mapper.input import mates, qualities, slips, windows

READING_KERNELS = kernels_in(decoder, scanner, mates, qualities, slips, windows)
