"""The limits on the size of a reference and of its index."""

from index.fm import NUMBER_MASK
from index.suffixes.cover import LONGEST_TEXT

LONGEST_CONTIG = 2**31 - 1  # as in SAM
MOST_CONTIGS = 50_000_000  # with more, @SQ lines of a usual length would not fit a BAM header
LONGEST_NAME = 8191  # bytes; bwa crashes on an index with a longer one
LONGEST_TITLE = 1 << 20  # bytes
LONGEST_TO_INDEX = LONGEST_TEXT // 2
LONGEST_TO_MAP = (NUMBER_MASK - 1) // 2  # the number of rows must fit a count
WIDEST_SAMPLE_INTERVAL = 4096  # locating a seed takes about as many steps
