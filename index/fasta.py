"""Reads a reference's contigs, gaps and bases from FASTA, by the rules of bwa's `bns_fasta2bntseq`."""

import logging
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from index.diagnosis import (
    PLAIN_NAME,
    PROTEIN,
    PROTEIN_LETTERS,
    PROTEIN_SAMPLE,
    PROTEIN_SHARE,
    SUSPECT_LETTERS,
    SUSPECT_NAME,
    character_problem,
    opening_problem,
    title_problem,
)
from index.files import Contig
from index.filling import FIRST_STATE
from index.gaps import GAP, Gaps, gaps_per_contig
from index.letters import (
    WORD_LETTERS,
    AmbiguousRun,
    FastaBuffers,
    FastaCursor,
    Title,
    encode_letters,
    pack,
    unpack,
)
from index.limits import LONGEST_CONTIG, LONGEST_TITLE, LONGEST_TO_INDEX, MOST_CONTIGS
from kernelkit.devices.cpu import Cpu, borrow
from kernelkit.host.errors import InputError
from kernelkit.host.files import BYTE_ORDER_MARK, open_stored, reading, unpacked
from kernelkit.language import dtype_of

log = logging.getLogger("sphyra")

BLOCK_BYTES = 1 << 20
TITLE = re.compile(rb"(\S*)\s?(.*?)\r?")


@dataclass(frozen=True)
class Genome:
    """A reference's forward strand, with pseudo-random bases in its gaps."""

    contigs: list[Contig]
    gaps: Gaps
    packed: NDArray[np.uint8]  # four bases a byte, the first in the high bits

    @property
    def length(self) -> int:
        return self.contigs[-1].start + self.contigs[-1].length

    @cached_property
    def codes(self) -> NDArray[np.uint8]:
        return unpack(self.packed, self.length)


@dataclass
class PendingWarning:
    """A warning about the first case of its kind, which is logged once all cases are counted."""

    line: int
    problem: str
    cases: int = 0


class FastaReader:
    """A parser that takes a file's text in blocks. No block may end within a title line."""

    def __init__(self, path: Path, host: Cpu) -> None:
        self.path, self.host = path, host
        self.contigs: dict[str, tuple[str, int]] = {}  # the description and the start, by name
        self.gaps: list[NDArray[np.void]] = []
        self.pieces: list[NDArray[np.uint8]] = []
        self.warnings: dict[str, PendingWarning] = {}
        self.cursors = np.zeros(1, dtype_of(FastaCursor))
        self.cursor = self.cursors[0]
        self.cursor["line"], self.cursor["random_state"] = 1, FIRST_STATE
        self.codes = np.empty(0, np.uint8)  # these two are carried over from the block before
        self.runs = np.empty(0, dtype_of(AmbiguousRun))
        self.name, self.title_line, self.last_byte = "", 0, b"\n"
        self.protein_letters = 0  # among the first PROTEIN_SAMPLE

    def refusal(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {problem}")

    def warn(self, kind: str, line: int, problem: str, cases: int = 1) -> None:
        """Count cases of a kind of problem, and keep the line and message of the first."""
        self.warnings.setdefault(kind, PendingWarning(line, problem)).cases += cases

    @property
    def length(self) -> int:
        return int(self.cursor["first_code"] + self.cursor["codes"])

    def open_contig(self, title: bytes, line: int, start: int) -> None:
        parts = TITLE.fullmatch(title)
        assert parts
        name, description = (part.decode(errors="surrogateescape") for part in parts.groups())
        if problem := title_problem(title, name):
            raise self.refusal(line, problem)
        if name in self.contigs:
            raise self.refusal(line, f"duplicate contig name {name}; names end at the first space")
        if len(self.contigs) == MOST_CONTIGS:
            raise self.refusal(line, f"the reference has more contigs than the limit of {MOST_CONTIGS:,}")
        if not PLAIN_NAME.fullmatch(name):
            self.warn("name", line, f"the contig name {name} {SUSPECT_NAME}")
        self.name, self.title_line, self.contigs[name] = name, line, (description, start)

    def checked_length(self, end: int) -> int:
        """Return the open contig's length up to the position `end`, and refuse one past the limits."""
        length = end - self.contigs[self.name][1]
        if length > LONGEST_CONTIG:
            problem = f"{self.name} is longer than SAM's limit of {LONGEST_CONTIG:,} bases; split it"
            raise self.refusal(self.title_line, problem)
        if end > LONGEST_TO_INDEX:
            problem = (
                f"with {self.name}, the reference is longer than the limit of {LONGEST_TO_INDEX:,} bases"
            )
            raise self.refusal(self.title_line, problem)
        return length

    def close_contig(self, end: int) -> None:
        if self.name and not self.checked_length(end):
            del self.contigs[self.name]
            self.warn("empty", self.title_line, f"the contig {self.name} has no bases and is left out")

    def take_runs(self, runs: NDArray[np.void]) -> None:
        """Record finished runs of ambiguous letters as gaps, and warn of letters that are not DNA."""
        if not len(runs):
            return
        gaps = np.empty(len(runs), GAP)
        gaps["start"], gaps["length"] = runs["start"], runs["length"]
        gaps["letter"] = runs["letter"].astype(np.uint8).view("S1")
        self.gaps.append(gaps)
        for letters, problem in SUSPECT_LETTERS.items():
            found = runs[np.isin(runs["letter"], list(letters))]
            if len(found):
                _, _, letter, line = found[0].tolist()
                self.warn(problem, line, f"{chr(letter)!r} {problem}", int(found["length"].sum()))
            if len(found) and letters == PROTEIN_LETTERS:
                self.protein_letters += int(
                    np.clip(PROTEIN_SAMPLE - found["start"], 0, found["length"]).sum()
                )
                self.refuse_protein(PROTEIN_SAMPLE)

    def refuse_protein(self, letters: int) -> None:
        """Raise if too many of the first `letters` letters occur only in proteins."""
        if self.protein_letters > PROTEIN_SHARE * letters:
            raise self.refusal(self.warnings[SUSPECT_LETTERS[PROTEIN_LETTERS]].line, PROTEIN)

    def skip_to_first_title(self, block: bytes) -> bytes:
        rest = block.lstrip()
        self.cursor["line"] += block.count(b"\n", 0, len(block) - len(rest))
        if rest and not rest.startswith(b">"):
            raise self.refusal(int(self.cursor["line"]), opening_problem(rest))
        return rest

    def take(self, block: bytes) -> None:
        """Parse one block, and carry its last run and its unpacked bases over to the next."""
        text, size = b"".join([self.last_byte, block, bytes(WORD_LETTERS)]), 1 + len(block)
        codes = np.empty(len(self.codes) + len(text), np.uint8)
        runs, titles = np.empty(size, dtype_of(AmbiguousRun)), np.empty(size // 2 + 1, dtype_of(Title))
        codes[: len(self.codes)], runs[: len(self.runs)] = self.codes, self.runs
        self.cursor["runs"], self.cursor["titles"] = len(self.runs), 0
        buffers = FastaBuffers(*map(borrow, (self.cursors, codes, runs, titles)))
        self.host.launch(encode_letters, 1, borrow(np.frombuffer(text, np.uint8)), size, buffers)

        for start, end, line, contig_start in titles[: self.cursor["titles"]].tolist():
            self.close_contig(contig_start)
            self.open_contig(text[start:end], line, contig_start)
        if self.cursor["at"] < size:
            raise self.refusal(int(self.cursor["line"]), character_problem(text, int(self.cursor["at"])))
        if self.name:
            self.checked_length(self.length)
        runs, codes = runs[: self.cursor["runs"]], codes[: self.cursor["codes"]]
        self.take_runs(runs[:-1])  # the last may go on in the next block
        whole = len(codes) // 4 * 4
        self.pieces.append(pack(codes[:whole]))
        self.codes, self.runs, self.last_byte = codes[whole:].copy(), runs[-1:].copy(), text[size - 1 : size]
        self.cursor["first_code"], self.cursor["codes"] = self.cursor["first_code"] + whole, len(self.codes)

    def finish(self) -> Genome:
        """Close the last contig, log the warnings, and return the genome."""
        self.close_contig(self.length)
        if not self.contigs:
            raise InputError(f"{self.path}: the reference is empty: it has no sequence")
        self.take_runs(self.runs)
        self.refuse_protein(min(self.length, PROTEIN_SAMPLE))
        for warning in sorted(self.warnings.values(), key=lambda warning: (warning.line, warning.problem)):
            more = f" (the first of {warning.cases:,})" if warning.cases > 1 else ""
            log.warning("%s, line %d%s: %s", self.path, warning.line, more, warning.problem)
        gaps = np.concatenate([np.empty(0, GAP), *self.gaps]).view(np.recarray)
        bounds = [*(start for _, start in self.contigs.values()), self.length]
        contigs = [
            Contig(name, description, start, end - start, gap_count)
            for (name, (description, start)), end, gap_count in zip(
                self.contigs.items(), bounds[1:], gaps_per_contig(gaps, bounds).tolist(), strict=True
            )
        ]
        return Genome(contigs, gaps, np.concatenate([*self.pieces, pack(self.codes)]))

    def read(self, file: IO[bytes], block_bytes: int) -> Genome:
        block = file.read(len(BYTE_ORDER_MARK)).removeprefix(BYTE_ORDER_MARK) + file.read(block_bytes)
        while block:
            if block.find(b">", block.rfind(b"\n") + 1) >= 0:
                block += file.readline(LONGEST_TITLE + 1)
            self.take(block if self.name else self.skip_to_first_title(block))
            block = file.read(block_bytes)
        return self.finish()


def read_genome(path: Path, block_bytes: int = BLOCK_BYTES) -> Genome:
    """Read a FASTA file, plain or compressed."""
    with reading(path), open_stored(path) as raw, unpacked(raw) as file, Cpu(1) as host:
        return FastaReader(path, host).read(file, block_bytes)
