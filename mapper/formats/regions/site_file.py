"""A file of known sites: VCF, BCF or BED, compressed or not. It is read once, from its start to its end."""

import codecs
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from io import BufferedReader
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelkit.devices.cpu import Cpu, borrow
from kernelkit.host.background import Background
from kernelkit.host.errors import InputError
from kernelkit.host.files import BYTE_ORDER_MARK, reading, unpacked
from kernelkit.host.input_file import InputFile
from kernelkit.language import dtype_of
from mapper.formats.regions.site_records import NO_CONTIG, SiteBits, SiteScan, scan_bcf, scan_lines
from mapper.formats.regions.targets import SKIPPED, TITLES, WIDE_MARKS
from mapper.formats.sam.magic import is_bam_or_cram, lacks_last_block
from mapper.formats.sam.name_lookup import Names
from mapper.formats.text_block import continued, text_block

BLOCK_BYTES, BLOCKS_AHEAD, LONGEST_RECORD = 4 << 20, 2, 256 << 20
HEAD_BYTES = 1 << 16  # the least text from which the ends of lines are told
BCF_MAGIC, BCF_TEXT_AT = b"BCF\2", 9
FIRST_SITE = re.compile(rb'(?:^|[\r\n])[ \t"]*[^#"\s]')
VCF_MARKS = re.compile(r"##fileformat=VCF|#CHROM\s+POS\s")
SHOWN_BYTES, LONGEST_ODD_LINE, MOST_CONTIGS = 60, 1 << 16, 1 << 26
NO_BYTES = np.empty(0, np.uint8)


class DeclaredContig(NamedTuple):
    name: str
    length: int | None
    number: int  # as BCF's records give it


class SiteCounts(NamedTuple):
    on_reference: int
    past_ends: int
    other_contig: str  # the first one that the reference lacks, if there is any


def declared_contigs(header: str) -> list[DeclaredContig]:
    contigs = []
    for number, line in enumerate(re.findall(r"##contig=<([^\r\n]*)>", header)):
        fields = dict(re.findall(r'(\w+)=("[^"]*"|[^,]*)', line))
        length, stated = (
            int(own) if (own := fields.get(key, "")).isdecimal() else None for key in ("length", "IDX")
        )
        contigs.append(
            DeclaredContig(fields.get("ID", ""), length or None, number if stated is None else stated)
        )
    return contigs


class SiteFile:
    """Opening it reads its header. `stack` closes it."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._input = stack.enter_context(InputFile(path))
        self.name = self._input.label
        with self._reading():
            if is_bam_or_cram(self._input.head):
                raise InputError(f"{self.name} holds reads, but known sites come as VCF, BCF or BED")
            self._file = stack.enter_context(unpacked(BufferedReader(self._input)))
            start = self._file.read(BCF_TEXT_AT)
            self._is_bcf = start.startswith(BCF_MAGIC)
            self._blocks = self._read_blocks(start)
            header, self._first = self._bcf_header(start) if self._is_bcf else self._text_header()
        text = header.decode(errors="replace")
        self._is_vcf = bool(VCF_MARKS.search(text)) or ".vcf" in map(str.lower, path.suffixes)
        self._newline = b"\r" if b"\r" in self._first[:-1] and b"\n" not in self._first else b"\n"
        self.contigs = declared_contigs(text)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with reading(self.name):
                yield
        except UnicodeError:
            raise InputError(f"{self.name}: its UTF-16 text is damaged") from None

    def _read_blocks(self, start: bytes) -> Iterator[bytes]:
        blocks = iter(lambda: self._file.read(BLOCK_BYTES), b"")
        if self._is_bcf:
            return blocks
        if start.startswith(WIDE_MARKS):
            return map(str.encode, codecs.iterdecode(chain([start], blocks), "utf-16"))
        return chain([start.removeprefix(BYTE_ORDER_MARK)], blocks)

    def _bcf_header(self, start: bytes) -> tuple[bytes, bytes]:
        size = int.from_bytes(start[BCF_TEXT_AT - 4 :], "little")
        if size > LONGEST_RECORD or len(header := self._file.read(size)) < size:
            raise InputError(f"{self.name}: its BCF header is damaged or cut short")
        return header, b""

    def _text_header(self) -> tuple[bytes, bytes]:
        """Return the lines before the first site, and all the text that has been read."""
        text = next(self._blocks, b"")
        for block in self._blocks:
            if len(text := text + block) >= HEAD_BYTES and FIRST_SITE.search(text):
                break
        return text[: found.start()] if (found := FIRST_SITE.search(text)) else text, text

    def _pass_odd_line(self, rest: NDArray[np.uint8]) -> int:
        """Return the size of a line that holds no site, or raise InputError unless it is usual in BED."""
        line = rest[:LONGEST_ODD_LINE].tobytes().partition(self._newline)[0]
        text = line.decode(errors="replace").strip()
        if self._is_bcf:
            raise InputError(f"{self.name}: a record of this BCF file is damaged")
        if self._is_vcf and not text.startswith("\ufeff#"):
            raise InputError(
                f"{self.name}: {text[:SHOWN_BYTES]!r} is not a line of VCF, with a position and eight columns"
            )
        if not (self._is_vcf or SKIPPED.match(text) or TITLES.match(text)):
            raise InputError(
                f"{self.name}: {text[:SHOWN_BYTES]!r} is not a contig, a start and an end; "
                "known sites come as BED, as BCF, or as VCF with its header"
            )
        return len(line) + 1

    def _bcf_numbers(self, numbers: Mapping[str, int]) -> NDArray[np.int64]:
        own = np.full(min(max((own.number + 1 for own in self.contigs), default=0), MOST_CONTIGS), NO_CONTIG)
        for contig in self.contigs:
            own[contig.number : contig.number + 1] = numbers.get(contig.name, NO_CONTIG)
        return own

    def _name_at(self, source: int, data: NDArray[np.uint8]) -> str:
        if self._is_bcf:
            return next((own.name for own in self.contigs if own.number == source), "")
        return data[source:].tobytes().partition(b"\0")[0].decode(errors="replace")

    def mark(
        self, host: Cpu, numbers: Mapping[str, int], names: Names, bits: SiteBits
    ) -> Iterator[SiteCounts]:
        """Set the bits of its sites, and yield the counts so far after each block.

        `numbers` and `names` both give the numbers of the reference's contigs.
        """
        scans, rest, other_contig = np.zeros(1, dtype_of(SiteScan)), NO_BYTES, ""
        scan, of_bcf = scans[0], borrow(self._bcf_numbers(numbers))
        blocks = chain([self._first], self._blocks, [] if self._is_bcf else [self._newline])
        with self._reading(), Background((text_block(own, 0) for own in blocks), BLOCKS_AHEAD) as ahead:
            for block in ahead:
                data, scan["at"] = continued(rest, block), 0
                while True:
                    given = borrow(data), len(data)
                    if self._is_bcf:
                        host.launch(scan_bcf, 1, *given, of_bcf, len(of_bcf), bits, borrow(scans))
                    else:
                        host.launch(
                            scan_lines, 1, *given, self._newline[0], self._is_vcf, names, bits, borrow(scans)
                        )
                    if not scan["is_stuck"]:
                        break
                    scan["at"], scan["is_stuck"] = scan["at"] + self._pass_odd_line(data[scan["at"] :]), 0
                if scan["elsewhere"] and not other_contig:
                    other_contig = self._name_at(scan["first_elsewhere"], data) or "?"
                if len(rest := data[scan["at"] :]) > LONGEST_RECORD:
                    raise InputError(f"{self.name} is not VCF, BCF or BED, or is damaged")
                yield SiteCounts(int(scan["on_reference"]), int(scan["past_ends"]), other_contig)
        if len(rest) or lacks_last_block(self._input):
            raise InputError(f"{self.name}: the file is truncated")
