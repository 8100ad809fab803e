"""Recovers the reference's letters from the index's .pac and .amb files."""

import numpy as np

from index.fasta import Genome
from index.files import IndexFiles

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
        whole_bytes = LETTERS.view(np.uint32).take(self._packed[first >> 2 : (stop + 3) >> 2]).view(np.uint8)
        letters = whole_bytes[first & 3 :][: stop - first]
        gaps = self._gaps[self.gap_ends.searchsorted(first, "right") : self.gap_starts.searchsorted(stop)]
        for start, length, letter in gaps.tolist():
            letters[max(start - first, 0) : start + length - first] = ord(letter.upper())
        return bytes(letters.data)
