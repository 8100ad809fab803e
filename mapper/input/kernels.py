"""The kernels that reading needs."""

from kernelkit.language import kernels_in
from mapper.formats.fastq import scanner
from mapper.formats.gzip.inflate import decoder
from mapper.input import batch, mates, qualities, slips, windows

READING_KERNELS = kernels_in(decoder, scanner, batch, mates, qualities, slips, windows)
