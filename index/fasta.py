"""From a FASTA file to contigs, gaps and base codes, with ambiguous bases filled in as BWA fills them."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xopen import xopen

from index.files import FILLING_SEED, Contig, Gap
from kernelkit.errors import InputError
from kernelkit.files import BYTE_ORDER_MARK, open_stored, reading

log = logging.getLogger("sphyra")

LONGEST_CONTIG = 2**31 - 1
AMBIGUOUS, INVALID = 4, 5
WHITESPACE = b" \t\r\n\v\f"
CODES = bytes(
    b"ACGTacgt".index(byte) % 4
    if byte in b"ACGTacgt"
    else AMBIGUOUS
    if re.match(rb"[A-Za-z.*-]", bytes([byte]))
    else INVALID
    for byte in range(256)
)
TITLE = re.compile(rb">(\S*)\s?(.*?)\r?", re.DOTALL)
# POSIX lrand48 steps x to x * MULTIPLIER + INCREMENT and yields x >> 17. Two bits of that make a base,
# so only the low 19 bits of x matter, and the filling repeats after 2**19 bases.
MULTIPLIER, INCREMENT, SEED_SUFFIX = 0x5DEECE66D, 0xB, 0x330E
FILLING_PERIOD = 1 << 19


class Genome(NamedTuple):
    contigs: list[Contig]
    gaps: list[Gap]
    codes: NDArray[np.uint8]


def filling() -> NDArray[np.uint8]:
    """One period of the bases that stand in for ambiguous ones."""
    multiplier, increment = MULTIPLIER % FILLING_PERIOD, INCREMENT
    states = np.array([((FILLING_SEED << 16 | SEED_SUFFIX) * multiplier + increment) % FILLING_PERIOD])
    while len(states) < FILLING_PERIOD:  # each pass leaps as many steps as there are states
        states = np.concatenate([states, (states * multiplier + increment) % FILLING_PERIOD])
        multiplier, increment = multiplier**2 % FILLING_PERIOD, (multiplier + 1) * increment % FILLING_PERIOD
    return np.array(states >> 17, np.uint8)


def entries(path: Path) -> Iterator[tuple[int, bytes, bytes]]:
    """Each entry's line number, its title line, and the lines below that."""
    with reading(path), open_stored(path) as raw, xopen(raw, "rb", threads=0) as file:
        text = file.read().removeprefix(BYTE_ORDER_MARK)
    first = re.search(rb"\S", text)
    if not first:
        return
    at = first.start()
    line = text.count(b"\n", 0, at) + 1
    if first[0] != b">":
        raise InputError(f"{path}, line {line}: not a FASTA file, which would start with '>'")
    while at < len(text):
        end = text.find(b"\n>", at) + 1 or len(text)
        title, _, body = text[at:end].partition(b"\n")
        yield line, title, body
        line, at = line + 1 + body.count(b"\n"), end


def gaps_in(letters: bytes, ambiguous: NDArray[np.intp], offset: int) -> list[Gap]:
    """A gap ends wherever its letter changes, even in case."""
    found = np.frombuffer(letters, np.uint8)[ambiguous]
    firsts = np.flatnonzero((np.diff(ambiguous, prepend=-2) != 1) | (np.diff(found, prepend=0) != 0))
    runs = zip(ambiguous[firsts].tolist(), np.diff(firsts, append=len(found)).tolist(), strict=True)
    return [Gap(offset + start, length, chr(letters[start])) for start, length in runs]


def refuse_letter(path: Path, title_line: int, body: bytes, letter: int) -> InputError:
    line = title_line + 1 + body.count(b"\n", 0, body.index(letter))
    hint = "; were two files joined without a newline?" if letter == ord(">") else ""
    return InputError(f"{path}, line {line}: the character {chr(letter)!a} is not a base{hint}")


def read_genome(path: Path) -> Genome:
    contigs: dict[str, Contig] = {}
    gaps: list[Gap] = []
    pieces, stand_ins, length, filled = [], filling(), 0, 0
    for line, title, body in entries(path):
        parts = TITLE.fullmatch(title)
        assert parts
        name, description = (part.decode(errors="surrogateescape") for part in parts.groups())
        letters = body.translate(None, WHITESPACE)
        translated = letters.translate(CODES)
        if not name:
            raise InputError(f"{path}, line {line}: the contig has no name right after the '>'")
        if name in contigs:
            raise InputError(
                f"{path}, line {line}: duplicate contig name {name}; names end at the first space"
            )
        if INVALID in translated:
            raise refuse_letter(path, line, body, letters[translated.index(INVALID)])
        if len(letters) > LONGEST_CONTIG:
            raise InputError(
                f"{path}, line {line}: {name} is longer than SAM's limit of {LONGEST_CONTIG:,} bases"
            )
        if not letters:
            log.warning("%s, line %d: the contig %s has no bases and is left out", path, line, name)
            continue
        codes = np.frombuffer(translated, np.uint8).copy()
        ambiguous = np.flatnonzero(codes == AMBIGUOUS)
        own_gaps = gaps_in(letters, ambiguous, length) if len(ambiguous) else []
        codes[ambiguous] = stand_ins[np.arange(filled, filled + len(ambiguous)) % FILLING_PERIOD]
        contigs[name] = Contig(name, description, length, len(codes), len(own_gaps))
        gaps += own_gaps
        pieces.append(codes)
        length, filled = length + len(codes), filled + len(ambiguous)
    if not contigs:
        raise InputError(f"{path}: the reference is empty: it has no sequence")
    return Genome(list(contigs.values()), gaps, np.concatenate(pieces))
