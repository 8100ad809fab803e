"""The tables that turn letters into the codes that kernels take."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from align.api.errors import RefusedError
from align.kernels.sequence import N

UNKNOWN = 0x80  # the code of a byte that is not in the alphabet
NUCLEOTIDES, THEIR_COMPLEMENTS = b"ACGTUMRWSYKVHDBN", b"TGCAAKYWSRMBDHVN"
COMPLEMENTS = np.frombuffer(
    bytes.maketrans(NUCLEOTIDES + NUCLEOTIDES.lower(), THEIR_COMPLEMENTS + THEIR_COMPLEMENTS.lower()),
    np.uint8,
)


class Alphabet(NamedTuple):
    """The code of each byte, and words that describe the alphabet in an error message."""

    codes: NDArray[np.uint8]  # of each byte
    description: str

    def complement_codes(self) -> NDArray[np.uint8]:
        """Return the code of each byte's complement, or refuse an alphabet that has no complements."""
        is_known, codes = self.codes != UNKNOWN, self.codes[COMPLEMENTS]
        if not is_nucleic(np.flatnonzero(is_known).astype(np.uint8).tobytes()) or UNKNOWN in codes[is_known]:
            raise RefusedError(
                "only a matrix of nucleotides, with the complement of each, allows complementing"
            )
        return np.where(is_known, codes, UNKNOWN).astype(np.uint8)


def is_nucleic(letters: bytes) -> bool:
    return set(letters.upper()) <= set(NUCLEOTIDES)


def codes_of(letters: bytes) -> NDArray[np.uint8]:
    """Return each byte's place among the letters, or UNKNOWN.

    A letter that is missing stands for its other case. Among nucleotides, T and U stand for each other.
    """
    codes = np.full(256, UNKNOWN, np.uint8)
    swapped = letters.translate(bytes.maketrans(b"TUtu", b"UTut")) if is_nucleic(letters) else letters
    for spelling in (swapped.swapcase(), swapped, letters.swapcase(), letters):
        codes[list(spelling)] = range(len(letters))
    return codes


def matrix_alphabet(letters: str) -> Alphabet:
    return Alphabet(codes_of(letters.encode()), f"among the matrix's letters, {letters}")


def dna_alphabet() -> Alphabet:
    """Return the alphabet of A, C, G and T, in which every ambiguous base is N."""
    codes = codes_of(b"ACGT")
    codes[(codes == UNKNOWN) & (codes_of(NUCLEOTIDES) != UNKNOWN)] = N
    return Alphabet(codes, "a nucleotide; other alphabets need a substitution matrix")
