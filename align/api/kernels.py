"""The kernels of the alignment library. A call compiles only those that its arguments lead to."""

from align.api import extensions, fronts, pairs, scan, short_pairs
from kernelkit.collectives import SCAN_KERNELS
from kernelkit.language import kernels_in

LIBRARY_KERNELS = (*kernels_in(extensions, fronts, pairs, scan, short_pairs), *SCAN_KERNELS)
