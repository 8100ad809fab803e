"""The kernels that compress BGZF blocks."""

from kernelkit.collectives import SCAN_KERNELS
from kernelkit.language import kernels_in
from mapper.formats.gzip.deflate import blocks, huffman, links, matches, symbols

DEFLATE_KERNELS = (*kernels_in(links, matches, symbols, huffman, blocks), *SCAN_KERNELS)
