"""The kernels that compress BGZF blocks, and those that compress gzip members."""

from kernelkit.collectives import SCAN_KERNELS
from kernelkit.language import kernels_in
from mapper.formats.gzip.deflate import blocks, coding, huffman, links, matches, members, symbols

CODING_KERNELS = kernels_in(links, matches, symbols, huffman, coding)
DEFLATE_KERNELS = (*CODING_KERNELS, *kernels_in(blocks), *SCAN_KERNELS)
MEMBER_KERNELS = (*CODING_KERNELS, *kernels_in(members))
