"""Recovers the reference's letters from the index's .pac and .amb files."""

from bisect import bisect_left, bisect_right

import numpy as np

from index.fasta import Genome
from index.files import IndexFiles
from kernelkit.host.buffers import recycled

BASES = b"ACGT"
# The four letters of each packed byte.
LETTERS = np.frombuffer(BASES, np.uint8)[np.arange(256)[:, None] >> np.array([6, 4, 2, 0]) & 3]


class ReferenceLetters:
    """The letters of the forward strand. Positions count along all contigs end to end."""

    def __init__(self, files: IndexFiles | Genome) -> None:
        self._packed, self._gaps = files.packed, files.gaps
        self.gap_starts = np.append(files.gaps.start, files.length)
        self.gap_ends = files.gaps.start + files.gaps.length

    def between(self, first: int, stop: int) -> bytes:
        """Return the letters of a range in upper case, with the ambiguous ones in place of their filling."""
        return bytes(self.view_between(first, stop))

    def view_between(self, first: int, stop: int) -> memoryview:
        """Return the same letters in recycled memory. Threads that take new pages hold each other up."""
        packed = self._packed[first >> 2 : (stop + 3) >> 2]
        places, words = recycled(len(packed), np.intp), recycled(len(packed), np.uint32)
        places[:] = packed
        whole_bytes = LETTERS.view(np.uint32).take(places, out=words, mode="clip").view(np.uint8)
        letters = whole_bytes[first & 3 :][: stop - first]
        gaps = range(bisect_right(self.gap_ends.data, first), bisect_left(self.gap_starts.data, stop))
        for start, length, letter in self._gaps[gaps.start : gaps.stop].tolist() if gaps else ():
            letters[max(start - first, 0) : start + length - first] = ord(letter.upper())
        return memoryview(letters.data)
