"""Reading a reference: its contigs, its gaps and its bases."""

import logging
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray
from xopen import xopen

from index.files import Contig, Gap
from index.letters import FIRST_STATE, WORD_LETTERS, Buffers, Cursor, Run, encode_letters, pack, unpack
from kernelkit.cpu import Cpu, borrow
from kernelkit.errors import InputError
from kernelkit.files import BYTE_ORDER_MARK, open_stored, reading
from kernelkit.language import dtype_of

log = logging.getLogger("sphyra")

LONGEST_CONTIG = 2**31 - 1
BLOCK_BYTES = 1 << 20
TITLE = re.compile(rb">(\S*)[^\S\n]?(.*?)\r?(\n|\Z)")


@dataclass(frozen=True)
class Genome:
    contigs: list[Contig]
    gaps: list[Gap]
    packed: NDArray[np.uint8]  # four bases a byte, the first in the high bits

    @property
    def length(self) -> int:
        return self.contigs[-1].start + self.contigs[-1].length

    @cached_property
    def codes(self) -> NDArray[np.uint8]:
        return unpack(self.packed, self.length)


class Reader:
    """Takes a file's text in blocks that cut no title line."""

    def __init__(self, path: Path, host: Cpu) -> None:
        self.path, self.host = path, host
        self.contigs: dict[str, Contig] = {}
        self.gaps: list[Gap] = []
        self.pieces: list[NDArray[np.uint8]] = []
        self.codes, self.packed_bases = np.empty(0, np.uint8), 0
        self.runs = np.empty(0, dtype_of(Run))
        self.cursors = np.array([(0, 1, 0, 0, FIRST_STATE)], dtype_of(Cursor))
        self.cursor = self.cursors[0]
        self.contig: Contig | None = None  # the open one; it counts the gaps before it
        self.title_line, self.last_byte = 0, b""

    def refusal(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {problem}")

    @property
    def length(self) -> int:
        return self.packed_bases + int(self.cursor["codes"])

    def open_contig(self, title: re.Match[bytes]) -> None:
        name, description = (part.decode(errors="surrogateescape") for part in title.group(1, 2))
        self.title_line = int(self.cursor["line"])
        if not name:
            raise self.refusal(self.title_line, "the contig has no name right after the '>'")
        if name in self.contigs:
            raise self.refusal(self.title_line, f"duplicate contig name {name}; names end at the first space")
        self.contig = Contig(name, description, self.length, 0, len(self.gaps))
        self.cursor["at"], self.cursor["line"] = title.end(), self.title_line + 1

    def close_contig(self) -> None:
        if not self.contig:
            return
        name, length = self.contig.name, self.length - self.contig.start
        if length > LONGEST_CONTIG:
            raise self.refusal(
                self.title_line, f"{name} is longer than SAM's limit of {LONGEST_CONTIG:,} bases"
            )
        if length:
            self.contigs[name] = self.contig._replace(
                length=length, gap_count=len(self.gaps) - self.contig.gap_count
            )
        else:
            log.warning(
                "%s, line %d: the contig %s has no bases and is left out", self.path, self.title_line, name
            )

    def take_runs(self, contig: Contig) -> None:
        for start, length, letter in self.runs[: self.cursor["runs"]].tolist():
            gap = Gap(self.packed_bases + start, length, chr(letter))
            last = self.gaps[-1] if len(self.gaps) > contig.gap_count else None
            if last and (last.start + last.length, last.letter) == (gap.start, gap.letter):  # cut by a block
                gap = self.gaps.pop()._replace(length=last.length + length)
            self.gaps.append(gap)
        self.cursor["runs"] = 0

    def take(self, block: bytes) -> None:
        text = np.frombuffer(block + bytes(WORD_LETTERS), np.uint8)
        if len(self.runs) < len(text):
            self.codes = np.concatenate([self.codes[:3], np.empty(2 * len(text), np.uint8)])
            self.runs = np.empty(2 * len(text) - WORD_LETTERS, dtype_of(Run))
        arguments = borrow(text), Buffers(*map(borrow, (self.cursors, self.codes, self.runs)))
        self.cursor["at"] = 0 if self.contig else len(block) - len(block.lstrip())
        self.cursor["line"] += block.count(b"\n", 0, self.cursor["at"])
        while self.cursor["at"] < len(block):
            if self.contig:
                self.host.launch(encode_letters, 1, *arguments)
                self.take_runs(self.contig)
            at, line = int(self.cursor["at"]), int(self.cursor["line"])
            title, before = TITLE.match(block, at), block[at - 1 : at] if at else self.last_byte
            if title and (not self.contig or before == b"\n"):
                self.close_contig()
                self.open_contig(title)
            elif not self.contig:
                raise self.refusal(line, "not a FASTA file, which would start with '>'")
            elif at < len(block):
                hint = "; were two files joined without a newline?" if title else ""
                raise self.refusal(line, f"the character {chr(block[at])!a} is not a base{hint}")
        self.pack_codes(int(self.cursor["codes"]) // 4 * 4)
        self.last_byte = block[-1:]

    def pack_codes(self, count: int) -> None:
        self.pieces.append(pack(self.codes[:count]))
        left = self.codes[count : self.cursor["codes"]]
        self.codes[: len(left)], self.cursor["codes"] = left, len(left)
        self.packed_bases += count

    def read(self, file: IO[bytes], block_bytes: int) -> Genome:
        block = file.read(len(BYTE_ORDER_MARK)).removeprefix(BYTE_ORDER_MARK) + file.read(block_bytes)
        while block:
            self.take(block + file.readline() if b">" in block.rpartition(b"\n")[2] else block)
            block = file.read(block_bytes)
        self.close_contig()
        if not self.contigs:
            raise InputError(f"{self.path}: the reference is empty: it has no sequence")
        self.pack_codes(int(self.cursor["codes"]))
        return Genome(list(self.contigs.values()), self.gaps, np.concatenate(self.pieces))


def read_genome(path: Path, block_bytes: int = BLOCK_BYTES) -> Genome:
    with reading(path), open_stored(path) as raw, xopen(raw, "rb", threads=0) as file, Cpu(1) as host:
        return Reader(path, host).read(file, block_bytes)
